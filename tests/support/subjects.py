"""A user's NATS, seen through nats-py's own calls."""

import asyncio
import json
import secrets
import threading
from contextlib import asynccontextmanager, closing

import nats
import pytest
from nats.js import api

from headrace_cli.servers import NatsServer


class Subjects:
    """Has a name that no other test uses, for a stream and as the first word of its subjects."""

    def __init__(self, server):
        self.server, self.name = server, f"test_{secrets.token_hex(5)}"
        self.subject, self.has_stream, self._heard = f"{self.name}.rows", False, []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.client = self.run(nats.connect(server.url, allow_reconnect=False))
        self.jetstream = self.client.jetstream(timeout=60)

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    def login(self, port=None):
        """As the options of a pipeline's table."""
        servers = f"nats://{self.server.host}:{port or self.server.port}"
        return {"servers": servers, "auth.username": self.server.user, "auth.password": self.server.password}

    def add_stream(self, **config):
        self.run(self.jetstream.add_stream(name=self.name, subjects=[f"{self.name}.>"], **config))
        self.has_stream = True

    def delete_stream(self):
        self.run(self.jetstream.delete_stream(self.name))
        self.has_stream = False

    @property
    def state(self):
        return self.run(self.jetstream.stream_info(self.name)).state

    @property
    def consumers(self):
        return self.run(self.jetstream.consumers_info(self.name))

    def publish(self, *records, subject="rows", headers=None):
        send = self.jetstream.publish if self.has_stream else self.client.publish
        for record in records:
            body = record if isinstance(record, bytes) else json.dumps(record).encode()
            self.run(send(f"{self.name}.{subject}", body, headers=headers))
        self._settle()

    def listen(self):
        async def hear(message):
            self._heard.append(message.data)

        self.run(self.client.subscribe(self.subject, cb=hear))
        self._settle()

    def _settle(self):
        for _ in range(2):  # Its first ping may overtake what is still to be written.
            self.run(self.client.flush(60))

    @property
    def bodies(self):
        """All that the stream has or, without one, that was heard."""
        if not self.has_stream:
            self._settle()
            return list(self._heard)
        return self.run(self._stored(self.state.messages))

    async def _stored(self, count):
        config = api.ConsumerConfig(ack_policy=api.AckPolicy.NONE)
        subscription = await self.jetstream.subscribe(f"{self.name}.>", stream=self.name, config=config)
        found = [(await subscription.next_msg(60)).data for _ in range(count)]
        await subscription.unsubscribe()
        return found

    def close(self):
        if self.has_stream:
            self.delete_stream()
        self.run(self.client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)


class BareNats(NatsServer):
    """Has only the settings that it is given."""

    def _prepare(self):
        self._write(
            "nats.conf", json.dumps({"listen": f"{self.host}:{self.port}", **self.settings}, indent=2)
        )


@asynccontextmanager
async def overheard(stack):
    """Gives the messages of every subject, once it ends."""
    messages = []

    async def keep(message):
        messages.append(message)

    async with await nats.connect(stack.nats_url) as client:
        subscription = await client.subscribe(">", cb=keep)
        await client.flush()
        yield messages
        await subscription.drain()


@pytest.fixture
def subjects(nats_server):
    with closing(Subjects(nats_server)) as made:
        yield made
