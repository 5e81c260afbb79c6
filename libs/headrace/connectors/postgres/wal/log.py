"""A slot's changes, in stretches."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Self

import pyarrow.compute as pc

from headrace.connectors.database.session import ServerRefused
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.link import LONG_NAP_SECONDS, Link
from headrace.connectors.postgres.wal.pgoutput import Decoder, Halt
from headrace.connectors.postgres.wal.places import EPOCH_SECONDS, log_end, position_at
from headrace.connectors.postgres.wal.slots import RESET, Slots
from headrace.connectors.postgres.wal.tables import Tables
from headrace.connectors.postgres.wal.watch import Trouble, Watch
from headrace.errors import Refused
from headrace.formats.changes import Changes, Stamp, Truncation
from headrace.messages.amendments import Amendment
from headrace.messages.log import Moment, Position
from headrace.messages.survey import SourceSurvey
from headrace.turns import aside

_IDLE_SECONDS = 1
_MOVED_SECONDS = 0.05  # How soon a position is given that has moved without a change.
_REPORT_SECONDS = 0.5
_POLL_SECONDS = 1
_POLL_SHARE = 0.05  # Of the time, where the catalog is large.
_LONGEST_POLL_SECONDS = 10
_SILENCE_SECONDS = 20
# In a backlog, a pause of the server's does not mean that it has no more to send.
_BACKLOG_SECONDS = 0.5
_LINGER_SECONDS = 2 * LONG_NAP_SECONDS


class PostgresLog:
    def __init__(
        self,
        session: PostgresSession,
        link: Link,
        watch: Watch,
        survey: SourceSurvey,
        position: Position,
        copied: Mapping[int, Moment],
    ) -> None:
        self._session, self._link, self._watch = session, link, watch
        self._decoder = Decoder(position.order)
        self._tables = Tables(session, self._decoder, watch, survey, copied)
        self._given, self._released = position.order, 0  # The server takes no notice of 0.
        self._data, self._offset = b"", 0
        self._begun = 0  # The order of a transaction of which we have given only a part.
        self._ahead_seconds = 0.0
        self._last: Amendment | None = None  # Nothing follows it.
        self.retained_bytes: int | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        sql, setup = self._session, self._watch.setup
        await self._check()
        self._link.command(
            f"START_REPLICATION SLOT {sql.quote(setup.slot)} LOGICAL {position_at(self._given).text}"
            f" (proto_version '1', publication_names {sql.literal(sql.quote(setup.publication))})"
        )
        tasks = [asyncio.create_task(work()) for work in (self._keep_reporting, self._keep_checking)]
        try:
            yield self
            self._link.report(self._released)
            await self._link.close(0.5)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _keep_reporting(self) -> None:
        # Until it streams, the server passes over these messages.
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            self._link.report(self._released, answer=self._link.silent_seconds > _IDLE_SECONDS)

    async def _keep_checking(self) -> None:
        took = 0.0
        try:
            while True:
                await asyncio.sleep(min(max(_POLL_SECONDS, took / _POLL_SHARE), _LONGEST_POLL_SECONDS))
                started = time.monotonic()
                await self._check()
                took = time.monotonic() - started
        except Exception as error:
            self._link.fail(error)

    async def _check(self) -> None:
        self._ahead_seconds, self.retained_bytes, busy = await self._watch.status(self._link.pid)
        if self._link.silent_seconds > _SILENCE_SECONDS and not busy:
            raise self._session.lost("")
        await self._watch.poll()

    def release(self, position: Position) -> None:
        self._released = max(self._released, position.order)

    async def end(self) -> int:
        await self._watch.poll(anew=True)
        async with self._watch.asking():
            end = await log_end(self._watch.session)
        # The amendment follows a position at `due`, which must not count as having arrived.
        return end if self._watch.due is None else max(end, self._watch.due + 1, self._decoder.position + 1)

    async def read(self, most: int) -> Changes | Amendment:
        if self._last is None:
            try:
                return await self._read(most)
            except ValueError as error:
                raise Refused(
                    f"The log cannot be read after {position_at(self._decoder.position).text}: {error}.",
                    remedy=f"Check that the server is PostgreSQL 14 to 18. {RESET}",
                ) from error
        return self._last

    async def _read(self, most: int) -> Changes | Amendment:
        decoder, tables, started = self._decoder, self._tables, time.monotonic()
        while True:
            trouble = None
            match await self._walk(0 if self._begun else most):
                case Halt.FULL:
                    return await self._stretch()
                case Halt.DRAINED if not await self._refill(time.monotonic() - started):
                    return await self._stretch()
                case Halt.REACHED:
                    return await self._amend(None)
                case Halt.DESCRIBED:
                    trouble = await tables.describe(decoder.message)
                case Halt.UNBOUND:
                    trouble = await tables.bind(decoder.relation)
                case Halt.TRUNCATED:
                    found = await tables.truncations(decoder.message)
                    if isinstance(found, Trouble):
                        trouble = found
                    elif found:
                        return await self._stretch(found)
                case Halt.SPOKEN:
                    await self._hear(decoder.message)
            if trouble:
                return await self._amend(trouble)

    async def _walk(self, most: int) -> Halt:
        decoder = self._decoder
        if self._watch.due is not None:
            decoder.until = self._watch.due
        halt = await aside(len(self._data) - self._offset, decoder.walk, self._data, self._offset, most)
        self._offset = decoder.offset
        return halt

    async def _refill(self, waited: float) -> bool:
        """Wait for more of the log, unless it is time to end the stretch."""
        decoder = self._decoder
        if decoder.order:
            seconds: float = _IDLE_SECONDS
        elif decoder.changes:
            is_backlog = time.time() - self._time() > _BACKLOG_SECONDS
            seconds = _LINGER_SECONDS if is_backlog and waited < _BACKLOG_SECONDS else -1
        else:
            seconds = (_MOVED_SECONDS if decoder.position > self._given else _IDLE_SECONDS) - waited
        self._data, self._offset = self._data[self._offset :], 0
        if seconds > 0 and (data := await self._link.take(self._data, decoder.wanted, seconds)):
            self._data = data
            return True
        return bool(decoder.order)

    def _time(self) -> float:
        return self._decoder.first_time / 1e6 + EPOCH_SECONDS - self._ahead_seconds

    async def _hear(self, message: bytes) -> None:
        match message[:1]:
            case b"W" | b"N" | b"S":  # The start of the stream, a notice, a setting.
                return
            case b"c" | b"C":
                raise self._session.lost("the server is shutting down")
            case b"E":
                error = self._session.error_of(message)
                if not isinstance(error, ServerRefused):
                    raise error
                await Slots(self._session, self._watch.setup).require_free(position_at(self._given))
                raise Refused(
                    f"The server cannot send its log after {position_at(self._given).text}: {error.message}.",
                    remedy=f"Correct that and start again. If it cannot be corrected: {RESET}",
                )
        raise ValueError(f"the server's message {message[:1]!r} is unknown")

    async def _stretch(self, truncations: tuple[Truncation, ...] = ()) -> Changes | Amendment:
        decoder = self._decoder
        when = self._time() if decoder.changes or truncations else None
        stamp = Stamp(*decoder.stamp()) if truncations else None
        images = self._tables.take()
        if await self._watch.must_precede(images):
            self._last = await self._watch.amendment(self._given)
            return self._last
        position, self._begun = None if decoder.order else self._give(), decoder.order
        return Changes(await self._tables.completed(images), truncations, position, when, stamp=stamp)

    def _give(self) -> Position:
        self._given = self._decoder.position
        return position_at(self._given, self._watch.resume)

    async def _amend(self, trouble: Trouble | None) -> Changes | Amendment:
        """Give the transactions before the open one, and then the amendment."""
        position, when, images = self._decoder.position, self._time(), self._tables.take()
        images = {n: each.filter(pc.less_equal(each.order, position)) for n, each in images.items()}
        images = {number: each for number, each in images.items() if len(each)}
        if self._begun or position == self._given or await self._watch.must_precede(images):
            self._last = await self._watch.amendment(self._given, trouble)
            return self._last
        self._last = await self._watch.amendment(position, trouble)
        return Changes(await self._tables.completed(images), (), self._give(), when if images else None)
