"""The route for a stream's recent past, which the public progress events hold."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

import nats.errors
from fastapi import Query
from nats.aio.client import Client
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy
from nats.js.errors import NotFoundError
from pydantic import Field

from headrace.errors import Interrupted
from headrace.messages.events import EVENTS_STREAM, ProgressEvent, event_subject
from headrace.messages.stats import Public
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.streams_api import lookups

router = guarded_router("Streams")

_TIMEOUT = 5


class Point(Public):
    timestamp: datetime
    rows: int = Field(description="Rows and changes that the stream had committed.")
    seconds: float = Field(description="For how long it had run, without pauses.")
    lag_seconds: float | None

    @classmethod
    def of(cls, event: ProgressEvent) -> Self:
        return cls(
            timestamp=event.timestamp,
            rows=event.target.counter,
            seconds=event.target.duration / 1e9,
            lag_seconds=event.reliability and event.reliability.lag_seconds,
        )


class Trend(Public):
    now: datetime = Field(description="By the gateway's clock.")
    points: list[Point] = Field(description="Oldest first.")


@router.get("/streams/{stream_id}/trend")
async def get_trend(
    gateway: Gateway, stream_id: str, minutes: Annotated[int, Query(ge=1, le=60)] = 15
) -> Trend:
    """One point for each progress event that NATS still has, of the minutes up to the stream's last."""
    async with gateway.store.transaction() as tx:
        run = await lookups.run(tx, stream_id)
    try:
        events = await _last_events(gateway.nats, event_subject(run.id, "progress"), minutes)
    except NotFoundError:
        events = ()
    except (nats.errors.Error, TimeoutError) as error:
        remedy = "Check that NATS runs with JetStream."
        raise Interrupted(f"NATS does not give the progress events ({error}).", remedy=remedy) from error
    points = [Point.of(ProgressEvent.model_validate_json(event)) for event in events]
    return Trend(now=datetime.now(UTC), points=points)


async def _last_events(client: Client, subject: str, minutes: int) -> Iterable[bytes]:
    jetstream = client.jetstream(timeout=_TIMEOUT)
    last = await jetstream.get_last_msg(EVENTS_STREAM, subject)
    config = ConsumerConfig(
        filter_subject=subject,
        deliver_policy=DeliverPolicy.BY_START_TIME,
        opt_start_time=ProgressEvent.model_validate_json(last.data or b"").timestamp
        - timedelta(minutes=minutes),
        ack_policy=AckPolicy.NONE,
        mem_storage=True,
        num_replicas=1,
        inactive_threshold=_TIMEOUT,  # Then NATS removes it.
    )
    consumer = await jetstream.add_consumer(EVENTS_STREAM, config)
    subscription = await jetstream.pull_subscribe_bind(consumer.name, EVENTS_STREAM)
    events: list[bytes] = []
    try:
        while (left := (consumer.num_pending or 0) - len(events)) > 0:
            events += [message.data for message in await subscription.fetch(left, _TIMEOUT)]
    finally:
        await subscription.unsubscribe()
    return events
