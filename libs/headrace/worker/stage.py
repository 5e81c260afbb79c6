"""A place of a pipeline at work: gives its flow's output to lanes, and its state to checkpoints."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import Any

from headrace.connectors import declaring, table_connectors
from headrace.connectors.table_contract import Backlog, Share, TableConnector
from headrace.dataflow.flow import Dropped, Flow, Outputs, Sent, Written
from headrace.errors import Refused
from headrace.formats.schemas import EARLIEST
from headrace.lanes.frames import Barrier, EdgeRows, End
from headrace.lanes.names import WINDOW_BYTES, Lane
from headrace.lanes.transport import Lanes, Sender
from headrace.messages.connections import Connection
from headrace.messages.endpoints import Endpoint
from headrace.messages.graph import Read, Write
from headrace.messages.jobs import Span
from headrace.messages.placement import Place, Placement
from headrace.messages.progress import Token
from headrace.sql.operators.contract import Part
from headrace.sql.operators.shuffle import groups_of
from headrace.store import epochs, job_errors, pipelines, tokens
from headrace.telemetry import tracing
from headrace.worker.channel import Line
from headrace.worker.duty import TIMING_SECONDS, Duty

_WARNING_SECONDS = 10  # Between two warnings of one node.
_TRANSACTION_BYTES = 16 << 20

_Arguments = tuple[Endpoint, Connection | None, Share]


class Stage(ABC):
    """The flow runs on a thread, so that lanes keep their heartbeat and fill while it works."""

    def __init__(self, duty: Duty, placement: Placement, place: Place, lanes: Lanes) -> None:
        self.duty, self.placement, self.place, self.lanes = duty, placement, place, lanes
        self.flow = Flow(placement, place, duty.settings.state_mb << 20)
        self.dropped: Counter[int] = Counter()
        self.epoch = 0  # Of the last checkpoint that it has had a part in.
        self._senders: dict[Place, Sender] = {}
        self._sending = True
        self._saved: dict[int, Counter[str]] = {node: Counter() for node in self.flow.nodes}
        self._warned: dict[int, float] = {}
        self._backlogs = {node: Backlog() for node in self.flow.nodes}
        self._timing = tracing.Seldom(TIMING_SECONDS)

    async def join(self) -> None:
        """Comes first, since its receivers must hear from it while it restores."""
        for receiver, senders in self.placement.strands.items():
            if self.place in senders:
                strand = senders.index(self.place)
                self._senders[receiver] = await self.lanes.sender(self.lane(receiver), strand, len(senders))

    async def open(self, opened: AsyncExitStack) -> None:
        """Go back to the last checkpoint. `opened` is closed when the task ends."""
        async with self.duty.transaction() as tx:
            self.epoch = await epochs.last(tx, self.duty.task.lineage_id)
            shares = await epochs.shares(tx, self.duty.task.lineage_id, self.epoch)
        for node in self.flow.nodes:
            if node in self.flow.operators:
                # The latest of all subtasks: key groups may have moved, and no window may come out twice.
                watermark = max((each.watermark for each in shares if each.node == node), default=EARLIEST)
                parts = await self.parts(node, groups_of(self.place.index, self.placement.widths[node]))
                await asyncio.to_thread(self.flow.restore, node, parts, watermark)

    async def parts(self, node: int, groups: Sequence[int]) -> list[Part]:
        if not self.epoch:
            return []
        async with self.duty.transaction() as tx:
            return [Part(*part) for part in await epochs.parts(tx, self.duty.task.lineage_id, node, groups)]

    def lane(self, receiver: Place) -> Lane:
        return Lane(self.duty.task.run_id, self.duty.task.attempt, self.placement.lane(receiver))

    async def reach(self, node: int, endpoint: Endpoint) -> tuple[TableConnector, _Arguments]:
        """Its connector, and the first arguments of that one's `feed` and `sink`."""
        if not (connector := table_connectors().get(endpoint.connector)):
            raise Refused(
                f"This {self.duty.task.role} lacks the connector {endpoint.connector}.",
                remedy="Install the same version and extras for every service.",
            )
        duty, said = self.duty, set()

        async def warn(message: str) -> None:
            if message not in said:
                said.add(message)
                await self._warn(node, message)

        async with duty.transaction() as tx:
            endpoint, connection = await declaring.opened(tx, endpoint, duty.settings)
            preview = (await pipelines.plan_of(tx, duty.task.run_id)).preview
        count = self.placement.widths[node]
        share = Share(
            duty.tag, node, self.place.index, count, duty.transaction, preview, warn, self._backlogs[node]
        )
        return connector, (endpoint, connection, share)

    @abstractmethod
    async def run(self) -> None:
        """Until the last checkpoint, or until its inputs have drained."""

    async def write(self, written: Written) -> None:
        raise AssertionError("only writers hold sinks")

    @property
    def waited(self) -> float:
        return sum(sender.waited for sender in self._senders.values())

    def losses(self, node: int) -> Counter[str]:
        operator = self.flow.operators.get(node)
        return Counter(dropped_rows=self.dropped[node], late_rows=operator.late_rows if operator else 0)

    def _tally(self, node: int) -> Counter[str]:
        tally, counts = self.losses(node), self.flow.counts[node]
        match self.placement.graph.nodes[node].work:
            case Read():
                tally["rows_read"] = counts["messages_recv"]
            case Write():
                tally["rows_written"] = counts["messages_recv"] - self.dropped[node]
                tally["bytes_written"] = counts["bytes_recv"]
        return tally

    def levels(self, node: int) -> dict[str, float | None]:
        """Named as in Sample."""
        now, backlog = time.time(), self._backlogs[node]
        levels: dict[str, float | None] = {"state_bytes": self.flow.state_bytes[node], **self.losses(node)}
        if node == self.flow.nodes[0]:
            levels["lane_bytes"] = sum(sender.depth for sender in self._senders.values())
        if node in self.flow.partitions and self.flow.watermarks[node] != EARLIEST:
            levels["watermark_delay"] = max(0, now - self.flow.watermarks[node] / 1e9)
        if backlog.is_known:
            levels["lag_seconds"] = max(0, now - (backlog.since or now))
            levels["retained_bytes"] = backlog.retained_bytes
        return levels

    async def drive(self, outputs: Outputs) -> None:
        more = True
        while more:
            some, more = await asyncio.to_thread(_some, outputs)
            for each in some:
                match each:
                    case Sent():
                        await self._senders[each.to].send(each.frame)
                    case Written():
                        await self.write(each)
                    case Dropped():
                        await self.drop(each)

    async def drop(self, dropped: Dropped) -> None:
        node, now = dropped.node, time.monotonic()
        self.dropped[node] += dropped.rows
        if node not in self._warned or now - self._warned[node] >= _WARNING_SECONDS:
            self._warned[node] = now
            details = f"Rows that this task has dropped as bad data so far: {self.dropped[node]:,}."
            await self._warn(node, dropped.why, details)

    async def _warn(self, node: int, message: str, details: str = "") -> None:
        async with self.duty.transaction() as tx:
            where = {"node": node, "index": self.place.index}
            await job_errors.add(tx, self.duty.task.run_id, "warn", message, details, **where)

    async def pass_on(self, mark: Barrier | End) -> None:
        await self.drive(self.flow.flush(time.time_ns()))
        for sender in self._senders.values():
            await sender.send(mark)
        self._sending = isinstance(mark, Barrier) and not mark.last

    def require_receivers(self) -> None:
        for sender in self._senders.values() if self._sending else ():
            sender.require_receiver()

    def shares(self, parts: Mapping[int, Sequence[Part]], *spans: Span) -> list[epochs.Subtask]:
        """Each node's share in the checkpoint that is being taken now."""
        found = []
        for node in self.flow.nodes:
            tally = self._tally(node)
            share: dict[str, Any] = {
                "node": node,
                "index": self.place.index,
                "bytes": sum(len(part.data or b"") for part in parts.get(node, ())),
                "watermark": self.flow.watermarks[node],
            }
            found.append(epochs.Subtask(spans=spans, **share, **(tally - self._saved[node])))
            self._saved[node] = tally
        return found

    async def save(
        self,
        epoch: int,
        parts: Mapping[int, Sequence[Part]],
        shares: Sequence[epochs.Subtask],
        prepared: Mapping[int, Token],
    ) -> list[epochs.Subtask]:
        """None of it counts until the scheduler has found every subtask's share."""
        lineage_id, began = self.duty.task.lineage_id, datetime.now(UTC)
        for some in _portions(parts):
            async with self.duty.transaction() as tx:
                await epochs.add_parts(tx, lineage_id, epoch, some)
        stored = span("Async", "Writing to the store", began)
        done = [share.but(spans=(*share.spans, stored)) for share in shares]
        async with self.duty.transaction() as tx:
            for node, token in prepared.items():
                await tokens.add(tx, lineage_id, token, node, epoch)
            await epochs.add_shares(tx, lineage_id, epoch, done)
        self.duty.tell(Line(progressed=True))
        if self._timing.is_due():
            timed = tracing.begin("checkpoint", epoch=epoch, bytes=sum(share.bytes for share in done))
            timed.start = int(done[0].spans[0].start.timestamp() * 1e9)
            timed.finish()
        return done


def span(event: str, description: str, start: datetime) -> Span:
    """One that ends now."""
    fields = {"event": event, "description": description, "start": start}
    return Span.model_validate(fields | {"finish": datetime.now(UTC)})


def _some(outputs: Outputs) -> tuple[list[Sent | Written | Dropped], bool]:
    """As many as fill a lane, and whether there may be more."""
    some, size = [], 0
    for each in outputs:
        some.append(each)
        if isinstance(each, Written):
            size += each.rows.nbytes
        elif isinstance(each, Sent) and isinstance(each.frame, EdgeRows):
            size += each.frame.batch.nbytes
        if size >= WINDOW_BYTES:
            return some, True
    return some, False


def _portions(parts: Mapping[int, Sequence[Part]]) -> Iterator[list[tuple[int, Part]]]:
    """An open transaction keeps the scheduler from ending the attempt, so each is short."""
    some, size = [], 0
    for node, own in parts.items():
        for part in own:
            some.append((node, part))
            size += len(part.data or b"")
            if size >= _TRANSACTION_BYTES:
                yield some
                some, size = [], 0
    if some:
        yield some
