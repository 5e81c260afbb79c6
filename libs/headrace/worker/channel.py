"""The lines that a worker and one of its children exchange over a socket."""

import asyncio
import socket
from typing import Self

from headrace.messages.reports import LogReport, MetricsReport, ReadingReport
from headrace.messages.runs import Orders, Outcome, Task
from headrace.tables import Model
from headrace.telemetry.tracing import Span


class Line(Model):
    """The worker sets a task, or orders and a trace. The child sets one of the others."""

    task: Task | None = None
    orders: Orders | None = None
    trace: str | None = None  # The traceparent of the task's present span.
    span: Span | None = None
    progressed: bool = False  # The scheduler has something to see in the store.
    log: LogReport | None = None
    reading: ReadingReport | None = None
    metrics: MetricsReport | None = None
    outcome: Outcome | None = None


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def on(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end, limit=16 << 20))

    def send(self, line: Line) -> None:
        if not self._writer.is_closing():
            self._writer.write(line.model_dump_json().encode() + b"\n")

    async def receive(self) -> Line | None:
        """None once the other side has gone."""
        try:
            return Line.model_validate_json(await self._reader.readuntil())
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.close()
