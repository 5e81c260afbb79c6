"""Passes a log's stretches into its lane, and releases the log as the target commits them."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.contract import Log
from headrace.errors import Refused
from headrace.formats.changes import Changes, Op
from headrace.lanes.frames import Flush
from headrace.lanes.transport import Sender
from headrace.messages.amendments import Amendment
from headrace.messages.log import Position
from headrace.messages.runs import Stage
from headrace.messages.stats import retention_warning
from headrace.tables import Note
from headrace.worker.job import Job
from headrace_reader.handoff import Handoff
from headrace_reader.holding import Holding
from headrace_reader.joining import Joining

_REPORT_SECONDS = 1
_IDLE_MARK_SECONDS = 3  # A mark is a commit in the target, which may share the source's log.
_GATHER_SECONDS = 0.02  # Under a light load, a commit for each transaction would take a whole core.
_SMALL_BYTES = 256 << 10
NO_LIMIT = 1 << 62
_OPS = {"insert": [Op.INSERT], "update": [Op.UPDATE, Op.BEFORE], "delete": [Op.DELETE]}


class Flow:
    def __init__(
        self,
        job: Job,
        log: Log,
        sender: Sender,
        handoff: Handoff,
        joining: Joining,
        rows: Counter[int],
        size: int,
    ) -> None:
        position = job.checkpoint.position
        assert position
        self._joining, self._holding = joining, Holding(job, handoff, position)
        self._goal: int | None = None
        self._budget = NO_LIMIT
        self._within = False  # Whether the log has given a part of a transaction.
        self._job, self._log, self._sender, self._handoff = job, log, sender, handoff
        self._rows, self._bytes = rows, size
        self.position = self._marked = position  # The last that was read, and the last that was sent.
        self._marked_at = 0.0
        self._open = False  # Whether changes have been sent since the last mark.
        self._unsettled: deque[tuple[Position, float | None]] = deque()
        self._oldest: float | None = None  # The time of the first change since the last mark.
        self._lag: float | None = None  # When the target has all that was sent.
        plan = job.plan.sources[0].log
        assert plan
        self._operations = plan.operations

    @property
    def has_arrived(self) -> bool:
        return self._goal is not None and self.position.order >= self._goal and not self._holding.has_more

    async def run(self, goal: int | None, budget: int) -> Amendment | None:
        """Until the log reaches the order `goal`, `budget` changes are sent, or the task is to drain."""
        self._goal, self._budget = goal, budget
        refusal, amendment = None, None
        async with asyncio.TaskGroup() as group:
            beside = [group.create_task(work()) for work in (self._release, self._keep_reporting)]
            try:
                amendment = await self._read()
            except Refused as error:
                refusal = error  # What came before it is still good.
            if not self._open:
                await self._mark()
            await self._sender.send(Flush())
            await self._sender.returned()
            for task in beside:
                task.cancel()
        self._log.release(self._marked)
        self._unsettled.clear()
        self._report()
        if refusal:
            raise refusal
        return amendment

    async def _read(self) -> Amendment | None:
        while not self._job.draining.is_set():
            if not self._open and (self._budget <= 0 or (self.has_arrived and not self._within)):
                break
            stretch = await self._next()
            if isinstance(stretch, Amendment):
                return stretch
            self._lag = 0 if stretch.time is None else max(0, time.time() - stretch.time)
            if amendment := await self._take(self._wanted(stretch)):
                return amendment
            if stretch.position and stretch.images and stretch.size < _SMALL_BYTES and self._lag < 1:
                await asyncio.sleep(_GATHER_SECONDS)
        return None

    async def _next(self) -> Changes | Amendment:
        """The log's next stretch. Held changes take turns with those, and fill the time between them."""
        if self._within or not self._may_replay:
            return await self._log.read(max(self._budget, 1))
        if amendment := await self._replay(lambda: not self._holding.has_fetched):
            return amendment
        reading = asyncio.ensure_future(self._log.read(max(self._budget, 1)))
        try:
            return await self._replay(reading.done) or await reading
        finally:
            reading.cancel()
            await asyncio.wait([reading])

    @property
    def _may_replay(self) -> bool:
        return self._holding.has_more and self._job.checkpoint.stage is not Stage.COPYING

    async def _replay(self, is_enough: Callable[[], bool]) -> Amendment | None:
        while self._may_replay:
            parts = await self._holding.take()
            if amendment := self._spoilt(parts):
                return amendment
            for part in parts:
                marks = part.position and not self._within
                await self._pass_on(replace(part, position=self.position if marks else None))
            if not self._open and (is_enough() or self._budget <= 0 or self._job.draining.is_set()):
                break
        return None

    async def _take(self, stretch: Changes) -> Amendment | None:
        holding = self._holding
        holding.is_on &= self._within or not self.has_arrived
        if holding.is_on and (spoilt := holding.spoilt(stretch)):
            return self._renewal(spoilt, "a cascade reached it through a table that was being copied")
        if holding.is_on and not holding.must_precede(stretch):
            parts = [await holding.keep(stretch)]
        else:
            if holding.is_on and (amendment := await self._catch_up(stretch)):
                return amendment
            if holding.is_on and (holding.has_more or self._job.checkpoint.stage is Stage.COPYING):
                return None  # The task ends, and the next one reads the stretch again.
            parts = list(self._handoff.parts(stretch))
            if amendment := self._spoilt(parts):
                return amendment
        self._within = not stretch.position
        for part in parts:
            await self._pass_on(part)
        return None

    async def _catch_up(self, stretch: Changes) -> Amendment | None:
        """Bring the held tables to where the others are, unless the task must end first."""
        if self._job.checkpoint.stage is Stage.COPYING:
            self._job.log(
                "A cascade passes through a table that is being copied, and waits for it.", level="warn"
            )
            if not self._open:
                await self._mark()
            self._oldest = self._oldest or stretch.time
            await self._job.draining.wait()
        amendment = await self._replay(lambda: False)
        if self._holding.has_more:
            self._job.draining.set()
        return amendment

    def _spoilt(self, parts: Sequence[Changes]) -> Amendment | None:
        tables = {table for part in parts for table in self._handoff.spoilt(part)}
        why = "a cascade reached it between the moments of its chunks, and the log does not show which rows"
        return self._renewal(tables, why) if tables else None

    def _wanted(self, changes: Changes) -> Changes:
        if len(self._operations) == len(_OPS):
            return changes
        ops = pa.array([op for name in self._operations for op in _OPS[name]], pa.int16())
        kept = {table: images.filter(pc.is_in(images.op, ops)) for table, images in changes.images.items()}
        return replace(
            changes,
            images={table: images for table, images in kept.items() if len(images)},
            truncations=changes.truncations if "delete" in self._operations else (),
        )

    def _renewal(self, tables: set[int], why: str) -> Amendment:
        labels = (self._job.survey.extracts()[table].label for table in tables)
        notes = (Note.copied_again(label, why) for label in labels)
        return Amendment(renewed=tuple(tables), notes=tuple(notes))

    async def _pass_on(self, changes: Changes) -> None:
        if changes.count and not changes.position and not self._open:
            await self._mark()  # The last chance before a transaction that may turn out void.
        if changes.position:
            self.position = self._holding.noted(changes.position)
            changes = replace(changes, position=self.position)
        if changes.count or (changes.position and self._open):
            await self._send(changes)
        elif changes.position and time.monotonic() - self._marked_at > _IDLE_MARK_SECONDS:
            await self._mark()

    async def _mark(self) -> None:
        if self.position != self._marked:
            await self._send(Changes(position=self.position))

    async def _send(self, changes: Changes) -> None:
        self._oldest, self._open = self._oldest or changes.time, not changes.position
        counts = {table: images.count for table, images in changes.due.items()}
        self._rows.update(counts)
        self._bytes += sum(images.size for images in changes.due.values())
        self._budget -= sum(counts.values()) + len(changes.truncations)
        if changes.position:
            self._unsettled.append((changes.position, self._oldest))
            self._marked, self._marked_at, self._oldest = changes.position, time.monotonic(), None
        await self._sender.send(changes)

    async def _release(self) -> None:
        settled = 0
        while True:
            await self._sender.more_settled(settled)
            while settled < self._sender.settled:
                position, _ = self._unsettled.popleft()
                settled += 1
            self._log.release(position)
            await self._holding.release(position)

    async def _keep_reporting(self) -> None:
        warned = None
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            self._report()
            if (warning := retention_warning(self._log.retained_bytes)) and not warned:
                self._job.log(warning, level="warn")
            warned = warning

    def _report(self) -> None:
        oldest = next((since for _, since in self._unsettled if since), self._oldest)
        lag = max(0, time.time() - oldest) if oldest else self._lag
        rows, size = self._rows + Counter(self._joining.rows), self._bytes + self._joining.bytes
        self._job.report_reading(
            rows, size, self._sender.depth + self._joining.depth, lag, self._log.retained_bytes
        )
