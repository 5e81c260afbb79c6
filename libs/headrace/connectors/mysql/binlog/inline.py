"""Rows as a SELECT, so that the server can judge them as it would its own."""

import json
from collections.abc import Sequence

import pyarrow as pa

from headrace.connectors.mysql.session import MySQLSession
from headrace.formats.arrow import Values
from headrace.formats.text import as_text
from headrace.tables import Column, Kind

_CASTS = {
    Kind.DATE: "DATE",
    Kind.DURATION: "TIME(6)",
    Kind.TIMESTAMP: "DATETIME(6)",
    Kind.INSTANT: "DATETIME(6)",
}


def inline(session: MySQLSession, columns: Sequence[Column], rows: pa.RecordBatch, number: str) -> str:
    # JSON_TABLE takes any number of rows, where a UNION soon runs out of stack.
    cells = zip(*map(_texts, rows.columns), strict=True)
    document = json.dumps([{str(n): cell for n, cell in enumerate(row) if cell is not None} for row in cells])
    paths = (f"""c{n} longtext CHARACTER SET utf8mb4 PATH '$."{n}"'""" for n in range(len(columns)))
    outputs = (f"{_typed(c, f'c{n}')} AS {session.quote(c.name)}" for n, c in enumerate(columns))
    return (
        f"SELECT n - 1 AS {session.quote(number)}, {', '.join(outputs)} FROM"
        f" JSON_TABLE({session.literal(document)}, '$[*]'"
        f" COLUMNS (n FOR ORDINALITY, {', '.join(paths)})) given"
    )


def _texts(values: Values) -> list[str | None]:
    if pa.types.is_binary(values.type):
        return [value if value is None else value.hex() for value in values.to_pylist()]
    if pa.types.is_floating(values.type):
        return [value if value is None else repr(value) for value in values.to_pylist()]
    if pa.types.is_timestamp(values.type):
        values = values.view(pa.timestamp("us"))
    texts: list[str | None] = as_text(values).to_pylist()
    return texts


def _typed(column: Column, text: str) -> str:
    of = column.type
    match of.kind:
        case Kind.INTEGER:
            return f"CAST({text} AS {'UNSIGNED' if of.unsigned else 'SIGNED'})"
        case Kind.DECIMAL:
            return f"CAST({text} AS DECIMAL({of.precision}, {of.scale}))"
        case Kind.FLOAT:
            return f"CAST({text} AS {'FLOAT' if of.bits == 32 else 'DOUBLE'})"
        case Kind.BITS:
            return f"CAST(CONV({text}, 2, 10) AS UNSIGNED)"
        case Kind.BINARY | Kind.GEOMETRY:
            return f"UNHEX(CONCAT({text}, ''))"  # MariaDB would take the bare column to have no length.
        case Kind.JSON if of.verbatim:
            return f"{text} COLLATE utf8mb4_bin"
        case Kind.JSON | Kind.UUID | Kind.OTHER:
            return f"CAST({text} AS {column.base_type})"
        case kind if kind in _CASTS:
            return f"CAST({text} AS {_CASTS[kind].replace('6', str(of.scale))})"
    return f"CONVERT({text} USING `{column.charset}`) COLLATE `{column.collation}`"
