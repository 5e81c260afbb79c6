"""Matches the columns of a TABLE_MAP event with those of the table as it is known."""

from array import array
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from itertools import accumulate

import pyarrow as pa

from headrace.connectors.mysql.binlog import charsets
from headrace.connectors.mysql.binlog.events import Reading
from headrace.formats.arrow import carrier
from headrace.messages.survey import Extract
from headrace.tables import Column, Kind, Table


class Form(IntEnum):
    SIGNED = 0
    UNSIGNED = auto()  # The bits of a float too.
    YEAR = auto()
    PACKED_DECIMAL = auto()
    PACKED_DATE = auto()
    PACKED_TIME = auto()
    PACKED_DATETIME = auto()
    EPOCH = auto()
    BITS = auto()
    ENUM = auto()
    SET = auto()
    PLAIN = auto()  # Bytes, or UTF-8.
    MAPPED = auto()  # Text that needs a table of letters.
    WIDE = auto()
    UTF16 = auto()
    UTF16_LITTLE = auto()
    JSON = auto()
    GEOMETRY = auto()
    UUID = auto()
    INET4 = auto()
    INET6 = auto()


@dataclass(frozen=True)
class Field:
    form: Form
    width: int = 0  # The bytes of a value,
    prefix: int = 0  # or of the length before it.
    size: int = 0  # Digits, bits, labels, the most bytes, or the bytes of a unit of text.
    scale: int = 0
    output: int = -1  # Its column among the images.
    padded: bool = False
    compressed: bool = False
    needed: bool = False  # Its row is found by it.
    watched: bool = False
    doubtful: bool = False  # A question mark in a label may stand for a letter that the catalog cannot show.
    has_default: bool = False  # Whether `default` is what an INSERT without this column gives it.
    default: bytes | None = None  # As Arrow holds it.
    letters: bytes = b""
    labels: bytes = b""
    label_bounds: bytes = b""


class Misfit(Exception):
    """Completes "The log has …"."""


_WIDTHS = {1: 1, 2: 2, 9: 3, 3: 4, 8: 8, 4: 4, 5: 8, 13: 1, 10: 3, 7: 4, 11: 3, 12: 8}
_TIMES = {17: (Form.EPOCH, 4), 18: (Form.PACKED_DATETIME, 5), 19: (Form.PACKED_TIME, 3)}
_FORMS = {13: Form.YEAR, 10: Form.PACKED_DATE, 245: Form.JSON, 255: Form.GEOMETRY}
_CODES = {
    "tinyint": 1, "smallint": 2, "mediumint": 9, "int": 3, "bigint": 8, "float": 4, "double": 5, "year": 13,
    "date": 10, "timestamp": 17, "datetime": 18, "time": 19, "decimal": 246, "bit": 16, "enum": 247,
    "set": 248, "json": 245, "vector": 242, "varchar": 15, "varbinary": 15,
    **dict.fromkeys(("char", "binary", "uuid", "inet4", "inet6"), 254),
}  # fmt: skip
_BLOB, _GEOMETRY, _ARRAY = 252, 255, 20
_COMPRESSED = {140: _BLOB, 141: 15}
_GROUP_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4)
_MARIADB_FORMS = {"uuid": Form.UUID, "inet4": Form.INET4, "inet6": Form.INET6}


def names_in(table_map: Reading) -> tuple[str, str]:
    database, table = (str(table_map.take(table_map.number(1) + 1)[:-1], "utf-8") for _ in range(2))
    return database, table


