"""Headrace's side of a benchmark: a stack that is already up, driven through its API."""

import asyncio
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import nats
from rich.console import Console

from benchmarks.databases import Database
from benchmarks.meter import Meter
from benchmarks.method import Run
from headrace.messages.events import event_subject
from headrace.messages.runs import ACTIVE, Status
from headrace.messages.stats import Stats
from headrace.messages.verification import Verification
from headrace_cli.client import Api
from headrace_cli.copy.request import CopyRequest
from headrace_cli.copy.urls import both_ends
from headrace_cli.errors import CommandError
from headrace_cli.stack.background import BackgroundStack
from headrace_cli.verify.following import verified

_OTHER_STACKS_SETTINGS = ("HEADRACE_DATABASE_URL", "HEADRACE_NATS_URL")


@dataclass(frozen=True)
class Headrace:
    """A running stack."""

    api: Api
    nats_url: str = field(repr=False)
    pids: dict[str, int]

    def configure(self, request: CopyRequest) -> str:
        """Store what the command line would, and return the configuration's ID."""
        ends = (request.source.connection("source"), request.target.connection("target"))
        source_id, target_id = (self.api.post("/connections", end)["id"] for end in ends)
        return str(self.api.post("/stream-configs", request.configuration(source_id, target_id))["id"])

    @contextmanager
    def following(self, config_id: str) -> Iterator[None]:
        """Start a CDC configuration, wait until it reads the log, and stop it afterwards."""
        path = self._start(config_id)
        while not ((state := self._active(path).reliability) and state.lag_seconds is not None):
            time.sleep(0.1)
        try:
            yield
        finally:
            self._active(path)
            self.api.post(f"{path}/stop")

    def run_to_end(self, config_id: str, **options: bool) -> None:
        """Start a configuration and wait until its stream has finished."""
        asyncio.run(self._run_to_end(config_id, options))

    def timed_copy(
        self, source: Database, home: Database, servers: dict[str, int], arrived: Callable[[Database], bool]
    ) -> Run:
        """Copy into a new database on `home`'s server, and fail unless it has `arrived`."""
        with home.scratch("target") as target:
            config_id = self.configure(CopyRequest(*both_ends(source.url, target.url)))
            with Meter(self.pids | servers) as meter:
                self.run_to_end(config_id)
            if not arrived(target):
                raise CommandError("Headrace's copy differs from the source.")
        return Run(meter.seconds, meter.usage)

    def verify(self, config_id: str) -> Verification:
        """Wait for a verification, as the command does."""
        return verified(self.api, config_id, Console(quiet=True), repair=False)

    async def _run_to_end(self, config_id: str, options: dict[str, bool]) -> None:
        # Events say when to look: fast polling would take CPU from the run, and slow polling add to its time.
        async with await nats.connect(self.nats_url) as bus:
            changes = await bus.subscribe(event_subject("*", "state"))
            await bus.flush()
            path = self._start(config_id, **options)
            while (stats := self._stats(path)).status in ACTIVE:
                with suppress(TimeoutError):
                    await changes.next_msg(timeout=5)
        if stats.status is not Status.FINISHED:
            raise _ended(stats)

    def _start(self, config_id: str, **options: bool) -> str:
        return f"/streams/{self.api.post(f'/stream-configs/{config_id}/start', None, **options)['id']}"

    def _stats(self, path: str) -> Stats:
        return Stats.model_validate(self.api.get(f"{path}/stats"))

    def _active(self, path: str) -> Stats:
        if (stats := self._stats(path)).status not in ACTIVE:
            raise _ended(stats)
        return stats


def _ended(stats: Stats) -> CommandError:
    return CommandError(f"Headrace's stream ended as {stats.status}.", remedy=stats.error or "")


@contextmanager
def running() -> Iterator[Headrace]:
    """Run a new stack. Tuning settings such as HEADRACE_LANES reach it."""
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_STACKS_SETTINGS}
    with (
        tempfile.TemporaryDirectory(prefix="headrace-bench-") as folder,
        BackgroundStack(Path(folder), env) as stack,
        Api(stack.address.api_url, stack.address.api_key) as api,
    ):
        pids = dict(stack.address.pids)
        pids["store"] = pids.pop("postgres")
        yield Headrace(api, stack.address.nats_url, pids)
