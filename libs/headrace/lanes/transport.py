"""Sends and receives frames.

A frame is cut into messages that each start with a sequence number. The receiver grants credit as it
consumes, so a lane's stream is a ring that overwrites only what has been consumed, and needs no
acknowledgements. Anything lost shows as a gap, which ends the attempt.

Several senders may share a lane and its room. Each has a strand, with its own numbers and credit.
"""

import asyncio
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from enum import IntEnum
from functools import partial
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import APIError

from headrace.dialing import dial
from headrace.errors import Interrupted, Refused
from headrace.formats.changes import Changes
from headrace.lanes import frames
from headrace.lanes.frames import Frame
from headrace.lanes.names import STREAM_BYTES, WINDOW_BYTES, Lane
from headrace.lanes.squeezing import expand, expanded_size, squeeze
from headrace.lanes.wire import Intake, Message, publish
from headrace.messages.progress import Mark
from headrace.settings import Settings
from headrace.tables import Model
from headrace.telemetry import tracing

_PREFIX = struct.Struct("<QBH")  # The sequence number, the kind of part, and the strand.
_MOST_MESSAGE_BYTES = 1 << 20
_REPEAT_SECONDS = 1.0
_SILENCE_SECONDS = 30
_NO_LEADER, _NO_MEMORY = 10008, 10028
_PLENTIFUL = frames.Rows | Changes | frames.EdgeRows | frames.Watermark


class _Part(IntEnum):
    MORE = 0
    LAST = 1
    HEARTBEAT = 2  # Repeats the sequence number of the message before it.


class _Answer(Model):
    """All that a receiver has to say. Each repeats the earlier ones, so losing one does no harm."""

    credit: int = 0  # Bytes before squeezing, from the start of the lane.
    settled: int = 0  # How many marks it has dealt with.
    returned: tuple[int, ...] = ()  # The numbers of the marks whose chunks it needs again.


def _grants(size: int, answer: _Answer) -> bool:
    return answer.credit >= size


