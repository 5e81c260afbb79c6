"""Compares the shop at both ends with the ordinary drivers, so that the engine does not judge itself."""

import json
from datetime import UTC, datetime

import asyncpg
from pymysql.constants import FIELD_TYPE
from pymysql.cursors import Cursor

from headrace_cli.demo.shop import TABLES
from headrace_cli.errors import CommandError

_BATCH_ROWS = 10_000


async def compare(source: Cursor, target_url: str) -> int:
    """Return how many values are equal, or raise at the first that is not. `source` must be in UTC."""
    target = await asyncpg.connect(target_url)
    try:
        return sum([await _compare_table(table, source, target) for table in TABLES])
    finally:
        await target.close()


async def _compare_table(table: str, source: Cursor, target: "asyncpg.Connection[asyncpg.Record]") -> int:
    values, last_key = 0, 0
    while True:
        query = f"SELECT * FROM {table} WHERE id > {last_key} ORDER BY id LIMIT {_BATCH_ROWS}"
        source.execute(query)
        originals, copies = source.fetchall(), await target.fetch(query)
        if len(originals) != len(copies):
            raise _difference(f"{table} has other rows in PostgreSQL than in MySQL, after id {last_key}.")
        if not originals:
            return values
        for original, copy in zip(originals, copies, strict=True):
            for (column, kind, *_), expected in zip(source.description, original, strict=True):
                if not _equal(expected, copy[column], is_json=kind == FIELD_TYPE.JSON):
                    raise _difference(
                        f"{table}.{column} of id {original[0]} is {expected!r} in MySQL "
                        f"and {copy[column]!r} in PostgreSQL."
                    )
            values += len(original)
        last_key = originals[-1][0]


def _equal(original: object, copy: object, *, is_json: bool) -> bool:
    if is_json and isinstance(original, str) and isinstance(copy, str):
        return bool(json.loads(original) == json.loads(copy))
    if isinstance(copy, datetime) and copy.tzinfo:
        return original == copy.astimezone(UTC).replace(tzinfo=None)
    return original == copy


def _difference(problem: str) -> CommandError:
    return CommandError(problem, remedy="This is a fault in Headrace; please report it.")
