"""Plans the schemas, extensions, types and sequences that new tables need in a target."""

import re
from collections.abc import Collection, Iterator, Sequence

from headrace.connectors.database.architect import statement
from headrace.connectors.database.catalog import Path, path_of
from headrace.connectors.database.definitions import needed_by
from headrace.connectors.database.sites import Names, Site, namespace_for
from headrace.connectors.postgres.catalog import PostgresCatalog
from headrace.connectors.postgres.definitions import add_labels, enum_body, fits_enum, labels_in
from headrace.connectors.postgres.sequences import advance
from headrace.connectors.postgres.session import DIALECT, PostgresSession
from headrace.errors import Refused
from headrace.messages.layout import Adjustment, Statement
from headrace.messages.survey import SourceSurvey
from headrace.tables import Column, Definition, Note

# Each name in the schemas $1, and the table that it would go with if that were dropped.
_NAMES = """
SELECT n.nspname, c.relname, o.relname
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
LATERAL (SELECT coalesce(
    (SELECT indrelid FROM pg_index WHERE indexrelid = c.oid),
    (SELECT min(refobjid) FROM pg_depend WHERE c.relkind = 'S' AND classid = 'pg_class'::regclass
       AND objid = c.oid AND deptype IN ('a', 'i')),
    c.oid) AS oid) t
JOIN pg_class o ON o.oid = coalesce(pg_partition_root(t.oid), t.oid)
WHERE n.nspname = ANY($1::text[])
"""

# Each sequence in the schemas $1, and whether we may move it.
_SEQUENCES = """
SELECT n.nspname, c.relname, has_schema_privilege(n.oid, 'USAGE')
    AND has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'UPDATE')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind = 'S' AND n.nspname = ANY($1::text[])
"""


