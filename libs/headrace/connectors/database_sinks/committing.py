"""Commits in two steps, though the target has only transactions.

The rows of a checkpoint go both into our store's spool and into an open transaction of the target, so the
target judges them before the checkpoint completes. The commit ends that transaction. If it has been lost,
the next attempt writes the spool's rows again, unless the target's progress shows that they are there.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from typing import Literal

import pyarrow as pa

from headrace.connectors.contract import Written
from headrace.connectors.database_sinks import netting
from headrace.connectors.database_sinks.columns import converted, keyed
from headrace.connectors.database_sinks.target import Address, ResultTarget, for_pipelines, reached
from headrace.connectors.table_contract import Share
from headrace.errors import Refused
from headrace.messages.endpoints import Endpoint
from headrace.messages.progress import Token
from headrace.store import agreements, spool
from headrace.tables import Model

GATHERED_BYTES = 8 << 20
_ENTERED = "entered"  # A task has logged in, so the database may hold something of the pipeline.


class Prepared(Model):
    """A token. A checkpoint without rows repeats the one before, to tell how far the target must be."""

    version: Literal[1] = 1
    task: int
    attempt: int
    epoch: int = 0
    after: int = 0  # The epoch of the task's commit before.
    first: int = 0  # Its pieces have IDs above this one, up to `last`.
    last: int = 0
    size: int = 0  # Of their rows, in memory.
    updating: bool = False
    clear: bool = False  # It begins by deleting the table's rows.
    exclusive: bool = False  # All rows of the table are the pipeline's.


class _Sink:
    patience = 0.0

    def __init__(self, target: ResultTarget, share: Share) -> None:
        self._target, self._share = target, share
        self._gathered: list[pa.RecordBatch] = []
        self._gathered_bytes = 0
        self._done: Prepared | None = None
        self._next = Prepared(task=share.index, attempt=share.tag.attempt)
        self._is_applied = False
        self._warned: set[str] = set()

    def _owner(self, of: Prepared) -> spool.Owner:
        return spool.Owner(self._share.tag.lineage_id, self._share.node, of.task, of.attempt)

    async def recover(self, token: Prepared | None, *, clear: bool) -> None:
        target = self._target
        await target.take_over(resumed=token is not None)
        committed = await target.committed()
        if token is None:
            exclusive = clear or not await target.has_rows()
            self._next = self._next.but(after=committed, clear=clear, exclusive=exclusive)
            return
        if committed > token.epoch:
            raise Refused(
                f"The table {target.label} has checkpoint {committed}, which the pipeline does not know."
                " Headrace's store may have been restored from a backup.",
                remedy="Create the pipeline anew, with existing_rows = 'delete'.",
            )
        if committed < token.epoch:
            if committed < token.after or not await self._apply(token, again=True):
                raise Refused(
                    f"The table {target.label} lacks checkpoint {token.epoch}, which the pipeline has"
                    " committed. Its database may have been restored from a backup.",
                    remedy="Create the pipeline anew, with existing_rows = 'delete'.",
                )
            await target.commit(token.epoch)
        self._follow(token)

    def _follow(self, done: Prepared) -> None:
        self._done, self._is_applied = done, False
        self._next = Prepared(
            task=done.task,
            attempt=self._share.tag.attempt,
            after=done.epoch,
            first=done.last,
            last=done.last,
            exclusive=done.exclusive,
        )

    async def write(self, table: int, rows: pa.RecordBatch) -> Written:
        rows, cut = await asyncio.to_thread(converted, rows, self._target.table)
        for name in cut:
            await self._warn(
                f"Column {name} of {self._target.label} gets times with nanoseconds, which are cut to"
                " microseconds. Declare it as TIMESTAMP(6) to say that this is meant."
            )
        self._next = self._next.but(updating=rows.num_columns > len(self._target.table.columns))
        self._gathered.append(rows)
        self._gathered_bytes += rows.nbytes
        if self._gathered_bytes < GATHERED_BYTES and len(self._gathered) < 1000:
            return Written(rows.num_rows, [])
        with for_pipelines():
            return await self._spill()

    async def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            await self._share.warn(message)

    async def _spill(self) -> Written:
        """Inserts go on to the target at once, so that a slow one slows the source."""
        batches, now, self._gathered, self._gathered_bytes = self._gathered, self._next, [], 0
        if now.updating and batches:
            batches = [await asyncio.to_thread(netting.netted, batches, self._target.table)]
        if not any(each.num_rows for each in batches):
            return Written(0, [])
        rows = pa.concat_batches(batches)
        data = await asyncio.to_thread(netting.packed, rows)
        async with self._share.transaction() as tx:
            last = await spool.add(tx, self._owner(now), data)
        self._next = now.but(last=last, size=now.size + rows.nbytes)
        return Written(0, []) if now.updating else await self._insert(rows, clear=now.clear)

    async def _insert(self, rows: pa.RecordBatch, *, clear: bool) -> Written:
        rows, rejects = keyed(rows, self._target.table, drop=self._target.drops)
        written = await self._target.insert(rows, clear=clear)
        written.rejects += rejects
        return written

    async def flush(self) -> Written:
        with for_pipelines():
            written = await self._spill()
            if self._next.updating and not self._is_applied:
                if not self._next.exclusive:
                    await self._warn(
                        f"The table {self._target.label} had rows before this pipeline. They stay, unless"
                        " the result has their keys. To be rid of them, set existing_rows = 'delete'."
                    )
                written, self._is_applied = await self._apply(self._next) or written, True
        return written

    async def _pieces(self, of: Prepared) -> AsyncIterator[pa.RecordBatch]:
        after = of.first
        while after < of.last:
            async with self._share.transaction() as tx:
                piece = await spool.first(tx, self._owner(of), after, of.last)
            if piece is None:
                return
            after, data = piece
            yield await asyncio.to_thread(netting.unpacked, data)

    async def _netted(self, of: Prepared) -> AsyncIterator[pa.RecordBatch]:
        """Each batch has all changes of its keys."""
        table, count = self._target.table, -(-of.size // GATHERED_BYTES)
        if count <= 1:
            if batches := [rows async for rows in self._pieces(of)]:
                yield await asyncio.to_thread(netting.netted, batches, table)
            return
        with closing(netting.Parts(table, count)) as parts:
            async for rows in self._pieces(of):
                await asyncio.to_thread(parts.add, rows)
            for part in range(count):
                if batches := await asyncio.to_thread(parts.take, part):
                    yield await asyncio.to_thread(netting.netted, batches, table)

    async def _apply(self, of: Prepared, *, again: bool = False) -> Written | None:
        """Write the spool's rows into a transaction. None if they have gone, as they do after a commit."""
        target, total, found = self._target, Written(0, []), False
        async for rows in self._netted(of) if of.updating else self._pieces(of):
            found = True
            if not of.updating:
                await self._insert(rows, clear=of.clear)
                continue
            rows, rejects = keyed(rows, target.table, drop=target.drops)
            total.rejects += rejects
            if rows.num_rows:
                images = await asyncio.to_thread(netting.images, rows, target.table)
                total.rejects += (await target.change(images, clear=of.clear, exclusive=of.exclusive)).rejects
        if again:
            await target.begin(clear=of.clear)
        return total if found or of.first == of.last else None

    async def prepare(self, record: int) -> Token | None:
        await self.flush()
        if self._next.first == self._next.last and not self._next.clear:
            self._is_applied = False
            return self._done.model_dump() if self._done else None
        await self._target.begin(clear=self._next.clear)
        return self._next.but(epoch=record).model_dump()

    async def commit(self, token: Token) -> None:
        if (prepared := Prepared.model_validate(token)) != self._done:
            with for_pipelines():
                await self._target.commit(prepared.epoch)
            self._follow(prepared)
            async with self._share.transaction() as tx:
                await spool.drop(tx, self._owner(prepared), prepared.last)


