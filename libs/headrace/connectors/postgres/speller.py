"""PostgreSQL's values in the forms in which a verification compares them."""

from collections.abc import Sequence

from headrace.connectors.contract import Snapshot
from headrace.connectors.database.verifying.speller import LONGEST, Form, Joined, Part, Speller
from headrace.connectors.postgres.sequences import advance
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.snapshot import PostgresSnapshot
from headrace.connectors.postgres.wal.places import log_end
from headrace.tables import Column, Kind, Table

_SHOWN_BYTES = LONGEST // 2
_PRINTED_AS_CAST = ("text", "varchar", "json", "jsonb", "uuid", "enum")


class PostgresSpeller(Speller):
    session: PostgresSession

    async def open(self, pads: tuple[bytes, bytes] | None) -> None:
        # We bring our own parallelism, and so take no more of the server than a load does.
        await self.session.execute("SET max_parallel_workers_per_gather = 0")
        # A fresh copy has no statistics, and its ranges would be read out of order and sorted.
        await self.session.execute("SET enable_bitmapscan = off; SET random_page_cost = 1")
        if self.session.purpose == "source":
            await self.session.execute("SET default_transaction_isolation = 'repeatable read'")
        if pads:
            sql = "SELECT set_config('headrace.inner', $1, false), set_config('headrace.outer', $2, false)"
            await self.session.fetch(sql, *(pad.hex() for pad in pads))

    def reader(self) -> Snapshot:
        return PostgresSnapshot([self.session], self.session, None)

    async def log_end(self) -> int:
        return await log_end(self.session)

    def spelt(self, value: str, column: Column, form: Form) -> str:
        of = column.type
        match form:
            case Form.NUMBER | Form.TRIMMED:
                if of.kind is Kind.BOOLEAN:
                    return f"{value}::boolean::int"
                if of.kind is Kind.BITS:  # The cast alone would add its zeros on the right.
                    return f"lpad({value}::text, 64, '0')::bit(64)::int8"
                value += "::money::numeric" * (column.base_type == "money")
                return f"trim_scale({value})" if form is Form.TRIMMED and of.kind is Kind.DECIMAL else value
            case Form.FLOAT:
                return f"encode(float8send({value}::float8), 'hex')"
            case Form.MOMENT if of.kind is Kind.DATE:
                return f"regexp_replace({value}::text, '(\\d)( BC|)$', '\\1 00:00:00\\2')"
            case Form.MOMENT if of.kind is Kind.INSTANT:
                return f"({value} AT TIME ZONE 'UTC')"
            case Form.DATE | Form.MOMENT | Form.CLOCK:
                return value
            case Form.BYTES:
                rest = f"CASE WHEN length({value}) > {_SHOWN_BYTES} THEN encode(sha256({value}), 'hex')"
                return f"(encode(substr({value}, 1, {_SHOWN_BYTES}), 'hex') || {rest} ELSE '' END)"
            case Form.ARRAY | Form.COMPACT_ARRAY:
                return _as_json(value, column, "to_jsonb" if form is Form.ARRAY else "to_json")
        if column.base_type in _PRINTED_AS_CAST:
            text = f"{value}::text"
        elif column.base_type == "bpchar":  # A cast drops the padding.
            return f"{value}::text" if form is Form.UNPADDED else f"textin(bpcharout({value}))"
        else:
            text = _printed(value)
        return f"rtrim({text})" if form is Form.UNPADDED else text

    def text(self, spelt: str) -> str:
        return f'(({spelt})::text COLLATE "C")'

    def digest(self, text: str) -> str:
        return f"encode(sha256(textsend({text})), 'hex')"  # In the client's encoding, which is UTF-8.

    def number(self, digest: str, digits: int) -> str:
        return f"('x' || left({digest}, {digits}))::bit({4 * digits})::int8"

    async def joined(self, parts: Sequence[Part], rows: str, order: str, most: int) -> Joined | None:
        lines = f"SELECT {self.line(parts)} AS line {rows} ORDER BY {order} LIMIT {most}"
        whole = "string_agg(line, ',') || ','"
        [(count, digest)] = await self.session.fetch(
            f"SELECT count(*), {self.digest(whole)} FROM ({lines}) l"
        )
        return (count, digest) if count < most else None

    def hashed(self, value: str, column: Column) -> str:
        if column.type.kind is not Kind.BINARY:
            value = f"textsend({value}::text)"
        inner, outer = (
            f"(SELECT decode(current_setting('headrace.{n}'), 'hex'))" for n in ("inner", "outer")
        )
        return f"encode(sha256({outer} || sha256({inner} || {value})), 'hex')"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} ~ {self.session.literal(pattern)})"

    def contains(self, text: str, part: str) -> str:
        return "FALSE" if "\0" in part else f"(strpos({text}, {self.session.literal(part)}) > 0)"

    def bytes_literal(self, digits: str) -> str:
        return f"'\\x{digits}'::bytea"

    def delete(self, origin: str, where: str) -> str:
        return f"DELETE FROM {origin} t WHERE {where}"

    async def number_past(self, table: Table) -> None:
        sql = self.session
        for column in table.columns:
            if (sequence := column.sequence) and column.type.kind in (Kind.INTEGER, Kind.DECIMAL):
                furthest = f"{'max' if sequence.increment > 0 else 'min'}({sql.quote(column.name)})"
                if (last := await sql.scalar(f"SELECT {furthest} FROM {sql.rows_of(table)}")) is not None:
                    path = sql.path(sequence.namespace, sequence.name)
                    await sql.execute(advance(sql, path, int(last) + sequence.increment))


def _printed(value: str) -> str:
    return f"CASE WHEN num_nulls({value}) = 0 THEN concat({value}) END"


def _as_json(value: str, column: Column, convert: str) -> str:
    """Integers and booleans as such, and other elements as they are printed. Bounds make it one string."""
    assert column.type.element
    printed = _printed(value)
    plain = column.type.element.kind in (Kind.INTEGER, Kind.BOOLEAN)
    elements = value if plain else f"({printed})::text[]"
    return (
        f"(CASE left({printed}, 1) WHEN '[' THEN {convert}({printed}) ELSE {convert}({elements}) END)::text"
    )
