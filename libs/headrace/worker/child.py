"""A child process: runs the tasks that its worker hands it, one at a time, and tells how each went."""

import asyncio
import gc
import logging
import os
import signal
import socket
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from types import ModuleType

import uvloop
from sqlalchemy.dialects.postgresql import asyncpg  # noqa: F401 (loaded once, before the fork)

from headrace.connectors import connectors
from headrace.errors import HeadraceError, Interrupted, Retry, leaves, own_fault
from headrace.messages.runs import Outcome, Role, Step, Task
from headrace.settings import Settings, load_settings
from headrace.store import Store
from headrace.telemetry import tracing
from headrace.telemetry.logs import configure_logging
from headrace.telemetry.switches import exports
from headrace.turns import collect_seldom
from headrace.worker.channel import Channel, Line
from headrace.worker.duty import Duty, Mailbox
from headrace.worker.job import Job

log = logging.getLogger(__name__)

# The fork server imports this module, so that children start with all this done.
connectors()
collect_seldom()

# Clients such as boto3's leave megabytes in cycles. They are collected when no next step waits for that.
_COLLECT_SECONDS = 0.2
_ENDLESS = (Step.FOLLOW, Step.FLOW)
_GRAVEST_FIRST = (Retry.NEVER, Retry.IF_STARTED, Retry.FREE, Retry.COUNTED)


def main(end: socket.socket, role: Role, steps_module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The worker decides when we end.
    settings = load_settings()
    configure_logging(settings, role)
    uvloop.run(_live(end, settings, import_module(steps_module)))


async def _live(end: socket.socket, settings: Settings, steps: ModuleType) -> None:
    channel, store, mailbox = await Channel.on(end), Store(settings), Mailbox()
    newest: Task

    async def run(duty: Duty) -> None:
        try:
            if duty.task.step is Step.FLOW:
                await steps.flow(duty)
            elif duty.task.step is Step.VERIFY:
                await steps.verify(duty)
            else:
                await steps.STEPS[duty.task.step](await Job.of(duty))
        except Exception as error:
            channel.send(Line(outcome=_outcome(error)))
        else:
            channel.send(Line(outcome=Outcome()))
        await asyncio.sleep(_COLLECT_SECONDS)
        if newest is duty.task or newest.step in _ENDLESS:
            gc.collect()

    with suppress(Interrupted):
        async with store.transaction():  # Log in now, while nobody waits.
            pass
    scope = tracing.Scope(tracing.Context.new(), None)
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as group:
        if exports("TRACES"):
            stack.enter_context(tracing.recording(lambda span: channel.send(Line(span=span))))
        while line := await channel.receive():
            if line.task:
                newest, mailbox = line.task, Mailbox()
                with tracing.within(tracing.Context.parse(line.task.trace), line.task.run_id) as scope:
                    group.create_task(run(Duty(line.task, settings, mailbox, store, channel)))
            scope.context = tracing.Context.parse(line.trace) or scope.context
            if line.orders:
                mailbox.deliver(line.orders)
        os._exit(0)  # The worker is done with us, or has died. Threads may be blocked in a driver.


def _outcome(error: Exception) -> Outcome:
    if ours := [each for each in leaves(error) if isinstance(each, HeadraceError)]:
        gravest = min(ours, key=lambda each: _GRAVEST_FIRST.index(each.retry))
        message, retry, node = str(gravest), gravest.retry, gravest.node
    else:
        log.error("A task failed", exc_info=error)
        message, retry, node = own_fault(next(leaves(error))), Retry.COUNTED, None
    # It may quote a value that the store cannot hold.
    return Outcome(
        error=message.replace("\0", "\\0").encode(errors="replace").decode(), retry=retry, node=node
    )
