"""A table's columns in the server's own words. MODIFY takes a whole definition, and drops what that lacks."""

import re
from collections.abc import Mapping
from typing import Self

from headrace.connectors.mysql import astral, show_create
from headrace.connectors.mysql.session import MySQLSession
from headrace.connectors.mysql.show_create import take
from headrace.connectors.mysql.types import base_name
from headrace.tables import Table

_NAME_OR_STRING = re.compile(r"`((?:[^`]|``)*)`|'(?:[^'\\]|\\.|'')*'", re.DOTALL)


def is_long(native_type: str) -> bool:
    """Whether a default of the type needs brackets, and an index on it a prefix."""
    return base_name(native_type).endswith(("text", "blob", "json"))


class Restated:
    def __init__(self, session: MySQLSession, words: dict[str, list[str]]) -> None:
        self._session, self._words = session, words

    @classmethod
    async def of(cls, session: MySQLSession, table: Table) -> Self:
        [(_, statement)] = await session.fetch(f"SHOW CREATE TABLE {session.rows_of(table)}", as_bytes=True)
        create = show_create.parse(statement)
        await astral.restore_statement(session, table, create)
        words = {show_create.names(item[0])[0]: item for item in create.items if item[0].startswith("`")}
        for column in table.columns:
            if column.type.labels:  # The catalog has made sure of those beyond the basic plane.
                words[column.name][1] = column.native_type
        return cls(session, words)

    def modify(self, name: str) -> str:
        return f"MODIFY {' '.join(self._words[name])}"

    def add(self, name: str, definition: str) -> None:
        self._words[name] = show_create.split(definition)

    def definition(self, name: str) -> str:
        return " ".join(self._words[name])

    def renamed(self, sql: str, names: Mapping[str, str]) -> str:
        def spell(token: re.Match[str]) -> str:
            name = None if token[1] is None else names.get(token[1].replace("``", "`"))
            return self._session.quote(name) if name else token[0]

        return _NAME_OR_STRING.sub(spell, sql)

    def rename(self, names: Mapping[str, str], dropped: list[str]) -> None:
        self._words = {
            names.get(name, name): [self.renamed(word, names) for word in words]
            for name, words in self._words.items()
            if name not in dropped
        }

    def set_type(self, name: str, native_type: str, collate: str) -> None:
        quoted, _, *rest = self._words[name]
        rest = [word for word in rest if word not in ("unsigned", "zerofill")]
        take(rest, "CHARACTER", "SET", values=1)
        take(rest, "COLLATE", values=1)
        rest = show_create.split(re.sub(r"CHECK \(json_valid\(`(?:[^`]|``)*`\)\)$", "", " ".join(rest)))
        self._words[name] = [quoted, *show_create.split(f"{native_type} {collate}"), *rest]
        if default := take(self._words[name], "DEFAULT", values=1):
            bracketed = is_long(native_type) and default != ["NULL"] and not default[0].startswith("(")
            self.set_default(name, f"({default[0]})" if bracketed else default[0])
        # The clock's precision must be that of the column.
        clock = f"CURRENT_TIMESTAMP{''.join(re.findall(r'[(][0-9][)]', native_type))}"
        self._words[name] = [
            clock if re.fullmatch(r"(?i)current_timestamp(\(\d?\))?", word) else word
            for word in self._words[name]
        ]

    def set_default(self, name: str, default: str | None) -> None:
        words = self._words[name]
        take(words, "DEFAULT", values=1)
        if default:
            at = words.index("CHECK") if "CHECK" in words else len(words)
            words[at:at] = ["DEFAULT", default]

    def allow_null(self, name: str) -> None:
        words = self._words[name]
        words[:] = [word for word in words if word != "NOT"]

    def stop_computing(self, name: str) -> None:
        take(self._words[name], "GENERATED", "ALWAYS", "AS", values=2)
