"""The SELECT statements that read an extract."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from headrace.connectors.database.session import Session
from headrace.messages.plan import Filter
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract, Key
from headrace.tables import Column, Kind

_PATTERNS = {"CONTAINS": "%{}%", "NOT_CONTAINS": "%{}%", "STARTS_WITH": "{}%", "ENDS_WITH": "%{}"}


def condition(session: Session, column: Column, rule: Filter) -> str:
    name, operator = session.quote(column.name), rule.operator
    if operator in _PATTERNS or "LIKE" in operator:
        pattern = rule.values[0]
        if operator in _PATTERNS:
            pattern = _PATTERNS[operator].format(re.sub(r"[\\%_]", r"\\\g<0>", pattern))
        return f"{'NOT ' if operator.startswith('NOT') else ''}({session.like(column, pattern)})"
    values = [session.value(column, value) for value in rule.values]
    if operator in ("IN", "NOT IN"):
        return f"{name} {operator} ({', '.join(values)})"
    return f"{name} {operator} {' AND '.join(values)}".rstrip()


def select(
    session: Session, extract: Extract, outputs: Iterable[str], chunk: Chunk, limit: int | None
) -> str:
    """The rows of one chunk. With a `limit` they are its first, by key or by the user's sorts."""
    sorts = [f"t.{session.quote(s.column)}{' DESC' * s.descending}" for s in extract.selection.sorts]
    limits = [n for n in (limit, extract.selection.limit) if n is not None]
    if limits:
        sorts += [f"t.{session.quote(column.name)}" for column in extract.key]
    return (
        f"SELECT {', '.join(outputs)} {_rows(session, extract, chunk, '>=')}"
        + (f" ORDER BY {', '.join(sorts)}" if sorts else "")
        + (f" LIMIT {min(limits)}" if limits else "")
    )


async def key_at(
    session: Session, extract: Extract, chunk: Chunk, offset: int, start: Literal[">", ">="] = ">="
) -> Key | None:
    """The key of the chunk's row number `offset`, counted from 0."""
    names = ", ".join(f"t.{session.quote(column.name)}" for column in extract.key)
    rows = await session.fetch(
        f"SELECT {', '.join(map(session.key_text, extract.key))} FROM (SELECT {names}"
        f" {_rows(session, extract, chunk, start)} ORDER BY {names} LIMIT 1 OFFSET {offset}) k"
    )
    return tuple(rows[0]) if rows else None


def _is_number(key: Sequence[Column]) -> bool:
    """A YEAR has 16 bits, and MySQL reads the numbers between its values in a way of its own."""
    return len(key) == 1 and key[0].type.kind is Kind.INTEGER and key[0].type.signed_bits > 16


def _rows(session: Session, extract: Extract, chunk: Chunk, start: Literal[">", ">="]) -> str:
    def bound(operator: Literal["<", ">", ">="], key: Key) -> str:
        values = [session.key_value(column, text) for column, text in zip(extract.key, key, strict=True)]
        return session.compare_keys([session.quote(column.name) for column in extract.key], operator, values)

    conditions = list(extract.conditions)
    low, high = chunk.low, chunk.high
    if low and high and start == ">=" and _is_number(extract.key):
        # MySQL tests each row that it finds, and one condition costs it less than two.
        first, last = (session.key_value(extract.key[0], end) for end in (low[0], str(int(high[0]) - 1)))
        conditions.append(f"{session.quote(extract.key[0].name)} BETWEEN {first} AND {last}")
    else:
        conditions += [bound(start, low)] if low else []
        conditions += [bound("<", high)] if high else []
    # The line break ends a comment that closes the user's query.
    origin = f"({extract.query}\n)" if extract.query else session.rows_of(extract.table)
    return f"FROM {origin} t" + (f" WHERE {' AND '.join(conditions)}" if conditions else "")
