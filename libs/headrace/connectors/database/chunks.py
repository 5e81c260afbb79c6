"""Cuts a table into key ranges of about equal size."""

from collections.abc import Mapping

from headrace.connectors.database.queries import key_at
from headrace.connectors.database.session import Session
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract, Key
from headrace.tables import Kind, Table

# A chunk is redone whole after a crash, so wide rows make for fewer in each.
_CHUNK_BYTES = 128 << 20
# Beyond this, chunks grow instead, which keeps the stored bounds small.
_MOST_CHUNKS = 10_000
_TABLES_PER_QUERY = 50


def rows_per_chunk(table: Table, chunk_rows: int) -> int:
    if table.estimated_bytes > _CHUNK_BYTES:
        fitting = _CHUNK_BYTES * table.estimated_rows // table.estimated_bytes
        chunk_rows = min(chunk_rows, fitting or chunk_rows)
    return max(chunk_rows, table.estimated_rows // _MOST_CHUNKS)


async def within_one_chunk(session: Session, extracts: Mapping[int, Extract], chunk_rows: int) -> set[int]:
    """The numbers of those that look small and prove to be so. One query looks at many."""
    small = [n for n, extract in extracts.items() if extract.table.estimated_rows <= chunk_rows // 10]
    proven = set(small)
    for start in range(0, len(small), _TABLES_PER_QUERY):
        beyond = (
            f"(SELECT {number} FROM {session.rows_of(extracts[number].table)}"
            f" LIMIT 1 OFFSET {rows_per_chunk(extracts[number].table, chunk_rows)})"
            for number in small[start : start + _TABLES_PER_QUERY]
        )
        proven -= {number for (number,) in await session.fetch(" UNION ALL ".join(beyond))}
    return proven


async def bounds_of(session: Session, extract: Extract, chunk_rows: int) -> tuple[Key, ...]:
    chunk_rows = rows_per_chunk(extract.table, chunk_rows)
    return await _by_arithmetic(session, extract, chunk_rows) or await _by_walking(
        session, extract, chunk_rows
    )


async def _by_arithmetic(session: Session, extract: Extract, chunk_rows: int) -> tuple[Key, ...]:
    """Integer keys that fill most of their range need no scan."""
    rows = extract.table.estimated_rows
    if [column.type.kind for column in extract.key] != [Kind.INTEGER] or rows <= chunk_rows:
        return ()
    name = session.quote(extract.key[0].name)
    [(low, high)] = await session.fetch(
        f"SELECT min({name}), max({name}) FROM {session.rows_of(extract.table)}"
    )
    if low is None or high - low > rows * 1.25:
        return ()
    span = high - low + 1
    count = -(-span // chunk_rows)
    return tuple((str(low + span * number // count),) for number in range(1, count))


async def _by_walking(session: Session, extract: Extract, chunk_rows: int) -> tuple[Key, ...]:
    # Without the filters each step reads a bounded stretch of the index, and nothing else.
    whole = extract.but(conditions=())
    bounds: list[Key] = []
    key = await key_at(session, whole, Chunk(table=0, number=0), chunk_rows)
    while key is not None:
        bounds.append(key)
        key = await key_at(session, whole, Chunk(table=0, number=0, low=key), chunk_rows - 1, ">")
    return tuple(bounds)
