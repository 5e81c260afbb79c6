"""The DDL for a PostgreSQL target."""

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
from headrace.connectors.database.catalog import Path, path_of
from headrace.connectors.database.sites import Names, Site, path_for, shortened
from headrace.connectors.postgres import checking
from headrace.connectors.postgres.needs import Needs
from headrace.connectors.postgres.reshaping import PostgresReshaper
from headrace.connectors.postgres.sequences import advance
from headrace.connectors.postgres.session import DIALECT, PostgresSession
from headrace.connectors.postgres.types import exported_spelling, spelling
from headrace.connectors.postgres.waves import Waves, add_foreign_key
from headrace.errors import Complain, HeadraceError
from headrace.messages.layout import Adjustment, Layout, Placement, Statement
from headrace.messages.plan import TargetPlan
from headrace.tables import Column, Index, IndexPart, Kind, Note, Table, Term

_PROGRESS_LOCK = 0x4852_0002
# A transaction holds several locks for each table that it makes, and the server has room for a few thousand.
_TABLES_PER_TRANSACTION = 250
_INDEXABLE_CHARACTERS = 670  # A B-tree entry has 2,700 bytes at most.
_THRESHOLDS = ("autovacuum_analyze_threshold", "autovacuum_vacuum_insert_threshold")
_SEARCH_PATH = re.compile(r'^SET search_path = (?:"[^"]*"|, )+(?:; |$)')


