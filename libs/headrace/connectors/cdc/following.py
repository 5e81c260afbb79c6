"""Reads the tables of one database and then its log, and knows when they are in a state that it had.

Whenever the log cannot tell a table's rows, all tables that can be are emptied and read again at one moment.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, NamedTuple, NoReturn

import pyarrow as pa

from headrace.connectors.cdc.lodging import Outline
from headrace.connectors.cdc.readings import COPY, Reading
from headrace.connectors.cdc.tracking import Tracking, why_of
from headrace.connectors.contract import Log, Snapshot
from headrace.connectors.table_contract import Records, Share
from headrace.formats.changes import Changes
from headrace.messages.amendments import Amendment
from headrace.messages.layout import Route
from headrace.messages.log import Moment, Position
from headrace.messages.progress import Chunk
from headrace.messages.stats import retention_warning
from headrace.tables import LogLine, Model, Note

_NO_LIMIT = 1 << 62
_GATHER_SECONDS = 0.02  # Under a light load, a batch for each transaction would take a whole core.
_SMALL_BYTES = 256 << 10
_HELD, _HELD_BYTES = 100, 1 << 20
_REST = 4  # Before it reads the tables again, it waits this many times as long as that took.
_UNSURE_SECONDS = 10
_UNSURE = (
    "The log keeps lacking values, which are read from the source instead. Until that pauses, a checkpoint"
    " may show some of them early. Use REPLICA IDENTITY FULL, or binlog_row_image = FULL."
)


class Place(Model):
    version: Literal[1] = 1
    position: Position
    copied: dict[int, Moment]  # By table.


class Stride(NamedTuple):
    records: Records | None = None
    state: tuple[Outline, Place] | None = None  # Set if all that was given is a state that the source had.
    copying: bool = False


class Follower:
    def __init__(
        self, tracking: Tracking, place: Place, share: Share, give: Callable[[Stride], Awaitable[None]]
    ) -> None:
        self._tracking, self._share, self._give = tracking, share, give
        self._position, self._copied = place.position, place.copied
        self._log: Log | None = None
        self._released: Position | None = None
        self._settled = True
        self._open: set[int] = set()  # The tables that have changed since the position.
        self._rested = self._sure = time.monotonic()
        self._retention_told = False

    @property
    def _spared(self) -> set[int]:
        """The tables that cannot be read again."""
        bindings = self._tracking.bindings
        return bindings.uncopied | (bindings.appending & self._copied.keys())

    @property
    def must_copy(self) -> bool:
        bindings = self._tracking.bindings
        return bool(bindings.readings.keys() - bindings.uncopied - self._copied.keys())

    def release(self, position: Position) -> None:
        self._released = position
        if self._log:
            self._log.release(position)

    async def run(self) -> NoReturn:
        again = self._tracking.was_renewed and await self._amend(Amendment())
        while True:
            if (again or self.must_copy) and self._due():
                await self._copy()
            again = await self._follow()

    async def _notify(self, news: Note | LogLine) -> None:
        if isinstance(news, Note) and news.kind == "warning":
            await self._share.warn(news.message)

    async def _amend(self, amendment: Amendment) -> bool:
        again = await self._tracking.amend(amendment, self._position, self._spared, self._open)
        self._copied = {
            n: at for n, at in self._copied.items() if n in self._tracking.bindings.numbers.values()
        }
        if again:
            within = " That came within a large transaction." if self._open else ""
            await self._share.warn(f"{why_of(amendment)}{within} The tables are read again.")
        return again

    def _due(self) -> list[int]:
        return sorted(set(self._tracking.bindings.numbers.values()) - self._spared)

    async def _copy(self) -> None:
        tracking = self._tracking
        await asyncio.sleep(self._rested - time.monotonic())
        while amendment := await tracking.source.outdated(tracking.outline.survey, self._due()):
            await self._amend(amendment)
        survey, due, began = tracking.outline.survey, self._due(), time.monotonic()
        read, now = tracking.bindings.readings.keys(), time.time_ns()
        async with tracking.source.snapshot(
            survey, [survey.extracts[n] for n in due], 1, self._notify
        ) as held:
            moments = {number: moment for number in due if (moment := held.moment(survey.extracts[number]))}
            for number in sorted(read & moments.keys()):
                await self._copy_table(held, number, now)
        self._rested = time.monotonic() + _REST * (time.monotonic() - began) * bool(self._copied)
        self._copied = self._copied | moments
        first, *others = moments.values() or [None]
        self._settled = bool(first and first.exact and read <= moments.keys() and set(others) <= {first})
        await self._pass_on([])

    async def _copy_table(self, snapshot: Snapshot, number: int, now: int) -> None:
        extract = self._tracking.outline.survey.extracts[number]
        readings = self._tracking.bindings.readings[number]

        async def emit(rows: pa.RecordBatch) -> None:
            for each in readings:
                if not each.wanted.endpoint.updating:
                    await self._give(Stride(each.nothing(COPY), copying=True))  # Or it would count as idle.
                await self._give(Stride(await asyncio.to_thread(each.of_rows, rows, now), copying=True))

        for records in _emptied(readings):
            await self._give(Stride(records, copying=True))
        route = Route(columns=tuple(range(len(extract.table.columns))), targets=())
        await snapshot.read(extract, route, Chunk(table=number, number=0), None, emit)

    async def _follow(self) -> bool:
        """Until the log cannot go on as it is. Tells whether the tables must be read again."""
        tracking, stopped = self._tracking, None
        async with tracking.source.follow(
            tracking.outline.survey, self._position, self._copied, self._notify
        ) as self._log:
            if self._released:
                self._log.release(self._released)
            try:
                end = await self._read(self._log)
            except asyncio.CancelledError as cancelled:  # Only an orderly end delivers the last release.
                stopped = cancelled
            finally:
                self._log = None
        if stopped:
            raise stopped
        if isinstance(end, Amendment):
            return await self._amend(end)
        return True

    async def _read(self, log: Log) -> Amendment | None:
        bindings = self._tracking.bindings
        doubts: dict[int, str] = {}
        held: list[Changes] = []
        until = max((moment.high for moment in self._copied.values()), default=0)
        while not isinstance(changes := await log.read(_NO_LIMIT), Amendment):
            backlog = self._share.backlog
            backlog.is_known, backlog.retained_bytes = True, log.retained_bytes
            backlog.since = changes.time if changes.count else None
            doubts |= dict(bindings.doubts(changes, self._copied))
            for table in sorted(doubts.keys() & self._spared):
                self._tracking.refuse_to_read_again(table, doubts[table])
            # A schema change has its transaction read again, so the start of a small one waits for its end.
            held += [changes] * bool(changes.count)
            if not changes.position and len(held) < _HELD and sum(each.size for each in held) < _HELD_BYTES:
                continue
            records = await asyncio.to_thread(self._records, held) if held else []
            self._settled &= not records and not doubts
            self._open |= {table for each in held for table in _touched(each)} | doubts.keys()
            held.clear()
            if changes.position:
                self._position = changes.position
                self._open.clear()
                self._settled |= (
                    not doubts and changes.position.order >= until and await self._trusts(changes)
                )
            await self._pass_on(records)
            await self._mind(log.retained_bytes)
            if changes.position and doubts:
                await self._share.warn(f"{doubts[min(doubts)]} The tables are read again.")
                return None
            if changes.position and changes.images and changes.size < _SMALL_BYTES:
                await asyncio.sleep(_GATHER_SECONDS * (time.time() - (changes.time or 0) < 1))
        return changes

    def _records(self, stretches: Sequence[Changes]) -> list[Records]:
        readings, found = self._tracking.bindings.readings.get, []
        for changes in stretches:
            for table, images in changes.images.items():
                found += [each.of_images(images) for each in readings(table, [])]
            for truncation in changes.truncations:
                found += _emptied(readings(truncation.table, []))
        return found

    async def _pass_on(self, records: Sequence[Records]) -> None:
        for each in records[:-1]:
            await self._give(Stride(each))
        place = Place(position=self._position, copied=self._copied)
        state = (self._tracking.outline, place) if self._settled else None
        await self._give(Stride(records[-1] if records else None, state))

    async def _trusts(self, changes: Changes) -> bool:
        """A value that was read from the source may be ahead of the log, which soon catches up."""
        if not changes.unsure:
            self._sure = time.monotonic()
        elif time.monotonic() - self._sure < _UNSURE_SECONDS:
            return False
        else:
            await self._share.warn(_UNSURE)
        return True

    async def _mind(self, retained: int | None) -> None:
        if (warning := retention_warning(retained, "pipeline", "delete it")) and not self._retention_told:
            await self._share.warn(warning)
        self._retention_told = bool(warning)


def _emptied(readings: Sequence[Reading]) -> list[Records]:
    return [each.nothing(emptied=True) for each in readings if each.wanted.endpoint.updating]


def _touched(changes: Changes) -> set[int]:
    return {*changes.images, *(each.table for each in changes.truncations)}
