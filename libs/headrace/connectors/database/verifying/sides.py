"""One table at one end, and the questions that its server answers about it.

A row's *line* is its values in their forms, with commas between. A random token follows each value that could
hold a comma. No value can be made to hold that, so no other values give the same line, and it costs the
servers far less than lengths or quoting would.
A row's *id* is the digest of its key's line; without a key, of all that both servers spell alike.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from headrace.connectors.contract import Emit
from headrace.connectors.database.verifying.ends import End
from headrace.connectors.database.verifying.fields import Field
from headrace.connectors.database.verifying.speller import LONGEST, Joined, Part, Speller
from headrace.messages.layout import Route
from headrace.messages.plan import Rule
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract
from headrace.tables import Column, Kind, Table, Type

SOURCE, TARGET = 0, 1
BUCKET_DIGITS = 3
SUM_DIGITS = 15
_ID_DIGITS = 32
_MOST_PARTS = 49  # PostgreSQL's functions take 100 arguments.
_WIDEST_PART = 5 * LONGEST  # In bytes.
_JOINED_BYTES = 512 << 20  # If every part were that wide.
_TEXT = Type(kind=Kind.TEXT)

Cells = tuple[str | None, ...]
Rows = frozenset[tuple[Cells, int]]  # Those of one id, each with the number of its copies.


class Suspect(NamedTuple):
    id: str
    key: Cells


@dataclass(frozen=True)
class Side:
    end: End
    number: int  # SOURCE or TARGET.
    table: Table
    origin: str  # What follows FROM.
    conditions: tuple[str, ...]
    fields: tuple[Field, ...]
    values: tuple[str, ...]  # For each field, in its form.
    key: tuple[int, ...]  # Among the fields.
    token: str  # Random, and the same at both ends.
    on_bad_value: Rule = "fail"  # For those that only show once they are here.

    def column(self, field: Field) -> Column:
        return field.target if self.number == TARGET else field.source

    def _cell(self, place: int) -> str:
        speller = self.end.speller
        text = speller.text(self.values[place])
        if not self.fields[place].is_long:
            return text
        cut = f"LEFT({text}, {LONGEST})"
        digest = speller.text(speller.digest(text))
        return f"CASE WHEN CHAR_LENGTH({text}) > {LONGEST} THEN CONCAT({cut}, {digest}) ELSE {text} END"

    def _part(self, place: int) -> Part:
        """A line leaves NULL out, so an end also follows whatever may be NULL."""
        field = self.fields[place]
        value = self._cell(place) if field.is_long else self.values[place]
        is_free = field.shape.mask or any(form.is_free for form in field.forms)
        is_bare = value == f"t.{self.end.session.quote(self.column(field).name)}"
        end = self.token if is_free else ";" * field.is_nullable
        return Part(value, end, is_bare and not field.is_nullable)

    def _parts(self, places: Iterable[int]) -> list[Part]:
        speller = self.end.speller
        parts = [self._part(place) for place in places] or [Part("''", "")]
        if len(parts) <= _MOST_PARTS:
            return parts
        groups = (parts[at : at + _MOST_PARTS] for at in range(0, len(parts), _MOST_PARTS))
        return [Part(speller.digest(speller.line(group)), "") for group in groups]

    def _digest(self, places: Iterable[int]) -> str:
        return self.end.speller.digest(self.end.speller.line(self._parts(places)))

    @cached_property
    def digest(self) -> str:
        return self._digest(range(len(self.fields)))

    @cached_property
    def id(self) -> str:
        exact = (place for place, field in enumerate(self.fields) if not field.readings)
        return f"LEFT({self._digest(self.key or exact)}, {_ID_DIGITS})"

    @property
    def bucket(self) -> str:
        return f"LEFT({self.id}, {BUCKET_DIGITS})"

    def rows(self, *conditions: str) -> str:
        wanted = [each for each in (*conditions, *self.conditions) if each]
        return f"FROM {self.origin} t" + (f" WHERE {' AND '.join(wanted)}" if wanted else "")

    async def sums(self, where: str, *, by_bucket: bool) -> dict[str, tuple[int, int]]:
        """How many rows there are, and what their digests add up to."""
        number = self.end.speller.number(self.digest, SUM_DIGITS)
        bucket = self.bucket if by_bucket else "''"
        sql = f"SELECT {bucket}, COUNT(*), SUM({number}) {self.rows(where)}" + " GROUP BY 1" * by_bucket
        async with self.end.lent() as speller:
            found = await speller.session.fetch(sql)
        return {bucket: (rows, int(total)) for bucket, rows, total in found if rows}

    async def joined(self, where: str) -> Joined | None:
        """One digest for all the rows. It is cheaper than a sum, but only tells when they are equal."""
        order = ", ".join(f"t.{self.end.session.quote(name)}" for name in self.table.key)
        parts = self._parts(range(len(self.fields)))
        most = _JOINED_BYTES // (_WIDEST_PART * len(parts))
        async with self.end.lent() as speller:
            return await speller.joined(parts, self.rows(where), order, most)

    async def listing(self, conditions: Sequence[str], emit: Emit) -> None:
        """Each row's id, its digest and its key."""
        outputs = [self.id, f"LEFT({self.digest}, {_ID_DIGITS})", *map(self._cell, self.key)]
        async with self.end.lent() as speller:
            await _read(speller, outputs, self.rows(*conditions), emit)

    async def look(self, suspects: Sequence[Suspect], speller: Speller) -> dict[str, Rows]:
        """The rows that have those ids now."""
        found: dict[str, Counter[Cells]] = defaultdict(Counter)

        async def take(batch: pa.RecordBatch) -> None:
            alike = pa.table(batch).group_by(batch.schema.names).aggregate([([], "count_all")])
            for name, *cells, copies in rows_of(alike):
                if (read := self._read(cells)) is not None:
                    found[name][read] += copies

        text = self.end.speller.text
        cells = [
            text(self.values[n]) if each.readings else self._cell(n) for n, each in enumerate(self.fields)
        ]
        for where in self.finding(suspects):
            await _read(speller, [self.id, *cells], self.rows(where), take)
        return {each.id: frozenset(found[each.id].items()) for each in suspects}

    def _read(self, cells: list[str | None]) -> Cells | None:
        """In their one spelling. None for a row that is skipped."""
        for place, (field, cell) in enumerate(zip(self.fields, cells, strict=True)):
            if cell is None or not field.readings:
                continue
            if self.on_bad_value == "fail" or field.holds(cell):
                cells[place] = _cut(field.readings[self.number](cell))
            elif self.on_bad_value == "null":
                cells[place] = None
            else:
                return None
        return tuple(cells)

    def finding(self, suspects: Sequence[Suspect]) -> list[str]:
        """Conditions that together give the rows of those ids, through the key's index where they can."""
        sql, fields = self.end.session, [self.fields[place] for place in self.key]
        groups: dict[tuple[int, ...], list[tuple[str, list[str]]]] = defaultdict(list)
        for each in suspects:
            values = [self._sought(field, cell) for field, cell in zip(fields, each.key, strict=True)]
            known = tuple(n for n, value in enumerate(values) if value)
            groups[known].append((each.id, [value for value in values if value]))
        conditions = []
        for known, members in groups.items():
            where = f"{self.id} IN ({', '.join(sql.literal(name) for name, _ in members)})"
            if known:
                names = ", ".join(f"t.{sql.quote(self.column(fields[n]).name)}" for n in known)
                keys = dict.fromkeys(f"({', '.join(values)})" for _, values in members)
                where = f"({names}) IN ({', '.join(keys)}) AND {where}"
            conditions.append(where)
        return conditions

    def _sought(self, field: Field, cell: str | None) -> str | None:
        """A literal that finds the value here, unless we cannot be sure of one."""
        speller, column, form = self.end.speller, self.column(field), field.forms[self.number]
        if cell is None or len(cell) > LONGEST or "\0" in cell or "\\x" in cell:  # See `rows_of`.
            return None
        if self.number == SOURCE and field.is_made_uuid and column.type.kind is Kind.BINARY:
            cell = cell.replace("-", "")
        elif self.number == SOURCE and (field.shape.mask or field.is_made_uuid):
            return None
        return speller.sought(column, form, cell)


