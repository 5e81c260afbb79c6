"""Plans the schemas, extensions, types and sequences that new tables need in a target."""

from collections.abc import Sequence

from headrace.connectors.database.architect import statement
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.sites import Names, Site, namespace_for
from headrace.connectors.postgres.catalog import PostgresCatalog
from headrace.connectors.postgres.definitions import enum_body
from headrace.connectors.postgres.sequences import advance
from headrace.connectors.postgres.session import DIALECT, PostgresSession
from headrace.errors import Refused
from headrace.messages.layout import Statement
from headrace.messages.survey import SourceSurvey
from headrace.tables import Column, Definition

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
WHERE n.nspname = ANY($1)
"""


class Needs:
    def __init__(self, session: PostgresSession, home: str, *, replace: bool) -> None:
        self._sql, self._home, self._replace = session, home, replace
        self._catalog = PostgresCatalog(session)
        self._extensions: dict[str, str] = {}
        self._existing: dict[Path, Definition] = {}
        self._planned: dict[Path, str] = {}
        self._names: dict[str, Names] = {}
        self.drops: list[str] = []
        self.creation: list[str] = []
        self.completion: list[Statement] = []

    def namespace(self, source: SourceSurvey, namespace: str) -> str:
        return namespace_for(source, namespace, self._sql, self._home)

    def search_path(self, source: SourceSurvey) -> str:
        """Under this, the source's unqualified names mean their copies."""
        home = self.namespace(source, source.namespace)
        return f"SET search_path = {self._sql.names([home, *self._extensions.values()])}"

    def claim(self, namespace: str, name: str, owner: str = "") -> str:
        return self._names[namespace].claim(name, owner)

    async def plan(self, sites: Sequence[Site], tables: Sequence[Path]) -> None:
        """`sites` are those to create, and `tables` all that they will become, partitions included."""
        sql = self._sql
        native = {id(site.source): site for site in sites if site.table.dialect == DIALECT}.values()
        wanted = [
            (site, Path(self.namespace(site.source, each.namespace), each.name), each)
            for site in native
            for each in site.source.definitions
        ]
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

        dropped = {site.path for site in sites if site.existing}
        staying = [
            Path(n, name)
            for n, name, owner in await sql.fetch(_NAMES, namespaces)
            if (n, owner) not in dropped
        ]
        for namespace in namespaces:
            self._names[namespace] = Names(
                sql, (p.name for p in (*staying, *paths) if p.namespace == namespace)
            )
            await self._catalog.enter(namespace)
            found = await self._catalog.definitions([], whole=namespace)
            self._existing |= {Path(each.namespace, each.name): each for each in found}

        for _, path, each in wanted:
            if each.kind == "extension" and each.name not in self._extensions:
                self._extensions[each.name] = path.namespace
                self.creation.append(
                    f"CREATE EXTENSION {sql.quote(each.name)} SCHEMA {sql.quote(path.namespace)}"
                )
        for site, path, each in wanted:
            if each.kind == "sequence":
                self._sequence(site, path, each)
            elif each.kind != "extension":
                self.creation += [self.search_path(site.source), *self._type(path, each.kind, each.native)]

    def _sequence(self, site: Site, path: Path, sequence: Definition) -> None:
        self.creation.append(f"CREATE SEQUENCE IF NOT EXISTS {self._sql.path(*path)} {sequence.native}")
        if sequence.next_value is not None:
            sql = advance(self._sql, self._sql.path(*path), sequence.next_value)
            self.completion.append(statement(site, f"value of sequence {path.name}", sql))
        elif not sequence.used:
            site.leave_out(f"value of sequence {path.name}", "the source's user may not read it")

    def _type(self, path: Path, kind: str, native: str) -> list[str]:
        existing, name = self._existing.get(path), self._sql.path(*path)
        if self._planned.get(path, existing and existing.native) == native:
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

    def enum(self, site: Site, column: Column) -> str:
        """The type for another engine's enum column."""
        labels = column.type.labels
        if len(set(labels)) < len(labels) or not all(
            self._sql.name_fits(x) and "\0" not in x for x in labels
        ):
            site.change(f"column {column.name}", "becomes text, as an enum type cannot have its labels")
            return "text"
        path = Path(
            site.path.namespace, self.claim(site.path.namespace, f"{site.path.name}_{column.name}_enum")
        )
        self.creation += self._type(path, "type", enum_body(self._sql, labels))
        return self._sql.path(*path)
