"""What the clauses of an ALTER TABLE make of a table.

As in the server, a clause gives the old name of what it changes, and the new name of all else.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from headrace.connectors.mysql.binlog.ddl import columns, defaults, keys
from headrace.connectors.mysql.binlog.ddl.columns import Definition
from headrace.connectors.mysql.binlog.ddl.keys import column_named, is_among
from headrace.connectors.mysql.binlog.ddl.spelling import Server
from headrace.connectors.mysql.binlog.ddl.tokens import Mode, Token, Tokens, Unclear
from headrace.tables import Check, Column, Expression, ForeignKey, Index, Table

Named = TypeVar("Named", Index, ForeignKey, Check)

_FLAGS = ("FORCE", "ENABLE KEYS", "DISABLE KEYS", "WITH VALIDATION", "WITHOUT VALIDATION", "DEFAULT")
_OPTIONS = (
    "ALGORITHM", "LOCK", "AUTO_INCREMENT", "AVG_ROW_LENGTH", "CHECKSUM", "COMPRESSION", "ENCRYPTION",
    "ENCRYPTED", "ENCRYPTION_KEY_ID", "KEY_BLOCK_SIZE", "MAX_ROWS", "MIN_ROWS", "PACK_KEYS", "ROW_FORMAT",
    "PAGE_COMPRESSION_LEVEL", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "STATS_SAMPLE_PAGES", "TABLESPACE",
    "PAGE_COMPRESSED", "AUTOEXTEND_SIZE",
)  # fmt: skip
_UPKEEP = (
    "ORDER BY",
    *(f"{verb} PARTITION" for verb in ("ANALYZE", "CHECK", "OPTIMIZE", "REBUILD", "REPAIR")),
)
_REPARTITIONING = (
    "PARTITION BY", "REMOVE PARTITIONING", "ADD PARTITION", "COALESCE PARTITION", "REORGANIZE PARTITION",
)  # fmt: skip


class Alteration:
    """`matters` tells whether the values of a column must be known. It takes None for a new one."""

    def __init__(self, table: Table, server: Server, matters: Callable[[str | None], bool]) -> None:
        self.table, self._before, self._server, self._matters = table, table, server, matters
        self.origins: dict[str, str] = {}
        self.fills: dict[str, Expression] = {}
        self.drops_unknown = False  # Whether it drops an index or a check of a name that is not known.
        self._kept = {column.name: column for column in table.columns}  # By their old names.
        self._defined: list[tuple[str | None, Definition]] = []
        self._defaults: dict[str, defaults.Given | None] = {}
        self._keys: list[Tokens] = []
        self._converts, self._mode = False, 0

    def apply(self, clauses: Iterable[Tokens]) -> None:
        for clause in clauses:
            self._mode = clause.mode
            if clause.mode & Mode.OTHER_GRAMMAR:
                raise Unclear("its statement is in another dialect")
            if clause.has("DROP PARTITION", "TRUNCATE PARTITION"):
                raise Unclear("the log does not tell which rows a partition had")
            if clause.has(*_UPKEEP):  # Lists of names may follow.
                break
            own = clause.until(*_REPARTITIONING)
            self._take(own)
            own.end()
            if clause:
                self.table = self.table.but(partition_by=None, partitioned=not clause.has("REMOVE"))
                break
        self._arrange()
        self._carry_keys()

    def _take(self, clause: Tokens) -> None:
        if clause.take("ADD"):
            self._add(clause)
        elif clause.take("DROP"):
            self._drop(clause)
        elif verb := clause.take("MODIFY", "CHANGE", "RENAME COLUMN"):
            self._change(verb, clause)
        elif clause.take("RENAME INDEX", "RENAME KEY"):
            old, _, new = clause.name().lower(), clause.need("TO"), clause.name()
            indexes = (keys.renamed_index(i, new) if i.name.lower() == old else i for i in self.table.indexes)
            self.table = self.table.but(indexes=tuple(indexes))
        elif clause.take("ALTER INDEX", "ALTER KEY"):
            clause.until()
        elif clause.take("ALTER CHECK", "ALTER CONSTRAINT"):
            name, enforced = clause.name().lower(), clause.need("ENFORCED", "NOT ENFORCED") == "ENFORCED"
            checks = (c.but(validated=enforced) if c.name.lower() == name else c for c in self.table.checks)
            self.table = self.table.but(checks=tuple(checks))
        elif clause.take("ALTER COLUMN", "ALTER"):
            name = column_named(self._before, clause.name()).name
            action = clause.need("SET DEFAULT", "DROP DEFAULT", "SET VISIBLE", "SET INVISIBLE")
            if action.endswith("DEFAULT"):
                self._defaults[name] = defaults.given(clause) if action == "SET DEFAULT" else None
        else:
            self._options(clause)

    def _options(self, clause: Tokens) -> None:
        charset = collation = ""
        while clause:
            if clause.take("CONVERT TO"):
                self._converts = True
            elif clause.take("CHARACTER SET", "CHAR SET", "CHARSET"):
                charset = clause.value().lower()
            elif clause.take("COLLATE"):
                collation = clause.value().lower()
            elif clause.take("COMMENT"):
                self.table = self.table.but(comment=clause.value())
            elif clause.take("ENGINE"):
                if clause.value().lower() != "innodb":
                    raise Unclear("it has another engine")
            elif clause.take(*_OPTIONS):
                clause.value()
            else:
                clause.need(*_FLAGS)
        if charset or collation:
            self.table = self.table.but(collation=self._server.collation(charset, collation, "")[1])

    def _add(self, clause: Tokens) -> None:
        if clause.has(*keys.STARTS):
            self._keys.append(clause.until())
            return
        clause.take("COLUMN")
        may_exist = clause.take("IF NOT EXISTS")
        for each in clause.brackets().listed() if clause.has("(") else [clause]:
            found = columns.definition(each, self._server)
            if not (may_exist and self._before.find_column(found.name)):
                self._defined.append((None, found))

    def _change(self, verb: str, clause: Tokens) -> None:
        clause.take("COLUMN")
        if clause.take("IF EXISTS") and not self._before.find_column(clause.peek().text):
            clause.until()
            return
        old = column_named(self._before, clause.peek().text if verb == "MODIFY" else clause.name())
        if verb == "RENAME COLUMN":
            clause.need("TO")
            self._kept[old.name] = old.but(name=clause.name())
        else:
            self._defined.append((old.name, columns.definition(clause, self._server)))

    def _drop(self, clause: Tokens) -> None:
        kind = clause.take("PRIMARY KEY", "INDEX", "KEY", "FOREIGN KEY", "CHECK", "CONSTRAINT", "COLUMN")
        may_lack = clause.take("IF EXISTS")
        name, table = "PRIMARY" if kind == "PRIMARY KEY" else clause.name(), self.table
        if kind in ("COLUMN", ""):
            clause.take("RESTRICT", "CASCADE")
            if not may_lack or self._before.find_column(name):
                self._kept.pop(column_named(self._before, name).name, None)
        elif name.upper() == "PRIMARY":
            raise Unclear("its primary key has changed")
        elif kind in ("CHECK", "CONSTRAINT") and is_among(name, table.checks):
            self.table = table.but(checks=_without(name, table.checks))
        elif kind in ("FOREIGN KEY", "CONSTRAINT") and is_among(name, table.foreign_keys):
            self.table = table.but(foreign_keys=_without(name, table.foreign_keys))
        elif kind in ("INDEX", "KEY", "CONSTRAINT") and is_among(name, table.indexes):
            self.table = table.but(indexes=_without(name, table.indexes))
        elif kind in ("FOREIGN KEY", "CONSTRAINT") and table.foreign_keys and not may_lack:
            raise Unclear(f"it has no known constraint {name}")
        else:
            self.drops_unknown = True

    def _arrange(self) -> None:
        table, server = self.table, self._server
        order: list[tuple[str | None, Column]] = list(self._kept.items())
        defined = [(old, found, columns.bare(found, table, server)) for old, found in self._defined]
        in_place = {old: column for old, _, column in defined if old}
        order = [(old, in_place.get(old or "", column)) for old, column in order]
        for old, found, column in defined:
            if not old or found.first or found.after:
                order = [pair for pair in order if pair[1] is not column]
                names = [each.name.lower() for _, each in order]
                if found.after and found.after.lower() not in names:
                    raise Unclear(f"it has no known column {found.after}")
                at = names.index(found.after.lower()) + 1 if found.after else 0 if found.first else len(order)
                order.insert(at, (old, column))
        if self._converts:
            if defined:
                raise Unclear("its statement converts columns that it also defines")
            charset, collation = server.collation("", table.collation, "")
            order = [(old, columns.converted(each, charset, collation, server)) for old, each in order]
        self.origins = {column.name: old for old, column in order if old}
        self.table = table = table.but(columns=tuple(column for _, column in order))
        definitions = {found.name: found for _, found in self._defined}
        self.table = table.but(columns=tuple(self._final(o, c, definitions.get(c.name)) for o, c in order))

    def _final(self, old: str | None, column: Column, found: Definition | None) -> Column:
        if found:
            column = columns.completed(found, column, self.table, self._mode)
        if not old:
            assert found
            if self._matters(None) and (fill := columns.fill(found, column, self.table)):
                self.fills[column.name] = fill
            return column
        was = self._before.column(old)
        column = column.but(nullable=column.nullable and old not in self._before.key)
        if old in self._defaults:
            given = self._defaults[old]
            text = defaults.spelt(given, column, self.table, self._mode) if given else ""
            column = column.but(default=columns.default_of(column, text, self.table) if text else None)
        changed = found or (column.charset, column.native_type) != (was.charset, was.native_type)
        strict = bool(self._mode & Mode.STRICT)
        if (
            changed
            and self._matters(old)
            and not columns.keeps_values(was, column, self._server, strict=strict)
        ):
            raise Unclear(f"the server may have changed the values of {old}")
        return column.but(sequence=was.sequence) if column.sequence and was.sequence else column

    def _carry_keys(self) -> None:
        table, server, names = self.table, self._server, {old: new for new, old in self.origins.items()}
        if any(name not in names for name in table.key):
            raise Unclear("its primary key has changed")
        redefined = {old for old, _ in self._defined} if server.is_mariadb else set()  # Its own check goes.
        checks = [c for c in table.checks if c.name not in redefined and {*c.condition.columns} <= {*names}]
        formulas = (
            each for c in self._before.columns if c.name in names for each in (c.generated, c.default)
        )
        for formula in (*formulas, table.partition_by, *(check.condition for check in checks)):
            if formula and any(
                names.get(name) != name for name in formula.columns if self._before.find_column(name)
            ):
                raise Unclear("an expression names a column that is renamed")
        if any(name not in names for key in table.foreign_keys for name in key.columns):
            raise Unclear("a column of a foreign key is dropped")
        table = table.but(
            primary_key=table.primary_key and keys.carried_index(table.primary_key, table, names),
            indexes=tuple(filter(None, (keys.carried_index(index, table, names) for index in table.indexes))),
            foreign_keys=tuple(k.but(columns=tuple(names[n] for n in k.columns)) for k in table.foreign_keys),
            checks=tuple(checks),
        )
        for _, found in self._defined:
            if found.unique:
                parts = Tokens([Token("sign", "("), Token("name", found.name), Token("sign", ")")], "", 0)
                table = keys.with_index(table, "UNIQUE", "", parts, server)
            for name, condition in found.checks:
                table = keys.with_check(table, found.name if server.is_mariadb else name, condition, server)
        for clause in self._keys:
            table = keys.with_key(table, clause, server)
        fitted = (keys.fitted_index(index, table, server) for index in table.indexes)
        self.table = table.but(indexes=tuple(filter(None, fitted)))


def _without(name: str, things: Iterable[Named]) -> tuple[Named, ...]:
    return tuple(thing for thing in things if thing.name.lower() != name.lower())
