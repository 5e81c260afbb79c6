"""The life of a service process: settings, store, bus, heartbeat, telemetry and SIGTERM."""

import asyncio
import faulthandler
import logging
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import uvloop

from headrace.bus import Bus
from headrace.errors import HeadraceError, Interrupted
from headrace.settings import Settings, load_settings
from headrace.store import Store, services
from headrace.store.ids import new_id
from headrace.store.migrations import migrate
from headrace.telemetry.logs import configure_logging
from headrace.telemetry.metrics import Point
from headrace.telemetry.switches import exports

log = logging.getLogger(__name__)

_MEASURE_SECONDS = 8  # Prometheus waits for ten.
_STEP_SECONDS = 2  # For each step of closing down.
_ENDING_SECONDS = 25  # From the signal on.


@dataclass
class Service:
    role: str
    settings: Settings
    store: Store
    bus: Bus
    id: str = field(default_factory=lambda: new_id("service"))
    _renewed: float | None = None
    _outages: dict[str, str] = field(default_factory=dict)  # By the work that they hold up.

    async def announce(self) -> None:
        """Show as alive from now on. Never returns."""

        async def renew() -> None:
            with self.noting_outages("heartbeat"):
                async with self.store.transaction() as tx:
                    await services.renew(tx, self.id, self.role, self.settings.lease_seconds)
            self._renewed = time.monotonic()

        try:
            await repeat(renew, every=self.settings.lease_seconds / 3)
        finally:
            self._outages["heartbeat"] = f"The {self.role} is shutting down."

    async def leave(self) -> None:
        async with self.store.transaction() as tx:
            await services.leave(tx, self.id)

    async def migrate(self) -> None:
        """Waits for the store."""
        while True:
            try:
                with self.noting_outages("heartbeat"):
                    return await migrate(self.store)
            except Interrupted as outage:
                log.warning("%s", outage)
                await asyncio.sleep(1)

    @contextmanager
    def noting_outages(self, work: str) -> Iterator[None]:
        """The service is unhealthy from a failure of that work until its next success."""
        try:
            yield
        except Interrupted as outage:
            self._outages[work] = str(outage)
            raise
        self._outages.pop(work, None)

    def trouble(self) -> str | None:
        """Why it cannot work, as its heartbeat and its bus know. Asking costs the servers nothing."""
        if outage := self._outages.get("heartbeat"):
            return outage
        if self._renewed is not None and time.monotonic() - self._renewed > self.settings.lease_seconds:
            return "Headrace's own PostgreSQL does not answer. Check that it runs, and the way to it."
        if not self.bus.connected:
            return "NATS is not connected. Check that it runs, and HEADRACE_NATS_URL."
        return next(iter(self._outages.values()), None) if self._renewed else f"The {self.role} is starting."

    async def measure_process(self) -> list[Point]:
        from headrace.telemetry.process import of_process

        return of_process(self.role, healthy=not self.trouble())

    async def measure_installation(self) -> list[Point]:
        """Only one stats service answers, so that nothing counts twice."""
        if self.role != "stats" or not self._renewed:
            return []
        from headrace.store import measuring

        with suppress(Interrupted, TimeoutError):  # The process's own metrics tell of that.
            async with asyncio.timeout(_MEASURE_SECONDS), self.store.transaction() as tx:
                if await services.first(tx, self.role) == self.id:
                    return await measuring.measure(tx, self.settings)
        return []


async def repeat(
    work: Callable[[], Awaitable[object]], *, every: float, wake: asyncio.Event | None = None
) -> None:
    """Do `work` for ever, through outages: after `every` seconds, or sooner when `wake` is set."""
    wake = wake or asyncio.Event()
    while True:
        wake.clear()
        try:
            await work()
        except Interrupted as outage:
            log.warning("%s", outage)
        # nats-py and Python 3.11's wait_for can swallow a cancellation, and with it our SIGTERM.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        with suppress(TimeoutError):
            async with asyncio.timeout(every):
                await wake.wait()


def run_service(role: str, serve: Callable[[Service], Awaitable[None]]) -> None:
    """Run `serve` on a migrated store until SIGTERM or SIGINT cancels it.

    `serve` adds its subscribers, starts `service.bus.broker`, and keeps `service.announce()` running.
    """

    async def live(settings: Settings) -> None:
        # The others just try again; a client would see the error.
        service = Service(role, settings, Store(settings, ping=role == "gateway"), Bus(settings))
        main = asyncio.current_task()
        assert main is not None

        def end() -> None:
            main.cancel()
            # A library may swallow the cancellation. Then say where we are, and go all the same.
            faulthandler.dump_traceback_later(_ENDING_SECONDS, exit=True)

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, end)
        try:
            async with _observed(service):
                await service.migrate()
                await serve(service)
        finally:
            for step in (service.leave, service.bus.broker.stop, service.store.close):
                with suppress(Interrupted, TimeoutError):
                    async with asyncio.timeout(_STEP_SECONDS):
                        await step()

    try:
        settings = load_settings()
        configure_logging(settings, role)
        uvloop.run(live(settings))
    except asyncio.CancelledError:
        pass
    except HeadraceError as error:
        if not logging.getLogger().handlers:
            sys.exit(f"The {role} cannot run. {error}")
        log.error("The %s cannot run. %s", role, error)
        sys.exit(1)


@asynccontextmanager
async def _observed(service: Service) -> AsyncIterator[None]:
    """What is off is not even imported."""
    settings, measures = service.settings, (service.measure_process, service.measure_installation)
    async with AsyncExitStack() as stack:
        if settings.monitor_port:
            from headrace.serving import listen_as_set, serving
            from headrace.telemetry.monitor import monitor

            listener = listen_as_set(settings.host, settings.monitor_port, "HEADRACE_MONITOR_PORT")
            await stack.enter_async_context(serving(monitor(service.trouble, *measures), listener))
        if exports("TRACES") or exports("METRICS"):
            from headrace.telemetry.otlp import exporting

            await stack.enter_async_context(exporting(service.role, service.id, *measures))
        yield
