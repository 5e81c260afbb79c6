"""Indexes, foreign keys and checks: their definitions, and what other changes do to them."""

import re
from collections.abc import Iterable, Mapping
from itertools import count

from headrace.connectors.mysql import show_create
from headrace.connectors.mysql.binlog.ddl import defaults
from headrace.connectors.mysql.binlog.ddl.columns import described
from headrace.connectors.mysql.binlog.ddl.spelling import BLOBS, TEXTS, Server
from headrace.connectors.mysql.binlog.ddl.tokens import Tokens, Unclear, quoted
from headrace.tables import Check, Column, ForeignKey, Index, Table

STARTS = (
    "CONSTRAINT",
    "PRIMARY KEY",
    "UNIQUE",
    "INDEX",
    "KEY",
    "FULLTEXT",
    "SPATIAL",
    "FOREIGN KEY",
    "CHECK",
)

_ACTIONS = ("RESTRICT", "CASCADE", "SET NULL", "NO ACTION")
_MOST_KEY_BYTES = 3072


def column_named(table: Table, name: str) -> Column:
    if column := table.find_column(name):
        return column
    raise Unclear(f"it has no known column {name}")


def is_among(name: str, things: Iterable[Index | ForeignKey | Check]) -> bool:
    return any(thing.name.lower() == name.lower() for thing in things)


def with_key(table: Table, tokens: Tokens, server: Server) -> Table:
    """`tokens` follow ADD."""
    name = ""
    if tokens.take("CONSTRAINT"):
        tokens.take("IF NOT EXISTS")
        name = "" if tokens.has(*STARTS) else tokens.name()
    if tokens.has("PRIMARY KEY"):
        raise Unclear("its primary key has changed")
    if tokens.take("CHECK"):
        return with_check(table, name, tokens.brackets(), server, enforced=not tokens.take("NOT ENFORCED"))
    kind = tokens.take("FOREIGN KEY", "UNIQUE", "FULLTEXT", "SPATIAL")
    tokens.take("INDEX", "KEY")
    tokens.take("IF NOT EXISTS")
    own_name = "" if tokens.has("(", "USING") else tokens.name()
    if kind == "FOREIGN KEY":
        return _with_foreign_key(table, name or own_name * server.is_mariadb, tokens, server)
    return with_index(table, kind, own_name or name, tokens, server)


def _numbered(start: str, things: Iterable[ForeignKey | Check]) -> str:
    numbers = (int(end) for thing in things if (end := thing.name.removeprefix(start)).isdecimal())
    return f"{start}{max(numbers, default=0) + 1}"


def with_check(table: Table, name: str, condition: Tokens, server: Server, *, enforced: bool = True) -> Table:
    name = name or _numbered("CONSTRAINT_" if server.is_mariadb else f"{table.name}_chk_", table.checks)
    words = ["CONSTRAINT", quoted(name), "CHECK", defaults.expression(condition, table)]
    check = described(table, words).checks[0].but(validated=enforced)
    return table if is_among(name, table.checks) else table.but(checks=(*table.checks, check))


def _with_foreign_key(table: Table, name: str, tokens: Tokens, server: Server) -> Table:
    columns = [column_named(table, each.name()).name for each in tokens.brackets().listed()]
    tokens.need("REFERENCES")
    tokens.database = table.namespace
    parent, parent_columns = tokens.path(), [each.name() for each in tokens.brackets().listed()]
    actions = {}
    while event := tokens.take("ON DELETE", "ON UPDATE"):
        actions[event] = tokens.need(*_ACTIONS)
    tokens.end()
    name = name or _numbered(f"{table.name}_ibfk_", table.foreign_keys)
    unprinted = "RESTRICT" if server.is_mariadb else "NO ACTION"
    words = [
        *("CONSTRAINT", quoted(name), "FOREIGN", "KEY", f"({','.join(map(quoted, columns))})", "REFERENCES"),
        *(".".join(map(quoted, parent)), f"({','.join(map(quoted, parent_columns))})"),
        *(f"{event} {action}" for event, action in sorted(actions.items()) if action != unprinted),
    ]
    keys = (*table.foreign_keys, *described(table, words).foreign_keys)
    return table if is_among(name, table.foreign_keys) else table.but(foreign_keys=keys)


