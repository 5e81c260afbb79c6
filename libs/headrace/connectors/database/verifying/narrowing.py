"""Finds the rows that may differ: by the sums of key ranges, and then by the digests of those that do."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.database.chunks import bounds_of
from headrace.connectors.database.verifying.fields import Field
from headrace.connectors.database.verifying.pairs import Pair
from headrace.connectors.database.verifying.sides import BUCKET_DIGITS, SOURCE, Side, Suspect, rows_of
from headrace.messages.survey import Extract, Key
from headrace.tables import Column, Kind

T = TypeVar("T")

_SORTED_ALIKE = (Kind.UUID, Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT, Kind.BINARY, Kind.DECIMAL)
_LISTED_ROWS = 300_000  # In memory at once. More wait on disk.
_SPOOLED_BYTES = 32 << 20
_TAKEN_ROWS = 1000
_RANGE_ROWS = 5000  # Whose lines fit a processor's cache.


@dataclass(frozen=True)
class Span:
    """The same rows at both ends. Where keys sort otherwise, that is the table, in each end's own ranges."""

    ranges: tuple[Sequence[str], Sequence[str]]
    by_bucket: bool = False


@dataclass(frozen=True)
class Summed:
    span: Span
    rows: tuple[int, int]
    buckets: list[str]  # Those that differ.
    listed: int  # How many rows they have, at both ends together.


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """All of it ends before a failure is raised, so that its connections can be used again."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]


async def spans_of(pair: Pair, rows: int) -> list[Span]:
    source, target = pair.sides
    sliceable = not pair.extract.query and pair.extract.selection.limit is None
    shared: list[Field] = []
    for place, name in zip(source.key if sliceable else (), target.table.key, strict=False):
        if pair.fields[place].target.name != name or not _sorts_alike(pair.fields[place], pair):
            break
        shared.append(pair.fields[place])
    if shared:
        bounds = await _bounds(source, [field.source for field in shared], min(rows, _RANGE_ROWS))
        ours, theirs = (
            _ranges(side, [side.column(field) for field in shared], bounds) for side in pair.sides
        )
        range_rows = max(_RANGE_ROWS, source.table.estimated_rows // len(ours))
        step = max(1, rows // range_rows)
        return [Span((ours[at : at + step], theirs[at : at + step])) for at in range(0, len(ours), step)]

    async def own(side: Side) -> list[str]:
        # A masked key must not show in a statement, which an error may quote.
        hidden = side.number == SOURCE and (not sliceable or pair.extract.shape.masked)
        key = [] if hidden else [side.table.column(name) for name in side.table.key]
        return _ranges(side, key, await _bounds(side, key, rows) if key else ())

    ours, theirs = await together(map(own, pair.sides))
    return [Span((ours, theirs), by_bucket=True)]


def _sorts_alike(field: Field, pair: Pair) -> bool:
    ours, theirs = field.source, field.target
    if field.shape.mask or ours.type.kind is not theirs.type.kind:
        return False
    same = (pair.source.table.dialect, ours.native_type) == (pair.target.table.dialect, theirs.native_type)
    # PostgreSQL's collations are those of its operating system.
    collated = ours.type.kind is Kind.TEXT and bool(ours.charset) and ours.collation == theirs.collation
    return ours.type.kind is Kind.INTEGER or (same and (collated or ours.type.kind in _SORTED_ALIKE))


async def _bounds(side: Side, key: Sequence[Column], rows: int) -> Sequence[Key]:
    async with side.end.lent() as speller:
        return await bounds_of(speller.session, Extract(label="", table=side.table, key=tuple(key)), rows)


def _ranges(side: Side, key: Sequence[Column], bounds: Sequence[Key]) -> list[str]:
    sql = side.end.session
    names = [f"t.{sql.quote(column.name)}" for column in key]

    def values(bound: Key) -> list[str]:
        return [sql.key_value(column, text) for column, text in zip(key, bound, strict=True)]

    return [
        " AND ".join(
            [
                *([sql.compare_keys(names, ">=", values(low))] if low else []),
                *([sql.compare_keys(names, "<", values(high))] if high else []),
            ]
        )
        for low, high in pairwise([None, *bounds, None])
    ]


class Summer:
    """Sums one table's spans. Rows that are equal as they stand need no rule, until some turn out to."""

    def __init__(self, pair: Pair) -> None:
        self._pair, self._ruled = pair, pair.unruled == pair.source
        self._lead = 0  # By how many spans joining has helped more often than not.

    async def sum(self, span: Span) -> Summed:
        pair, ruled = self._pair, self._ruled or span.by_bucket
        source = pair.source if ruled else pair.unruled
        if self._lead >= 0 and not span.by_bucket:
            equal = await _equal_rows(source, pair.target, span)
            self._lead += -1 if equal is None else 1
            if equal is not None:
                return Summed(span, (equal, equal), [], 0)
        ours, theirs = await together(_sums(side, span) for side in (source, pair.target))
        if ours != theirs and not ruled:
            plain, ours = ours, await _sums(pair.source, span)
            self._ruled |= plain != ours
        buckets = [each for each in ours.keys() | theirs.keys() if ours.get(each) != theirs.get(each)]
        rows = [sum(count for count, _ in sums.values()) for sums in (ours, theirs)]
        listed = sum(sums.get(each, (0, 0))[0] for sums in (ours, theirs) for each in buckets)
        return Summed(span, (rows[0], rows[1]), buckets, listed)


