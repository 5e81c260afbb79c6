"""Reads the chunks of tables that join a stream, beside its log."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from headrace.lanes.transport import Sender
from headrace.messages.log import Moment
from headrace.messages.progress import Chunk
from headrace.messages.runs import Stage
from headrace.store import following
from headrace.worker.job import Job
from headrace_reader.copy import Reading

_POLL_SECONDS = 0.1


class Joining:
    def __init__(self, job: Job, chunks: list[Chunk]) -> None:
        self._job, self._chunks = job, chunks
        self.tables = sorted({chunk.table for chunk in chunks})
        self.moments: dict[int, Moment] = {}
        self._opened, self._sent = asyncio.Event(), asyncio.Event()
        self.rows: Mapping[int, int] = {}
        self.bytes = self.depth = 0

    @asynccontextmanager
    async def beside(self, senders: Sequence[Sender]) -> AsyncIterator[None]:
        """Within it the `moments` are known. Only a task that drains finishes the chunks under way."""
        if self._job.checkpoint.stage is not Stage.COPYING:
            yield
            return
        async with asyncio.TaskGroup() as group:
            running = group.create_task(self._run(senders))
            await self._opened.wait()
            yield
            if self._job.draining.is_set():
                await self._sent.wait()
            running.cancel()

    async def _run(self, senders: Sequence[Sender]) -> None:
        """Drains the task once the tables have their keys: the next attempt looks at them anew."""
        job = self._job
        if self._chunks:
            await self._read(senders)
        self._opened.set()
        self._sent.set()
        while not job.draining.is_set():
            await asyncio.sleep(_POLL_SECONDS)
            async with job.transaction() as tx:
                if await following.stage_of(tx, job.task.lineage_id) is not Stage.COPYING:
                    job.draining.set()

    async def _read(self, senders: Sequence[Sender]) -> None:
        job, survey = self._job, self._job.survey.sources[0]
        extracts = {table: survey.extracts[table] for table in self.tables}
        job.stage(3, 20, f"Copying rows beside the log; chunks to go: {len(self._chunks):,}")
        async with (
            job.source(job.plan.sources[0]) as source,
            source.snapshot(survey, list(extracts.values()), len(senders), job.notify) as snapshot,
        ):
            self.moments = {n: moment for n, each in extracts.items() if (moment := snapshot.moment(each))}
            self._opened.set()
            reading = Reading(job, self._chunks, dict.fromkeys(extracts, snapshot), None)
            await reading.into(list(senders), self._note)

    def _note(self, rows: dict[int, int], size: int, depth: int) -> None:
        self.rows, self.bytes, self.depth = rows, size, depth