@asynccontextmanager
async def sink(
    address: Address, endpoint: Endpoint, share: Share, tokens: Sequence[Token]
) -> AsyncIterator[_Sink]:
    left = {each.task: each for each in map(Prepared.model_validate, tokens)}
    for task, token in left.items():
        if task != share.index and task % share.count == share.index:  # One that a rescaling has removed.
            async with reached(address, endpoint, replace(share, index=task)) as target:
                await _Sink(target, share).recover(token, clear=False)
    async with reached(address, endpoint, share) as target:
        async with share.transaction() as tx:
            await agreements.agree(tx, share.tag.lineage_id, share.node, _ENTERED, True)
        opened = _Sink(target, share)
        await opened.recover(left.get(share.index), clear=endpoint.settings["existing_rows"] == "delete")
        async with share.transaction() as tx:
            heir = spool.Owner(share.tag.lineage_id, share.node, share.index, share.tag.attempt)
            await spool.drop_earlier(tx, heir, share.count)
        yield opened
        if share.preview:
            await target.forget()


async def vacate(address: Address, endpoint: Endpoint, share: Share) -> None:
    async with share.transaction() as tx:
        if not await agreements.among(tx, share.tag.lineage_id, share.node, [_ENTERED]):
            return
    async with reached(address, endpoint, share) as target:
        await target.forget()