def _logged(code: int, details: Reading) -> tuple[int, Field]:
    """What the log alone tells of a column."""
    if code in _COMPRESSED:
        code, field = _logged(_COMPRESSED[code], details)
        return code, replace(field, compressed=True)
    if code in _WIDTHS:
        details.take(code in (4, 5))
        return code, Field(_FORMS.get(code, Form.UNSIGNED), width=_WIDTHS[code])
    if code in _TIMES:
        (form, width), scale = _TIMES[code], min(details.number(1), 7)
        return code, Field(form, width=width + (scale + 1) // 2, scale=scale)
    if code in (_BLOB, _GEOMETRY, 242, 245) and 1 <= (prefix := details.number(1)) <= 4:
        return code, Field(_FORMS.get(code, Form.PLAIN), prefix=prefix)
    if code == _ARRAY:  # The hidden column of a multi-valued index.
        details.take({15: 3, 246: 2, 17: 1, 18: 1, 19: 1}.get(details.number(1), 0))
        return code, Field(Form.PLAIN, prefix=4)
    if code not in (15, 16, 246, 254):
        raise Misfit(f"a column of the unknown type {code}")
    first, second = details.take(2)
    if code == 246:
        width = sum(digits // 9 * 4 + _GROUP_BYTES[digits % 9] for digits in (abs(first - second), second))
        return code, Field(Form.PACKED_DECIMAL, width=width, size=first, scale=second)
    if code == 16:
        return code, Field(Form.BITS, width=second + (first > 0), size=second * 8 + first)
    if code == 254 and first in (247, 248):
        return first, Field(Form.ENUM if first == 247 else Form.SET, width=min(second, 8))
    # A CHAR keeps the high bits of its length within the byte of its type.
    size = first | second << 8 if code == 15 else second | (~first & 0x30) << 4
    return code, Field(Form.PLAIN, prefix=1 + (size > 255), size=size)


def _fits(column: Column, code: int, field: Field, units: Mapping[str, int]) -> bool:
    of, base = column.type, column.base_type
    if code != _CODES.get(base, _GEOMETRY if of.kind is Kind.GEOMETRY else _BLOB):
        return False
    if code in _TIMES:
        return field.scale == of.scale
    if code == 246:
        return (field.size, field.scale) == (of.precision, of.scale)
    if code == _BLOB:
        return field.prefix == {"tiny": 1, "medium": 3, "long": 4}.get(base[:-4], 2)
    if code == 247:
        return field.width == 1 + (len(of.labels) > 255)
    return of.length is None or field.size - field.compressed == of.length * units.get(column.charset, 1)


def _described(column: Column, field: Field, letters: Mapping[str, bytes]) -> Field:
    of = column.type
    if of.kind is Kind.INTEGER and field.form is Form.UNSIGNED and not of.unsigned:
        return replace(field, form=Form.SIGNED)
    if of.kind in (Kind.ENUM, Kind.SET):
        labels = [label.encode() for label in of.labels]
        bounds = array("i", accumulate(map(len, labels), initial=0)).tobytes()
        return replace(field, size=len(labels), labels=b"".join(labels), label_bounds=bounds)
    if column.charset in charsets.WIDE:
        form = {"utf16": Form.UTF16, "utf16le": Form.UTF16_LITTLE}.get(column.charset, Form.WIDE)
        return replace(field, form=form, size=charsets.WIDE[column.charset])
    if column.charset not in charsets.UTF8:
        return replace(field, form=Form.MAPPED, letters=letters[column.charset])
    padded = column.base_type == "binary" or (of.kind is Kind.DECIMAL and "zerofill" in column.native_type)
    return replace(field, form=_MARIADB_FORMS.get(column.base_type, field.form), padded=padded)


def _with_default(column: Column, field: Field) -> Field:
    if column.generated or column.sequence:
        return field
    if not column.default:
        return replace(field, has_default=column.nullable)
    term, wanted = column.default.portable, carrier(column.type)
    if not term or term.op not in ("text", "number", "bits", "bytes") or column.default.text[0] == "(":
        return field
    if term.op == "bytes":
        # MariaDB's catalog may show a question mark for a byte that is no text.
        return replace(field, has_default="?" not in column.default.text, default=bytes.fromhex(term.value))
    if wanted == pa.string():
        return replace(field, has_default=column.type.kind is not Kind.DECIMAL, default=term.value.encode())
    if column.type.kind is Kind.FLOAT:  # The catalog rounds it.
        return replace(field, has_default=not float(term.value), default=bytes(wanted.byte_width))
    with suppress(pa.ArrowException):
        value = pa.array([term.value + "Z" * (column.type.kind is Kind.INSTANT)]).cast(wanted)
        return replace(field, has_default=True, default=value.buffers()[1].to_pybytes()[: wanted.byte_width])
    return field


def most_hidden(table: Table) -> int:
    """The server appends a column for each expression in an index, and MariaDB for a long unique key."""
    if table.dialect == "mariadb":
        return sum(index.unique and "USING HASH" in index.native for index in table.indexes)
    return sum(part.column is None for index in table.indexes for part in index.parts)


def fields_of(
    table_map: Reading, extract: Extract, whole: Table, letters: Mapping[str, bytes], units: Mapping[str, int]
) -> list[Field]:
    """`table_map` is read from behind the table's name. `units` has the most bytes of a charset's letters."""
    codes = table_map.take(table_map.packed())
    details = Reading(table_map.take(table_map.packed()))
    logged = [_logged(code, details) for code in codes]
    if not 0 <= len(logged) - len(whole.columns) <= most_hidden(whole):
        raise Misfit(f"{len(logged)} columns, where {len(whole.columns)} are known")
    outputs = {column.name: number for number, column in enumerate(extract.logged)}
    needed = extract.identity or outputs
    fields = [field for _, field in logged]
    for number, (column, (code, field)) in enumerate(zip(whole.columns, logged, strict=False)):
        if not _fits(column, code, field, units):
            raise Misfit(f"another type for the column {column.name} than {column.native_type}")
        if column.name in outputs:
            masked = column.charset == "utf8mb4" and "?" in "".join(column.type.labels)
            fields[number] = replace(
                _with_default(column, _described(column, field, letters)),
                output=outputs[column.name],
                needed=column.name in needed,
                watched=column.name in extract.watched,
                doubtful=masked and column.name not in needed,
            )
    return fields