def with_index(table: Table, kind: str, name: str, tokens: Tokens, server: Server) -> Table:
    hashed = tokens.take("USING BTREE", "USING HASH") == "USING HASH"
    parts = [_part(part, table) for part in tokens.brackets().listed()]
    tokens.until("USING HASH")  # The other options have no bearing on the rows.
    hashed = (hashed or bool(tokens)) and server.is_mariadb and kind == "UNIQUE"
    if not name:
        first = "functional_index" if parts[0].startswith("(") else show_create.names(parts[0])[0]
        choices = (first if number == 1 else f"{first}_{number}" for number in count(1))
        name = next(choice for choice in choices if not is_among(choice, table.indexes))
    words = [*kind.split(), "KEY", quoted(name), f"({','.join(parts)})", *["USING", "HASH"] * hashed]
    indexes = (*table.indexes, *described(table, words).indexes)
    return table if is_among(name, table.indexes) else table.but(indexes=indexes)


def _part(tokens: Tokens, table: Table) -> str:
    if tokens.has("("):
        text = defaults.expression(tokens.brackets(), table)
    else:
        column = column_named(table, tokens.name())
        prefix = tokens.brackets().value() if tokens.has("(") else ""
        text = quoted(column.name) + f"({prefix})" * (prefix not in ("", str(column.type.length)))
    text += " DESC" * (tokens.take("ASC", "DESC") == "DESC")
    tokens.end()
    return text


def renamed_index(index: Index, name: str) -> Index:
    return index.but(name=name, native=index.native.replace(quoted(index.name), quoted(name), 1))


def carried_index(index: Index, table: Table, names: Mapping[str, str]) -> Index | None:
    """As it is once the columns have their new `names`, and those without one are dropped."""
    if all(names.get(name) == name for name in index.uses):
        return index
    if len(index.columns) < len(index.parts):
        raise Unclear(f"a column of the index {index.name} has changed")
    words = show_create.split(index.native)
    at = next(number for number, word in enumerate(words) if word.startswith("("))
    parts = [
        quoted(names[old]) + part.removeprefix(quoted(old))
        for old, part in zip(index.columns, show_create.inside(words[at]), strict=True)
        if old in names
    ]
    words[at] = f"({','.join(parts)})"
    if not parts:
        return None
    found = described(table, words)
    return found.primary_key or found.indexes[0]


def fitted_index(index: Index, table: Table, server: Server) -> Index | None:
    """Too long a unique key becomes a hash in MariaDB. Any other has been dropped, or cut to a prefix."""
    size = 0
    for part in index.parts:
        column = table.column(part.column) if part.column else None
        if column and column.base_type in (*TEXTS, *BLOBS) and not part.prefix:
            size += _MOST_KEY_BYTES + 1
        elif column:
            unit = server.charsets[column.charset].unit if column.charset else 1
            size += (part.prefix or column.type.length or 0) * unit
    if size <= _MOST_KEY_BYTES or index.method != "btree" or "USING HASH" in index.native:
        return index
    return index.but(native=f"{index.native} USING HASH") if index.unique else None


def renamed_table(table: Table, name: str) -> Table:
    """The names that the server made from the table's go with it."""

    def renamed(old: str) -> str:
        return (
            name + old.removeprefix(table.name)
            if re.match(f"{re.escape(table.name)}_(ibfk|chk)_", old)
            else old
        )

    return table.but(
        name=name,
        identity=table.identity.removesuffix(table.name) + name,
        foreign_keys=tuple(key.but(name=renamed(key.name)) for key in table.foreign_keys),
        checks=tuple(check.but(name=renamed(check.name)) for check in table.checks),
    )
