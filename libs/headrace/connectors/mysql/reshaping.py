"""The DDL that alters a MySQL or MariaDB table after its source. Each step is one statement."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from headrace.connectors.database.adjustments import type_fact
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.reshaper import Refit, Reshaper, must_retype
from headrace.connectors.database.session import ServerRefused
from headrace.connectors.database.sites import Site
from headrace.connectors.mysql import counters
from headrace.connectors.mysql.columns import is_kin, is_textual
from headrace.connectors.mysql.restating import Restated, is_long
from headrace.connectors.mysql.session import MySQLSession
from headrace.connectors.mysql.sizing import shares
from headrace.connectors.mysql.types import base_name, neutral, spelling
from headrace.messages.layout import Adjustment, Statement
from headrace.tables import Check, Column, Expression, ForeignKey, Index, Kind, Table
from headrace.tables.widening import covers

if TYPE_CHECKING:
    from headrace.connectors.mysql.architect import MySQLArchitect

_LONG_BYTES = {"tiny": 1 << 8, "": 1 << 16, "medium": 1 << 24, "long": 1 << 32}


class MySQLReshaper(Reshaper):
    enforces_links = False

    def __init__(self, session: MySQLSession, architect: "MySQLArchitect") -> None:
        self._sql, self._architect = session, architect
        self._restated: dict[Refit, Restated] = {}
        self._rules: dict[Refit, list[Index | Check]] = {}  # Those that the table keeps.

    async def may_alter(self, table: Table) -> bool:
        try:
            await self._sql.require_grant("ALTER", self._sql.rows_of(table))
        except ServerRefused:
            return False
        return True

    async def rename_table(self, old: Path, new: Path) -> list[str]:
        return [f"RENAME TABLE {self._sql.path(*old)} TO {self._sql.path(*new)}"]

    def _alter(self, path: Path, *actions: str) -> str:
        return f"ALTER TABLE {self._sql.path(*path)} {', '.join(actions)}"

    def drop(self, path: Path, table: Table, rule: Index | Check | ForeignKey) -> str:
        name = self._sql.quote(rule.name)
        if isinstance(rule, ForeignKey):
            return self._alter(path, f"DROP FOREIGN KEY {name}")
        if isinstance(rule, Check):
            return self._alter(path, f"DROP {'CONSTRAINT' if self._sql.is_mariadb else 'CHECK'} {name}")
        actions = [f"DROP INDEX {name}"]
        if any(rule.columns[: len(key.columns)] == key.columns for key in table.foreign_keys):
            actions.append(f"ADD KEY ({self._sql.names(rule.columns)})")  # A foreign key needs an index.
        return self._alter(path, *actions)

    def link(self, label: str, path: Path, key: ForeignKey) -> Statement:
        sql = self._sql
        add = (
            f"ADD CONSTRAINT {sql.quote(key.name)} FOREIGN KEY ({sql.names(key.columns)}) REFERENCES"
            f" {sql.path(key.parent_namespace, key.parent)} ({sql.names(key.parent_columns)})"
            f" {key.native_options}"
        )
        return Statement(sql=self._alter(path, add.rstrip()), table=label, subject=f"foreign key {key.name}")

    async def begin(self, refit: Refit, dropped: Sequence[Index | Check]) -> list[Adjustment]:
        self._restated[refit] = await Restated.of(self._sql, refit.now)
        self._restated[refit].rename(refit.renamed, refit.dropped)
        rules: list[Index | Check] = [*refit.now.indexes, *refit.now.checks]
        self._rules[refit] = [rule for rule in rules if rule not in dropped]
        return []

    def rename_columns(self, refit: Refit) -> list[str]:
        quote, restated, names = self._sql.quote, self._restated[refit], refit.renamed
        actions = {old: f"RENAME COLUMN {quote(old)} TO {quote(new)}" for old, new in names.items()}
        # MySQL renames no column that a formula or a check needs, unless those are given anew.
        for column in () if self._sql.is_mariadb else refit.now.columns:
            if (
                column.generated
                and names.keys() & column.generated.columns
                and column.name not in refit.dropped
            ):
                definition = restated.definition(names.get(column.name, column.name))
                actions[column.name] = f"CHANGE {quote(column.name)} {definition}"
        again = []
        for check in () if self._sql.is_mariadb else self._rules[refit]:
            if isinstance(check, Check) and names.keys() & check.condition.columns:
                condition = restated.renamed(check.condition.text, names) + " NOT ENFORCED" * (
                    not check.validated
                )
                again += [
                    f"DROP CHECK {quote(check.name)}",
                    f"ADD CONSTRAINT {quote(check.name)} CHECK {condition}",
                ]
        return [self._alter(refit.site.path, *actions.values(), *again)]

    def add_column(self, refit: Refit, column: Column, fill: str | None) -> list[str]:
        site, restated, native = refit.site, self._restated[refit], self._architect.is_native(refit.site)
        name = site.columns[column.name]
        counts = column.sequence is not None and column is counters.auto_increment(
            site, kin=is_kin(site), native=native
        )
        restated.add(
            name, self._architect.columns.definition(site, column.but(default=None), [], counts=counts)
        )
        restated.set_default(name, fill)
        names = list(site.columns.values())
        earlier = [other for other in names[: names.index(name)] if other in refit.order]
        at = refit.order.index(earlier[-1]) + 1 if earlier else 0
        place = "" if at == len(refit.order) else self._place(refit.order, at)
        refit.order.insert(at, name)
        key = [f"ADD KEY ({self._sql.quote(name)})"] * counts
        return [self._alter(site.path, f"ADD {restated.definition(name)}{place}", *key)]

    def _place(self, order: list[str], at: int) -> str:
        return f" AFTER {self._sql.quote(order[at - 1])}" if at else " FIRST"

    def constant(self, site: Site, column: Column, fill: Expression) -> str | None:
        native_type = self._architect.columns.type_of(site, column)
        if is_kin(site):
            return f"({fill.text})" if is_long(native_type) else fill.text
        return self._architect.columns.value(site, "", fill, native_type) if fill.portable else None

    async def retype(self, refit: Refit, old: Column, new: Column, target: Column) -> list[Adjustment]:
        site, columns, kin = refit.site, self._architect.columns, is_kin(refit.site)
        name, wanted = site.columns[new.name], columns.type_of(site, new)
        recollated = (
            kin
            and target.collation == old.collation != new.collation
            and bool(old.collation and new.collation)
        )
        alike = (neutral(wanted, name), base_name(wanted)) == (target.type, target.base_type)
        if _bytes(wanted) and _bytes(target.native_type) and new.type.kind is target.type.kind:
            widened = _bytes(wanted) > _bytes(target.native_type)
        else:
            widened = not alike and must_retype(old, new, target, kin=kin)
            widened |= 0 < _bytes(target.native_type) < 4 * (new.type.length or 0)
        if not (widened or recollated):
            return []
        wanted = wanted if widened else target.native_type
        collation = (
            columns.collation_of(site, new) if recollated or not target.collation else target.collation
        )
        self._restated[refit].set_type(name, wanted, f"COLLATE {collation}" if is_textual(wanted) else "")
        actions = [self._restated[refit].modify(name), *self._prefixed(refit, target, wanted)]
        alter = self._alter(site.path, *actions)
        return [refit.step(f"new type of column {name}", [alter], lacks=[type_fact(name, target)])]

    def _prefixed(self, refit: Refit, target: Column, wanted: str) -> Iterator[str]:
        """The indexes that can no longer hold the column's whole values."""
        quote = self._sql.quote
        if is_kin(refit.site) and not is_long(wanted):
            return
        for index in self._rules[refit]:
            if (
                not isinstance(index, Index)
                or index.method != "btree"
                or len(index.columns) < len(index.parts)
            ):
                continue
            parts = [part for part in index.parts if part.column not in refit.dropped]
            names = [part.column or "" for part in parts]
            if target.name not in names or parts[names.index(target.name)].prefix:
                continue
            prefixes = shares(
                [wanted if n == target.name else refit.now.column(n).native_type for n in names]
            )
            if any(prefixes):
                body = ", ".join(
                    quote(refit.renamed.get(name, name))
                    + (f"({prefix})" if prefix else "")
                    + " DESC" * part.descending
                    for name, part, prefix in zip(names, parts, prefixes, strict=True)
                )
                yield f"DROP INDEX {quote(index.name)}"
                yield f"ADD {'UNIQUE ' * index.unique}KEY {quote(index.name)} ({body})"
                if index.unique:
                    refit.site.change(
                        f"index {index.name}",
                        "can compare only the start of long values, and so may refuse more",
                    )

    def breaks_links(self, old: Column, new: Column) -> bool:
        return True

    async def widen_partner(
        self, table: Table, path: Path, name: str, like: tuple[Refit, Column]
    ) -> list[str]:
        column, new = table.column(name), like[1].type
        if (
            not column.type.kind is new.kind is Kind.INTEGER
            or covers(column.type, new)
            or not covers(new, column.type)
        ):
            return []
        restated = await Restated.of(self._sql, table)
        restated.set_type(name, spelling(new, self._sql), "")
        return [self._alter(path, restated.modify(name))]

    def allow_null(self, refit: Refit, name: str) -> str:
        self._restated[refit].allow_null(name)
        return self._alter(refit.site.path, self._restated[refit].modify(name))

    def stop_computing(self, refit: Refit, name: str) -> str:
        self._restated[refit].stop_computing(name)
        return self._alter(refit.site.path, self._restated[refit].modify(name))

    def set_default(self, refit: Refit, column: Column) -> list[str]:
        site, columns, restated = refit.site, self._architect.columns, self._restated[refit]
        name = site.columns[column.name]
        restated.set_default(name, columns.default(site, column, columns.type_of(site, column)))
        return [self._alter(site.path, restated.modify(name))]

    def reorder(self, refit: Refit) -> list[str]:
        then = [name for name in refit.placement.order if name in refit.placement.columns]
        wanted = list(refit.site.columns.values())
        if then != list(refit.placement.columns) or not set(wanted) <= set(refit.order):
            return []  # The user has an order of their own.
        names, moves = iter(wanted), []
        final = [next(names) if name in wanted else name for name in refit.order]
        for at, name in enumerate(final):
            if refit.order[at] != name:
                refit.order.remove(name)
                refit.order.insert(at, name)
                moves.append(self._restated[refit].modify(name) + self._place(final, at))
        return [self._alter(refit.site.path, *moves)] if moves else []


def _bytes(native_type: str) -> int:
    """What a TEXT or BLOB type holds; 0 for any other."""
    name = base_name(native_type)
    return _LONG_BYTES[name[:-4]] if name.endswith(("text", "blob")) else 0
