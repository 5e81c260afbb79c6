"""Hands rows to the source, and takes some back."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.database.presence import presence_of, spread, with_presence
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.snapshot import read_columns
from headrace.connectors.postgres.wal.forms import State
from headrace.formats.arrow import schema_of
from headrace.formats.changes import Images, Op, Presence
from headrace.formats.text import Style, joined
from headrace.messages.survey import Extract
from headrace.tables import Column

_ELEMENTS = Style(
    separator=b"",
    end=b",",
    null=b"NULL",
    quote=b'"',
    escapes={'"': '"', "\\": "\\"},
    in_hex=True,
)


def inline(session: PostgresSession, columns: Sequence[Column], rows: pa.RecordBatch, number: str) -> str:
    arrays, outputs = [], []
    for place, (column, values) in enumerate(zip(columns, rows.columns, strict=True)):
        elements = bytes(joined(_ELEMENTS.rows([values]))[:-1]).decode()
        arrays.append(f"unnest({session.literal(f'{{{elements}}}')}::text[]) AS c{place}")
        value = f"decode(c{place}, 'hex')" if values.type == pa.binary() else f"c{place}"
        collation = f" COLLATE {column.collation}" if column.collation else ""
        outputs.append(f"{value}::{column.native_type}{collation} AS {session.quote(column.name)}")
    arrays.append(f"generate_series(0, {rows.num_rows - 1}) AS n")
    return (
        f"SELECT {', '.join([*outputs, f'n AS {session.quote(number)}'])} FROM (SELECT {', '.join(arrays)}) t"
    )


async def fetch(session: PostgresSession, columns: Sequence[Column], rest: str) -> pa.RecordBatch:
    """`columns` as a load reads them. `rest` starts with FROM."""
    batches = []

    async def emit(batch: pa.RecordBatch) -> None:
        batches.append(batch)

    await read_columns(session, columns, lambda outputs: f"SELECT {', '.join(outputs)} {rest}", emit)
    return pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], schema_of(columns))


async def with_generated(session: PostgresSession, extract: Extract, state: State, images: Images) -> Images:
    """Have the source compute the generated columns that the log leaves out, and drop what only they need."""
    names = [column.name for column in state.decoded(extract)]
    values, presence = images.rows.columns, presence_of(images)
    counts = pc.or_(images.are(Op.INSERT), images.are(Op.UPDATE)) if extract.identity else None
    every = pa.repeat(True, len(images))
    by_inputs: dict[tuple[Column, ...], list[Column]] = {}
    for column in state.computed:
        assert column.generated
        inputs = tuple(each for each in state.inputs if each.name in column.generated.columns)
        by_inputs.setdefault(inputs, []).append(column)
    for inputs, computed in by_inputs.items():
        places = [names.index(column.name) for column in inputs]
        all_given, none_given = every, every
        for place in places:
            given = pc.equal(presence[place], Presence.GIVEN)
            all_given, none_given = pc.and_(all_given, given), pc.and_not(none_given, given)
        known = all_given if counts is None else pc.and_(all_given, counts)
        found = await _computed(session, inputs, images.rows.select(places).filter(known), computed)
        lacking = pc.if_else(none_given, Presence.UNCHANGED, Presence.UNKNOWN)
        for column, results in zip(computed, found.columns, strict=True):
            values[names.index(column.name)] = spread(results, known)
            presence[names.index(column.name)] = pc.if_else(all_given, Presence.GIVEN, lacking)
    width = len(extract.logged)
    rows = pa.record_batch(values[:width], schema=schema_of(extract.logged))
    return with_presence(images.but(rows=rows), presence[:width])


async def _computed(
    session: PostgresSession, inputs: Sequence[Column], rows: pa.RecordBatch, computed: Sequence[Column]
) -> pa.RecordBatch:
    formulas = ", ".join(
        f"({column.generated.text})::{column.native_type} AS {session.quote(column.name)}"
        for column in computed
        if column.generated
    )
    given = inline(session, inputs, rows, " number")
    return await fetch(
        session, computed, f'FROM (SELECT {formulas}, " number" FROM ({given}) t) t ORDER BY " number"'
    )
