"""Writes rows through COPY: binary where every column allows it, else text."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.contract import Notify
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.fitting import BadValues, unknown_labels
from headrace.connectors.database.loader import Destination, Loader
from headrace.connectors.database.session import Fault, ServerRefused
from headrace.connectors.postgres.binary_copy import Encoder, Wrapping
from headrace.connectors.postgres.editor import PostgresEditor
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.upserts import STAGING, Upsert
from headrace.connectors.postgres.verbatim import Unpacker
from headrace.formats.arrow import Values, carrier
from headrace.formats.text import Style, as_text, has_nul, joined
from headrace.tables import Column, Kind, Note

_TEXT_ROWS = Style(
    separator=b"\t",
    end=b"\n",
    null=b"\\N",
    escapes={"\\": "\\", "\t": "t", "\n": "n", "\r": "r", "\0": "0"},
    binary_start=b"\\\\x",
    in_hex=True,
)

_AS_CARRIED = (
    "bool",
    "int2",
    "int4",
    "int8",
    "float4",
    "float8",
    "bytea",
    "date",
    "time",
    "timestamp",
    "timestamptz",
)
_STRINGS = dict.fromkeys(("text", "varchar", "bpchar", "json", "enum"), Wrapping.PLAIN) | {
    "jsonb": Wrapping.JSONB,
    "bit": Wrapping.BITS,
    "varbit": Wrapping.BITS,
}
_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TEXT_BYTES = 1 << 20
_MESSAGE_BYTES = 128 << 10  # The server copies each message whole, and then still has it in its cache.


class PostgresLoader(Loader):
    can_allow_null = True

    def __init__(
        self, session: PostgresSession, connect: Callable[[], Awaitable[PostgresSession]], notify: Notify
    ) -> None:
        self._session, self._connect, self._notify = session, connect, notify
        self._with_blank_label: set[tuple[Path, str]] = set()
        self._upserts: dict[Path, Upsert] = {}

    async def bad_values(self, to: Destination, index: int, values: Values) -> AsyncIterator[BadValues]:
        source, target = to.sources[index], to.targets[index]
        if values.type == pa.string() and has_nul(values):
            yield BadValues(
                pc.match_substring(values, "\0"), "has a NUL character, which PostgreSQL cannot hold"
            )
        if target.type.kind is Kind.ENUM:
            labels = target.type.labels
            if to.created and source.type.kind is Kind.ENUM and "" not in labels:
                if pc.equal(values, "").true_count:
                    await self._add_blank_label(to, target)
                labels = (*labels, "")
            yield BadValues(unknown_labels(values, labels), f"is no label of {target.native_type}")

    def editor(self) -> PostgresEditor:
        return PostgresEditor(self._session)

    async def _add_blank_label(self, to: Destination, target: Column) -> None:
        """For MySQL's invalid entry. A new label counts only once committed, hence another connection."""
        if (to.path, target.name) in self._with_blank_label:
            return
        async with await self._connect() as other:
            query = (
                "SELECT atttypid::regtype::text FROM pg_attribute"
                " WHERE attrelid = $1::text::regclass AND attname = $2"
            )
            [(name,)] = await other.fetch(query, other.path(*to.path), target.name)
            await other.execute(f"ALTER TYPE {name} ADD VALUE IF NOT EXISTS ''")
        self._with_blank_label.add((to.path, target.name))
        message = (
            f"The type of column {target.name} of {to.label} gains the label '', which some of its rows hold."
        )
        await self._notify(
            Note(kind="changed", table=to.label, subject=f"column {target.name}", message=message)
        )

    async def allow_null(self, to: Destination, index: int) -> None:
        sql, name = self._session, to.targets[index].name
        # The other lanes hold the table until their chunks end.
        await sql.execute(
            "SET LOCAL lock_timeout = 0;"
            f"ALTER TABLE {sql.path(*to.path)} ALTER {sql.quote(name)} DROP NOT NULL"
        )
        await self._notify(Note.left_out(to.label, f"NOT NULL of column {name}", "a rule made values NULL"))

    async def send(self, to: Destination, rows: pa.RecordBatch) -> None:
        if not to.upsert_key:
            await self._copy(to, to.path, rows)
            return
        if to.path not in self._upserts:
            self._upserts[to.path] = await Upsert.into(self._session, to)
        upsert = self._upserts[to.path]
        await upsert.stage()
        await self._copy(to, STAGING, rows)
        await upsert.merge()

    async def _copy(self, to: Destination, path: Path, rows: pa.RecordBatch) -> None:
        binary, pieces = _encoded(to, rows)

        async def messages() -> AsyncIterator[Any]:
            if binary:
                yield _HEADER  # No trailer is needed: the protocol ends the data.
            for piece in pieces:
                starts = range(0, len(piece), _MESSAGE_BYTES)
                self._session.write_messages(b"d", *(piece[at : at + _MESSAGE_BYTES] for at in starts))
                yield b""  # asyncpg then waits for room.

        with self._session.translated():
            status = await self._session.driver.copy_to_table(
                path.name,
                schema_name=path.namespace,
                columns=[column.name for column in to.targets],
                source=messages(),
                format="binary" if binary else "text",
            )
        if (taken := int(status.split()[-1])) != rows.num_rows:
            raise ServerRefused(f"a trigger let only {taken} of {rows.num_rows} rows in", Fault.VALUE)

    def blamed_column(self, to: Destination, row: pa.RecordBatch, refusal: ServerRefused) -> int | None:
        # The context is "COPY t, line 1, column c", with the value after a colon if it came as text.
        named = [
            index
            for index, column in enumerate(to.targets)
            if refusal.detail.endswith(f", column {column.name}")
            or f", column {column.name}: " in refusal.detail
        ]
        return max(named, key=lambda index: len(to.targets[index].name), default=None)


def _encoded(to: Destination, rows: pa.RecordBatch) -> tuple[bool, Iterable[memoryview]]:
    """Whether the rows are in binary, and their bytes. The server is at work on one piece during the next."""
    if to.verbatim:
        return True, Unpacker(joined(rows.column(0)), rows.num_rows, len(to.targets))
    columns = [_converted(*each) for each in zip(rows.columns, to.sources, to.targets, strict=True)]
    forms = [_binary_form(values, target) for values, target in zip(columns, to.targets, strict=True)]
    known = [form for form in forms if form]
    if len(known) == len(forms):
        return True, Encoder([values for values, _ in known], bytes(wrapping for _, wrapping in known))
    step = max(1, rows.num_rows * _TEXT_BYTES // (rows.get_total_buffer_size() + 1))
    parts = ([values[start : start + step] for values in columns] for start in range(0, rows.num_rows, step))
    return False, map(joined, map(_TEXT_ROWS.rows, parts))


def _converted(values: Values, source: Column, target: Column) -> Values:
    if (source.type.kind, target.type.kind) == (Kind.DECIMAL, Kind.INTEGER):  # It would refuse 12.00.
        whole: Values = pc.replace_substring_regex(as_text(values), r"\.0*$", "")
        return whole
    return values


def _binary_form(values: Values, target: Column) -> tuple[Values, Wrapping] | None:
    base = target.base_type
    if values.type == pa.string():
        return (values, _STRINGS[base]) if base in _STRINGS else None
    if base == "numeric" and pa.types.is_integer(values.type):
        values = values.cast(pa.decimal128(20, 0))
    fits = (
        (base in _AS_CARRIED and values.type == carrier(target.type))
        or (base == "numeric" and pa.types.is_decimal(values.type))
        or (base == "interval" and pa.types.is_duration(values.type))
    )
    return (values, Wrapping.PLAIN) if fits else None