class PostgresArchitect(Architect):
    def __init__(self, session: PostgresSession, plan: TargetPlan) -> None:
        super().__init__(session, plan)
        self._session = session
        self._collations: set[str] = set()
        self._constraints: dict[Path, Names] = {}
        self._types: dict[tuple[Site, str], str] = {}

    async def design(self, sites: Sequence[Site], home: str, *, amending: bool = False) -> Layout:
        sql, self._home = self._session, home
        new = _row_types_first([site for site in sites if site.create])
        self.needs = needs = Needs(
            sql, home, replace=self.plan.schema_policy == "drop_and_recreate", grow=amending
        )
        shaped = [*new, *(site for site in sites if site.reshaped)]
        paths = [self._path(site, table) for site in shaped for table in self.family(site)]
        await needs.plan(shaped, paths, self.promised)
        self.preparations += needs.make_way(sites, self.promised)
        if needs.labels:
            self.preparations.append(
                Adjustment(sql=tuple(needs.labels), table="its enum types", subject="new labels")
            )
        await needs.plan_sequences(sites)
        self.notes += needs.notes
        self.note_definitions([site for site in new if not self.is_native(site)])
        for collation in {
            column.collation for site in shaped for column in site.table.columns if self.is_native(site)
        }:
            if collation and (await sql.fetch("SELECT to_regcollation($1)::oid", collation))[0][0]:
                self._collations.add(collation)
        waves = Waves(sql)
        await waves.plan([site for site in sites if site.loads_existing])

        self.creations = {site: list(self._creation(site)) for site in new}
        first = list(waves.drops)
        if replaced := [sql.path(*site.path) for site in new if site.existing]:
            first.append(f"DROP TABLE {', '.join(replaced)}")
        if emptied := [sql.rows_of(site.existing) for site in sites if site.empty and site.existing]:
            first.append(f"TRUNCATE {', '.join(emptied)}")
        self.prerequisites = [*first, *needs.drops, *needs.creation]
        groups = _in_transactions(self.prerequisites, list(self.creations.values()))

        placements = tuple(
            placement(site, list(self._completion(site)) if site.create else (), waves.of.get(site.path, 0))
            for site in sites
        )
        links = [*self._foreign_keys(sites), *waves.links, *needs.completion]
        return Layout(
            placements=placements,
            creation=tuple(map(tuple, groups)),
            undo=tuple(self._undo(new, group) for group in range(len(groups))),
            links=tuple(links),
        )

    def _undo(self, new: list[Site], group: int) -> tuple[str, ...]:
        """A group that fails has made nothing, and a table of one of its names may be someone else's."""
        before = new[max(group - 1, 0) * _TABLES_PER_TRANSACTION : group * _TABLES_PER_TRANSACTION]
        return tuple(f"DROP TABLE {self._session.path(*s.path)}" for s in before[::-1] if not s.existing)

    async def check(
        self, sites: Sequence[Site], layout: Layout | None, progress: Path | None, complain: Complain
    ) -> None:
        await checking.check_rights(self._session, sites, progress, complain)
        await checking.check_extensions(self._session, self.needs.new_extensions, complain)

    def type_given(self, site: Site, column: Column) -> str:
        return self._types[site, column.name]

    def caveats(self, column: Column, native_type: str) -> Iterator[str]:
        return checking.caveats(column, native_type)

    def rerouted(self, statement: Statement) -> Statement:
        sql = self._session
        for path, free in self.needs.displaced.items():
            if path.name == statement.makes:
                text = statement.sql.replace(
                    f"INDEX {sql.path(*path)}", f"INDEX {sql.path(path.namespace, free)}"
                )
                for kind in ("INDEX", "CONSTRAINT"):
                    text = text.replace(f"{kind} {sql.quote(path.name)} ", f"{kind} {sql.quote(free)} ")
                return statement.but(sql=text, makes=free)
        return statement

    def shown(self, statements: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(None, (_SEARCH_PATH.sub("", sql).strip() for sql in statements)))

    def reshaper(self) -> PostgresReshaper:
        return PostgresReshaper(self._session, self)

    async def sequence_moves(self, sites: Sequence[Site], home: str) -> list[Statement]:
        needs = Needs(self._session, home)
        await needs.plan_sequences(sites)
        return needs.completion

    def _path(self, site: Site, table: Table) -> Path:
        return (
            site.path
            if table is site.table
            else path_for(site.source, path_of(table), self._session, self._home)
        )

    def _name(self, site: Site, table: Table) -> str:
        return self._session.path(*self._path(site, table))

    def _creation(self, site: Site) -> Iterator[str]:
        sql, table, name = self._session, site.table, self._name(site, site.table)
        self.note_the_rest(site)
        before: list[str] = []
        after: list[str] = []
        columns = ", ".join(self.column(site, column, before, after) for column in table.columns)
        yield from (self.needs.search_path(site.source), *before)
        yield f"CREATE TABLE {name} ({columns}) {self._options(site, table)}"
        yield from (*after, *self.needs.ownership(site))
        for parent in self.family(site) if self.is_native(site) else ():
            yield from (self.partition(site, parent, part) for part in parent.partitions)
        for part in self.family(site):
            if part.comment:
                yield f"COMMENT ON TABLE {self._name(site, part)} IS {sql.literal(part.comment)}"
        for spared in self._spared(site):
            yield f"ALTER TABLE {spared} SET ({', '.join(f'{each} = {2**31 - 1}' for each in _THRESHOLDS)})"

    def _spared(self, site: Site) -> Iterator[str]:
        """What autovacuum is to leave alone during a load. It would scan in vain, and hold up the keys."""
        is_long_load = site.extract.chunks > 1 and not site.source.followed
        for table in self.family(site) if is_long_load else ():
            if not (self.is_native(site) and (table.partition_by or "autovacuum" in table.native_options)):
                yield self._name(site, table)

    def partition(self, site: Site, parent: Table, part: Table) -> str:
        return (
            f"CREATE TABLE {self._name(site, part)} PARTITION OF {self._name(site, parent)}"
            f" {part.native_bound} {self._options(site, part)}"
        )

    def _options(self, site: Site, table: Table) -> str:
        if not self.is_native(site):
            return ""
        return f"PARTITION BY {table.partition_by.text}" if table.partition_by else table.native_options

    def type_of(self, site: Site, column: Column) -> tuple[str, str]:
        """The type, and its COLLATE clause if it has one."""
        if not self.is_native(site):
            if column.type.kind is Kind.ENUM:
                return self.needs.enum(site, column), ""
            return (site.table.origin == DIALECT and exported_spelling(column)) or spelling(column.type), ""
        collate = f"COLLATE {column.collation}" if column.collation in self._collations else ""
        if column.collation and not collate:
            site.leave_out(f"collation of column {column.name}", f"the target has no {column.collation}")
        return self.needs.native_type(site.source, column), collate

    def column(self, site: Site, column: Column, before: list[str], after: list[str]) -> str:
        sql, native = self._session, self.is_native(site)
        name = sql.quote(site.columns[column.name])
        words = [name, *filter(None, self.type_of(site, column))]
        self._types[site, column.name] = words[1]
        if not column.nullable:
            words.append(column.native_options if native else "NOT NULL")
        if formula := self.formula(site, column):
            virtual = native and not column.stored and sql.version >= 18
            words.append(f"GENERATED ALWAYS AS ({formula}) {'VIRTUAL' if virtual else 'STORED'}")
        elif column.sequence:
            words.append(self.numbering(site, column, before, after))
        elif default := self.expression(site, f"default of column {column.name}", column.default):
            words.append(f"DEFAULT {default}")
        if column.on_update:
            site.leave_out(f"ON UPDATE of column {column.name}", "PostgreSQL needs a trigger for that")
        if column.comment:
            after.append(f"COMMENT ON COLUMN {sql.path(*site.path)}.{name} IS {sql.literal(column.comment)}")
        return " ".join(words)

    def numbering(self, site: Site, column: Column, before: list[str], after: list[str]) -> str:
        sql, sequence, native = self._session, column.sequence, self.is_native(site)
        assert sequence is not None
        options, namespace = sequence.native_options if native else "", site.path.namespace
        if native and sequence.style == "shared":
            shared = sql.path(self.needs.namespace(site.source, sequence.namespace), sequence.name)
            return f"DEFAULT nextval({sql.literal(shared)})"
        wanted = sequence.name if native else f"{site.path.name}_{column.name}_seq"
        name = sql.path(namespace, self.needs.claim(namespace, wanted, site.path.name))
        # An identity column must be an integer, which an unsigned bigint's is not.
        is_integer = column.type.kind is Kind.INTEGER and column.type.signed_bits <= 64
        if is_integer and (sequence.style != "serial" or not native):
            when = "ALWAYS" if native and sequence.style == "identity_always" else "BY DEFAULT"
            if when == "ALWAYS" and site.source.followed:
                when = "BY DEFAULT"
                site.change(f"column {column.name}", "is GENERATED BY DEFAULT, or no update could reach it")
            return f"GENERATED {when} AS IDENTITY (SEQUENCE NAME {name} {options})"
        before.append(f"CREATE SEQUENCE {name} {options}")
        after.append(
            f"ALTER SEQUENCE {name} OWNED BY {sql.path(*site.path)}.{sql.quote(site.columns[column.name])}"
        )
        return f"DEFAULT nextval({sql.literal(name)})"

    def _completion(self, site: Site) -> Iterator[Statement]:
        sql = self._session
        for table in self.family(site):
            start = f"{self.needs.search_path(site.source)}; "
            if table.primary_key:
                name, create = self._index(site, table, table.primary_key)
                yield statement(site, "primary key", start + create, required=True, makes=name)
            for index in self.indexes(site, table):
                if usable := index if self.is_native(site) else _without_prefixes(site, index):
                    name, create = self._index(site, table, usable)
                    yield statement(site, f"index {index.name}", start + create, makes=name)
            alter = f"{start}ALTER TABLE {self._name(site, table)}"
            for check, condition in self.checks(site, table):
                subject = f"check {check.name}"
                if not check.validated and not self.is_native(site):
                    # NOT VALID would refuse new rows that the source takes.
                    site.leave_out(subject, "the source does not enforce it")
                    continue
                name = self._constraint_name(site, table, "check", check.name)
                add = f"{alter} ADD CONSTRAINT {sql.quote(name)} CHECK ({condition})"
                add += "" if check.validated else " NOT VALID"
                if check.comment:
                    add += f"; {self._constraint_comment(site, table, name, check.comment)}"
                yield statement(site, subject, add)
            for each in table.alterations if self.is_native(site) else ():
                if each.column is None or each.column in site.columns:
                    subject = each.subject if table is site.table else f"{each.subject} in {table.name}"
                    yield statement(site, subject, f"{alter} {each.native}")
        for spared in self._spared(site):
            reset = f"ALTER TABLE {spared} RESET ({', '.join(_THRESHOLDS)})"
            yield statement(site, "usual autovacuum", reset)

    def _constraint_name(self, site: Site, table: Table, kind: str, wanted: str) -> str:
        """All kinds of constraint of a table share their names, which in MySQL they do not."""
        sql, path = self._session, self._path(site, table)
        if path not in self._constraints:
            # From 18 on, the server makes NOT NULL a constraint of such a name.
            own = [f"{path.name}_{c.name}_not_null" for c in table.columns if not c.nullable]
            self._constraints[path] = Names(sql, own if sql.version >= 18 else (), keep_case=True)
        name = self._constraints[path].claim(wanted)
        if name != shortened(wanted, sql.name_fits):
            site.change(f"{kind} {wanted}", f"has the name of another constraint, and becomes {name}")
        return name

    def _constraint_comment(self, site: Site, table: Table, name: str, comment: str) -> str:
        sql = self._session
        return (
            f"COMMENT ON CONSTRAINT {sql.quote(name)} ON {self._name(site, table)} IS {sql.literal(comment)}"
        )

    def _index(self, site: Site, table: Table, index: Index) -> tuple[str, str]:
        """Its name, and what builds it."""
        sql, native, path = self._session, self.is_native(site), self._path(site, table)
        is_key = index is table.primary_key
        name = self.needs.claim(
            path.namespace, index.name if native or not is_key else f"{path.name}_pkey", path.name
        )
        if native:
            body, is_constraint = index.native, index.constraint
        elif is_key:
            body, is_constraint = f"PRIMARY KEY ({sql.names(site.columns[c] for c in index.columns)})", True
        else:
            parts = ", ".join(
                self._index_part(site, part) + " DESC" * part.descending for part in index.parts
            )
            body, is_constraint = f"({parts})", False
        if is_constraint:
            name = self._constraint_name(site, table, "key", name)
            create = f"ALTER TABLE {sql.path(*path)} ADD CONSTRAINT {sql.quote(name)} {body}"
        else:
            create = f"CREATE {'UNIQUE ' * index.unique}INDEX {sql.quote(name)} ON {sql.path(*path)} {body}"
        if index.comment:
            create += f"; COMMENT ON INDEX {sql.path(path.namespace, name)} IS {sql.literal(index.comment)}"
        if index.constraint_comment:
            create += f"; {self._constraint_comment(site, table, name, index.constraint_comment)}"
        if index.replica_identity:
            create += f"; ALTER TABLE {sql.path(*path)} REPLICA IDENTITY USING INDEX {sql.quote(name)}"
        return name, create

    def _index_part(self, site: Site, part: IndexPart) -> str:
        name = self._session.quote(site.columns[part.column or ""])
        return f"substr({name}, 1, {part.prefix})" if part.prefix else name

    def _foreign_keys(self, sites: Sequence[Site]) -> Iterator[Statement]:
        sql = self._session
        for site, table, key, parent in self.links(sites):
            options = (
                key.native_options
                if self.is_native(site)
                else f"ON UPDATE {key.on_update} ON DELETE {key.on_delete}"
            )
            name = self._constraint_name(site, table, "foreign key", key.name)
            add = f"ADD CONSTRAINT {sql.quote(name)} {self.reference(site, key, parent)}"
            yield add_foreign_key(
                site.extract.label, key, f"ALTER TABLE {self._name(site, table)} {add} {options}"
            )
            if key.comment:
                comment = self._constraint_comment(site, table, name, key.comment)
                yield statement(site, f"comment on foreign key {key.name}", comment)

    def spell(self, site: Site, term: Term, args: list[str]) -> str | None:
        sql = self._session
        match term.op:
            case "column":
                return sql.quote(site.columns[term.value])
            case "text":
                return sql.literal(term.value)
            case "bits":
                return f"B'{term.value}'"
            case "bytes":
                return f"'\\x{term.value}'"
            case "concat":
                return f"({' || '.join(args)})"
            case "uuid":
                return "gen_random_uuid()"
            case "+" | "-" | "*":  # Other engines widen their integers; PostgreSQL would overflow.
                return f"(({args[0]})::numeric {term.op} {args[1]})"
        return None

    def sends_verbatim(self, source: Table, pairs: Sequence[tuple[Column, Column]]) -> bool:
        alike = all(a.verbatim and (a.base_type, a.type) == (b.base_type, b.type) for a, b in pairs)
        return (
            source.dialect == DIALECT
            and self._session.driver.get_settings().server_encoding == "UTF8"
            and alike
        )

    @asynccontextmanager
    async def exclusively(self) -> AsyncIterator[None]:
        await self._session.execute(f"SELECT pg_advisory_lock({_PROGRESS_LOCK})")
        try:
            yield
        finally:
            with suppress(HeadraceError):
                await self._session.execute(f"SELECT pg_advisory_unlock({_PROGRESS_LOCK})")

    def may_have_to_settle(self, source: Table) -> bool:
        return any(column.sequence for column in source.columns)

    async def settle(
        self, label: str, source: Table, placement: Placement, now: Table, notify: Notify
    ) -> None:
        sql = self._session
        for column, name in zip(source.columns, placement.columns, strict=True):
            sequence = now.column(name).sequence
            if sequence is None or now.column(name).type.kind not in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT):
                continue
            furthest = max if sequence.increment > 0 else min
            last = await sql.scalar(f"SELECT {furthest.__name__}({sql.quote(name)}) FROM {sql.rows_of(now)}")
            wanted = [] if last is None else [int(last) + sequence.increment]
            subject = f"sequence value of column {column.name}"
            if column.sequence and column.sequence.next_value is None:
                await notify(Note.left_out(label, subject, UNREADABLE_SEQUENCE))
            elif column.sequence and column.sequence.next_value is not None:
                wanted.append(column.sequence.next_value)
            async with unless_denied(label, subject, notify):
                if wanted:
                    await sql.execute(
                        advance(sql, sql.path(sequence.namespace, sequence.name), furthest(wanted))
                    )


