"""Applies the changes that arrive in the lane. A commit takes all the marks that have come meanwhile."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from headrace.connectors.contract import ChangeSink, Target, Written
from headrace.connectors.shaping.converting import Converter
from headrace.formats.changes import Changes
from headrace.lanes.frames import Flush
from headrace.lanes.transport import Lanes, Receiver, open_lanes
from headrace.messages.log import Applied, Counts, Position
from headrace.messages.progress import Token
from headrace.messages.runs import Stage
from headrace.store import checkpoints, following
from headrace.telemetry import tracing
from headrace.worker.job import Job
from headrace_writer.committing import checkpoint
from headrace_writer.copy import take_chunks
from headrace_writer.keys import build_keys

_WINDOW_BYTES = 12 << 20  # As much again arrives while it is applied.
_WINDOW_STRETCHES = 1000


async def follow(job: Job) -> None:
    async with (
        open_lanes(job.settings) as lanes,
        job.target() as target,
        target.change_sink(job.survey, job.prepared[0], job.notify) as sink,
        asyncio.TaskGroup() as group,
    ):
        receiver = await lanes.receiver(job.lanes[0])
        inbox, commits = _Inbox(), _Commits(job, sink, receiver, group)
        group.create_task(inbox.fill(receiver))
        joining = group.create_task(_join(job, target, lanes))
        while not inbox.is_over:
            stretches = await inbox.take(commits.patience)
            if stretches:
                await commits.add(stretches)
            if not stretches or inbox.is_awaited or sink.patience <= 0:
                await commits.commit()
        joining.cancel()  # Recovery deals with whatever it had begun.


async def _join(job: Job, target: Target, lanes: Lanes) -> None:
    """Copy and key the tables whose changes the reader holds back."""
    if job.checkpoint.stage is Stage.COPYING:
        await take_chunks(job, target, lanes, job.lanes[1:])
        async with job.transaction() as tx:
            left = await checkpoints.chunks_left(tx, job.task.lineage_id)
        if not left:
            await build_keys(job, target, beside_the_log=True)


class _Inbox:
    def __init__(self) -> None:
        self._waiting: list[Changes] = []
        self._size, self._ended = 0, False
        self._changed = asyncio.Condition()
        self._flush = False
        self.is_awaited = False  # Whether the reader waits for what was last taken to be committed.

    @property
    def is_over(self) -> bool:
        return self._ended and not self._whole

    @property
    def _is_full(self) -> bool:
        return self._size >= _WINDOW_BYTES or len(self._waiting) >= _WINDOW_STRETCHES

    @property
    def _whole(self) -> int:
        """How many stretches there are up to the last mark."""
        return next((n for n in range(len(self._waiting), 0, -1) if self._waiting[n - 1].position), 0)

    async def fill(self, receiver: Receiver) -> None:
        while not self._ended:
            frame = await receiver.receive()
            async with self._changed:
                if isinstance(frame, Changes):
                    self._waiting.append(frame)
                    self._size += frame.size
                elif isinstance(frame, Flush):
                    self._flush = True
                else:
                    self._ended = True
                self._changed.notify()
                await self._changed.wait_for(lambda: not self._is_full or self._ended)

    async def take(self, seconds: float | None) -> list[Changes]:
        """Whole transactions, or a part of one that is too large to wait for. Nothing after `seconds`."""
        async with self._changed:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._changed.wait_for(
                        lambda: self._whole or self._is_full or self._flush or self._ended
                    )
            self.is_awaited, self._flush = self._flush or self._ended, False
            count = self._whole or (len(self._waiting) if self._is_full and not self._ended else 0)
            taken, self._waiting = self._waiting[:count], self._waiting[count:]
            self._size = sum(stretch.size for stretch in self._waiting)
            self._changed.notify()
        return taken


class _Commits:
    def __init__(self, job: Job, sink: ChangeSink, receiver: Receiver, group: asyncio.TaskGroup) -> None:
        self._job, self._sink, self._receiver, self._group = job, sink, receiver, group
        self._serial = (job.checkpoint.applied.serial if job.checkpoint.applied else 0) + 1
        self._counts: dict[int, Counter[str]] = defaultdict(Counter)
        self._recording: asyncio.Task[None] | None = None
        self._position: Position | None = None  # The last of the marks that wait for a commit.
        self._marks = 0
        self._converter = Converter(job.source_survey, job.plan.target)

    @property
    def patience(self) -> float | None:
        return self._sink.patience if self._marks else None

    async def add(self, stretches: Sequence[Changes]) -> None:
        if not stretches[-1].position:
            await self.commit()  # The last chance before a transaction that may turn out void.
        for stretch in stretches:
            for table, images in stretch.due.items():
                self._counts[table]["bytes"] += images.size
        judged: dict[int, Written] = {}
        stretches = [await self._converter.changes(stretch, judged) for stretch in stretches]
        for table, written in (*judged.items(), *(await self._sink.apply(stretches)).items()):
            self._counts[table].update(written.counts)
            if written.rejects:
                async with self._job.transaction() as tx:
                    await checkpoints.add_rejects(
                        tx, self._job.task, table, written.rejects, serial=self._serial
                    )
        self._position = stretches[-1].position
        self._marks += sum(stretch.position is not None for stretch in stretches)

    async def commit(self) -> None:
        task, position, marks = self._job.task, self._position, self._marks
        if not position:
            return
        counts = {table: Counts.model_validate(counts) for table, counts in self._counts.items()}
        applied = Applied(
            serial=self._serial, run_id=task.run_id, attempt=task.attempt, position=position, counts=counts
        )
        # The target keeps only its last commit, so the store may be one behind and no more.
        if self._recording:
            await self._recording
        span = tracing.begin("checkpoint", position=position.text)
        token = await self._sink.prepare(applied)
        self._serial, self._position, self._marks = self._serial + 1, None, 0
        self._counts.clear()
        self._recording = self._group.create_task(self._record(span, applied, token, marks))
        if token is not None:
            await self._recording

    async def _record(self, span: tracing.Span, applied: Applied, token: Token | None, marks: int) -> None:
        record = partial(following.save_applied, lineage_id=self._job.task.lineage_id, applied=applied)
        await checkpoint(self._job, span, token, record, self._sink.commit)
        await self._receiver.settle(marks)
