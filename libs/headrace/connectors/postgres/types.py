"""PostgreSQL's types to the neutral ones, and back."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from headrace.connectors.postgres.session import PostgresSession
from headrace.tables import Column, Kind, Type

_PLAIN = {
    "bool": Type(kind=Kind.BOOLEAN),
    "int2": Type(kind=Kind.INTEGER, bits=16),
    "int4": Type(kind=Kind.INTEGER, bits=32),
    "int8": Type(kind=Kind.INTEGER, bits=64),
    "float4": Type(kind=Kind.FLOAT, bits=32),
    "float8": Type(kind=Kind.FLOAT, bits=64),
    "text": Type(kind=Kind.TEXT),
    "citext": Type(kind=Kind.TEXT),
    "bytea": Type(kind=Kind.BINARY),
    "date": Type(kind=Kind.DATE),
    "json": Type(kind=Kind.JSON, verbatim=True),
    "jsonb": Type(kind=Kind.JSON),
    "uuid": Type(kind=Kind.UUID),
}
_WITH_SECONDS = {"time": Kind.TIME, "timestamp": Kind.TIMESTAMP, "timestamptz": Kind.INSTANT}
_OTHER = Type(kind=Kind.OTHER)
_EXPORTED = re.compile(
    r"(smallint|integer|bigint|real|double precision|numeric|money|boolean|text|character( varying)?|bpchar"
    r"|bytea|date|time|timestamp|interval|uuid|jsonb?|jsonpath|xml|inet|cidr|macaddr8?|bit( varying)?"
    r"|name|oid|tsvector|tsquery|point|line|lseg|box|path|polygon|circle|pg_lsn"
    r"|(int[48]|num|ts|tstz|date)(multi)?range)"
    r"( (to|year|month|day|hour|minute|second))*(\([0-9]+(,-?[0-9]+)?\))?( with(out)? time zone)?(\[\])?"
)
_FIRST_ADDED = 10000  # Lower OIDs are fixed when the server is compiled.
_EVERY_INTERVAL_FIELD = 0x7FFF
_NEVER_COPIED = ("pg_proc", "pg_operator", "pg_ts_config", "pg_ts_dict")


def calls_user_function(catalog: str, oid: str, column: str = "0") -> str:
    """SQL that tells whether an object needs a function, or its like, that a user made."""
    # The collation of a column or an index may be in the target, and is looked for there.
    kinds = (*_NEVER_COPIED, "pg_collation") if catalog == "pg_attrdef" else _NEVER_COPIED
    return f"""EXISTS (
        SELECT FROM pg_depend d
        WHERE d.classid = '{catalog}'::regclass AND d.objid = {oid} AND d.objsubid = {column}
          AND d.refclassid = ANY('{{{",".join(kinds)}}}'::regclass[])
          AND d.refobjid >= 16384 AND NOT EXISTS (
            SELECT FROM pg_depend e
            WHERE e.classid = d.refclassid AND e.objid = d.refobjid AND e.deptype = 'e'))"""


PARTS = """array_remove(
    ARRAY[t.typbasetype, CASE WHEN t.typlen = -1 THEN t.typelem ELSE 0 END]
    || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0)
    || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
    || ARRAY(SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid), 0::oid)"""

_TYPES = f"""
WITH RECURSIVE needed(oid) AS (
    SELECT unnest($1::oid[])
    UNION SELECT unnest({PARTS}) FROM needed JOIN pg_type t USING (oid))
