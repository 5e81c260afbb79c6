"""Reads binary rows on a connection that asyncpg has logged in, past the objects that it would make of them.

A query's rows are the same bytes as those of COPY, and cost the server a tenth less.
"""

import asyncio
import struct
from collections.abc import Awaitable, Callable
from contextlib import closing

import pyarrow as pa

from headrace.connectors.database.snapshot import NAP_SECONDS, TRICKLE_BYTES
from headrace.connectors.postgres.binary_copy import unwrap_rows
from headrace.connectors.postgres.session import MESSAGE_HEAD, PostgresSession
from headrace.formats.arrow import BATCH_BYTES

_ALL_IN_BINARY = struct.pack(">xxhhhh", 0, 0, 1, 1)  # No names, no parameters, and one format for the result.
_SPARE_BYTES = 256 << 10


async def read_rows(
    session: PostgresSession,
    query: str,
    take: Callable[[memoryview], Awaitable[None]],
    batch_bytes: int = BATCH_BYTES,
) -> None:
    """`take` borrows whole rows, a batch at a time. Breaking off ends the connection."""
    if session.transport.is_closing():
        raise session.lost("the server closed it")
    with closing(_Inlet(session, batch_bytes)) as inlet:
        parse = b"\0%b\0\0\0" % query.encode()
        session.write_messages((b"P", parse), (b"B", _ALL_IN_BINARY), (b"E", bytes(5)), (b"S", b""))
        while not inlet.has_ended:
            with session.translated():
                rows = await inlet.batch()
            if rows:
                await take(rows)


class _Inlet(asyncio.BufferedProtocol):
    """Its buffer has the rows so far, and then the messages that are not unwrapped yet."""

    def __init__(self, session: PostgresSession, batch_bytes: int) -> None:
        self._session, self._transport, self._batch_bytes = session, session.transport, batch_bytes
        self._buffer = _room(batch_bytes + 2 * _SPARE_BYTES)
        self._rows = self._end = 0
        self._halted = asyncio.Event()
        self._loss: object = None
        self._error: Exception | None = None
        self.has_ended = False
        self._driver = self._transport.get_protocol()
        self._transport.set_protocol(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        if len(self._buffer) - self._end < _SPARE_BYTES:
            larger = _room(max(self._rows + self._head()[1], self._end) + 2 * _SPARE_BYTES)
            larger[: self._end] = self._buffer[: self._end]
            self._buffer = larger
        return self._buffer[self._end :]

    def buffer_updated(self, nbytes: int) -> None:
        self._end += nbytes
        self._unwrap()
        if self._halted.is_set():
            self._transport.pause_reading()
        elif nbytes < TRICKLE_BYTES < self._rows:
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(NAP_SECONDS, self._resume)

    def connection_lost(self, exc: Exception | None) -> None:
        self._loss = exc or "the server closed it"
        self._halted.set()
        self._driver.connection_lost(exc)

    def _head(self) -> tuple[bytes, int]:
        """The next message's letter and size, as far as they have come."""
        if self._end - self._rows < MESSAGE_HEAD.size:
            return b"", MESSAGE_HEAD.size
        letter, length = MESSAGE_HEAD.unpack_from(self._buffer, self._rows)
        return letter, length + 1

    def _unwrap(self) -> None:
        while not self._halted.is_set():
            self._rows, self._end = unwrap_rows(self._buffer[: self._end], self._rows, self._batch_bytes)
            letter, size = self._head()
            is_whole = self._rows + size <= self._end
            if letter == b"E" and is_whole:
                self._error = self._session.error_of(bytes(self._buffer[self._rows : self._rows + size]))
                self._buffer[self._rows] = ord("N")  # It is passed over like a notice, up to the end.
            elif is_whole or (letter == b"D" and self._rows >= self._batch_bytes):
                self._halted.set()
            else:
                return

    def _resume(self) -> None:
        if not self._halted.is_set() and not self._transport.is_closing():
            self._transport.resume_reading()

    async def batch(self) -> memoryview:
        """Rows, which last until the next call."""
        if self._halted.is_set() and not self._loss:  # The last batch has been taken.
            self._buffer[: self._end - self._rows] = self._buffer[self._rows : self._end]
            self._rows, self._end = 0, self._end - self._rows
            self._halted.clear()
            self._unwrap()
            self._resume()
        await self._halted.wait()
        letter, _ = self._head()
        self.has_ended = letter == b"Z"
        if self._error or self._loss or letter not in (b"D", b"Z"):
            raise self._error or self._session.lost(self._loss or f"its message {letter!r} is unknown")
        return self._buffer[: self._rows]

    def close(self) -> None:
        if not self.has_ended:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.set_protocol(self._driver)
            self._transport.resume_reading()


def _room(size: int) -> memoryview:
    return memoryview(pa.allocate_buffer(size)).cast("B")
