"""Routes for log entries, stored and live."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BeforeValidator

from headrace.messages.events import LogEntry
from headrace.messages.reports import Level
from headrace.store import logs
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.errors import DOCUMENTED_FOR_EVENTS
from headrace_gateway.log_feed import Listener
from headrace_gateway.streams_api import lookups

router = guarded_router("Logs")


@router.get("/streams/{stream_id}/logs")
async def list_logs(
    gateway: Gateway,
    stream_id: str,
    level: Annotated[Level, BeforeValidator(str.lower), Query()] = "debug",
    limit: Annotated[int, Query(ge=1, le=1_000_000)] = 1000,
) -> list[LogEntry]:
    """The last entries of at least that level, oldest first."""
    async with gateway.store.transaction() as tx:
        run = await lookups.run(tx, stream_id)
    await lookups.let_stats_catch_up(gateway, run.config_id)
    async with gateway.store.transaction() as tx:
        return await logs.last(tx, run.id, level, limit)


async def _listen(gateway: Gateway) -> AsyncIterator[Listener]:
    # As a dependency it listens before the headers are sent, so a client that has them misses nothing.
    with gateway.log_feed.listen() as listener:
        yield listener


@router.get("/logs/stream", response_class=EventSourceResponse, responses=DOCUMENTED_FOR_EVENTS)
async def follow_logs(listener: Annotated[Listener, Depends(_listen)]) -> AsyncIterator[ServerSentEvent]:
    """Every stream's new entries, each as an event named `log`."""
    yield ServerSentEvent(comment="listening")
    while event := await listener.get():
        yield ServerSentEvent(event="log", raw_data=event.model_dump_json())
