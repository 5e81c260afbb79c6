"""What the routes work with."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from nats.aio.client import Client

from headrace.errors import Interrupted
from headrace.service import Service
from headrace.store import Transaction
from headrace_gateway.log_feed import LogFeed


class Context:
    def __init__(self, service: Service) -> None:
        self.settings, self.store = service.settings, service.store
        self.log_feed = LogFeed()
        self.started = time.monotonic()
        self._bus = service.bus
        self._nats: Client | None = None
        self.closing = False
        self.event_streams = 0  # That are open.

    async def connect(self) -> None:
        await self._bus.broker.start()
        client = await self._bus.broker.connect()
        await self.log_feed.subscribe(client)
        self._nats = client

    @property
    def connected(self) -> bool:
        return self._nats is not None and self._nats.is_connected

    @property
    def nats(self) -> Client:
        if self._nats is None or not self.connected:
            raise Interrupted("NATS cannot be reached.", remedy="Check that it runs, and HEADRACE_NATS_URL.")
        return self._nats

    async def nudge(self, *subjects: str) -> None:
        for subject in subjects if self.connected else ():
            await self._bus.nudge(subject)

    async def wait_for(self, condition: Callable[[Transaction], Awaitable[bool]], seconds: float) -> None:
        """Give the other services that long to make `condition` true. Return in any case."""
        deadline, pause = time.monotonic() + seconds, 0.01
        while time.monotonic() < deadline and not self.closing:
            async with self.store.transaction() as tx:
                if await condition(tx):
                    return
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.1)

    def close(self) -> None:
        """Let the requests that wait or stream come to an end."""
        self.closing = True
        self.log_feed.close()


async def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Gateway = Annotated[Context, Depends(context_of)]
