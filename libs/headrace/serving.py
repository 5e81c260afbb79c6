"""Serves HTTP within a process that has other work too."""

import asyncio
import hmac
import os
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from headrace.errors import Refused

# Longer than clients and load balancers keep an idle connection, or we would close one as a request comes.
_IDLE_SECONDS = 75
_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.ending = asyncio.Event()

    async def main_loop(self) -> None:
        """Its own wakes ten times a second. The tick renews the Date header."""
        while not self.ending.is_set():
            await self.on_tick(0)
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self.ending.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to the process."""
        yield


def listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def listen_as_set(host: str, port: int, setting: str) -> socket.socket:
    try:
        return listen(host, port)
    except OSError as error:
        raise Refused(
            f"It cannot listen on {host}, port {port}: {error.strerror}.",
            remedy=f"Free the port, or change HEADRACE_HOST or {setting}.",
        ) from error


@asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, connections: int | None = None
) -> AsyncIterator[asyncio.Task[None]]:
    """At the end, requests under way get a moment to finish. Those past `connections` get 503."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        http="h11",  # It limits the headers. httptools, taken if it is installed, does not.
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=connections,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield task
    finally:
        server.ending.set()
        await task


def offered_keys(headers: Mapping[str, str]) -> list[str]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return list(filter(None, [headers.get("x-api-key"), token.strip() if scheme.lower() == "bearer" else ""]))


def has_key(headers: Mapping[str, str], keys: list[str]) -> bool:
    return any(
        hmac.compare_digest(text.encode("latin-1"), os.fsencode(key))
        for text in offered_keys(headers)
        for key in keys
    )
