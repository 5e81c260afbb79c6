"""The DDL for a MySQL or MariaDB target."""

import hashlib
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

from headrace.connectors.contract import Notify
from headrace.connectors.database.architect import Architect, placement, statement, unless_denied
from headrace.connectors.database.browser import count_orphans
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.sites import Names, Site
from headrace.connectors.mysql import checking, counters, grants, losses
from headrace.connectors.mysql.columns import Columns, collations_of, fitted_comment, is_kin
from headrace.connectors.mysql.loader import LOCAL_INFILE_OFF
from headrace.connectors.mysql.reshaping import MySQLReshaper
from headrace.connectors.mysql.session import MySQLSession
from headrace.connectors.mysql.sizing import Sizing
from headrace.errors import Complain, HeadraceError, Interrupted, Refused
from headrace.messages.layout import Layout, Placement, Statement
from headrace.messages.plan import TargetPlan
from headrace.tables import Column, ForeignKey, Index, Note, Table, Term


class MySQLArchitect(Architect):
    progress_options = "ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
    holds_zero_dates = True

    def __init__(self, session: MySQLSession, plan: TargetPlan) -> None:
        super().__init__(session, plan)
        self._session = session

    async def design(self, sites: Sequence[Site], home: str, *, amending: bool = False) -> Layout:
        sql, new = self._session, [site for site in sites if site.create]
        links = [(site, key, parent) for site, _, key, parent in self.links(sites)]
        page_bytes = await sql.scalar("SELECT @@innodb_page_size")
        # A new column must suit the keys of the tables that are there.
        sized = [site for site in (sites if amending else new) if not is_kin(site)]
        every = [(site, key, parent) for site, _, key, parent in self.links(sites, every=True)]
        self._sizing = Sizing(sql, sized, every if amending else links, page_bytes)
        sequences = counters.SequenceCopies(sql)
        await sequences.plan([site for site in sites if self.is_native(site)], home)
        self.notes += sequences.notes
        self.columns = Columns(self, sql, self._sizing, await collations_of(sql), sequences)
        # The names of foreign keys and checks are unique within a database.
        replaced = {site.existing.name for site in new if site.existing}
        taken = await sql.fetch(
            "SELECT CONSTRAINT_NAME, TABLE_NAME FROM information_schema.TABLE_CONSTRAINTS"
            " WHERE CONSTRAINT_SCHEMA = DATABASE() AND CONSTRAINT_TYPE IN ('FOREIGN KEY', 'CHECK')"
        )
        self._constraints = Names(
            sql, self.promised | {name for name, table in taken if table not in replaced}
        )
        self.note_definitions([site for site in new if not self.is_native(site)])
        self._index_names = {site: Names(sql, ["PRIMARY"]) for site in sites}
        self._completions: dict[Site, list[Statement]] = {site: [] for site in sites}
        bodies = {site: self._table(site) for site in new}

        # Each statement commits by itself. So whatever could be refused comes before anything is destroyed.
        scratch = sql.path(
            home,
            "_headrace_"
            + hashlib.sha256(str(sorted(site.path.name for site in new)).encode()).hexdigest()[:12],
        )
        self.creations = {s: [f"CREATE TABLE IF NOT EXISTS {sql.path(*s.path)} {bodies[s][0]}"] for s in new}
        fresh = [self.creations[site][0] for site in new if not site.existing]
        rehearsal = [
            step
            for site in new
            if site.existing
            for step in (f"CREATE TABLE IF NOT EXISTS {scratch} {bodies[site][1]}", f"DROP TABLE {scratch}")
        ]
        destruction = [f"TRUNCATE TABLE {sql.path(*site.path)}" for site in sites if site.empty]
        if dropped := [sql.path(*site.path) for site in new if site.existing]:
            destruction.append(f"DROP TABLE IF EXISTS {', '.join(dropped)}")
        self.prerequisites = [*sequences.creation, *destruction]
        destruction += [self.creations[site][0] for site in new if site.existing]

        foreign_keys = [self._foreign_key(*link) for link in links]
        for site in new:
            if site.existing:
                alter = bool(self._completions[site]) or any(site is child for child, _, _ in links)
                await grants.require_replaceable(sql, site, scratch, alter=alter)
        vacant = tuple(site.path for site in new if not site.existing)
        undo = [f"DROP TABLE IF EXISTS {sql.path(*path)}" for path in vacant]
        return Layout(
            placements=tuple(placement(site, self._completions[site]) for site in sites),
            creation=((*sequences.creation, *rehearsal, *fresh, *destruction),),
            undo=((*undo, *sequences.undo),),
            vacant=vacant,
            links=(*foreign_keys, *sequences.completion),
        )

    async def check(
        self, sites: Sequence[Site], layout: Layout | None, progress: Path | None, complain: Complain
    ) -> None:
        await checking.check_rights(self._session, sites, layout, progress, complain)
        if not self._session.has_local_infile:
            self.notes.append(LOCAL_INFILE_OFF)

    def type_given(self, site: Site, column: Column) -> str:
        return self.columns.type_of(site, column)

    def caveats(self, column: Column, native_type: str) -> Iterator[str]:
        return checking.caveats(column, native_type)

    def reshaper(self) -> MySQLReshaper:
        return MySQLReshaper(self._session, self)

    async def sequence_moves(self, sites: Sequence[Site], home: str) -> list[Statement]:
        sequences = counters.SequenceCopies(self._session)
        await sequences.plan([site for site in sites if self.is_native(site)], home)
        return sequences.completion

    def _foreign_key(self, site: Site, key: ForeignKey, parent: Site) -> Statement:
        sql, kin = self._session, is_kin(site)
        name = self._constraints.claim(key.name, site.path.name)
        # The server may build an index of the key's name. Among kin, the source has shown that it can.
        while not (kin and name == key.name) and self._index_names[site].claim(name) != name:
            name = self._constraints.claim(key.name, site.path.name)
        options = key.native_options if kin else losses.foreign_key_options(site, key)
        constraint = f"CONSTRAINT {sql.quote(name)} {self.reference(site, key, parent)} {options}"
        return statement(
            site,
            f"foreign key {key.name}",
            f"ALTER TABLE {sql.path(*site.path)} ADD {constraint}",
            makes=name,
        )

    def _table(self, site: Site) -> tuple[str, str]:
        """What follows the table's name, with and without its checks, whose names can exist only once."""
        sql, table, kin = self._session, site.table, is_kin(site)
        self.note_the_rest(site)
        lowered = [name.lower() for name in site.columns.values()]
        if alike := [name for name in site.columns.values() if lowered.count(name.lower()) > 1]:
            raise Refused(
                f"The columns {' and '.join(alike[:2])} of {site.extract.label} have the same name in MySQL.",
                remedy="Select only one of them, or rename one in a query.",
            )
        counter = counters.auto_increment(site, kin=kin, native=self.is_native(site))
        items = [
            self.columns.definition(site, column, self._completions[site], counts=column is counter)
            for column in table.columns
        ]
        alter = f"ALTER TABLE {sql.path(*site.path)}"
        names = self._index_names[site]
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
            name = self._constraints.claim(check.name, site.path.name)
            item = f"CONSTRAINT {sql.quote(name)} CHECK ({condition})"
            if self.is_native(site) and check.validated:
                # The rows are known to pass, and adding it later copies the table.
                checks.append(item)
            else:
                unenforced = "" if check.validated or not self.is_native(site) else " NOT ENFORCED"
                self._completions[site].append(
                    statement(site, f"check {check.name}", f"{alter} ADD {item}{unenforced}", makes=name)
                )

        options = ["ENGINE=InnoDB", f"COLLATE={self.columns.collation(table.collation if kin else '')}"]
        if table.comment:
            options.append(f"COMMENT={sql.literal(fitted_comment(site, 'comment', table.comment, 2048))}")
        if self.is_native(site) and table.transactional:
            options.append(table.native_options)
        elif kin and not table.transactional and not table.is_view:
            site.change("storage engine", "becomes InnoDB, without which a load cannot resume safely")
        if table.partition_by and self.keeps_partitions(site):
            options.append(re.sub(r" ENGINE = \w+", "", table.partition_by.text))
        return (
            f"({', '.join(items + checks)}) {' '.join(options)}",
            f"({', '.join(items)}) {' '.join(options)}",
        )

    def indexes(self, site: Site, table: Table) -> Iterator[Index]:
        if is_kin(site):  # The target will refuse those that only the other dialect has.
            return iter(table.indexes if self.plan.structure.indexes else ())
        return super().indexes(site, table)

    def _index(self, site: Site, index: Index, names: Names) -> str | None:
        sql, is_key = self._session, index is site.table.primary_key
        if is_kin(site):
            if is_key:
                _require_bounded(site, index)
            names.claim(index.name)
            return index.native
        if any(self.columns.type_of(site, site.table.column(name)) == "json" for name in index.columns):
            site.leave_out(f"index {index.name}", "MySQL cannot index a JSON column")
            return None
        losses.note_index(site, index)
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
        # The rows of a partition that the source adds later would have no place.
        return is_kin(site) and not site.source.followed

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
            await counters.move_on(sql, label, column, now.column(name), now, notify)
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


def _require_bounded(site: Site, key: Index) -> None:
    """Only a rule can give a MySQL table such a key."""
    for part in key.parts:
        column = site.table.column(part.column) if part.column and not part.prefix else None
        if column and column.base_type in ("longtext", "json"):
            raise Refused(
                f"The column {column.name} of {site.extract.label} is part of the key, which in MySQL cannot"
                f" be {column.base_type.removeprefix('long')}.",
                remedy="In its rule, give it a type with a length, such as varchar(255).",
            )
