"""Headrace's side of a benchmark: a stack that is already up, driven through its API."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import nats

from headrace.messages.events import event_subject
from headrace.messages.runs import ACTIVE, Status
from headrace.messages.stats import Stats
from headrace_cli.client import Api
from headrace_cli.errors import CommandError
from headrace_cli.stack.background import BackgroundStack

_OTHER_STACKS_SETTINGS = ("HEADRACE_DATABASE_URL", "HEADRACE_NATS_URL")


@dataclass(frozen=True)
class Headrace:
    """A running stack."""

    api: Api
    nats_url: str = field(repr=False)
    pids: dict[str, int]

    def run_to_end(self, config_id: str) -> None:
        """Start a configuration and wait until its stream has finished."""
        asyncio.run(self._run_to_end(config_id))

    async def _run_to_end(self, config_id: str) -> None:
        # Events say when to look: fast polling would take CPU from the run, and slow polling add to its time.
        async with await nats.connect(self.nats_url) as bus:
            changes = await bus.subscribe(event_subject("*", "state"))
            await bus.flush()
            path = f"/streams/{self.api.post(f'/stream-configs/{config_id}/start')['id']}/stats"
            while (stats := Stats.model_validate(self.api.get(path))).status in ACTIVE:
                with suppress(TimeoutError):
                    await changes.next_msg(timeout=5)
        if stats.status is not Status.FINISHED:
            raise CommandError(f"Headrace's stream ended as {stats.status}.", remedy=stats.error or "")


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
