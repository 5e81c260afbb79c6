"""The DDL that alters a PostgreSQL table after its source."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from headrace.connectors.database.adjustments import fact, type_fact
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.reshaper import Refit, Reshaper, must_retype
from headrace.connectors.database.sites import Site
from headrace.connectors.postgres.definitions import add_labels, fits_enum
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.types import Types, spelling
from headrace.connectors.postgres.waves import add_foreign_key, is_owner, restoring
from headrace.messages.layout import Adjustment, Statement
from headrace.tables import Check, Column, Expression, ForeignKey, Index, Kind, Table

if TYPE_CHECKING:
    from headrace.connectors.postgres.architect import PostgresArchitect


class PostgresReshaper(Reshaper):
    enforces_links = True

    def __init__(self, session: PostgresSession, architect: "PostgresArchitect") -> None:
        self._sql, self._architect = session, architect

    async def may_alter(self, table: Table) -> bool:
        return await is_owner(self._sql, table)

    async def rename_table(self, old: Path, new: Path) -> list[str]:
        sql, statements = self._sql, []
        if old.namespace != new.namespace:
            if not await sql.fetch("SELECT FROM pg_namespace WHERE nspname = $1", new.namespace):
                statements.append(f"CREATE SCHEMA IF NOT EXISTS {sql.quote(new.namespace)}")
            statements.append(f"ALTER TABLE {sql.path(*old)} SET SCHEMA {sql.quote(new.namespace)}")
        if old.name != new.name:
            statements.append(
                f"ALTER TABLE {sql.path(new.namespace, old.name)} RENAME TO {sql.quote(new.name)}"
            )
        return statements

    def drop(self, path: Path, table: Table, rule: Index | Check | ForeignKey) -> str:
        # The source could drop a unique key only together with the foreign keys to it.
        sql, cascade = self._sql, " CASCADE" * isinstance(rule, Index)
        if isinstance(rule, Index) and not rule.constraint:
            return f"DROP INDEX {sql.path(path.namespace, rule.name)}{cascade}"
        return f"ALTER TABLE {sql.path(*path)} DROP CONSTRAINT {sql.quote(rule.name)}{cascade}"

    def link(self, label: str, path: Path, key: ForeignKey) -> Statement:
        return add_foreign_key(label, key, restoring(self._sql, path, key))

    async def begin(self, refit: Refit, dropped: Sequence[Index | Check]) -> list[Adjustment]:
        site = refit.site
        if not (refit.placement.created and refit.now.partitioned and self._architect.is_native(site)):
            return []
        known = {part.name for table in (refit.now, refit.change.before) for part in table.family()}
        bounds = {part.native_bound for part in refit.now.partitions}
        return [
            refit.step(
                f"new partition {part.name}",
                self._searching(site, self._architect.partition(site, parent, part)),
            )
            for parent in site.table.family()
            for part in parent.partitions
            if part.name not in known and not (parent is site.table and part.native_bound in bounds)
        ]

    def _searching(self, site: Site, *statements: str) -> list[str]:
        path = [self._architect.needs.search_path(site.source)] if self._architect.is_native(site) else []
        return [*path, *statements]

    def _alter(self, refit: Refit, name: str, action: str) -> str:
        return f"ALTER TABLE {self._sql.path(*refit.site.path)} ALTER {self._sql.quote(name)} {action}"

    def rename_columns(self, refit: Refit) -> list[str]:
        sql, pairs = self._sql, list(refit.renamed.items())
        if refit.renamed.keys() & refit.renamed.values():
            between = [f"_headrace_{number}" for number in range(len(pairs))]
            pairs = [
                *zip(refit.renamed, between, strict=True),
                *zip(between, refit.renamed.values(), strict=True),
            ]
        table = sql.path(*refit.site.path)
        return [f"ALTER TABLE {table} RENAME {sql.quote(old)} TO {sql.quote(new)}" for old, new in pairs]

    def add_column(self, refit: Refit, column: Column, fill: str | None) -> list[str]:
        site, made = refit.site, self._architect.needs.creation
        before: list[str] = []
        after: list[str] = []
        known = len(made)
        definition = self._architect.column(site, column.but(default=None), before, after)
        refit.order.append(site.columns[column.name])
        add = f"ALTER TABLE {self._sql.path(*site.path)} ADD {definition}"
        return self._searching(site, *made[known:], *before, f"{add} DEFAULT {fill}" if fill else add, *after)

    def constant(self, site: Site, column: Column, fill: Expression) -> str | None:
        if self._architect.is_native(site):
            return fill.text
        return self._architect.expression(site, "", fill) if fill.portable else None

    async def retype(self, refit: Refit, old: Column, new: Column, target: Column) -> list[Adjustment]:
        site, native = refit.site, self._architect.is_native(refit.site)
        name, labels = site.columns[new.name], (new.type.element or new.type).labels
        theirs = target.type.element or target.type
        same_type = old.native_type == new.native_type if native else new.type.kind is Kind.ENUM
        if same_type and theirs.kind is Kind.ENUM and labels and fits_enum(self._sql, labels):
            missing = [fact("label", name, label) for label in labels if label not in theirs.labels]
            sql = add_labels(self._sql, await self._enum_of(refit, target), theirs.labels, labels)
            return [refit.step(f"new labels of column {name}", sql, has=missing)] if missing else []
        plain = not native and Kind.ENUM not in (old.type.kind, new.type.kind)
        if plain and spelling(old.type) == spelling(new.type):
            return []
        recollated = native and target.collation == old.collation != new.collation
        if not (recollated or must_retype(old, new, target, kin=native)):
            return []
        subject = f"new type of column {name}"
        return [refit.step(subject, self._retyping(refit, new, target), lacks=[type_fact(name, target)])]

    async def _enum_of(self, refit: Refit, target: Column) -> str:
        """The enum type beneath the column's domains and arrays."""
        sql, types = self._sql, Types(self._sql)
        query = "SELECT atttypid FROM pg_attribute WHERE attrelid = $1::text::regclass AND attname = $2"
        [(oid,)] = await sql.fetch(query, sql.path(refit.now.namespace, refit.now.name), target.name)
        await types.load([oid])
        return next(
            sql.path(row["namespace"], row["name"]) for row in types.rows.values() if row["sort"] == "e"
        )

    def _retyping(self, refit: Refit, new: Column, target: Column) -> list[str]:
        sql, site, architect = self._sql, refit.site, self._architect
        name, known = site.columns[new.name], len(architect.needs.creation)
        wanted, collate = architect.type_of(site, new)
        before = [*architect.needs.creation[known:], *self._free_of_formulas(refit, target)]
        after: list[str] = []
        is_integer = new.type.kind is Kind.INTEGER and new.type.signed_bits <= 64
        using = ""
        if target.type.kind is not new.type.kind or target.type.kind in (Kind.ENUM, Kind.OTHER, Kind.ARRAY):
            using = "" if target.generated else f"USING {sql.quote(name)}::text::{wanted}"
            if target.default and not target.default.of_domain:
                before.append(self._alter(refit, name, "DROP DEFAULT"))
                after += self.set_default(refit, new)
        if (sequence := target.sequence) and sequence.style.startswith("identity") and not is_integer:
            before.append(self._alter(refit, name, "DROP IDENTITY"))
            if new.sequence:
                after.append(self._alter(refit, name, f"SET {architect.numbering(site, new, before, after)}"))
        elif sequence and new.sequence and new.sequence.style == "serial" == sequence.style:
            after.append(f"ALTER SEQUENCE {sql.path(sequence.namespace, sequence.name)} {_range(new)}")
        return self._searching(
            site, *before, self._alter(refit, name, f"TYPE {wanted} {collate} {using}".strip()), *after
        )

    def _free_of_formulas(self, refit: Refit, target: Column) -> list[str]:
        """PostgreSQL changes the type of no column that a formula needs."""
        statements = []
        for column in refit.now.columns:
            name = refit.renamed.get(column.name, column.name)
            if (
                column.generated
                and target.name in column.generated.columns
                and column.name not in refit.dropped
            ):
                statements.append(self.stop_computing(refit, name))
                refit.site.leave_out(f"formula of column {name}", "it stood in the way of a new type")
        return statements

    def breaks_links(self, old: Column, new: Column) -> bool:
        return old.type.kind is not new.type.kind or (old.type.signed_bits > 64) != (
            new.type.signed_bits > 64
        )

    def allow_null(self, refit: Refit, name: str) -> str:
        return self._alter(refit, name, "DROP NOT NULL")

    def stop_computing(self, refit: Refit, name: str) -> str:
        return self._alter(refit, name, "DROP EXPRESSION IF EXISTS")

    def set_default(self, refit: Refit, column: Column) -> list[str]:
        site = refit.site
        default = self._architect.expression(site, f"default of column {column.name}", column.default)
        action = f"SET DEFAULT {default}" if default else "DROP DEFAULT"
        return self._searching(site, self._alter(refit, site.columns[column.name], action))


def _range(column: Column) -> str:
    """A serial column's sequence does not widen with it."""
    return f"AS {spelling(column.type) if column.type.kind is Kind.INTEGER else 'bigint'}"
