"""Prints the state of every stream and job: first what NATS has kept, then each change as it comes.

    pip install nats-py
    HEADRACE_NATS_URL=nats://subscriber:PASSWORD@HOST:4222 python subscriber.py

With `headrace up`, the URL is `nats_url` in stack.json. HEADRACE_NATS_CA names the authority for TLS.
"""

import asyncio
import json
import os
import ssl
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import nats
from nats.js.errors import NotFoundError, ServiceUnavailableError

STREAM, SUBJECT = "headrace-stats", "headrace.stats.*.state"


async def main():
    authority = os.environ.get("HEADRACE_NATS_CA")
    tls = ssl.create_default_context(cafile=authority) if authority else None
    servers = os.environ["HEADRACE_NATS_URL"].split(",")
    login = urlsplit(servers[0])
    client = await nats.connect(servers, user=login.username, password=unquote(login.password or ""), tls=tls)
    live = await client.subscribe(SUBJECT)  # Before the replay, so that nothing falls between the two.
    await client.flush()

    jetstream = client.jetstream(prefix="headrace.replay")
    try:
        await jetstream.stream_info(STREAM)
    except ServiceUnavailableError:  # Only the subscribers' account has that prefix.
        jetstream = client.jetstream()

    replayed, sequence = set(), 0
    with suppress(NotFoundError):
        while message := await jetstream.get_msg(STREAM, sequence + 1, SUBJECT, next=True):
            show(message)
            replayed.add(message.headers["Nats-Msg-Id"])
            sequence = message.seq
    async for message in live.messages:
        if message.headers["Nats-Msg-Id"] not in replayed:
            show(message)


def show(message):
    event, run_id = json.loads(message.data), message.subject.split(".")[2]
    print(event["timestamp"], run_id, event["status"], event.get("error", ""), flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
