"""Compares every value of two databases, with no help from the code under test.

Both sides are read as the text or bytes that their servers send. Where the two types differ, the
source's type says what the text means, and the meanings are compared.
"""

import json
import re
import struct
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

_NUMBERS = {"bool", "int2", "int4", "int8", "numeric", "money"} | {
    "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "year"
}  # fmt: skip
_FLOATS = {"float4", "float8", "float", "double"}
_BYTES = {"bytea", "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector"}
_CLOCKS = {"time", "timestamp", "timestamptz", "datetime"}
_SHAPES = {"geometry", "point", "linestring", "polygon", "geomcollection", "geometrycollection"} | {
    "multipoint", "multilinestring", "multipolygon"
}  # fmt: skip
_EWKB_HAS_SRID = 0x20000000


@dataclass(frozen=True)
class _Column:
    postgres: bool
    name: str
    type: str  # A domain's is that of its base.
    width: int = 0  # Of bits.
    charset: str | None = None
    element: str | None = None

    @property
    def is_parsed_json(self):
        return self.type == ("jsonb" if self.postgres else "json")


def quoted(database, name):
    """An identifier. A tuple is a schema and a name."""
    if isinstance(name, tuple):
        return ".".join(quoted(database, part) for part in name)
    mark = '"' if database.engine == "postgres" else "`"
    return mark + name.replace(mark, mark * 2) + mark


def table_names(database):
    """The user's tables in the default schema, without partitions."""
    if database.engine == "postgres":
        names = database.column(
            "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
            " AND relkind IN ('r', 'p') AND NOT relispartition"
        )
    else:
        names = database.column("SHOW FULL TABLES WHERE table_type <> 'VIEW'")
    return sorted(name for name in names if not name.startswith("_headrace"))


def column_names(database, table):
    return [column.name for column in _columns(database, table)]


def assert_same_values(source, target, tables=None, *, same_names=True):
    """Insist on the same rows, as often each.

    `tables` is a list, or maps the source's names to the target's; by default both sides must have the
    same tables. Columns pair up by position.
    """
    if tables is None:
        tables = table_names(source)
        assert tables, "The source has no tables"
        assert table_names(target) == tables
    pairs = tables.items() if isinstance(tables, dict) else zip(tables, tables, strict=True)
    problems = [line for pair in pairs for line in _differences(source, target, *pair, same_names)]
    assert not problems, "\n".join([f"{source} and {target} differ:", *problems])


def _differences(source, target, table, copy, same_names):
    ours, theirs = _columns(source, table), _columns(target, copy)
    names, copied_names = [c.name for c in ours], [c.name for c in theirs]
    if len(ours) != len(theirs) or (same_names and names != copied_names):
        return [f"{table} has the columns {names}, its copy {copied_names}"]
    meanings = [_meaning(*pair) for pair in zip(ours, theirs, strict=True)]
    wanted, found = _read(source, table, ours, meanings), _read(target, copy, theirs, meanings)
    missing, extra = wanted - found, found - wanted
    if not missing and not extra:
        return []
    lines = [f"{table}: {missing.total()} of {wanted.total()} rows are missing, {extra.total()} are extra"]
    # One example for each column, taking the first column for the key.
    by_key, examples = {row[0]: row for row in extra}, {}
    for row in missing:
        for name, one, other in zip(names, row, by_key.get(row[0], ()), strict=False):
            if one != other:
                examples.setdefault(name, f"  {name} of row {row[0]}: {one!r:.300} became {other!r:.300}")
    return lines + (list(examples.values()) or [f"  {list(missing)[:2]!r:.600} / {list(extra)[:2]!r:.600}"])


def _columns(database, table):
    if database.engine != "postgres":
        rows = database.rows(
            "SELECT column_name, data_type, numeric_precision, character_set_name"
            " FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = %s"
            " AND CAST(table_name AS BINARY) = CAST(%s AS BINARY) ORDER BY ordinal_position",
            [table, table],
        )
        assert rows, f"{database} has no table {table}"
        return [_Column(False, *row) for row in rows]
    # A result describes a domain as its base type.
    result = database.connection.execute(f"SELECT * FROM {quoted(database, table)} LIMIT 0").pgresult
    columns = []
    for number in range(result.nfields):
        [(name, element)] = database.rows(
            "SELECT t.typname, coalesce(base.typname, e.typname) FROM pg_type t"
            " LEFT JOIN pg_type e ON e.typarray = t.oid LEFT JOIN pg_type base ON base.oid = e.typbasetype"
            " WHERE t.oid = %s",
            [result.ftype(number)],
        )
        columns.append(_Column(True, result.fname(number).decode(), name, result.fmod(number), None, element))
    return columns


