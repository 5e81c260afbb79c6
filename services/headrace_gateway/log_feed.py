"""Hands the public log events to this gateway's listeners."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from nats.aio.client import Client
from nats.aio.msg import Msg

from headrace.messages.events import OF_A_JOB, LogEvent, event_subject

_BACKLOG = 10_000

Listener = asyncio.Queue[LogEvent | None]  # None is the end.


class LogFeed:
    def __init__(self) -> None:
        self._listeners: set[Listener] = set()
        self._closed = False

    async def subscribe(self, client: Client) -> None:
        """Without FastStream, whose work for each event would be wasted while nobody listens."""
        await client.subscribe(event_subject("*", "log"), cb=self._hand_on)

    async def _hand_on(self, message: Msg) -> None:
        # The listeners are the Streams API's.
        if not self._listeners or (event := LogEvent.model_validate_json(message.data)).category == OF_A_JOB:
            return
        for listener in list(self._listeners):
            if listener.qsize() < _BACKLOG:
                listener.put_nowait(event)
            else:
                self._end(listener)

    @contextmanager
    def listen(self) -> Iterator[Listener]:
        """Events from now on. A listener that falls far behind is ended, so it never has a silent gap."""
        listener = Listener()
        self._listeners.add(listener)
        if self._closed:
            self._end(listener)
        try:
            yield listener
        finally:
            self._listeners.discard(listener)

    def close(self) -> None:
        self._closed = True
        for listener in list(self._listeners):
            self._end(listener)

    def _end(self, listener: Listener) -> None:
        self._listeners.discard(listener)
        listener.put_nowait(None)
