"""A worker: runs each task that it claims in a child process, and kills a child that loses its lease."""

import asyncio
import multiprocessing
import os
import signal
import socket
import time
from contextlib import suppress

from headrace.errors import Interrupted, Retry
from headrace.messages.reports import (
    LOG_SUBJECT,
    METRICS_SUBJECT,
    READING_SUBJECT,
    SCHEDULER_SUBJECT,
    tasks_subject,
)
from headrace.messages.runs import Outcome, Role, Step, Task
from headrace.service import Service, repeat, run_service
from headrace.store import services, tasks
from headrace.telemetry import tracing
from headrace.turns import wait_for_turns
from headrace.worker.channel import Channel, Line
from headrace.worker.task_span import TaskSpan

_CHILD_MODULE = "headrace.worker.child"
_TASKS_PER_CHILD = 100
_WARM_SECONDS = 30  # For which a child that has run a pipeline waits for the next.
# How long a worker that is shutting down waits for a task. Docker kills it after 10 seconds.
_DRAIN_SECONDS = 4
_CHECKPOINT_SECONDS = 8

# Batches are large and short-lived. Left to itself, glibc maps and faults in fresh pages for every one.
_ALLOCATORS = {
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    "MALLOC_ARENA_MAX": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}


def _enter_child(end: socket.socket, role: Role, steps_module: str) -> None:
    from headrace.worker import child  # The worker itself stays small without it.

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to us too; the worker hands us over.
    child.main(end, role, steps_module)


class Child:
    def __init__(self, process: multiprocessing.process.BaseProcess, channel: Channel) -> None:
        self.process, self.channel = process, channel
        self.outcome: Outcome | None = None
        self.tasks_run = 0
        self.has_sql = False  # It is larger for that, and so runs no stream's task any more.
        self.idle_since = 0.0

    def kill(self) -> None:
        self.channel.close()
        self.process.kill()


