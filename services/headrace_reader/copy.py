"""Reads the remaining chunks from the sources' snapshots into the lanes."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pyarrow as pa

from headrace.connectors.contract import Snapshot
from headrace.lanes.frames import End, Rows
from headrace.lanes.transport import Sender, open_lanes
from headrace.messages.progress import Chunk, Mark
from headrace.store import checkpoints
from headrace.tables import Note
from headrace.telemetry import tracing
from headrace.worker.job import Job
from headrace_reader.amending import amend
from headrace_reader.remaining import remaining_chunks

_REPORT_SECONDS = 1
_WAVE_POLL_SECONDS = 0.05

_LATER_SNAPSHOT = Note(
    kind="warning",
    subject="snapshot",
    message="This load was resumed, and read its remaining chunks from a later snapshot."
    " If the source changed in between, the copy holds rows of both moments.",
)


async def copy(job: Job) -> None:
    async with job.transaction() as tx:
        pieces = await checkpoints.pieces_of(tx, job.task.lineage_id)
        taken = await checkpoints.rows_taken(tx, job.task.run_id, job.plan)
    extracts, source_of = job.survey.extracts(), job.survey.source_numbers()
    chunks = list(remaining_chunks(extracts, pieces))
    follows = job.plan.mode == "cdc"
    if pieces and not follows and not all(source.files for source in job.plan.sources):
        await job.notify(_LATER_SNAPSHOT)
    job.stage(3, 20, f"Copying rows; chunks to go: {len(chunks):,}")

    async with open_lanes(job.settings) as lanes, AsyncExitStack() as stack:
        senders = [await lanes.sender(lane) for lane in job.lanes]
        snapshots: dict[int, Snapshot] = {}
        for number, (plan, survey) in enumerate(zip(job.plan.sources, job.survey.sources, strict=True)):
            if tables := sorted({chunk.table for chunk in chunks if source_of[chunk.table] == number}):
                source = await stack.enter_async_context(job.source(plan))
                await source.fence()
                if follows and (amendment := await source.outdated(survey, tables)):
                    for sender in senders:
                        await sender.met()  # A writer that began later would get a survey without its layout.
                    await amend(job, source, amendment)
                    chunks.clear()
                    break
                snapshot = source.snapshot(
                    survey, [extracts[table] for table in tables], len(senders), job.notify
                )
                snapshots |= dict.fromkeys(tables, await stack.enter_async_context(snapshot))
        budget = None if job.plan.max_rows is None or follows else job.plan.max_rows - taken
        await Reading(job, chunks, snapshots, budget).into(senders, job.report_reading)


@dataclass
class _Sent:
    chunk: Chunk
    rows: int = 0
    bytes: int = 0


class Reading:
    def __init__(
        self, job: Job, chunks: list[Chunk], snapshots: dict[int, Snapshot], budget: int | None
    ) -> None:
        """`snapshots` go by table. With a `budget` of rows there is one lane, which keeps the limit exact."""
        layout, routes = job.prepared
        self._job, self._snapshots, self._budget = job, snapshots, budget
        self._extracts, self._routes = job.survey.extracts(), routes.tables
        self._waves = [placement.wave for placement in layout.placements]
        self._chunks = deque(sorted(chunks, key=lambda chunk: self._waves[chunk.table]))
        self._open_wave = 0
        self._rows: Counter[int] = Counter()
        self._bytes = 0

    async def into(self, senders: list[Sender], report: Callable[[dict[int, int], int, int], None]) -> None:
        """`report` is told the rows of each table, and the bytes, so far; then the lanes' depth."""
        async with asyncio.TaskGroup() as group:
            feeding = [group.create_task(self._feed(sender)) for sender in senders]
            while not all(task.done() for task in feeding):
                await asyncio.wait(feeding, timeout=_REPORT_SECONDS)
                report(self._rows, self._bytes, sum(sender.depth for sender in senders))

    async def _feed(self, sender: Sender) -> None:
        sent: list[_Sent | None] = []
        while True:
            while self._has_more() and self._waves[self._chunks[0].table] <= self._open_wave:
                chunk = self._chunks.popleft()
                table = self._extracts[chunk.table].label
                with tracing.span("read chunk", "producer", table=table, chunk=chunk.number) as span:
                    sent.append(read := await self._send(chunk, sender))
                    span.note(rows=read.rows, bytes=read.bytes)
            for number in await sender.returned():
                if returned := sent[number]:
                    self._take_back(returned)
                    sent[number] = None
            if not self._has_more():
                return await sender.send(End())
            await self._await_parents(self._waves[self._chunks[0].table])

    def _has_more(self) -> bool:
        return bool(self._chunks) and not self._job.draining.is_set() and self._budget != 0

    def _take_back(self, sent: _Sent) -> None:
        self._chunks.appendleft(sent.chunk)
        self._rows[sent.chunk.table] -= sent.rows
        self._bytes -= sent.bytes
        if self._budget is not None:
            self._budget += sent.rows

    async def _await_parents(self, wave: int) -> None:
        earlier = [table for table, its in enumerate(self._waves) if its < wave]
        async with self._job.transaction() as tx:
            left = await checkpoints.chunks_left(tx, self._job.task.lineage_id, earlier)
        if left:
            await asyncio.sleep(_WAVE_POLL_SECONDS)
        else:
            self._open_wave = max(self._open_wave, wave)

    async def _send(self, chunk: Chunk, sender: Sender) -> _Sent:
        extract, snapshot = self._extracts[chunk.table], self._snapshots[chunk.table]
        sent, limit = _Sent(chunk), None
        mark = Mark(table=chunk.table, chunk=chunk.number, moment=snapshot.moment(extract))
        if self._budget is not None and not extract.chunked:
            limit = self._budget + 1  # One more shows whether that was all.
        elif self._budget is not None and (rest := await snapshot.key_after(extract, chunk, self._budget)):
            mark, chunk = mark.but(complete=False, rest=rest), chunk.but(high=rest)

        async def emit(batch: pa.RecordBatch) -> None:
            nonlocal mark
            if self._budget is not None:
                if limit and batch.num_rows > self._budget:
                    mark, batch = mark.but(complete=False), batch[: self._budget]
                self._budget = max(0, self._budget - batch.num_rows)
            await sender.send(Rows(chunk.table, chunk.number, batch))
            self._rows[chunk.table] += batch.num_rows
            self._bytes += (size := batch.nbytes)
            sent.rows += batch.num_rows
            sent.bytes += size

        await snapshot.read(extract, self._routes[chunk.table], chunk, limit, emit)
        await sender.send(mark)
        return sent
