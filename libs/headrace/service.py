"""The life of a service process: settings, store, bus, heartbeat and SIGTERM."""

import asyncio
import logging
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import uvloop

from headrace.bus import Bus
from headrace.errors import HeadraceError, Interrupted
from headrace.settings import Settings, load_settings
from headrace.store import Store, services
from headrace.store.ids import new_id
from headrace.store.migrations import migrate

log = logging.getLogger(__name__)


@dataclass
class Service:
    role: str
    settings: Settings
    store: Store
    bus: Bus
    id: str = field(default_factory=lambda: new_id("service"))

    async def announce(self) -> None:
        """Show as alive from now on. Never returns."""

        async def renew() -> None:
            async with self.store.transaction() as tx:
                await services.renew(tx, self.id, self.role, self.settings.lease_seconds)

        await repeat(renew, every=self.settings.lease_seconds / 3)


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
        with suppress(TimeoutError):
            async with asyncio.timeout(every):
                await wake.wait()


def configure_logging(settings: Settings) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for package in ("headrace", *(name for name in sys.modules if name.startswith("headrace_"))):
        logging.getLogger(package).setLevel(settings.log_level.upper())


def run_service(role: str, serve: Callable[[Service], Awaitable[None]]) -> None:
    """Run `serve` on a migrated store until SIGTERM or SIGINT cancels it.

    `serve` adds its subscribers, starts `service.bus.broker`, and keeps `service.announce()` running.
    """

    async def live(settings: Settings) -> None:
        # The others just try again; a client would see the error.
        service = Service(role, settings, Store(settings, ping=role == "gateway"), Bus(settings))
        main = asyncio.current_task()
        assert main is not None
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, main.cancel)
        try:
            await _migrate_when_reachable(service.store)
            await serve(service)
        finally:
            with suppress(Interrupted, TimeoutError):
                async with asyncio.timeout(2):
                    async with service.store.transaction() as tx:
                        await services.leave(tx, service.id)
                    await service.bus.broker.stop()
                    await service.store.close()

    try:
        settings = load_settings()
        configure_logging(settings)
        uvloop.run(live(settings))
    except asyncio.CancelledError:
        pass
    except HeadraceError as error:
        sys.exit(f"The {role} cannot run. {error}")


async def _migrate_when_reachable(store: Store) -> None:
    while True:
        try:
            return await migrate(store)
        except Interrupted as outage:
            log.warning("%s", outage)
            await asyncio.sleep(1)