def _row_types_first(sites: Sequence[Site]) -> list[Site]:
    """A table that is the type of a column must be there for it, in the rehearsal too."""
    types = {column.base_type.rpartition("(")[0] for site in sites for column in site.table.columns}
    return sorted(sites, key=lambda site: site.table.name not in types)


def _in_transactions(first: list[str], tables: list[list[str]]) -> list[list[str]]:
    """What `first` does, such as dropping, has no undo. So its transaction rehearses the others."""
    groups = [
        [sql for table in tables[at : at + _TABLES_PER_TRANSACTION] for sql in table]
        for at in range(0, len(tables) or 1, _TABLES_PER_TRANSACTION)
    ]
    opening, later = [*first, *groups[0]], groups[1:]
    for group in later if first else ():
        # Rolling back gives up the group's locks too.
        opening += ["SAVEPOINT rehearsal", *group, "ROLLBACK TO rehearsal", "RELEASE rehearsal"]
    return [opening, *later]


def _without_prefixes(site: Site, index: Index) -> Index | None:
    """A unique index keeps its meaning through `substr`. Another is of use only on whole values."""
    cut = [site.table.column(part.column).type for part in index.parts if part.column and part.prefix]
    if index.unique or not cut:
        return index
    if all(of.length for of in cut) and sum(of.length or 0 for of in cut) <= _INDEXABLE_CHARACTERS:
        return index.but(parts=tuple(part.but(prefix=None) for part in index.parts))
    site.leave_out(f"index {index.name}", "it is on the start of values that are too long for a B-tree")
    return None
