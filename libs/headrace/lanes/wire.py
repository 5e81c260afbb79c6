"""Moves lanes' messages over nats-py's connection, past the ten copies that it would make of each."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
from nats.aio.client import Client
from nats.errors import ConnectionClosedError

_LINES_BYTES = 64 << 10
_END = b"\r\n"
_TRACE = b"NATS/1.0\r\ntraceparent: "


class Message(NamedTuple):
    data: memoryview
    traceparent: str | None


async def publish(
    client: Client, subject: str, *pieces: bytes | memoryview, traceparent: str | None = None
) -> None:
    """The pieces make one message, and must not change afterwards."""
    header = b"%b%b\r\n\r\n" % (_TRACE, traceparent.encode()) if traceparent else b""
    size = len(header) + sum(map(len, pieces))
    line = f"HPUB {subject} {len(header)} {size}" if header else f"PUB {subject} {size}"
    writer = _writer(client)
    try:
        # What nats-py has queued goes first: a subscription must be there for the answer.
        writer.writelines([*client._pending, line.encode() + _END + header, *pieces, _END])
        client._pending, client._pending_data_size = [], 0
        await writer.drain()
    except (OSError, RuntimeError) as error:  # The second is uvloop's word for a closed socket.
        raise ConnectionClosedError from error


def _writer(client: Client) -> asyncio.StreamWriter:
    transport: Any = client._transport
    writer: asyncio.StreamWriter = transport._io_writer
    return writer


class Intake(asyncio.BufferedProtocol):
    """Reads each message into a buffer of its own. What has no taker goes on to nats-py."""

    def __init__(self, client: Client) -> None:
        """The client must have no subscription yet, or we might begin amid a message."""
        self.takers: dict[bytes, Callable[[Message], None]] = {}  # By subject.
        transport = _writer(client).transport
        self._driver: Any = transport.get_protocol()
        self._lines, self._kept = bytearray(_LINES_BYTES), 0
        self._line = b""
        self._body = self._missing = memoryview(b"")
        transport.set_protocol(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._missing or memoryview(self._lines)[self._kept :]

    def buffer_updated(self, nbytes: int) -> None:
        if self._missing:
            self._filled(nbytes)
            return
        start, end, lines = 0, self._kept + nbytes, memoryview(self._lines)
        while stop := self._lines.find(b"\n", start, end) + 1:
            self._line, start = bytes(lines[start:stop]), stop
            if not self._line.startswith((b"MSG ", b"HMSG ")):
                self._driver.data_received(self._line)
                continue
            size = int(self._line.split()[-1]) + len(_END)
            self._body = self._missing = memoryview(pa.allocate_buffer(size)).cast("B")
            size = min(size, end - start)
            self._body[:size] = lines[start : start + size]
            start += size
            self._filled(size)
        self._kept = end - start
        lines[: self._kept] = lines[start:end]

    def _filled(self, size: int) -> None:
        self._missing = self._missing[size:]
        if self._missing:
            return
        kind, subject, *numbers = self._line.split()
        if take := self.takers.get(subject):
            start = int(numbers[-2]) if kind == b"HMSG" else 0
            traceparent = bytes(self._body[:start]).partition(_TRACE)[2].partition(_END)[0]
            take(Message(self._body[start : -len(_END)], traceparent.decode() or None))
        else:
            self._driver.data_received(self._line + self._body)

    def eof_received(self) -> bool | None:
        keep_open: bool | None = self._driver.eof_received()
        return keep_open

    def connection_lost(self, exc: Exception | None) -> None:
        self._driver.connection_lost(exc)

    def pause_writing(self) -> None:
        self._driver.pause_writing()

    def resume_writing(self) -> None:
        self._driver.resume_writing()
