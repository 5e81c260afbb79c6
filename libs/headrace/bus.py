"""Control messages and reports, over NATS."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

import nats.errors
from faststream.nats import NatsBroker
from nats.aio.client import Client

from headrace.dialing import dial, explained
from headrace.errors import Interrupted
from headrace.messages.reports import Nudge
from headrace.settings import Settings
from headrace.tables import Model

log = logging.getLogger(__name__)


class _Broker(NatsBroker):
    """FastStream's own way to connect stops for good at the first login that is refused after an outage."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(logger=None)
        self._settings = settings

    async def _connect(self) -> Client:
        while True:
            try:
                client = await dial(self._settings, "bus", reconnect=True, on_error=self._complain)
            except Interrupted as outage:
                log.warning("%s", outage)
                await asyncio.sleep(1)
            else:
                self.config.connect(client)
                return client

    async def _complain(self, error: Exception) -> None:
        log.warning("%s", explained(error))

    async def stop(self, *arguments: Any, **named: Any) -> None:
        with suppress(nats.errors.Error):  # In an outage there is nothing to drain.
            await super().stop(*arguments, **named)


class Bus:
    """A connection that comes back by itself after an outage."""

    def __init__(self, settings: Settings) -> None:
        self.broker: NatsBroker = _Broker(settings)

    @property
    def connected(self) -> bool:
        return self.broker._connection is not None and self.broker._connection.is_connected

    def wake_on(self, subject: str) -> asyncio.Event:
        """An event that every Nudge on `subject` sets. Call before the broker starts."""
        event = asyncio.Event()

        @self.broker.subscriber(subject, no_reply=True)
        async def wake(nudge: Nudge) -> None:
            event.set()

        return event

    async def send(self, subject: str, message: Model) -> None:
        """Send if NATS is there. What must not be lost goes to the store instead."""
        with suppress(nats.errors.Error):
            await self.broker.publish(message, subject)

    async def nudge(self, subject: str) -> None:
        await self.send(subject, Nudge())
