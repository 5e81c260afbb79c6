"""The replication protocol, on a connection that asyncpg has logged in."""

import asyncio
import struct
import time
from contextlib import suppress

from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.places import EPOCH_SECONDS

_BUFFER_BYTES = 4 << 20
# The server sends each change by itself. Letting them pile up costs both sides far less than waking for each.
# In a flood a long nap lets its kernel join them into large packets, which takes 40% off its work.
_TRICKLE_BYTES = 16 << 10
_FLOOD_BYTES_A_SECOND = 2 << 20
_NAP_SECONDS, LONG_NAP_SECONDS = 0.002, 0.025


class Link(asyncio.Protocol):
    def __init__(self, session: PostgresSession) -> None:
        self._session, self._transport = session, session.transport
        self._loop = asyncio.get_running_loop()
        self._pieces: list[bytes] = []
        self._size = self._wanted = 0
        self._arrived = asyncio.Event()
        self._paused = False
        self._heard = self._napped = time.monotonic()
        self._since_nap = 0
        self._failure: Exception | None = None
        self.pid = session.driver.get_server_pid()
        self._transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._pieces.append(data)
        self._size += len(data)
        self._since_nap += len(data)
        self._heard = now = time.monotonic()
        if self._size >= self._wanted:
            self._arrived.set()
        if not self._paused and (len(data) < _TRICKLE_BYTES or self._is_full):
            is_flood = self._since_nap > max(_TRICKLE_BYTES / 2, _FLOOD_BYTES_A_SECOND * (now - self._napped))
            self._paused, self._napped, self._since_nap = True, now, 0
            self._transport.pause_reading()
            self._loop.call_later(LONG_NAP_SECONDS if is_flood else _NAP_SECONDS, self._resume)

    @property
    def _is_full(self) -> bool:
        return self._size >= max(_BUFFER_BYTES, self._wanted)

    def _resume(self) -> None:
        if self._paused and not self._is_full and not self._transport.is_closing():
            self._paused, self._heard = False, time.monotonic()
            self._transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(self._session.lost(exc or "the server closed it"))

    def fail(self, error: Exception) -> None:
        """Hang up. `take` raises `error` once it has given what has come."""
        self._failure = self._failure or error
        self._arrived.set()
        self._transport.abort()

    @property
    def silent_seconds(self) -> float:
        return 0 if self._paused else time.monotonic() - self._heard

    async def take(self, rest: bytes, wanted: int, seconds: float) -> bytes | None:
        """`rest` and all that has come, as soon as that is `wanted` bytes. None if `seconds` pass first."""
        self._wanted = wanted - len(rest)
        if self._size < self._wanted and not self._failure and seconds > 0:
            self._arrived.clear()
            if self._size >= _BUFFER_BYTES:
                self._resume()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._arrived.wait()
        if self._size < self._wanted:
            if self._failure:
                raise self._failure
            return None
        data, was_full = b"".join([rest, *self._pieces]), self._size >= _BUFFER_BYTES
        self._pieces.clear()
        self._size = self._wanted = 0
        if was_full:
            self._resume()
        return data

    def command(self, sql: str) -> None:
        self._session.write_messages(b"Q", sql.encode() + b"\0")

    def report(self, order: int, *, answer: bool = False) -> None:
        """Say that we live, and need nothing before `order`."""
        now = int((time.time() - EPOCH_SECONDS) * 1e6)
        self._session.write_messages(b"d", struct.pack(">cqqqq?", b"r", order, order, order, now, answer))

    async def close(self, seconds: float) -> None:
        """Leave, and give the server a moment to take in the last report and free the slot."""
        self._session.write_messages(b"X", b"")
        with suppress(Exception):
            async with asyncio.timeout(seconds):
                while True:
                    await self.take(b"", 1, seconds)
        self._transport.abort()
