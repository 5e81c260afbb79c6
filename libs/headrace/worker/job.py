"""What a stream's task has to work with, inside its child process."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from headrace.connectors import connectors
from headrace.connectors.contract import Source, Target
from headrace.connectors.shaping.source import shaped_source
from headrace.connectors.shaping.view import shaped
from headrace.lanes.names import Lane
from headrace.messages.connections import Connection
from headrace.messages.layout import Layout, Routes
from headrace.messages.plan import Plan, SourcePlan
from headrace.messages.reports import Level, LogReport, ReadingReport
from headrace.messages.runs import Step
from headrace.messages.survey import Survey
from headrace.store import checkpoints, connections
from headrace.store.checkpoints import Checkpoint
from headrace.tables import LogLine, Note
from headrace.telemetry.tracing import Seldom
from headrace.worker.channel import Line
from headrace.worker.duty import TIMING_SECONDS, Duty

log = logging.getLogger(__name__)

_SIDES: dict[str, Literal["source", "target"]] = {"reader": "source", "writer": "target"}


@dataclass(frozen=True)
class Job(Duty):
    checkpoint: Checkpoint
    _connections: Mapping[str, Connection]

    @classmethod
    async def of(cls, duty: Duty) -> Self:
        async with duty.transaction() as tx:
            checkpoint = await checkpoints.load(tx, duty.task)
            ends = checkpoint.plan.sources if duty.task.role == "reader" else [checkpoint.plan.target]
            known = {e.connection_id: await connections.get(tx, e.connection_id, duty.settings) for e in ends}
        return cls(**vars(duty), checkpoint=checkpoint, _connections=known)

    @property
    def draining(self) -> asyncio.Event:
        """Set when the task should finish what it has begun, and begin nothing more."""
        return self.mailbox.draining

    @property
    def plan(self) -> Plan:
        return self.checkpoint.plan

    @property
    def source_survey(self) -> Survey:
        assert self.checkpoint.survey, "the survey step comes first"
        return self.checkpoint.survey

    @cached_property
    def survey(self) -> Survey:
        """A reader gets the source's own tables, and a writer those that the rules make of them."""
        return shaped(self.source_survey) if self.task.role == "writer" else self.source_survey

    @property
    def prepared(self) -> tuple[Layout, Routes]:
        assert self.checkpoint.layout, "the prepare step comes first"
        assert self.checkpoint.routes
        return self.checkpoint.layout, self.checkpoint.routes

    @cached_property
    def timing(self) -> Seldom:
        """Says which of the task's checkpoints are timed."""
        return Seldom(TIMING_SECONDS)

    @property
    def lanes(self) -> list[Lane]:
        return [Lane(self.task.run_id, self.task.attempt, number) for number in self.task.lanes]

    @asynccontextmanager
    async def source(self, plan: SourcePlan) -> AsyncIterator[Source]:
        connection = self._connections[plan.connection_id]
        async with connectors()[connection.connector].source(connection, plan, self.tag) as source:
            yield shaped_source(source, plan)

    def engine(self, plan: SourcePlan) -> str:
        return self._connections[plan.connection_id].connector

    def target(self) -> AbstractAsyncContextManager[Target]:
        connection = self._connections[self.plan.target.connection_id]
        return connectors()[connection.connector].target(connection, self.plan.target, self.tag)

    async def notify(self, *news: Note | LogLine) -> None:
        """Add to the run's report, and to its log."""
        for line in (each for each in news if isinstance(each, LogLine)):
            self.log(line.message, level="info", category=line.category, **line.extra)
        if notes := [each for each in news if isinstance(each, Note)]:
            async with self.transaction() as tx:
                added = await checkpoints.add_notes(tx, self.task.lineage_id, notes)
            for note in added:
                self.log(note.message, level="info" if note.kind == "hint" else "warn")

    def log(self, message: str, *, level: Level = "info", category: str = "general", **extra: object) -> None:
        side = _SIDES[self.task.role]
        entry = LogReport(
            run_id=self.task.run_id, level=level, type=side, message=message, category=category, extra=extra
        )
        self._channel.send(Line(log=entry))
        log.debug("%s", message)

    def stage(self, number: int, percentage: int, description: str) -> None:
        self.log(
            description, category="progress", stage=number, percentage=percentage, description=description
        )

    def report_reading(
        self,
        rows: dict[int, int],
        size: int,
        depth: int,
        lag: float | None = None,
        retained: int | None = None,
    ) -> None:
        report = ReadingReport(run_id=self.task.run_id, attempt=self.task.attempt, rows=rows, bytes=size)
        self._channel.send(
            Line(reading=report.but(lag_seconds=lag, retained_bytes=retained, lane_bytes=depth))
        )


Steps = Mapping[Step, Callable[[Job], Awaitable[None]]]
