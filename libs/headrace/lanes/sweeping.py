"""Finds and deletes lanes' streams. What fails is left to the next sweep."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress

import nats.errors
from nats.aio.client import Client

from headrace.lanes.names import Lane


async def listed(client: Client) -> list[Lane]:
    """By name: the list with details waits for a node that is down, and then leaves its streams out."""
    names: list[str] = []
    with suppress(nats.errors.Error):
        while True:
            asked = json.dumps({"offset": len(names)}).encode()
            page = json.loads((await client.request("$JS.API.STREAM.NAMES", asked, timeout=5)).data)
            names += page.get("streams") or ()
            if not page.get("streams") or len(names) >= page["total"]:
                break
    return [lane for name in names if (lane := Lane.of_stream(name))]


async def delete(client: Client, lanes: Iterable[Lane]) -> None:
    """All at once, since no answer comes for a stream whose node is down."""

    async def one(lane: Lane) -> None:
        with suppress(nats.errors.Error):
            await client.jetstream().delete_stream(lane.stream)

    await asyncio.gather(*map(one, lanes))
