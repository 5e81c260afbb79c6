"""The DDL for a MySQL or MariaDB target."""

import hashlib
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

from headrace.connectors.contract import Notify
from headrace.connectors.database.architect import (
    UNREADABLE_SEQUENCE,
    Architect,
    placement,
    statement,
    unless_denied,
)
from headrace.connectors.database.browser import count_orphans
from headrace.connectors.database.fitting import MOMENTS
from headrace.connectors.database.sites import Names, Site
from headrace.connectors.mysql.session import DIALECTS, MySQLSession
from headrace.connectors.mysql.sizing import Sizing
from headrace.connectors.mysql.types import ONLY_IN_ONE_DIALECT, base_name, spelling
from headrace.errors import HeadraceError, Interrupted, Refused
from headrace.messages.layout import Layout, Placement, Statement
from headrace.messages.plan import TargetPlan
from headrace.tables import Column, Index, Kind, Note, Table, Term

_TEXTUAL = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set")
_NEEDS_BRACKETS = ("longtext", "longblob", "json")  # Around a default.


class MySQLArchitect(Architect):
    progress_options = "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"

    def __init__(self, session: MySQLSession, plan: TargetPlan) -> None:
        super().__init__(session, plan)
        self._session = session
        # Tells apart all that differs, as other engines do.
        self._exact_collation = "utf8mb4_nopad_bin" if session.is_mariadb else "utf8mb4_0900_bin"

    def is_kin(self, site: Site) -> bool:
        return site.table.dialect in DIALECTS

    async def design(self, sites: Sequence[Site], home: str) -> Layout:
        sql, new = self._session, [site for site in sites if site.create]
        self._collations = {row[0] for row in await sql.fetch("SHOW COLLATION")}
        links = [(site, key, parent) for site, _, key, parent in self.links(sites)]
        self._sizing = Sizing(sql, (site for site in new if not self.is_kin(site)), links)
        # The names of foreign keys and checks are unique within a database.
        replaced = {site.path.name for site in new}
        taken = await sql.fetch(
            "SELECT CONSTRAINT_NAME, TABLE_NAME FROM information_schema.TABLE_CONSTRAINTS"
            " WHERE CONSTRAINT_SCHEMA = DATABASE() AND CONSTRAINT_TYPE IN ('FOREIGN KEY', 'CHECK')"
        )
        self._constraints = Names(sql, (name for name, table in taken if table not in replaced))
        self.note_definitions(new)
        self._completions: dict[Site, list[Statement]] = {site: [] for site in sites}
        bodies = {site: self._table(site) for site in new}

        # Each statement commits by itself. So whatever could be refused comes before anything is destroyed.
        scratch = sql.path(
            home, "_headrace_" + hashlib.sha256(str(sorted(replaced)).encode()).hexdigest()[:12]
        )
        fresh = [
            f"CREATE TABLE IF NOT EXISTS {sql.path(*s.path)} {bodies[s][0]}" for s in new if not s.existing
        ]
        rehearsal = [
            step
            for site in new
            if site.existing
            for step in (f"CREATE TABLE IF NOT EXISTS {scratch} {bodies[site][1]}", f"DROP TABLE {scratch}")
        ]
        destruction = [f"TRUNCATE TABLE {sql.path(*site.path)}" for site in sites if site.empty]
        if dropped := [sql.path(*site.path) for site in new if site.existing]:
            destruction.append(f"DROP TABLE IF EXISTS {', '.join(dropped)}")
        destruction += [
            f"CREATE TABLE IF NOT EXISTS {sql.path(*s.path)} {bodies[s][0]}" for s in new if s.existing
        ]

        foreign_keys = []
        for site, key, parent in links:
            name = sql.quote(self._constraints.claim(key.name, site.path.name))
            options = (
                key.native_options
                if self.is_kin(site)
                else f"ON UPDATE {key.on_update} ON DELETE {key.on_delete}"
            )
            reference = self.reference(site, key, parent)
            add = f"ALTER TABLE {sql.path(*site.path)} ADD CONSTRAINT {name} {reference} {options}"
            foreign_keys.append(statement(site, f"foreign key {key.name}", add))
        return Layout(
            placements=tuple(placement(site, self._completions[site]) for site in sites),
            creation=((*rehearsal, *fresh, *destruction),),
            undo=tuple(f"DROP TABLE IF EXISTS {sql.path(*site.path)}" for site in new if not site.existing),
            links=tuple(foreign_keys),
        )

    def _table(self, site: Site) -> tuple[str, str]:
        """What follows the table's name, with and without its checks, whose names can exist only once."""
        sql, table, kin = self._session, site.table, self.is_kin(site)
        self.note_the_rest(site)
        lowered = [name.lower() for name in site.columns.values()]
        if alike := [name for name in site.columns.values() if lowered.count(name.lower()) > 1]:
            raise Refused(
                f"The columns {' and '.join(alike[:2])} of {site.extract.label} have the same name in MySQL.",
                remedy="Select only one of them, or rename one in a query.",
            )
        counter = self._counter(site)
        items = [self._column(site, column, counts=column is counter) for column in table.columns]
        alter = f"ALTER TABLE {sql.path(*site.path)}"
        names = Names(sql, ["PRIMARY"])
        indexes = {index: self._index(site, index, names) for index in self.indexes(site, table)}
        if table.primary_key:  # InnoDB stores the rows in it.
            items.append(self._index(site, table.primary_key, names) or "")
        if counter and table.key[:1] != (counter.name,):
            leading = next(
                (i for i, text in indexes.items() if text and i.columns[:1] == (counter.name,)), None
            )
            counted = site.columns[counter.name]
            own = f"KEY {sql.quote(names.claim(counted))} ({sql.quote(counted)})"
            items.append(indexes.pop(leading) or "" if leading else own)
        self._completions[site] += [
            statement(site, f"index {i.name}", f"{alter} ADD {text}") for i, text in indexes.items() if text
        ]

        checks = []
        for check, condition in self.checks(site, table):
            name = sql.quote(self._constraints.claim(check.name, site.path.name))
            item = f"CONSTRAINT {name} CHECK ({condition})"
            if self.is_native(site) and check.validated:
                # The rows are known to pass, and adding it later copies the table.
                checks.append(item)
            else:
                unenforced = "" if check.validated or not self.is_native(site) else " NOT ENFORCED"
                self._completions[site].append(
                    statement(site, f"check {check.name}", f"{alter} ADD {item}{unenforced}")
                )

        options = ["ENGINE=InnoDB", f"COLLATE={self._collation(table.collation if kin else '')}"]
        if table.comment:
            options.append(f"COMMENT={sql.literal(self._comment(site, 'comment', table.comment, 2048))}")
        if self.is_native(site) and table.transactional:
            options.append(table.native_options)
        elif kin and not table.transactional and not table.is_view:
            site.change("storage engine", "becomes InnoDB, without which a load cannot resume safely")
        if table.partition_by and kin:
            options.append(re.sub(r" ENGINE = \w+", "", table.partition_by.text))
        return (
            f"({', '.join(items + checks)}) {' '.join(options)}",
            f"({', '.join(items)}) {' '.join(options)}",
        )

    def _counter(self, site: Site) -> Column | None:
        """The one column that can be AUTO_INCREMENT."""
        numbered = sorted(
            (c for c in site.table.columns if c.sequence), key=lambda c: c.name not in site.table.key
        )
        fitting = (
            c
            for c in numbered
            if c.sequence and c.sequence.increment == 1 and c.type.kind is Kind.INTEGER and not c.nullable
        )
        counter = next(iter(numbered) if self.is_kin(site) else fitting, None)
        for column in numbered:
            if column is not counter:
                why = "a table has one AUTO_INCREMENT, on a NOT NULL integer, in steps of 1"
                site.leave_out(f"sequence of column {column.name}", why)
        return counter

    def _collation(self, wanted: str) -> str:
        return wanted if wanted in self._collations else self._exact_collation

    def _type(self, site: Site, column: Column) -> str:
        if not self.is_kin(site):
            return self._sizing.types[site, column.name]
        foreign = not self.is_native(site) and base_name(column.native_type) in ONLY_IN_ONE_DIALECT
        if foreign and column.type.kind is Kind.OTHER:
            return "varchar(45)"  # An address.
        return spelling(column.type, self._session) if foreign else column.native_type

    def _column(self, site: Site, column: Column, *, counts: bool) -> str:
        sql, kin, native_type = self._session, self.is_kin(site), self._type(site, column)
        name, subject = sql.quote(site.columns[column.name]), f"column {column.name}"
        words = [name, native_type]
        if base_name(native_type) in _TEXTUAL:
            # PostgreSQL's char(n) ignores trailing spaces, as utf8mb4_bin does.
            wanted = column.collation if kin else "utf8mb4_bin" if column.type.fixed else ""
            words.append(f"COLLATE {self._collation(wanted)}")
            if kin and wanted and wanted not in self._collations:
                site.change(
                    subject, f"gets the collation {self._exact_collation}, as the target has no {wanted}"
                )
        if formula := self.formula(site, column):
            words.append(f"GENERATED ALWAYS AS ({formula}) {'STORED' if column.stored else 'VIRTUAL'}")
        nullability = len(words)
        if not (formula and sql.is_mariadb):
            words.append("NULL" if column.nullable else "NOT NULL")
        if counts:
            words.append("AUTO_INCREMENT")
        elif not formula and (default := self.expression(site, f"default of {subject}", column.default)):
            bracketed = base_name(native_type) in _NEEDS_BRACKETS and not self.is_native(site)
            words.append(f"DEFAULT ({default})" if bracketed else f"DEFAULT {default}")
        if update := self.expression(site, f"ON UPDATE of {subject}", column.on_update):
            words.append(f"ON UPDATE {update}")
        if self.is_native(site):
            words.append(column.native_options)
        elif kin and column.native_options:
            site.leave_out(f"option {column.native_options} of {subject}", "the target has no such option")
        if column.comment:
            words.append(
                f"COMMENT {sql.literal(self._comment(site, f'comment on {subject}', column.comment, 1024))}"
            )
        if not formula and self._may_be_nulled(site, column):
            # This session would turn a NULL into a zero, where a strict one refuses.
            tighten = f"ALTER TABLE {sql.path(*site.path)} MODIFY {' '.join(words)}"
            unless = f"SELECT 1 FROM {sql.path(*site.path)} WHERE {name} IS NULL LIMIT 1"
            self._completions[site].append(
                statement(site, f"NOT NULL of {subject}", tighten).but(unless=unless)
            )
            words[nullability] = "NULL"
        return " ".join(words)

    def _may_be_nulled(self, site: Site, column: Column) -> bool:
        """Whether NOT NULL must wait for the rows. Adding it rebuilds the table, so this is rare."""
        if column.nullable or column.name in site.table.key or self.is_kin(site):
            return False
        risky = column.type.kind in (Kind.DECIMAL, Kind.FLOAT, Kind.JSON, Kind.ARRAY, *MOMENTS)
        return risky and self.plan.on_bad_value == "null"

    def _comment(self, site: Site, subject: str, text: str, most: int) -> str:
        if len(text) > most or any(ord(letter) > 0xFFFF for letter in text):
            site.change(subject, f"keeps what MySQL can: {most} characters of the basic plane")
        return text[:most]

    def indexes(self, site: Site, table: Table) -> Iterator[Index]:
        if self.is_kin(site):  # The target will refuse those that only the other dialect has.
            return iter(table.indexes if self.plan.structure.indexes else ())
        return super().indexes(site, table)

    def _index(self, site: Site, index: Index, names: Names) -> str | None:
        sql, is_key = self._session, index is site.table.primary_key
        if self.is_kin(site):
            names.claim(index.name)
            return index.native
        if any(self._type(site, site.table.column(name)) == "json" for name in index.columns):
            site.leave_out(f"index {index.name}", "MySQL cannot index a JSON column")
            return None
        prefixes = self._sizing.prefixes(site, index)
        if index.unique and any(prefixes):
            site.change(
                f"index {index.name}", "can compare only the start of long values, and so may refuse more"
            )
        parts = ", ".join(
            sql.quote(site.columns[name]) + (f"({prefix})" if prefix else "") + " DESC" * part.descending
            for name, part, prefix in zip(index.columns, index.parts, prefixes, strict=True)
        )
        if is_key:
            return f"PRIMARY KEY ({parts})"
        comment = f" COMMENT {sql.literal(index.comment[:1024])}" if index.comment else ""
        return f"{'UNIQUE ' * index.unique}KEY {sql.quote(names.claim(index.name))} ({parts}){comment}"

    def keeps_partitions(self, site: Site) -> bool:
        return self.is_kin(site)

    def spell(self, site: Site, term: Term, args: list[str]) -> str | None:
        match term.op:
            case "column":
                return self._session.quote(site.columns[term.value])
            case "text":
                return self._session.literal(term.value)
            case "bits":
                return f"b'{term.value}'"
            case "bytes":
                return f"X'{term.value}'"
            case "concat":
                return f"CONCAT({', '.join(args)})"
            case "uuid":
                return "(UUID())"
        return None

    @asynccontextmanager
    async def exclusively(self) -> AsyncIterator[None]:
        lock = "CONCAT('headrace ', LEFT(SHA2(DATABASE(), 256), 40))"
        if not await self._session.scalar(f"SELECT GET_LOCK({lock}, 10)"):
            raise Interrupted("Another load is holding the target's progress table.")
        try:
            yield
        finally:
            with suppress(HeadraceError):
                await self._session.execute(f"DO RELEASE_LOCK({lock})")

    async def settle(
        self, label: str, source: Table, placement: Placement, now: Table, notify: Notify
    ) -> None:
        sql = self._session
        for column, name in zip(source.columns, placement.columns, strict=True):
            ours, theirs = column.sequence, now.column(name).sequence
            subject = f"sequence value of column {column.name}"
            if ours and theirs and ours.next_value is None:
                await notify(Note.left_out(label, subject, UNREADABLE_SEQUENCE))
            elif ours and theirs and (ours.next_value or 0) > (theirs.next_value or 0):
                async with unless_denied(label, subject, notify):
                    await sql.execute(f"ALTER TABLE {sql.rows_of(now)} AUTO_INCREMENT = {ours.next_value}")
        # The server has checked none of these.
        for key in now.foreign_keys:
            async with unless_denied(label, f"check of foreign key {key.name}", notify):
                if orphans := await count_orphans(sql, now, key):
                    message = (
                        f"{orphans} rows of {label} have no parent in {key.parent},"
                        f" against foreign key {key.name}."
                    )
                    await notify(
                        Note(kind="warning", table=label, subject=f"foreign key {key.name}", message=message)
                    )