def rows_of(found: pa.Table | pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    """A server may hold text that is no Unicode, which is then spelt with escapes."""

    def values(column: pa.Array) -> list[Any]:
        if pa.types.is_integer(column.type):
            return list(column.to_pylist())
        texts = column.cast(pa.large_binary()).to_pylist()
        return [None if text is None else text.decode(errors="backslashreplace") for text in texts]

    return zip(*map(values, found.columns), strict=True)


def _cut(text: str) -> str:
    if len(text) <= LONGEST:
        return text
    return text[:LONGEST] + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


async def _read(speller: Speller, outputs: Sequence[str], rows: str, emit: Emit) -> None:
    """The outputs are text, and come in batches of bounded size."""
    columns = tuple(
        Column(name=f"c{n}", type=_TEXT, native_type="text", base_type="text") for n in range(len(outputs))
    )
    query = f"SELECT {', '.join(f'{each} AS c{n}' for n, each in enumerate(outputs))} {rows}"
    table = Table(dialect=speller.session.dialect, namespace="", name="", columns=columns)
    await read(speller, Extract(label="", table=table, query=query), emit)


async def read(speller: Speller, extract: Extract, emit: Emit) -> None:
    route = Route(columns=tuple(range(len(extract.table.columns))), targets=())
    await speller.reader().read(extract, route, Chunk(table=0, number=0), None, emit)
