"""Control messages and reports, over NATS."""

import asyncio
import logging
from contextlib import suppress

import nats.errors
from faststream.nats import NatsBroker

from headrace.messages.reports import Nudge
from headrace.settings import Settings
from headrace.tables import Model

log = logging.getLogger(__name__)


class Bus:
    """A connection that comes back by itself after an outage."""

    def __init__(self, settings: Settings) -> None:
        self.broker = NatsBroker(
            settings.nats_url.get_secret_value().split(","),
            logger=None,
            error_cb=self._complain,
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            ping_interval=10,
        )

    async def _complain(self, error: Exception) -> None:
        log.warning("NATS cannot be reached (%r). Check that it runs, and HEADRACE_NATS_URL.", error)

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