SELECT t.oid, n.nspname AS namespace, t.typname AS name, t.typtype::text AS sort, t.typbasetype AS base,
    t.typtypmod AS modifier, t.typnotnull AS not_null, pg_get_expr(t.typdefaultbin, 0) AS default,
    {calls_user_function("pg_type", "t.oid")} AS calls, obj_description(t.oid, 'pg_type') AS comment,
    t.typdelim::text AS delimiter, {PARTS} AS parts, format_type(t.oid, -1) AS spelling,
    (SELECT e.oid FROM pg_type e WHERE e.oid = t.typelem AND e.typarray = t.oid) AS element,
    t.typsend <> 0 AND t.typreceive <> 0 AND NOT (t.oid < 16384 AND t.typname LIKE 'reg%') AS binary,
    ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels,
    ARRAY(SELECT ARRAY[conname::text, pg_get_constraintdef(c.oid), pg_get_expr(conbin, 0),
                       ({calls_user_function("pg_constraint", "c.oid")})::text]
          FROM pg_constraint c WHERE contypid = t.oid AND contype = 'c' ORDER BY conname) AS checks,
    (SELECT x.extname FROM pg_depend d JOIN pg_extension x ON x.oid = d.refobjid
     WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e') AS extension,
    scale(0::money::numeric) AS money_scale
FROM needed JOIN pg_type t USING (oid) JOIN pg_namespace n ON n.oid = t.typnamespace
"""


@lru_cache(maxsize=16)
def _lasting_rows(database: str) -> dict[int, Any]:
    """Those of the server's own types. Asking for them takes longer than for a table, and each step would."""
    return {}


def _lasts(row: Any) -> bool:
    return row["oid"] < _FIRST_ADDED and not row["parts"] and row["name"] != "money"  # It goes by a setting.


class Types:
    """The rows of `pg_type` that have been asked for, and those that they are made of."""

    def __init__(self, session: PostgresSession) -> None:
        self._session, self._lasting = session, _lasting_rows(session.identity)
        self.rows: dict[int, Any] = {}

    async def load(self, oids: Iterable[int]) -> None:
        wanted = set(oids)
        self.rows |= {oid: self._lasting[oid] for oid in wanted & self._lasting.keys()}
        if unknown := list(wanted - self._lasting.keys()):
            rows = {row["oid"]: row for row in await self._session.fetch(_TYPES, unknown)}
            self.rows |= rows
            self._lasting |= {oid: row for oid, row in rows.items() if _lasts(row)}

    def domains(self, oid: int) -> Iterator[Any]:
        while self.rows[oid]["sort"] == "d":
            yield self.rows[oid]
            oid = self.rows[oid]["base"]

    def base(self, oid: int, modifier: int) -> tuple[Any, int]:
        for domain in self.domains(oid):
            oid, modifier = domain["base"], domain["modifier"]
        return self.rows[oid], modifier

    def base_name(self, oid: int, modifier: int) -> str:
        row, modifier = self.base(oid, modifier)
        if row["sort"] == "e":
            return "enum"
        if row["element"]:
            return self.base_name(row["element"], modifier) + f"[{modifier}]"
        is_other = self.neutral(row["oid"], modifier).kind is Kind.OTHER
        return f"{row['name']}({modifier})" if is_other else str(row["name"])

    def is_verbatim(self, oid: int) -> bool:
        return bool(self.rows[oid]["binary"]) and all(map(self.is_verbatim, self.rows[oid]["parts"]))

    def neutral(self, oid: int, modifier: int) -> Type:
        row, modifier = self.base(oid, modifier)
        if row["sort"] == "e":
            return Type(kind=Kind.ENUM, labels=tuple(row["labels"]))
        if row["element"] and row["delimiter"] == ",":
            return Type(kind=Kind.ARRAY, element=self.neutral(row["element"], modifier))
        if row["namespace"] != "pg_catalog" and not row["extension"]:
            return _OTHER
        return _built_in(row["name"], modifier, row["money_scale"])


@lru_cache(maxsize=1024)
def _built_in(name: str, modifier: int, money_scale: int) -> Type:
    given = modifier >= 0
    match name:
        case "numeric" if given:
            scale = (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400  # Eleven bits with a sign.
            return Type(kind=Kind.DECIMAL, precision=(modifier - 4) >> 16, scale=scale)
        case "numeric":
            return Type(kind=Kind.DECIMAL)
        case "money" if money_scale == 2:
            return Type(kind=Kind.DECIMAL, precision=19, scale=2)
        case "varchar" | "bpchar":
            return Type(
                kind=Kind.TEXT, length=modifier - 4 if given else None, fixed=given and name == "bpchar"
            )
        case "bit" | "varbit":
            return Type(kind=Kind.BITS, length=modifier if given else None, fixed=given and name == "bit")
        case "time" | "timestamp" | "timestamptz":
            return Type(kind=_WITH_SECONDS[name], scale=modifier if given else 6)
        case "interval" if not given or modifier >> 16 == _EVERY_INTERVAL_FIELD:
            return Type(kind=Kind.INTERVAL, scale=min(modifier & 0xFFFF, 6))
    return _PLAIN.get(name, _OTHER)


def spelling(of: Type) -> str:
    """The type for a column from another engine. An enum needs a type of its own."""
    match of:
        case Type(kind=Kind.INTEGER) if of.signed_bits > 64:
            return "numeric(20)"
        case Type(kind=Kind.INTEGER):
            return "smallint" if of.signed_bits <= 16 else "integer" if of.signed_bits <= 32 else "bigint"
        case Type(kind=Kind.DECIMAL):
            return f"numeric({of.precision}, {of.scale})" if of.precision else "numeric"
        case Type(kind=Kind.FLOAT):
            return "real" if of.bits == 32 else "double precision"
        case Type(kind=Kind.TEXT) if of.length:
            return f"varchar({of.length})"
        case Type(kind=Kind.BITS):
            return f"bit({of.length})" if of.fixed else "varbit"
        case Type(kind=Kind.JSON):
            return "json" if of.verbatim else "jsonb"
        case Type(kind=Kind.TIME | Kind.TIMESTAMP | Kind.INSTANT):
            return f"{next(name for name, kind in _WITH_SECONDS.items() if kind is of.kind)}({of.scale})"
        case Type(kind=Kind.DURATION | Kind.INTERVAL):
            return f"interval({of.scale})"
        case Type(kind=Kind.BINARY | Kind.GEOMETRY):
            return "bytea"
        case Type(kind=Kind.BOOLEAN | Kind.DATE | Kind.UUID):
            return of.kind.value
    return "text"


def exported_spelling(column: Column) -> str | None:
    """The type of a column that was exported from PostgreSQL. A manifest is no SQL to trust."""
    if _EXPORTED.fullmatch(column.native_type):
        return column.native_type
    return f"{spelling(column.type.element)}[]" if column.type.element else None


def is_plain_nextval(default: str) -> bool:
    return re.fullmatch(r"nextval\('(?:[^']|'')+'::regclass\)", default) is not None
