"""Looking around a database."""

from collections.abc import Sequence

from headrace.connectors.contract import Namespace, Orphans
from headrace.connectors.database.catalog import PROGRESS_TABLE, Catalog, Path, RelationKind
from headrace.connectors.database.session import Session, explained
from headrace.tables import ForeignKey, Table, View


async def count_orphans(session: Session, table: Table, key: ForeignKey) -> int:
    pairs = zip(map(session.quote, key.columns), map(session.quote, key.parent_columns), strict=True)
    present = " AND ".join(f"c.{session.quote(name)} IS NOT NULL" for name in key.columns)
    joined = " AND ".join(f"p.{parent} = c.{child}" for child, parent in pairs)
    count = await session.scalar(
        f"SELECT count(*) FROM {session.rows_of(table)} c WHERE {present} AND NOT EXISTS"
        f" (SELECT 1 FROM {session.path(key.parent_namespace, key.parent)} p WHERE {joined})"
    )
    return int(count)


class DatabaseBrowser:
    def __init__(self, session: Session, catalog: Catalog) -> None:
        self._session, self._catalog = session, catalog
        self.default_namespace = session.default_namespace

    async def databases(self) -> list[Namespace]:
        return await self._catalog.databases()

    async def namespaces(self) -> list[Namespace]:
        return await self._catalog.namespaces()

    async def create_database(self, name: str) -> None:
        await self._create("database", name)

    async def create_namespace(self, name: str) -> None:
        await self._create("schema", name)

    async def _create(self, kind: str, name: str) -> None:
        self._session.require_fitting_name(name)
        with explained(f"The {kind} {name} cannot be created", remedy="Choose another name."):
            await self._session.execute(f"CREATE {kind.upper()} {self._session.quote(name)}")

    async def tables(self, namespaces: Sequence[str] | None) -> list[Table]:
        return list((await self._catalog.tables(await self._paths("table", namespaces))).values())

    async def views(self, namespaces: Sequence[str] | None) -> list[View]:
        return [await self._catalog.view(path) for path in await self._paths("view", namespaces)]

    async def _paths(self, kind: RelationKind, namespaces: Sequence[str] | None) -> list[Path]:
        hidden = {each.name for each in await self.namespaces() if each.is_system}
        return sorted(
            path
            for path, found in (await self._catalog.relations()).items()
            if found == kind
            and path.name != PROGRESS_TABLE
            and (path.namespace not in hidden if namespaces is None else path.namespace in namespaces)
        )

    async def orphans(self, tables: Sequence[Table]) -> list[Orphans]:
        return [
            Orphans(part.namespace, part.name, key.name, await count_orphans(self._session, part, key))
            for table in tables
            for part in table.family()
            for key in part.foreign_keys
        ]
