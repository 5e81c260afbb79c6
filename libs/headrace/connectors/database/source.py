"""A database as a source."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from difflib import get_close_matches

from headrace.connectors.contract import Notify, Snapshot, Tag
from headrace.connectors.database.catalog import PROGRESS_TABLE, Catalog, Path, RelationKind, path_of
from headrace.connectors.database.chunks import bounds_of
from headrace.connectors.database.queries import condition, select
from headrace.connectors.database.session import Session, explained
from headrace.errors import Refused
from headrace.messages.plan import Query, Selection, SourcePlan
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract, SourceSurvey
from headrace.tables import Column, Note, Table
from headrace.tables.narrowing import narrow

OpenSnapshot = Callable[[str, Sequence[Extract], int, Notify], AbstractAsyncContextManager[Snapshot]]


class DatabaseSource:
    def __init__(
        self, session: Session, catalog: Catalog, plan: SourcePlan, tag: Tag, open_snapshot: OpenSnapshot
    ) -> None:
        self._session, self._catalog, self._plan, self._tag = session, catalog, plan, tag
        self._open_snapshot = open_snapshot

    async def fence(self, *, own: bool = False) -> None:
        await self._session.fence(self._tag, own=own)

    async def survey(self, chunk_rows: int | None) -> SourceSurvey:
        plan, catalog = self._plan, self._catalog
        home = await catalog.enter(plan.namespace)
        relations = await catalog.relations()
        chosen = [(self._find(table.name, home, relations), table.selection) for table in plan.tables]
        notes: list[Note] = []
        if plan.every_table:
            chosen = [(path, Selection()) for path in self._every_table(home, relations)]
            notes = await self._not_taken(home, relations)

        tables = await catalog.tables([path for path, _ in chosen])
        extracts = [await self._of_table(tables[path], selection, home) for path, selection in chosen]
        notes += await self._rows_of_heirs(extracts)
        extracts += [await self._of_query(query) for query in plan.queries]
        for number, extract in enumerate(extracts):
            if extract.chunked and chunk_rows:
                extracts[number] = extract.but(bounds=await bounds_of(self._session, extract, chunk_rows))
        selected = [extract.table for extract in extracts]
        return SourceSurvey(
            alias=plan.alias,
            database=self._session.identity,
            namespace=home,
            default_namespace=self._session.default_namespace,
            extracts=tuple(extracts),
            definitions=tuple(await catalog.definitions(selected, whole=home if plan.every_table else None)),
            notes=tuple(notes),
        )

    def _find(self, name: str, home: str, relations: dict[Path, RelationKind]) -> Path:
        # A dot may be part of a name, so each is tried as the separator.
        readings = [Path(name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "."]
        for namespace, table in [Path(home, name), *readings]:
            if (path := Path(namespace, self._session.fold(table))) in relations:
                return path
        known = {path.name.lower(): path.name for path in relations if path.namespace == home}
        alike = "".join(f"Is it {known[each]}? " for each in get_close_matches(name.lower(), known, 1, 0.8))
        raise Refused(
            f"The source has no table {name} in {home}, or {self._session.user} may not see it.",
            remedy=f"{alike}Check its name, and that this user has a SELECT grant on it.",
        )

    def _every_table(self, home: str, relations: dict[Path, RelationKind]) -> list[Path]:
        paths = sorted(p for p, kind in relations.items() if (p.namespace, kind) == (home, "table"))
        paths = [path for path in paths if path.name != PROGRESS_TABLE]
        if not paths:
            raise Refused(
                f"The source has no tables in {home} that {self._session.user} may see.",
                remedy="Check the source's database and schema, and this user's grants.",
            )
        return paths

    async def _not_taken(self, home: str, relations: dict[Path, RelationKind]) -> list[Note]:
        views = sorted(p.name for p, kind in relations.items() if (p.namespace, kind) == (home, "view"))
        filled = {path.namespace for path in relations} - {home}
        others = [n.name for n in await self._catalog.namespaces() if n.name in filled and not n.is_system]
        return [
            *(Note.left_out("", f"view {name}", "name it as a table to copy its rows") for name in views),
            *(Note.left_out("", f"schema {name}", f"the source's schema is {home}") for name in others),
            *await self._catalog.leftovers(home),
        ]

    async def _rows_of_heirs(self, extracts: Sequence[Extract]) -> list[Note]:
        labels = {path_of(extract.table): extract.label for extract in extracts}
        notes = []
        for parent, heirs in (await self._catalog.heirs(labels)).items():
            if missing := ", ".join(".".join(heir) for heir in heirs if heir not in labels):
                label = labels[parent]
                message = (
                    f"Only the own rows of {label} are copied, not those of the tables that inherit from it:"
                    f" {missing}. Select those too, or copy {label} through a query."
                )
                notes.append(Note(kind="warning", table=label, subject="inherited rows", message=message))
        return notes

    def _label(self, name: str) -> str:
        return f"{self._plan.alias}.{name}" if self._plan.alias else name

    async def _of_table(self, table: Table, selection: Selection, home: str) -> Extract:
        session = self._session
        label = self._label(table.name if table.namespace == home else f"{table.namespace}.{table.name}")
        if not table.columns:
            raise Refused(f"Table {label} has no columns to copy.", remedy="Select the other tables by name.")
        wanted = list(dict.fromkeys(_column(table, name).name for name in selection.columns))
        sorts = tuple(sort.but(column=_column(table, sort.column).name) for sort in selection.sorts)
        narrowed = narrow(table, wanted) if wanted else table
        extract = Extract(
            label=label,
            table=narrowed.but(estimated_rows=min(table.estimated_rows, selection.limit or 1 << 62)),
            selection=selection.but(sorts=sorts),
            conditions=tuple(condition(session, _column(table, f.column), f) for f in selection.filters),
            key=tuple(map(table.column, table.key)),
            chunked=bool(table.key) and not sorts and selection.limit is None,
        )
        with explained(
            f"Table {label} cannot be read",
            remedy="Check its filters and sorts, and that no row-level security policy hides rows.",
            if_denied=f"Run GRANT SELECT ON {session.path(table.namespace, table.name)} TO {session.user}.",
        ):
            outputs = map(session.quote, wanted) if wanted else ["*"]
            await session.fetch(select(session, extract, outputs, Chunk(table=0, number=0), 0))
        return extract

    async def _of_query(self, query: Query) -> Extract:
        sql = query.sql.rstrip("; \t\r\n")
        problem = f"Query {query.name} cannot be run"
        with explained(problem, remedy="Give one SELECT that reads only this source's connection."):
            table = await self._catalog.result_of(query.name, sql)
        names = [column.name for column in table.columns]
        if not names:
            raise Refused(f"Query {query.name} gives no columns.", remedy="Give a SELECT.")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise Refused(f"Query {query.name} has two columns {repeated[0]}.", remedy="Rename one with AS.")
        if query.columns and sorted(query.columns) != sorted(names):
            raise Refused(
                f"Query {query.name} gives the columns {', '.join(names)}, not {', '.join(query.columns)}.",
                remedy="Correct its `columns`, or leave them out.",
            )
        extract = Extract(label=self._label(query.name), table=table, query=sql)
        with explained(problem, remedy="Give one SELECT that only reads."):
            await self._session.fetch(select(self._session, extract, "*", Chunk(table=0, number=0), 0))
        return extract

    @asynccontextmanager
    async def snapshot(
        self, survey: SourceSurvey, extracts: Sequence[Extract], lanes: int, notify: Notify
    ) -> AsyncIterator[Snapshot]:
        async with self._open_snapshot(survey.namespace, extracts, lanes, notify) as snapshot:
            # The snapshot holds its tables, so what we see now stays true.
            await self._catalog.enter(survey.namespace)
            tables = await self._catalog.tables([path_of(e.table) for e in extracts if not e.query])
            for extract in extracts:
                if extract.query:
                    _require_unchanged(extract, await self._catalog.result_of(extract.label, extract.query))
                else:
                    _require_unchanged(extract, tables.get(path_of(extract.table)))
            yield snapshot


def _column(table: Table, name: str) -> Column:
    if column := table.find_column(name):
        return column
    raise Refused(
        f"Table {table.name} has no column {name}.",
        remedy=f"Its columns are {', '.join(column.name for column in table.columns)}.",
    )


def _require_unchanged(extract: Extract, now: Table | None) -> None:
    def shape(columns: Sequence[Column]) -> set[object]:
        return {(column.name, column.native_type, column.type) for column in columns}

    surveyed, present = shape(extract.table.columns), shape(now.columns if now else ())
    fits = surveyed <= present if extract.selection.columns else surveyed == present
    # Another key, or another order of keys, would move the bounds of the chunks.
    keys = [(c.name, c.collation) for c in map(now.column, now.key)] if now else []
    if not fits or (extract.chunked and keys != [(c.name, c.collation) for c in extract.key]):
        raise Refused(
            f"The columns or the key of {extract.label} have changed since this load began.",
            remedy="Reset the configuration and load afresh, with schemaPolicy drop_and_recreate.",
        )
