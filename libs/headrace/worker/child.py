"""A child process: runs the tasks that its worker hands it, one at a time, and tells how each went."""

import asyncio
import gc
import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module

import uvloop
from sqlalchemy.dialects.postgresql import asyncpg  # noqa: F401 (loaded once, before the fork)

from headrace.connectors import connectors
from headrace.errors import HeadraceError, Interrupted, Retry
from headrace.messages.runs import Outcome, Task
from headrace.service import configure_logging
from headrace.settings import Settings, load_settings
from headrace.store import Store, checkpoints, connections, tasks
from headrace.worker.channel import Channel, Line
from headrace.worker.job import Job, Steps

log = logging.getLogger(__name__)

# The fork server imports this module, so that children start with all this done.
connectors()
gc.freeze()

_GRAVEST_FIRST = (Retry.NEVER, Retry.IF_STARTED, Retry.FREE, Retry.COUNTED)


def main(end: socket.socket, steps_module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The worker decides when we end.
    settings = load_settings()
    configure_logging(settings)
    uvloop.run(_live(end, settings, import_module(steps_module).STEPS))


async def _live(end: socket.socket, settings: Settings, steps: Steps) -> None:
    channel, store, draining = await Channel.on(end), Store(settings), asyncio.Event()

    async def run(task: Task) -> None:
        try:
            await steps[task.step](await _job(task, settings, store, channel, draining))
        except Exception as error:
            channel.send(Line(outcome=_outcome(error)))
        else:
            channel.send(Line(outcome=Outcome()))

    with suppress(Interrupted):
        async with store.transaction():  # Log in now, while nobody waits.
            pass
    async with asyncio.TaskGroup() as group:
        while line := await channel.receive():
            if line.task:
                draining.clear()
                group.create_task(run(line.task))
            if line.drain:
                draining.set()
        os._exit(0)  # The worker is done with us, or has died. Threads may be blocked in a driver.


async def _job(
    task: Task, settings: Settings, store: Store, channel: Channel, draining: asyncio.Event
) -> Job:
    async with store.transaction() as tx:
        await tasks.hold(tx, task)
        checkpoint = await checkpoints.load(tx, task)
        ends = checkpoint.plan.sources if task.role == "reader" else [checkpoint.plan.target]
        known = {end.connection_id: await connections.get(tx, end.connection_id, settings) for end in ends}
    return Job(task, settings, checkpoint, draining, known, store, channel)


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error


def _outcome(error: Exception) -> Outcome:
    if ours := [each for each in _leaves(error) if isinstance(each, HeadraceError)]:
        gravest = min(ours, key=lambda each: _GRAVEST_FIRST.index(each.retry))
        message, retry = str(gravest), gravest.retry
    else:
        log.error("A task failed", exc_info=error)
        first = next(_leaves(error))
        message = f"Headrace met a fault of its own ({type(first).__name__}: {str(first)[:300]})."
        message, retry = f"{message} Please report it, with the service's output.", Retry.COUNTED
    # It may quote a value that the store cannot hold.
    return Outcome(error=message.replace("\0", "\\0").encode(errors="replace").decode(), retry=retry)
