"""Reads binary rows on a connection that asyncpg has logged in, past the objects that it would make of them.

A query's rows are the same bytes as those of COPY, and cost the server a tenth less. It prints a text more
cheaply than it sends the same bytes in binary.
"""

import asyncio
import struct
from collections.abc import Sequence
from contextlib import closing

import pyarrow as pa

from headrace.connectors.contract import Emit
from headrace.connectors.database.snapshot import NAP_SECONDS, TRICKLE_BYTES
from headrace.connectors.postgres.binary_copy import Decoder
from headrace.connectors.postgres.session import MESSAGE_HEAD, PostgresSession
from headrace.connectors.postgres.verbatim import Packer
from headrace.formats.arrow import BATCH_BYTES

_READ_BYTES = 256 << 10  # They are still in the cache when they are decoded.
_PASSED_OVER = b"12CNS"  # The statement is parsed, bound or done; a notice; a setting.


async def read_rows(
    session: PostgresSession, query: str, in_binary: Sequence[bool], decoder: Decoder | Packer, emit: Emit
) -> None:
    """Columns that are not `in_binary` come as their types print them. Breaking off ends the connection."""
    if session.transport.is_closing():
        raise session.lost("the server closed it")
    with closing(_Inlet(session, decoder)) as inlet:
        parse = b"\0%b\0\0\0" % query.encode()
        bind = struct.pack(f">6x{1 + len(in_binary)}h", len(in_binary), *in_binary)  # No names or parameters.
        for letter, body in {b"P": parse, b"B": bind, b"E": bytes(5), b"S": b""}.items():
            session.write_messages(letter, body)
        while not inlet.has_ended:
            with session.translated():
                await inlet.batch()
            if decoder.rows:
                await emit(decoder.take())


class _Inlet(asyncio.BufferedProtocol):
    """Its buffer has the start of a message, at most, between two reads."""

    def __init__(self, session: PostgresSession, decoder: Decoder | Packer) -> None:
        self._session, self._transport, self._decoder = session, session.transport, decoder
        self._buffer, self._kept, self._wanted = _room(_READ_BYTES), 0, 0
        self._halted = asyncio.Event()
        self._error: Exception | None = None
        self.has_ended = False
        self._driver = self._transport.get_protocol()
        self._transport.set_protocol(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        if self._wanted > len(self._buffer):
            larger = _room(self._wanted)
            larger[: self._kept] = self._buffer[: self._kept]
            self._buffer = larger
        return self._buffer[self._kept : max(self._wanted, _READ_BYTES)]

    def buffer_updated(self, nbytes: int) -> None:
        self._kept += nbytes
        if self._kept >= self._wanted:
            try:
                rest = self._decode(self._buffer[: self._kept])
            except (ValueError, MemoryError) as error:
                self._error = error
                self._transport.abort()
                return
            self._buffer[: len(rest)], self._kept = rest, len(rest)
        size = 0 if self._error else self._decoder.size()  # After a refusal, only the end counts.
        if self.has_ended or size >= BATCH_BYTES:
            self._halted.set()
            self._transport.pause_reading()
        elif nbytes < TRICKLE_BYTES < size:
            self._transport.pause_reading()
            asyncio.get_running_loop().call_later(NAP_SECONDS, self._resume)

    def connection_lost(self, exc: Exception | None) -> None:
        self._error = self._error or self._session.lost(exc or "the server closed it")
        self._halted.set()
        self._driver.connection_lost(exc)

    def _decode(self, data: memoryview) -> memoryview:
        """Gives what is left."""
        self._wanted = 0
        while len(data := data[self._decoder.feed(data) :]) >= MESSAGE_HEAD.size and not self.has_ended:
            letter, length = MESSAGE_HEAD.unpack_from(data)
            if length >= len(data):
                self._wanted = length + 1
                break
            if letter == b"E":
                self._error = self._session.error_of(bytes(data[: length + 1]))
            elif letter == b"Z":
                self.has_ended = True
            elif letter not in _PASSED_OVER:
                raise ValueError(f"the server's message {letter!r} is unknown")
            data = data[length + 1 :]
        return data

    def _resume(self) -> None:
        if not self._halted.is_set() and not self._transport.is_closing():
            self._transport.resume_reading()

    async def batch(self) -> None:
        """Wait until the decoder has one, or the last rows."""
        if not self._transport.is_closing():
            self._halted.clear()
            self._resume()
        await self._halted.wait()
        if self._error:
            raise self._error

    def close(self) -> None:
        if not self.has_ended:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.set_protocol(self._driver)
            self._transport.resume_reading()


def _room(size: int) -> memoryview:
    return memoryview(pa.allocate_buffer(size)).cast("B")
