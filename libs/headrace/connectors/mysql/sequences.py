"""MariaDB's sequences: reading them, and the defaults that call on them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from headrace.connectors.database.catalog import Path
from headrace.connectors.database.session import ServerRefused
from headrace.connectors.mysql import show_create
from headrace.connectors.mysql.session import MySQLSession
from headrace.tables import Column, Kind, Sequence

_NAME = r"`(?:[^`]|``)*`"
_PATH = rf"{_NAME}(?:\.{_NAME})?"
# Strings and names are matched only to be passed over.
_CALL = re.compile(rf"'(?:[^'\\]|\\.)*'|{_NAME}|\b((?:next|last|set)val\()({_PATH})", re.DOTALL)


@dataclass(frozen=True)
class State:
    options: str
    next_value: int  # The first that is not in the server's cache, which nobody can look into.
    increment: int
    cycles: bool


async def read(session: MySQLSession, path: Path) -> State | None:
    """None if it has gone, or we may not read it."""
    name = session.path(*path)
    try:
        [(_, statement)] = await session.fetch(f"SHOW CREATE SEQUENCE {name}")
        [(next_value, increment, cycles)] = await session.fetch(
            f"SELECT next_not_cached_value, increment, cycle_option FROM {name}"
        )
    except ServerRefused:
        return None
    options = " ".join(show_create.split(statement)[3:]).partition(" ENGINE=")[0]
    return State(options, next_value, increment, bool(cycles))


def advance(session: MySQLSession, path: Path, next_value: int) -> str:
    """SQL that moves the sequence on to `next_value`. The server never moves one back."""
    return f"SELECT SETVAL({session.path(*path)}, {next_value}, 0)"


def _path(text: str, database: str) -> Path:
    return Path(*(database, *show_create.names(text))[-2:])


def called_in(expression: str, database: str) -> list[Path]:
    return [_path(call[2], database) for call in _CALL.finditer(expression) if call[1]]


def renamed(expression: str, database: str, spell: Callable[[Path], str]) -> str:
    return _CALL.sub(
        lambda call: call[1] + spell(_path(call[2], database)) if call[1] else call[0], expression
    )


def numbering(column: Column, database: str) -> Path | None:
    """The sequence whose next value, as it is, is the default of this integer column."""
    call = column.default and re.fullmatch(rf"nextval\(({_PATH})\)", column.default.text)
    return _path(call[1], database) if call and column.type.kind is Kind.INTEGER else None


async def with_sequence(session: MySQLSession, column: Column, database: str) -> Column:
    """Mark a column for which another engine's identity or AUTO_INCREMENT would do the same."""
    path = None if column.nullable else numbering(column, database)
    if path and (state := await read(session, path)) and state.increment == 1 and not state.cycles:
        shared = Sequence(
            next_value=state.next_value, style="shared", namespace=path.namespace, name=path.name
        )
        return column.but(sequence=shared)
    return column
