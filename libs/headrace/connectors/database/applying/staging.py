"""Folds a table's images, and brings the result to the target."""

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.database.applying import folding
from headrace.connectors.database.applying.editor import ABSENT, PART, Editor
from headrace.connectors.database.applying.replica import Replica
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.loader import Loader
from headrace.connectors.database.session import explained
from headrace.formats.arrow import Values
from headrace.formats.changes import Images
from headrace.formats.text import Style
from headrace.tables import Column, Kind, Type
from headrace.turns import aside

KEYS = Style(separator=b",", null=b"\\N", escapes={"\\": "\\", ",": ","})
_FIRST_PICK = 4
_WORTH_SORTING = 200
_SORTABLE = (pa.types.is_integer, pa.types.is_string, pa.types.is_binary, pa.types.is_temporal)
_OWN_COLUMNS = (
    Column(name=PART, type=Type(kind=Kind.INTEGER, bits=16), native_type="smallint", base_type="int2"),
    Column(name=ABSENT, type=Type(kind=Kind.TEXT), native_type="text", base_type="text"),
)


class Part(IntEnum):
    FRESH = 0  # The target should not have it.
    CHANGED = 1  # The target should have it, under its old key.
    GONE = 2
    DOOMED = 3  # To be deleted after all else, with its cascades.


def old(place: int) -> str:
    """The staged column with a part of the key under which the target has the row."""
    return f"_headrace_old_{place}"


@dataclass(frozen=True)
class Folded:
    replica: Replica
    images: Images
    keys: Values  # The number of each image's key.
    rows: pa.RecordBatch  # As `folding` describes them.

    def are(self, part: Part) -> Values:
        return pc.equal(self.rows["part"], pa.scalar(part, pa.int16()))

    @cached_property
    def counts(self) -> dict[Part, int]:
        return {part: self.are(part).true_count for part in Part}

    @cached_property
    def has_moves(self) -> bool:
        before, after = (self.keys.take(self.rows[name]) for name in ("origin", "last"))
        return bool(pc.not_equal(before, after).true_count)

    @cached_property
    def lacking(self) -> set[int]:
        """The columns in which some changed row keeps the target's value."""
        without_values = self.rows["last"].null_count
        picks = self.rows.columns[_FIRST_PICK:]
        return {place for place, pick in enumerate(picks) if pick.null_count > without_values}

    def in_key_order(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """The target then finds each row on the pages that it has just had in hand.

        Where one row may take over a unique value from another, the log's order is the one that works.
        """
        replica = self.replica
        if rows.num_rows < _WORTH_SORTING or not replica.identity or self.has_moves:
            return rows
        keys = [self.images.batch.column(place) for place in replica.identity]
        sortable = all(any(fits(key.type) for fits in _SORTABLE) for key in keys)
        if not sortable or any(index.unique for index in replica.table.indexes):
            return rows
        by_key = pa.record_batch([key.take(rows["origin"]) for key in keys], names=replica.extract.identity)
        return rows.take(pc.sort_indices(by_key, [(name, "ascending") for name in by_key.schema.names]))

    def values(self, rows: pa.RecordBatch, places: list[int]) -> list[Values]:
        merged = rows.num_columns > _FIRST_PICK
        picks = (rows.column(_FIRST_PICK + place if merged else "last") for place in places)
        return [self.images.batch.column(place).take(pick) for place, pick in zip(places, picks, strict=True)]

    def gather(self, rows: pa.RecordBatch) -> Awaitable[list[Values]]:
        """Their written columns, which are picked out while the caller waits for the target."""
        return asyncio.create_task(aside(self.images.size, self.values, rows, self.replica.written))


def fold(
    replica: Replica, images: Images, doomed: Values | None, *, apart: bool, cascaded: bool
) -> Folded | list[int]:
    """Or the `seq` of each change that cannot go with those before it."""
    naming = [images.batch.column(place) for place in replica.identity or replica.written]
    is_number = len(naming) == 1 and pa.types.is_integer(naming[0].type)  # Then it need not be printed.
    keys = folding.numbered(naming[0]) if is_number else KEYS.rows(naming).dictionary_encode().indices
    if not replica.identity:
        return Folded(replica, images, keys, folding.net(images.op, keys))
    ops = (
        images.op
        if doomed is None
        else pc.if_else(doomed, pa.scalar(folding.DOOMED_OP, pa.int16()), images.op)
    )
    rows = folding.fold(ops, keys, images.absent, images.width, apart=apart, cascaded=cascaded)
    return (
        list(images.seq.take(rows).to_pylist())
        if isinstance(rows, list)
        else Folded(replica, images, keys, rows)
    )


class Staging:
    """One connection's scratch tables."""

    def __init__(self, editor: Editor, loader: Loader) -> None:
        self._editor, self._loader = editor, loader
        self._made: set[Path] = set()
        self._unsure: set[Path] = set()

    def keep(self) -> None:
        self._unsure.clear()

    def rolled_back(self) -> None:
        """Those made since `keep` may be gone."""
        self._made -= self._unsure

    async def empty(self, replica: Replica, purpose: str, columns: Mapping[str, Column], rows: int) -> Path:
        """A table has one for each purpose, always with the same columns."""
        path = self._editor.scratch_path(replica.table, f"_headrace_{purpose}_{replica.number}")
        if path not in self._made:
            # Whatever the server says, no row is at fault.
            with explained(
                f"The temporary table for the changes of {replica.extract.label} cannot be made",
                remedy="Correct that in the target, or select fewer columns.",
            ):
                await self._editor.make_scratch(path, replica.table, columns)
            self._made.add(path)
            self._unsure.add(path)
        await self._editor.clear(path, rows)
        return path

    async def held(self, replica: Replica, rows: int) -> Path:
        """For rows that leave the table for a moment, with the columns that only the target has."""
        columns = {column.name: column for column in replica.table.columns if not column.generated}
        return await self.empty(replica, "held", columns, rows)

    async def stage(self, folded: Folded, rows: pa.RecordBatch) -> Path:
        replica, to = folded.replica, folded.replica.destination
        places = [*replica.staged, *replica.identity]
        names = [*(to.targets[place].name for place in replica.staged), *map(old, replica.identity)]
        like = {name: to.targets[place] for name, place in zip(names, places, strict=True)}
        path = await self.empty(replica, "staged", like, rows.num_rows)
        keys = [folded.images.batch.column(place).take(rows["origin"]) for place in replica.identity]
        await self._loader.send(
            replace(
                to,
                path=path,
                sources=[*(to.sources[place] for place in places), *_OWN_COLUMNS],
                targets=[*(column.but(name=name) for name, column in like.items()), *_OWN_COLUMNS],
            ),
            pa.record_batch(
                [*folded.values(rows, replica.staged), *keys, rows["part"], rows["absent"]],
                names=[*names, PART, ABSENT],
            ),
        )
        return path

    async def insert(self, replica: Replica, values: list[Values]) -> None:
        """The written columns, straight into the table."""
        to, places = replica.destination, replica.written
        to = replace(to, sources=[to.sources[p] for p in places], targets=[to.targets[p] for p in places])
        await self._loader.send(to, pa.record_batch(values, names=[column.name for column in to.targets]))
