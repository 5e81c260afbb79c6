"""What every task has, inside its child process: its orders, the store, and a line to its worker."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from headrace.connectors.contract import Tag
from headrace.messages.runs import Orders, Task
from headrace.settings import Settings
from headrace.store import Store, Transaction, tasks
from headrace.worker.channel import Channel, Line

TIMING_SECONDS = 10  # Between two checkpoints that get a span. A task may take hundreds in a second.


class Mailbox:
    def __init__(self) -> None:
        self.orders = Orders()
        self.draining = asyncio.Event()
        self._changed = asyncio.Event()

    def deliver(self, orders: Orders) -> None:
        self.orders = orders
        self._changed.set()
        if orders.drain:
            self.draining.set()

    async def until(self, holds: Callable[[Orders], bool]) -> Orders:
        while not holds(self.orders):
            self._changed.clear()
            await self._changed.wait()
        return self.orders


@dataclass(frozen=True)
class Duty:
    task: Task
    settings: Settings
    mailbox: Mailbox
    _store: Store
    _channel: Channel

    @property
    def tag(self) -> Tag:
        return Tag(self.task.lineage_id, self.task.attempt, self.task.run_id)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """On our store. Fails if the attempt is over."""
        async with self._store.transaction() as tx:
            await tasks.hold(tx, self.task)
            yield tx

    def tell(self, line: Line) -> None:
        self._channel.send(line)
