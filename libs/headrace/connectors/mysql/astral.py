"""Restores characters beyond the basic plane, which the catalog prints as question marks."""

import re

from headrace.connectors.mysql import show_create
from headrace.connectors.mysql.session import MySQLSession
from headrace.connectors.mysql.show_create import CreateTable
from headrace.tables import Column, Kind, Table

_WIDE_CHARSETS = ("utf8mb4", "utf16", "utf16le", "utf32", "gb18030")
# MySQL's information_schema shows each byte of an expression as a letter.
_MARK_OR_BYTES = re.compile("\\?|[\xf0-\xf4][\x80-\xbf]{3}")


async def restore_statement(session: MySQLSession, table: Table, create: CreateTable) -> None:
    """Correct the defaults, formulas and checks among the words of `create`."""
    columns = {column.name: column for column in table.columns}
    for words in create.items:
        column = columns.get(show_create.names(words[0])[0]) if words[0].startswith("`") else None
        for at, word in enumerate(words):
            if word.startswith("(") and "????" in word and not session.is_mariadb:
                words[at] = await _expression(session, table, words, at)
            elif column and column.charset in _WIDE_CHARSETS and words[at - 1] == "DEFAULT":
                words[at] = await _constant(session, table, column, word)


async def _constant(session: MySQLSession, table: Table, column: Column, word: str) -> str:
    if session.is_mariadb and word.startswith("'") and "?" in word and "text" not in column.base_type:
        # A derived table has the default even where there are no rows, and the column is NOT NULL.
        name = session.quote(column.name)
        text = await session.scalar(
            f"SELECT DEFAULT(t.{name}) FROM (SELECT 1) one"
            f" LEFT JOIN (SELECT {name} FROM {session.rows_of(table)} LIMIT 1) t ON FALSE"
        )
        return word if text is None else session.literal(text)
    if column.charset == "utf8mb4" and re.fullmatch("0x[0-9A-F]+", word):
        return session.literal(bytes.fromhex(word[2:]).decode())
    return word


async def _expression(session: MySQLSession, table: Table, words: list[str], at: int) -> str:
    database, name = session.literal(table.namespace), session.literal(table.name)
    if words[0] == "CONSTRAINT":
        query = (
            "SELECT CHECK_CLAUSE FROM information_schema.CHECK_CONSTRAINTS WHERE CONSTRAINT_SCHEMA ="
            f" {database} AND CONSTRAINT_NAME = {session.literal(show_create.names(words[1])[0])}"
        )
    elif words[0].startswith("`"):
        query = (
            f"SELECT {'COLUMN_DEFAULT' if words[at - 1] == 'DEFAULT' else 'GENERATION_EXPRESSION'}"
            f" FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {database} AND TABLE_NAME = {name}"
            f" AND COLUMN_NAME = {session.literal(show_create.names(words[0])[0])}"
        )
    else:
        return words[at]
    stored = await session.scalar(query) or ""
    text, restored = words[at], ""
    for found in _MARK_OR_BYTES.findall(stored.decode() if isinstance(stored, bytes) else stored):
        before, marks, text = text.partition("?" * len(found))
        restored += before + (marks and found.encode("latin-1").decode(errors="replace"))
    return restored + text


async def with_true_labels(session: MySQLSession, table: Table, column: Column) -> Column:
    """The rows and the default know the labels better."""
    labels = list(column.type.labels)
    if column.charset != "utf8mb4" or not any("?" in label for label in labels):
        return column
    if column.default and column.default.text.startswith("'"):
        default = show_create.string(column.default.text)
        for label in [default] if column.type.kind is Kind.ENUM else default.split(","):
            if (masked := re.sub("[^\0-\uffff]", "?", label)) in labels:
                labels[labels.index(masked)] = label
    name = session.quote(column.name)
    for number, text in await session.fetch(
        f"SELECT DISTINCT CAST({name} AS UNSIGNED), {name} FROM {session.rows_of(table)}"
    ):
        if number and column.type.kind is Kind.ENUM:
            labels[number - 1] = text
        elif number:
            places = (place for place in range(len(labels)) if number >> place & 1)
            for place, label in zip(places, text.split(","), strict=False):
                labels[place] = label
    native = f"{column.base_type}({','.join(map(session.literal, labels))})"
    return column.but(type=column.type.but(labels=tuple(labels)), native_type=native)
