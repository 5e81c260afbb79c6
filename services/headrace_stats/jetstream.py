"""The two JetStream streams: workers' reports, and the public events."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import nats.errors
from faststream.nats import NatsBroker
from nats.js.api import AckPolicy, ConsumerConfig, RetentionPolicy, StorageType, StreamConfig
from nats.js.errors import NotFoundError
from nats.js.manager import JetStreamManager

from headrace.errors import Interrupted
from headrace.messages.events import EVENTS_STREAM
from headrace.messages.reports import REPORTS_STREAM
from headrace.messages.stats import Public
from headrace.settings import Settings

log = logging.getLogger(__name__)

REPORTS = "headrace.reports.*"
CONSUMER = "stats"

_DAY = timedelta(days=1).total_seconds()
_TIMEOUT = 2
_RECHECK_SECONDS = 60
_REPEATS_SECONDS = 120
_REPORTS = StreamConfig(
    name=REPORTS_STREAM,
    subjects=[REPORTS],
    retention=RetentionPolicy.WORK_QUEUE,
    storage=StorageType.FILE,
    max_bytes=64 << 20,
)
_EVENTS = StreamConfig(
    name=EVENTS_STREAM, subjects=["headrace.stats.>"], storage=StorageType.FILE, max_bytes=256 << 20
)
# The subject is fixed, so that a consumer made anew reaches the subscriptions that we already have.
_CONSUMER = ConsumerConfig(
    durable_name=CONSUMER,
    deliver_group=CONSUMER,
    deliver_subject="headrace.deliveries.stats",
    filter_subject=REPORTS,
    ack_policy=AckPolicy.EXPLICIT,
    ack_wait=10,
    max_ack_pending=256,
)


class JetStream:
    def __init__(self, broker: NatsBroker, settings: Settings) -> None:
        self._broker, self._settings = broker, settings
        self._declared_on: tuple[int, float] | None = None  # On which connection, and when, all was there.

    async def connect(self) -> None:
        """Return once the streams exist."""
        await self._broker.connect()
        while True:
            try:
                return await self.declare()
            except Interrupted as outage:
                log.warning("%s", outage)
                await asyncio.sleep(1)

    async def declare(self) -> None:
        """Create what NATS may have lost since we last looked."""
        client = await self._broker.connect()
        # In a cluster, another node may lose a stream while our connection stays up.
        connection = client.stats["reconnects"], time.monotonic() // _RECHECK_SECONDS
        with self._outages():
            if not client.is_connected:
                raise nats.errors.ConnectionReconnectingError
            if self._declared_on == connection:
                return
            manager = client.jsm(timeout=_TIMEOUT)
            await self._declare_stream(manager, _REPORTS, _DAY)
            await self._declare_stream(manager, _EVENTS, self._settings.stats_retention_days * _DAY)
            try:
                await manager.consumer_info(REPORTS_STREAM, CONSUMER)
            except NotFoundError:
                await manager.add_consumer(REPORTS_STREAM, _CONSUMER)
        self._declared_on = connection

    async def _declare_stream(self, manager: JetStreamManager, new: StreamConfig, seconds: float) -> None:
        """The age and the replicas follow our settings. All else stays as an operator may have changed it."""
        age, replicas = math.ceil(seconds), self._settings.nats_replicas
        window = min(age or _REPEATS_SECONDS, _REPEATS_SECONDS)
        ours = {"max_age": age, "num_replicas": replicas, "duplicate_window": window}
        try:
            found = (await manager.stream_info(str(new.name))).config
        except NotFoundError:
            await manager.add_stream(new.evolve(**ours))
        else:
            if (found.max_age or 0, found.num_replicas) != (age, replicas):
                await manager.update_stream(found.evolve(**ours))

    async def publish(self, subject: str, event: Public, key: str) -> None:
        """Return once the event is stored. JetStream drops a repeat of the subject and key."""
        headers = {"Nats-Msg-Id": f"{subject}.{key}", "content-type": "application/json"}
        body = event.model_dump_json().encode()
        with self._outages():
            await self._broker.publish(body, subject, headers=headers, stream=EVENTS_STREAM, timeout=_TIMEOUT)

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (nats.errors.Error, TimeoutError) as error:
            self._declared_on = None
            raise Interrupted(
                f"JetStream does not take our events ({error}).",
                remedy="Check that NATS runs with JetStream, and has 320 MB of file storage for us"
                " on as many nodes as HEADRACE_NATS_REPLICAS says. Restart it if its disk has been full.",
            ) from error
