"""Reads the stream of events by sequence number, which needs no consumer and skips nothing in an outage."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from datetime import datetime

import nats.errors
from nats.aio.client import Client
from nats.js.api import RawStreamMsg, StreamInfo
from nats.js.errors import NotFoundError, ServiceUnavailableError

from headrace.dialing import dial, explained
from headrace.errors import Interrupted, Refused
from headrace.messages.events import EVENTS_STREAM, REPLAY_PREFIX
from headrace.settings import NatsSettings

_POLL_SECONDS = 0.2


class Follower:
    def __init__(self, subject: str, *, replay: bool) -> None:
        self._subject, self._replay = subject, replay
        self._seen = 0
        self._created: datetime | None = None
        self._prefix = REPLAY_PREFIX
        self._refusal: Refused | None = None

    async def events(
        self, settings: NatsSettings, say: Callable[[str], None], *, follow: bool
    ) -> AsyncGenerator[RawStreamMsg, None]:
        """If it is to follow, it waits out outages and has `say` tell of each once."""
        client = await dial(settings, "watch", reconnect=follow, on_error=self._hear)
        said = None
        try:
            while True:
                try:
                    async for event in self._unseen(client):
                        yield event
                    news = "Following the events. Press Ctrl-C to stop."
                except nats.errors.Error as error:
                    outage = self._outage(client, error)
                    if not follow:
                        raise outage from None
                    news = f"{outage.problem} Waiting for it."
                if not follow:
                    return
                if news != said:
                    say(said := news)
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            await client.close()

    async def _hear(self, error: Exception) -> None:
        if isinstance(refusal := explained(error), Refused):
            self._refusal = refusal

    def _outage(self, client: Client, error: Exception) -> Interrupted:
        if self._refusal or client.is_closed:
            raise self._refusal or explained(client.last_error or error) from None
        if isinstance(error, NotFoundError):
            self._replay = True  # Whatever it comes to hold is new.
            return Interrupted(f"NATS has no stream {EVENTS_STREAM} yet.", remedy="Start a stats service.")
        return Interrupted("JetStream does not answer.", remedy="Check that most of its nodes run.")

    async def _unseen(self, client: Client) -> AsyncIterator[RawStreamMsg]:
        info = await self._info(client)
        if info.created != self._created:  # At first, and after NATS has lost its data.
            self._seen = 0 if self._replay else info.state.last_seq
            self._created, self._replay = info.created, True
        jetstream = client.jetstream(prefix=self._prefix)
        while self._seen < info.state.last_seq:
            try:
                event = await jetstream.get_msg(EVENTS_STREAM, self._seen + 1, self._subject, next=True)
            except NotFoundError:
                self._seen = info.state.last_seq
            else:
                self._seen = event.seq or 0
                yield event

    async def _info(self, client: Client) -> StreamInfo:
        try:
            return await client.jetstream(prefix=self._prefix).stream_info(EVENTS_STREAM)
        except ServiceUnavailableError as error:
            if error.err_code or self._created:
                raise
        # Nothing listens under that prefix, so this user is in the stream's own account.
        self._prefix = "$JS.API"
        return await client.jetstream().stream_info(EVENTS_STREAM)