class Needs:
    def __init__(
        self, session: PostgresSession, home: str, *, replace: bool = False, grow: bool = False
    ) -> None:
        """A type that the target has in another form is refused, unless we let it `grow` or `replace` it."""
        self._grow = grow
        self._sql, self._home, self._replace = session, home, replace
        self._catalog = PostgresCatalog(session)
        self._extensions: dict[str, str] = {}
        self._existing: dict[Path, Definition] = {}
        self._planned: dict[Path, str] = {}
        self._names: dict[str, Names] = {}
        self._owners: dict[Path, Path] = {}
        self.displaced: dict[Path, str] = {}  # The new names of indexes that give way to tables.
        self.drops: list[str] = []
        self.labels: list[str] = []  # They count only once they are committed.
        self.creation: list[str] = []
        self.new_extensions: list[str] = []
        self.completion: list[Statement] = []
        self.notes: list[Note] = []
        self._new_sequences: set[Path] = set()
        self._redefinable: set[Path] = set()  # The types of tables that are made anew.
        self._redefined: list[str] = []

    def namespace(self, source: SourceSurvey, namespace: str) -> str:
        """Where a definition goes. The source's SQL spells out every schema but one, so only that moves."""
        moves = namespace == source.namespace
        return namespace_for(source, namespace, self._sql, self._home) if moves else namespace

    def native_type(self, source: SourceSurvey, column: Column) -> str:
        """The search path finds an extension's type, in whichever schema the target has that."""
        spelt = column.native_type
        for each in source.definitions:
            if each.kind == "extension" and self._extensions.get(each.name) != each.namespace:
                schema = f"{re.escape(each.namespace)}|{re.escape(self._sql.quote(each.namespace))}"
                if found := re.fullmatch(rf"(?:{schema})\.((\w+).*)", spelt):
                    is_copied = Path(each.namespace, found[2]) in self._planned.keys() | self._existing.keys()
                    return spelt if is_copied else found[1]
        return spelt

    def search_path(self, source: SourceSurvey) -> str:
        """Under this, the source's unqualified names mean their copies."""
        home = self.namespace(source, source.namespace)
        return f"SET search_path = {self._sql.names([home, *self._extensions.values()])}"

    def claim(self, namespace: str, name: str, owner: str = "") -> str:
        return self._names[namespace].claim(name, owner)

    def _definitions(self, sites: Sequence[Site]) -> list[tuple[Site, Path, Definition]]:
        """Those of the sites' PostgreSQL sources, each with one of its source's sites and its new path."""
        native = {id(site.source): site for site in sites if site.table.dialect == DIALECT}.values()
        return [
            (site, Path(self.namespace(site.source, each.namespace), each.name), each)
            for site in native
            for each in site.source.definitions
        ]

    async def plan(self, sites: Sequence[Site], tables: Sequence[Path], promised: Collection[str]) -> None:
        """`sites` are those to create or reshape, and `tables` all of them with their partitions."""
        sql = self._sql
        wanted = self._definitions(sites)
        paths = [*tables, *(path for _, path, _ in wanted)]
        namespaces = sorted({path.namespace for path in paths})
        present = {each.name for each in await self._catalog.namespaces()} | {self._home}
        self.creation += [f"CREATE SCHEMA {sql.quote(name)}" for name in namespaces if name not in present]
        self._extensions = dict(
            await sql.fetch(
                "SELECT extname, nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace"
            )
        )
        self._extensions.pop("plpgsql", None)

        dropped = {path_of(site.existing) for site in sites if site.create and site.existing}
        self._owners = staying = {
            Path(n, name): Path(n, owner)
            for n, name, owner in await sql.fetch(_NAMES, namespaces)
            if (n, owner) not in dropped
        }
        for namespace in namespaces:
            self._names[namespace] = Names(
                sql, [*promised, *(p.name for p in (*staying, *paths) if p.namespace == namespace)]
            )
            await self._catalog.enter(namespace)
            found = await self._catalog.definitions([], whole=namespace)
            self._existing |= {Path(each.namespace, each.name): each for each in found}

        for _, path, each in wanted:
            if each.kind == "extension" and each.name not in self._extensions:
                self._extensions[each.name] = path.namespace
                self.new_extensions.append(each.name)
                self.creation.append(
                    f"CREATE EXTENSION {sql.quote(each.name)} SCHEMA {sql.quote(path.namespace)}"
                )
        renewed = (site for site in sites if site.create and site.existing)
        self._redefinable = {
            Path(self.namespace(site.source, each.namespace), each.name)
            for site in renewed
            for each in needed_by(site.table.columns, site.source)
        }
        taken = set(staying)
        for site, path, each in wanted:
            if each.kind == "sequence" and path not in taken:
                taken.add(path)
                self._new_sequences.add(path)
                self.creation += [
                    f"CREATE SEQUENCE IF NOT EXISTS {sql.path(*path)} {each.native}",
                    *self._comment(path, each),
                ]
            elif each.kind in ("type", "domain") and (create := self._type(path, each.kind, each.native)):
                self.creation += [self.search_path(site.source), *create, *self._comment(path, each)]
                self.notes += each.notes

    def make_way(self, sites: Sequence[Site], promised: Collection[str]) -> Iterator[Adjustment]:
        """Follows `plan`. Tables share their names with indexes, which MySQL names after a column."""
        followed = {site.path for site in sites if not site.create} if self._grow else set()
        for site in sites:
            owner, name = self._owners.get(site.path, site.path), site.path.name
            is_there = owner != site.path
            if not site.create or site.existing or not (is_there or name in promised):
                continue
            if is_there and owner not in followed:
                raise Refused(
                    f"In the target, an index or sequence of {owner.name} has the name of the table {name}.",
                    remedy="Rename that, or give the table another name.",
                )
            free = self.displaced[site.path] = self.claim(owner.namespace, name, owner.name * is_there)
            site.change("name", f"is that of another table's index or sequence, which becomes {free}")
            if is_there:
                rename = f"ALTER TABLE {self._sql.path(*site.path)} RENAME TO {self._sql.quote(free)}"
                yield Adjustment(sql=(rename,), table=site.extract.label, subject="name")

    def _comment(self, path: Path, each: Definition) -> list[str]:
        on = f"{each.kind.upper()} {self._sql.path(*path)}"
        return [f"COMMENT ON {on} IS {self._sql.literal(each.comment)}"] if each.comment else []

    async def plan_sequences(self, sites: Sequence[Site]) -> None:
        """Follows `plan`. Sequences that stand alone move on, whether or not any of `sites` is new."""
        sql = self._sql
        wanted = [
            (site, path, each) for site, path, each in self._definitions(sites) if each.kind == "sequence"
        ]
        found = await sql.fetch(_SEQUENCES, list({path.namespace for _, path, _ in wanted})) if wanted else []
        movable = {Path(namespace, name): granted for namespace, name, granted in found}
        movable |= dict.fromkeys(self._new_sequences, True)
        for site, path, each in wanted:
            name, subject = sql.path(*path), f"value of sequence {path.name}"
            if each.next_value is not None and movable.get(path):
                self.completion.append(statement(site, subject, advance(sql, name, each.next_value)))
            elif path not in movable:
                if not each.used:
                    self.notes.append(
                        Note.left_out("", f"sequence {path.name}", "the target has none of that name")
                    )
            elif each.next_value is not None:
                why = f"that takes GRANT SELECT, UPDATE ON {name} TO {sql.user}"
                self.notes.append(Note.left_out("", subject, why))
            elif not each.used:
                self.notes.append(Note.left_out("", subject, "the source's user may not read it"))

    def ownership(self, site: Site) -> list[str]:
        """Ties to a new table the new sequences that belong to its columns without numbering them."""
        sql, statements = self._sql, []
        for each in site.source.definitions:
            if each.owner and (each.namespace, each.owner[0]) == (site.table.namespace, site.table.name):
                path = Path(self.namespace(site.source, each.namespace), each.name)
                if path in self._new_sequences and path.namespace == site.path.namespace:
                    column = f"{sql.path(*site.path)}.{sql.quote(site.columns[each.owner[1]])}"
                    statements.append(f"ALTER SEQUENCE {sql.path(*path)} OWNED BY {column}")
        return statements

    def _type(self, path: Path, kind: str, native: str) -> list[str]:
        existing, name = self._existing.get(path), self._sql.path(*path)
        if (
            self._grow
            and existing
            and path in self._redefinable
            and not native.startswith(("AS ENUM", "AS RANGE"))
        ):
            if existing.native != native or any(part in native for part in self._redefined):
                return self._redefine(path, kind, native)
            return []
        if self._planned.get(path, existing and existing.native) == native:
            return []
        if existing and self._grow:
            present, wanted = labels_in(existing.native), labels_in(native)
            if present is not None and wanted is not None:
                self.labels += add_labels(self._sql, name, present, wanted)
            else:
                message = f"The source's {kind} {path.name} is not as the target's, which stays as it is."
                self.notes.append(Note(kind="warning", subject=f"{kind} {path.name}", message=message))
            return []
        if path in self._planned or (existing and not self._replace):
            raise Refused(
                f"The target has, or is to get, another {kind} named {path.name}.",
                remedy="Drop or rename it, choose another schema, or use the schemaPolicy drop_and_recreate.",
            )
        if existing:
            self.drops.insert(0, f"DROP TYPE {name}")
        self._planned[path] = native
        return [f"CREATE {kind.upper()} {name} {native}"]

    def _redefine(self, path: Path, kind: str, native: str) -> list[str]:
        """Whatever else has the old type keeps it, under another name."""
        sql, name = self._sql, self._sql.path(*path)
        while (
            Path(path.namespace, aside := self.claim(path.namespace, f"{path.name}_kept")) in self._existing
        ):
            continue
        block = (
            f"BEGIN DROP TYPE {name}; EXCEPTION WHEN dependent_objects_still_exist"
            f" THEN ALTER TYPE {name} RENAME TO {sql.quote(aside)}; END"
        )
        self.drops.insert(0, f"DO {sql.literal(block)}")
        self._redefined.append(path.name)
        return [f"CREATE {kind.upper()} {name} {native}"]

    def enum(self, site: Site, column: Column) -> str:
        """The type for another engine's enum column."""
        labels = column.type.labels
        if not fits_enum(self._sql, labels):
            site.change(f"column {column.name}", "becomes text, as an enum type cannot have its labels")
            return "text"
        namespace, body = site.path.namespace, enum_body(self._sql, labels)
        while True:
            path = Path(namespace, self.claim(namespace, f"{site.path.name}_{column.name}_enum"))
            if not (self._grow and path in self._existing and self._existing[path].native != body):
                break
        self.creation += self._type(path, "type", body)
        return self._sql.path(*path)
