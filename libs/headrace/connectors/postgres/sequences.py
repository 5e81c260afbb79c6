"""Reading sequences, and moving them forward."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from headrace.connectors.postgres.catalog_queries import SEQUENCES
from headrace.connectors.postgres.session import PostgresSession


async def read_sequences(session: PostgresSession, oids: Iterable[int]) -> dict[int, dict[str, Any]]:
    """Each has `next_value`, which is None where we may not read it."""
    wanted = list(set(oids))
    rows = await session.fetch(SEQUENCES, wanted) if wanted else []
    found = {row["oid"]: dict(row, next_value=None) for row in rows}
    readable = (row for row in rows if row["readable"])
    while some := list(islice(readable, 200)):
        selects = (
            f"SELECT {row['oid']}::oid, last_value, is_called"
            f" FROM {session.path(row['namespace'], row['name'])}"
            for row in some
        )
        for oid, last, called in await session.fetch(" UNION ALL ".join(selects)):
            found[oid]["next_value"] = last + called * found[oid]["increment"]
    return found


def advance(session: PostgresSession, path: str, next_value: int) -> str:
    """SQL that moves the sequence on to `next_value`, never back. Past its end, it is used up."""
    sequence, wanted = f"{session.literal(path)}::regclass", f"'{next_value}'::numeric"
    return (
        f"SELECT setval({sequence}, least(greatest({wanted}, seqmin), seqmax)::bigint,"
        f" {wanted} NOT BETWEEN seqmin AND seqmax) FROM {path}, pg_sequence WHERE seqrelid = {sequence}"
        f" AND sign(seqincrement) * ({wanted} - last_value - is_called::int * seqincrement) > 0"
    )