async def _equal_rows(source: Side, target: Side, span: Span) -> int | None:
    """How many rows the span has, if both ends join the same lines in the same order."""
    found = await together(
        side.joined(where) for side in (source, target) for where in span.ranges[side.number]
    )
    ours, theirs = found[: len(found) // 2], found[len(found) // 2 :]
    return sum(each[0] for each in ours if each) if all(ours) and ours == theirs else None


async def _sums(side: Side, span: Span) -> dict[str, tuple[int, int]]:
    total: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))

    async def add(where: str) -> None:
        for bucket, (rows, digests) in (await side.sums(where, by_bucket=span.by_bucket)).items():
            total[bucket] = total[bucket][0] + rows, total[bucket][1] + digests

    await together(map(add, span.ranges[side.number]))
    return dict(total)


async def suspects(pair: Pair, summed: Summed) -> AsyncGenerator[list[Suspect]]:
    """The ids whose rows do not have the same digests at both ends, each once."""
    span, shares = summed.span, min(-(-summed.listed // _LISTED_ROWS), 256)
    with ExitStack() as stack:
        spools = [stack.enter_context(SpooledTemporaryFile(_SPOOLED_BYTES // shares)) for _ in range(shares)]
        prefixes = [pa.array([f"{n:02x}" for n in range(first, 256, shares)]) for first in range(shares)]

        async def fetch(side: Side, where: str) -> None:
            async def keep(batch: pa.RecordBatch) -> None:
                batch = batch.append_column("weight", pa.repeat(1 - 2 * side.number, batch.num_rows))
                starts = pc.utf8_slice_codeunits(batch.column(0), 0, 2)
                for spool, wanted in zip(spools, prefixes, strict=True):
                    with pa.ipc.new_stream(spool, batch.schema) as stream:
                        stream.write_batch(batch.filter(pc.is_in(starts, wanted)))

            some = span.by_bucket and len(summed.buckets) < 16**BUCKET_DIGITS
            names = ", ".join(map(side.end.session.literal, summed.buckets))
            await side.listing([where, f"{side.bucket} IN ({names})" if some else ""], keep)

        await together(fetch(side, where) for side in pair.sides for where in span.ranges[side.number])
        for spool in spools:
            size, batches = spool.tell(), []
            spool.seek(0)
            while spool.tell() < size:
                batches += pa.ipc.open_stream(spool)
            unmatched = _unmatched(pa.Table.from_batches(batches)) if batches else pa.table({})
            del batches
            for batch in unmatched.to_batches(_TAKEN_ROWS):
                yield [Suspect(name, tuple(key)) for name, *key in rows_of(batch)]


def _unmatched(listed: pa.Table) -> pa.Table:
    name, digest, *key, weight = listed.column_names
    balances = listed.group_by([name, digest], use_threads=False).aggregate([(weight, "sum")])
    odd = balances.filter(pc.not_equal(balances[f"{weight}_sum"], 0))[name].combine_chunks()
    rows = listed.select([name, *key]).filter(pc.is_in(listed[name], odd))
    return rows.group_by([name, *key], use_threads=False).aggregate([])