class Sender:
    def __init__(self, client: Client, lane: Lane, strand: int, strands: int) -> None:
        self._client, self._lane, self._strand = client, lane, strand
        self._waited = 0.0
        self._waiting_since: float | None = None
        self._heard = 0.0
        self._sequence = self._sent = self._marks = 0
        self._answer = _Answer()
        self._window = WINDOW_BYTES // strands
        self._granted = asyncio.Event()
        self._most = min(client.max_payload, _MOST_MESSAGE_BYTES, WINDOW_BYTES // strands // 2) - 1024

    async def _on_credit(self, message: Msg) -> None:
        self._answer = _Answer.model_validate_json(message.data)
        self._heard = time.monotonic()
        self._granted.set()

    def require_receiver(self) -> None:
        """Fail if it has stopped repeating its credit, as when its process is frozen."""
        if self._answer.credit and time.monotonic() - self._heard > _SILENCE_SECONDS:
            raise Interrupted(f"A lane's receiver has been silent for {_SILENCE_SECONDS} seconds.")

    async def _until(self, holds: Callable[[_Answer], bool]) -> None:
        while not holds(self._answer):
            self._granted.clear()
            await self._granted.wait()

    async def _until_granted(self, size: int) -> None:
        if not _grants(size, self._answer):
            self._waiting_since = time.monotonic()
            await self._until(partial(_grants, size))
            self._waited, self._waiting_since = self.waited, None

    @property
    def waited(self) -> float:
        """For how many seconds in all it has had no room."""
        return self._waited + (time.monotonic() - self._waiting_since if self._waiting_since else 0)

    @property
    def depth(self) -> int:
        """Bytes that it has sent, and the receiver has not consumed."""
        return self._sent - max(0, self._answer.credit - self._window)

    @property
    def settled(self) -> int:
        return self._answer.settled

    async def met(self) -> None:
        """Wait until the lane has its receiver."""
        await self._until(partial(_grants, 1))

    async def more_settled(self, known: int) -> None:
        await self._until(lambda answer: answer.settled > known)

    async def returned(self) -> tuple[int, ...]:
        """Wait until every mark is settled. Gives the numbers, from 0, of all that were ever returned."""
        await self._until(lambda answer: answer.settled == self._marks)
        return self._answer.returned

    async def send(self, frame: Frame) -> None:
        data = frames.encode(frame)
        self._marks += isinstance(frame, Mark) or (isinstance(frame, Changes) and frame.position is not None)
        traceparent = tracing.recorded_traceparent() if isinstance(frame, Mark) else None
        count = -(-len(data) // self._most)
        size = -(-len(data) // (8 * count)) * 8  # Squeezing needs Arrow's words whole.
        for start in range(0, len(data), size):
            part = data[start : start + size]
            # Marks need no room, but nothing is sent before the first credit says that the lane exists.
            await self._until_granted(self._sent + len(part) if isinstance(frame, _PLENTIFUL) else 1)
            self._sent += len(part)
            kind = _Part.LAST if start + size >= len(data) else _Part.MORE
            await self._send_part(kind, squeeze(part), traceparent)

    async def _send_part(
        self, kind: _Part, part: bytes | memoryview = b"", traceparent: str | None = None
    ) -> None:
        self._sequence += kind is not _Part.HEARTBEAT
        prefix = _PREFIX.pack(self._sequence, kind, self._strand)
        await publish(self._client, self._lane.subject, prefix, part, traceparent=traceparent)

    async def _beat(self) -> None:
        if self._answer.credit:
            await self._send_part(_Part.HEARTBEAT)


class Receiver:
    def __init__(self, client: Client, lane: Lane, strand: int, strands: int) -> None:
        self._client, self._credit_subject = client, lane.credit_subject(strand)
        self._sequence = 0
        self._window = WINDOW_BYTES // strands
        self._answer = self._said = _Answer(credit=self._window)
        self._messages: asyncio.Queue[Message] = asyncio.Queue()
        self.origin: tracing.Context | None = None  # The span that sent the last frame, if that is a mark.

    async def _grant(self) -> None:
        self._said = self._answer
        await publish(self._client, self._credit_subject, self._answer.model_dump_json().encode())

    async def _grant_if_due(self) -> None:
        """One answer serves for many small frames. A message needs less than half of the window."""
        now, said = self._answer, self._said
        if now.credit - said.credit > self._window // 4 or (
            now.settled > said.settled and self._messages.empty()
        ):
            await self._grant()

    async def settle(self, marks: int = 1, *, send_again: bool = False) -> None:
        """Answer the oldest marks that are open."""
        said = self._answer
        self._answer = said.but(
            settled=said.settled + marks, returned=said.returned + (said.settled,) * send_again
        )
        await self._grant_if_due()

    async def receive(self) -> Frame:
        parts: list[memoryview] = []
        while True:
            try:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    message = await self._messages.get()
            except TimeoutError:
                raise Interrupted(f"Nothing came through a lane for {_SILENCE_SECONDS} seconds.") from None
            sequence, kind, _ = _PREFIX.unpack_from(message.data)
            self._sequence += kind != _Part.HEARTBEAT
            if sequence != self._sequence:
                raise Interrupted("NATS lost rows on their way; they will be read again.")
            if kind != _Part.HEARTBEAT:
                parts.append(message.data[_PREFIX.size :])
                self._answer = self._answer.but(credit=self._answer.credit + expanded_size(parts[-1]))
            if kind == _Part.LAST or self._messages.empty():
                await self._grant_if_due()
            if kind == _Part.LAST:
                self.origin = tracing.Context.parse(message.traceparent)
                return frames.decode(expand(parts))


class Lanes:
    """A task's lanes, on a connection that never comes back once lost."""

    def __init__(self, client: Client, keep: Callable[[Coroutine[Any, Any, None]], None]) -> None:
        self._client, self._keep, self._intake = client, keep, Intake(client)

    async def sender(self, lane: Lane, strand: int = 0, strands: int = 1) -> Sender:
        sender = Sender(self._client, lane, strand, strands)
        await self._client.subscribe(lane.credit_subject(strand), cb=sender._on_credit)
        self._keep(_every(_REPEAT_SECONDS, sender._beat))
        # Ask for the credit that the receiver may have granted before we listened.
        await publish(self._client, lane.credit_subject("ask"), b"%d" % strand)
        return sender

    async def receiver(self, lane: Lane) -> Receiver:
        [only] = await self.receivers(lane, 1)
        return only

    async def receivers(self, lane: Lane, strands: int) -> list[Receiver]:
        receivers = [Receiver(self._client, lane, strand, strands) for strand in range(strands)]
        inbox, jetstream = self._client.new_inbox(), self._client.jetstream()

        def sort(message: Message) -> None:
            receivers[_PREFIX.unpack_from(message.data)[2]]._messages.put_nowait(message)

        async def answer(message: Msg) -> None:
            await receivers[int(message.data)]._grant()

        await self._add_stream(lane)
        self._intake.takers[lane.subject.encode()] = sort
        await self._client.subscribe(inbox)
        await jetstream.add_consumer(lane.stream, deliver_subject=inbox, ack_policy=api.AckPolicy.NONE)
        await self._client.subscribe(lane.credit_subject("ask"), cb=answer)
        for receiver in receivers:
            self._keep(_every(_REPEAT_SECONDS, receiver._grant))
        return receivers

    async def _add_stream(self, lane: Lane) -> None:
        """In a cluster, on our own node if that is tagged with its name.

        That saves a hop, and we know at once when the lane is lost. Nor can it be placed on a dead node.
        """
        add = partial(
            self._client.jetstream().add_stream,
            name=lane.stream,
            subjects=[lane.subject],
            storage=api.StorageType.MEMORY,
            max_bytes=STREAM_BYTES,
        )
        if (node := self._client._server_info).get("cluster"):
            try:
                await add(placement=api.Placement(tags=[node["server_name"]]))
                return
            except APIError as error:
                if error.err_code == _NO_LEADER:
                    raise
        await add()


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        await work()
        await asyncio.sleep(seconds)


@asynccontextmanager
async def open_lanes(settings: Settings) -> AsyncIterator[Lanes]:
    closed = asyncio.Event()

    async def on_close() -> None:
        closed.set()

    async def on_error(_: Exception) -> None:
        closed.set()

    async def watch() -> None:
        await closed.wait()
        raise Interrupted("The connection to NATS was lost.")

    try:
        client = await dial(settings, "lanes", reconnect=False, on_error=on_error, on_close=on_close)
    except Refused as refusal:  # Our worker got in with the same settings, so they are being changed.
        raise Interrupted(refusal.problem, remedy=refusal.remedy) from None
    try:
        async with asyncio.TaskGroup() as group:
            kept = [group.create_task(watch())]
            yield Lanes(client, lambda work: kept.append(group.create_task(work)))
            await client.flush()
            for task in kept:
                task.cancel()
    except* nats.errors.Error as errors:
        raise _explained(errors) from errors
    finally:
        with suppress(OSError, nats.errors.Error):
            await client.close()


def _explained(error: BaseException) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if getattr(error, "err_code", None) == _NO_MEMORY:
        remedy = "Raise JetStream's max_memory_store, or lower HEADRACE_LANE_MEMORY_MB."
        return Refused("NATS has no memory for another lane.", remedy=remedy)
    return Interrupted(f"NATS failed: {error}.")