class Worker:
    def __init__(self, service: Service, role: Role, steps_module: str) -> None:
        self._service, self._role, self._steps_module = service, role, steps_module
        self._lease = service.settings.lease_seconds
        self._forks = multiprocessing.get_context("forkserver")
        self._forks.set_forkserver_preload([_CHILD_MODULE, steps_module])
        self._wake = service.bus.wake_on(tasks_subject(role))
        self._children: dict[int, Child] = {}
        self._spans: dict[int, TaskSpan] = {}
        self._spare: Child | None = None
        self._sql_spares: list[Child] = []
        self._renewed = time.monotonic()
        self._claiming, self._leaving = asyncio.Lock(), False

    async def serve(self) -> None:
        await self._service.bus.broker.start()
        self._spare = await self._fork()
        working = asyncio.create_task(self._work())
        try:
            await asyncio.shield(working)
        except asyncio.CancelledError:
            await self._hand_over()  # A second signal cuts it short.
            raise
        finally:
            working.cancel()
            await asyncio.wait([working], timeout=1)
            await self._hand_back()

    async def _work(self) -> None:
        async with asyncio.TaskGroup() as self._group:
            self._announcing = self._group.create_task(self._service.announce())
            self._group.create_task(repeat(self._expire, every=self._lease / 4))
            await repeat(self._reconcile, every=self._lease / 4, wake=self._wake)

    async def _fork(self) -> Child:
        ours, theirs = socket.socketpair()
        with ours, theirs:  # If we are cancelled, only the end of its channel tells the child to go.
            arguments = (theirs, self._role, self._steps_module)
            process = self._forks.Process(target=_enter_child, args=arguments, daemon=True)
            await asyncio.to_thread(process.start)
            return Child(process, await Channel.on(ours.dup()))

    async def _reconcile(self) -> None:
        async with self._claiming:
            while task := await self._settle():
                self._children[task.id] = child = await self._child_for(task)
                self._spans[task.id] = span = TaskSpan(task)
                child.channel.send(Line(task=task.but(trace=span.traceparent)))
                self._group.create_task(self._attend(task, child))
        if self._spare is None and not (self._children or self._leaving):
            self._spare = await self._fork()
        while self._sql_spares and time.monotonic() - self._sql_spares[0].idle_since > _WARM_SECONDS:
            self._sql_spares.pop(0).kill()

    async def _child_for(self, task: Task) -> Child:
        if task.step is Step.FLOW and self._sql_spares:
            child: Child | None = self._sql_spares.pop()
        else:
            child, self._spare = self._spare, None
        if child is None or not child.process.is_alive():
            child = await self._fork()
        child.has_sql = task.step is Step.FLOW
        return child

    async def _settle(self) -> Task | None:
        """Record what has ended, renew or kill the rest, and claim one more task."""
        children, began = dict(self._children), time.monotonic()
        async with self._service.store.transaction() as tx:
            for task_id in await tasks.lock(tx, children):
                del children[task_id]  # The scheduler wakes us when it is done with it.
            ended = {task_id: child.outcome for task_id, child in children.items() if child.outcome}
            for task_id, outcome in ended.items():
                await tasks.end(tx, task_id, outcome)
            running = children.keys() - ended.keys()
            orders = await tasks.renew(tx, running, self._lease) if running else {}
            task = None if self._leaving else await tasks.claim(tx, self._role, self._service.id, self._lease)
        self._renewed = began
        for task_id, child in children.items():
            if task_id not in orders:
                self._spans.pop(task_id).end(child.outcome)
                self._retire(self._children.pop(task_id))
            else:
                child.channel.send(Line(orders=orders[task_id], trace=self._spans[task_id].renewed()))
        if ended:
            await self._service.bus.nudge(SCHEDULER_SUBJECT)
        return task

    def _retire(self, child: Child) -> None:
        """A child whose task went well has closed all that it opened, and is the warmest for the next."""
        child.tasks_run += 1
        sound = child.outcome == Outcome() and child.tasks_run < _TASKS_PER_CHILD
        if sound and child.has_sql:
            child.outcome, child.idle_since = None, time.monotonic()
            self._sql_spares.append(child)
        elif sound and self._spare is None:
            child.outcome, self._spare = None, child
        else:
            child.kill()

    async def _expire(self) -> None:
        if time.monotonic() - self._renewed > self._lease:
            self._interrupt(f"The {self._role} could not renew its lease.")

    def _interrupt(self, why: str) -> None:
        for child in self._children.values():
            child.outcome = child.outcome or Outcome(error=why, retry=Retry.FREE)
            child.kill()

    async def _attend(self, task: Task, child: Child) -> None:
        """Pass on the child's reports until it ends."""
        bus = self._service.bus
        while (line := await child.channel.receive()) and not line.outcome:
            if line.log:
                await bus.send(LOG_SUBJECT, line.log)
            if line.reading:
                await bus.send(READING_SUBJECT, line.reading)
            if line.metrics:
                await bus.send(METRICS_SUBJECT, line.metrics)
            if line.span:
                tracing.record(line.span)
            if line.progressed:
                await bus.nudge(SCHEDULER_SUBJECT)
        died = Outcome(
            error=f"The {self._role}'s {task.step} process died. See whether it ran out of memory.",
            retry=Retry.COUNTED,
        )
        child.outcome = child.outcome or (line and line.outcome) or died
        self._wake.set()

    async def _hand_over(self) -> None:
        """Claim nothing more, and give the scheduler a moment to drain or checkpoint what we hold."""
        service, began, self._leaving = self._service, time.monotonic(), True

        def is_worth_waiting() -> bool:
            patience = [_CHECKPOINT_SECONDS if c.has_sql else _DRAIN_SECONDS for c in self._children.values()]
            return time.monotonic() - began < max(patience, default=0)

        with suppress(Interrupted, TimeoutError):
            async with asyncio.timeout(_CHECKPOINT_SECONDS):
                async with self._claiming, service.store.transaction() as tx:
                    self._announcing.cancel()
                    await services.leave(tx, service.id)
                    await tasks.leave(tx, list(self._children))
                await service.bus.nudge(SCHEDULER_SUBJECT)
                while is_worth_waiting():
                    async with service.store.transaction() as tx:
                        if not (await services.alive(tx)).get("scheduler"):
                            return
                    await asyncio.sleep(0.1)

    async def _hand_back(self) -> None:
        """Spare the runs the wait for our leases to run out."""
        self._leaving = True
        for spare in filter(None, [self._spare, *self._sql_spares]):
            spare.kill()
        self._interrupt(f"A {self._role} was shut down.")
        with suppress(Exception):
            async with asyncio.timeout(2):
                await self._settle()


def run_worker(role: Role, steps_module: str) -> None:
    """`steps_module` has `STEPS` and `flow`, and is imported only where children are forked."""
    for name, value in _ALLOCATORS.items():
        os.environ.setdefault(name, value)
    wait_for_turns()
    run_service(role, lambda service: Worker(service, role, steps_module).serve())
