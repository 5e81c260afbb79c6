"""Commits what arrives in the lanes. A commit takes whole chunks."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from headrace.connectors.contract import SendAgain, Sink, Target, Written
from headrace.connectors.shaping.converting import Converter
from headrace.formats import change_rows
from headrace.lanes.frames import End, Frame, Rows
from headrace.lanes.names import Lane
from headrace.lanes.transport import Lanes, Receiver, open_lanes
from headrace.messages.progress import Mark, Piece
from headrace.store import checkpoints
from headrace.telemetry import tracing
from headrace.worker.job import Job
from headrace_writer.committing import checkpoint

# Small tables share a commit. A few gain nothing by it.
_MOST_SHARING = 50  # Each has a savepoint, and PostgreSQL keeps 64 of a transaction in memory.
_FEWEST_COMMITS = 20
_SHARING_SECONDS = 0.5


async def copy(job: Job) -> None:
    async with open_lanes(job.settings) as lanes, job.target() as target:
        await take_chunks(job, target, lanes, job.lanes)


async def take_chunks(job: Job, target: Target, lanes: Lanes, ours: Sequence[Lane]) -> None:
    async with asyncio.TaskGroup() as group:
        for lane in ours:
            group.create_task(_attend(job, target, lanes, lane))


async def _attend(job: Job, target: Target, lanes: Lanes, lane: Lane) -> None:
    receiver = await lanes.receiver(lane)
    async with target.sink(job.survey, *job.prepared, job.notify, lane=lane.number) as sink:
        await _Copying(job, sink, receiver, _small_tables(job) if target.keeps_progress else set()).run()


def _small_tables(job: Job) -> set[int]:
    """Only in a table of our own making, and of one chunk, does a lane never wait for another."""
    tables = enumerate(zip(job.survey.extracts(), job.prepared[0].placements, strict=True))
    return {
        number
        for number, (extract, placement) in tables
        if placement.created and extract.chunks == 1 and extract.is_small
    }


class _Copying:
    def __init__(self, job: Job, sink: Sink[Sequence[Piece]], receiver: Receiver, small: set[int]) -> None:
        self._job, self._sink, self._receiver = job, sink, receiver
        self._written: list[Piece] = []
        self._small, self._most_sharing = small, min(_MOST_SHARING, len(small) // _FEWEST_COMMITS)
        self._due: float | None = None  # Of the commit that small tables wait for.
        self._extracts = job.source_survey.extracts()
        position = job.checkpoint.position
        # Where the snapshot's rows stand among the changes, if the target appends those.
        self._order = position.order if position and job.survey.sources[0].appended else None
        self._renewed = job.survey.sources[0].successors()
        self._converter = Converter(job.source_survey, job.plan.target)

    async def run(self) -> None:
        while not isinstance(first := await self._next(), End):
            assert isinstance(first, Rows | Mark)
            if self._due and first.table not in self._small:
                await self._commit()
            try:
                table = self._extracts[first.table].label
                with tracing.span("write chunk", "consumer", table=table, chunk=first.chunk) as span:
                    self._written.append(piece := await self._write_chunk(first))
                    span.parent = self._receiver.origin or span.parent
                    span.note(rows=piece.rows, bytes=piece.bytes)
            except SendAgain:
                await self._return_chunk(first)
                continue
            if first.table in self._small and len(self._written) < self._most_sharing:
                self._due = self._due or time.monotonic() + _SHARING_SECONDS
            elif self._sink.patience <= 0:
                await self._commit()
            await self._receiver.settle()
        await self._commit()

    async def _next(self) -> Frame:
        if not self._due:
            return await self._receiver.receive()
        # A timeout would lose the parts of a frame that have come.
        async with asyncio.TaskGroup() as group:
            arrival = group.create_task(self._receiver.receive())
            await asyncio.wait([arrival], timeout=self._due - time.monotonic())
            if time.monotonic() >= self._due or not arrival.done():
                await self._commit()
        return arrival.result()

    async def _commit(self) -> None:
        pieces, self._written, self._due = self._written, [], None
        if pieces:
            record = partial(checkpoints.add_pieces, lineage_id=self._job.task.lineage_id, committed=pieces)
            span = tracing.begin("checkpoint")
            await checkpoint(self._job, span, await self._sink.prepare(pieces), record, self._sink.commit)

    async def _write_chunk(self, first: Rows | Mark) -> Piece:
        """Write the rows up to the next mark."""
        job, table = self._job, first.table
        if self._order is not None and table in self._renewed:
            extract = job.survey.sources[0].extracts[table]
            await self._sink.write(table, change_rows.of_renewal(table, extract, self._order))
        counts: Counter[str] = Counter()
        frame: Frame = first
        while isinstance(frame, Rows):
            written = Written(rows=0, rejects=[])
            if rows := await self._converter.rows(table, frame.batch, written):
                written.add(await self._sink.write(table, self._stamped(table, rows)))
            counts.update(written.counts, bytes=frame.batch.nbytes)
            if written.rejects:
                async with job.transaction() as tx:
                    await checkpoints.add_rejects(tx, job.task, table, written.rejects, chunk=frame.chunk)
            frame = await self._receiver.receive()
        return Piece.model_validate(
            {"run_id": job.task.run_id, "attempt": job.task.attempt, "mark": frame, **counts}
        )

    def _stamped(self, table: int, rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows if self._order is None else change_rows.of_snapshot(table, rows, self._order)

    async def _return_chunk(self, first: Rows | Mark) -> None:
        while isinstance(await self._receiver.receive(), Rows):
            pass
        async with self._job.transaction() as tx:
            await checkpoints.drop_rejects(tx, self._job.task, first.table, first.chunk)
        await self._receiver.settle(send_again=True)