def _meaning(source, target):
    """The function that makes a value of either column comparable."""
    if source.type in _FLOATS:
        return _float
    if (source.postgres, source.type, source.charset) == (target.postgres, target.type, target.charset):
        is_comparable = source.postgres or source.type not in {"decimal", *_CLOCKS}
        if is_comparable and (not source.postgres or source.width == target.width):
            return _stored
    if source.element not in (None, "box"):  # Its arrays have another delimiter, and stay text.
        return _array
    if source.is_parsed_json or target.is_parsed_json:
        return _json
    if source.type == "bit" and 0 < source.width <= 64:
        return _bits
    if source.type in _SHAPES and not source.postgres:
        return _shape
    for types, meaning in ((_NUMBERS, _number), (_BYTES, _bytes), (_CLOCKS, _clock)):
        if source.type in types:
            return meaning
    return _text


def _read(database, table, columns, meanings):
    pairs = list(zip(columns, meanings, strict=True))
    expressions = ", ".join(_expression(database, *pair) for pair in pairs)
    return Counter(
        tuple(None if raw is None else read(raw, c) for raw, (c, read) in zip(row, pairs, strict=True))
        for row in _raw_rows(database, f"SELECT {expressions} FROM {quoted(database, table)}")
    )


def _expression(database, column, meaning):
    name = quoted(database, column.name)
    if column.postgres:
        return name + {"float4": "::float8", "money": "::numeric"}.get(column.type, "")
    if column.type in _FLOATS:
        return f"{name} * 1e0"  # MySQL prints a FLOAT with six digits.
    if column.type == "vector":
        return f"CAST({name} AS BINARY)"  # The driver takes it for text.
    if meaning is _stored and column.charset:
        return f"CAST({name} AS BINARY)"  # Some character sets have two codes for one character.
    return name


def _raw_rows(database, query):
    with database.connect() as connection, connection.cursor() as cursor:
        if database.engine != "postgres":
            connection.decoders = {}
            cursor.execute(query)
            return cursor.fetchall()
        cursor.execute(
            "SET DateStyle = 'ISO, MDY'; SET IntervalStyle = postgres; SET extra_float_digits = 3;"
            "SET bytea_output = hex; SET client_encoding = UTF8"
        )
        result = cursor.execute(query).pgresult
        cells = ([result.get_value(r, c) for c in range(result.nfields)] for r in range(result.ntuples))
        return [[None if cell is None else bytes(cell).decode() for cell in row] for row in cells]


def _stored(raw, column):
    return raw


def _text(raw, column):
    return raw.decode() if isinstance(raw, bytes) else raw


def _number(raw, column):
    number = Decimal({"t": "1", "f": "0"}.get(raw, raw))
    return number if number.is_finite() else raw


def _float(raw, column):
    return repr(float(raw))  # As text, NaN equals itself and -0.0 differs from 0.0.


def _bytes(raw, column):
    return bytes.fromhex(raw[2:]) if column.postgres else raw


def _bits(raw, column):
    return int(raw, 2) if column.postgres else int.from_bytes(raw)


def _clock(raw, column):
    raw = raw.removesuffix("+00")
    return raw.rstrip("0").removesuffix(".") if "." in raw else raw


def _shape(raw, column):
    """The SRID and the WKB, from MySQL's own form or from EWKB."""
    if not column.postgres:
        return int.from_bytes(raw[:4], "little"), raw[4:]
    data = _bytes(raw, column)
    order, kind = struct.unpack_from("<BI", data)
    if not kind & _EWKB_HAS_SRID:
        return 0, data
    return int.from_bytes(data[5:9], "little"), struct.pack("<BI", order, kind ^ _EWKB_HAS_SRID) + data[9:]


def _json(raw, column):
    return _frozen(json.loads(raw, parse_float=Decimal, parse_int=Decimal))


def _frozen(value):
    """A JSON value that can be hashed, and in which true is not 1 and null is not NULL."""
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return repr(value).encode() if value is None or isinstance(value, bool) else value


def _array(raw, column):
    if not column.postgres:
        return _json(raw, column)
    if raw.startswith("["):
        return raw
    levels = [[]]
    for token in re.findall(r'"(?:[^"\\]|\\.)*"|[{}]|[^{},]+', raw, re.DOTALL):
        if token == "{":
            levels.append([])
        elif token == "}":
            levels[-2].append(levels[-1])
            levels.pop()
        else:
            levels[-1].append(_element(token, column.element))
    return _frozen(levels[0][0])


def _element(token, element_type):
    if token == "NULL":
        return None
    if element_type == "bool":
        return token == "t"
    if element_type in ("int2", "int4", "int8"):
        return Decimal(token)
    return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL) if token.startswith('"') else token
