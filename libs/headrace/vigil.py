"""Notices a connection that has died without a word, as behind a firewall or proxy that has forgotten it.

No time limit would do, since a statement may rightly take hours. So once a connection that we wait for has
carried nothing for a while, we ask its server over a new one. If that waits too, the connection is dead.
"""

import asyncio
import fcntl
import socket
import struct
import sys
import termios
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

QUIET_SECONDS = 8.0
GRACE_SECONDS = 2.0  # For an answer that was on its way as we asked.
_LONGEST_QUIET_SECONDS = 60
_ASKING_SECONDS = 10
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_TRAFFIC = struct.Struct("120xQQ")  # tcpi_bytes_acked and tcpi_bytes_received of Linux's tcp_info.

# Whether the PostgreSQL process $1 does anything but wait for its client.
POSTGRES_AT_WORK = """
SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1 AND wait_event_type IS DISTINCT FROM 'Client')
"""


class Vigil:
    """Watches one socket. `is_at_work` asks the server, and `cut` makes the driver's call fail."""

    def __init__(self, link: Any, is_at_work: Callable[[], Awaitable[bool]], cut: Callable[[], None]) -> None:
        self._link, self._is_at_work, self._cut = link, is_at_work, cut
        self._pending: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self.verdict: str | None = None  # Why it has cut the connection.
        if link.family != socket.AF_UNIX:  # This finds a machine that has vanished.
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option in filter(lambda name: hasattr(socket, name), _KEEPALIVE):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), _KEEPALIVE[option])

    def begin(self) -> None:
        """We now wait for the server."""
        self.end()
        if sys.platform == "linux":
            self._pending = asyncio.get_running_loop().call_later(GRACE_SECONDS, self._wake)

    def end(self) -> None:
        if self._pending:
            self._pending.cancel()
        self._pending = None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        finally:
            self.end()

    def _wake(self) -> None:
        self._pending = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        quiet = QUIET_SECONDS
        with suppress(OSError, ValueError, struct.error):  # It is closed, or not TCP.
            while True:
                traffic = self._traffic()
                await asyncio.sleep(quiet)
                if not self._is_still(traffic):
                    continue
                if await self._server_waits():
                    await asyncio.sleep(GRACE_SECONDS)
                    if self._is_still(traffic):
                        self.verdict = "it has stopped carrying data, though the server answers a new one"
                        return self._cut()
                quiet = min(2 * quiet, _LONGEST_QUIET_SECONDS)

    def _traffic(self) -> tuple[int, ...]:
        return _TRAFFIC.unpack(self._link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TRAFFIC.size))

    def _is_still(self, traffic: tuple[int, ...]) -> bool:
        unread = fcntl.ioctl(self._link.fileno(), termios.FIONREAD, bytes(4))
        return self._traffic() == traffic and not any(unread)

    async def _server_waits(self) -> bool:
        """A server that cannot be asked may just be busy, and a new attempt would not reach it either."""
        with suppress(Exception):
            async with asyncio.timeout(_ASKING_SECONDS):
                return not await self._is_at_work()
        return False
