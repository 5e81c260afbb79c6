"""Describes what a plan selects of a database."""

from collections.abc import Iterable, Sequence
from typing import get_args

from headrace.connectors.database.catalog import PROGRESS_TABLE, Catalog, Path, RelationKind, path_of
from headrace.connectors.database.chunks import bounds_of, within_one_chunk
from headrace.connectors.database.failures import Contended
from headrace.connectors.database.problems import Problems
from headrace.connectors.database.queries import condition, select
from headrace.connectors.database.session import ServerRefused, Session, explained
from headrace.errors import Complain, Refused, gathering, nearest
from headrace.messages.plan import Operation, Query, Selection, SourcePlan
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract, SourceSurvey
from headrace.tables import Column, Note, Table
from headrace.tables.narrowing import narrow

_TABLES_PER_TRY = 50


class Surveyor:
    def __init__(self, session: Session, catalog: Catalog, plan: SourcePlan) -> None:
        self._session, self._catalog, self._plan = session, catalog, plan

    async def survey(self, complain: Complain | None = None) -> SourceSurvey:
        """Given `complain`, it refuses no table, and goes on with those that it can describe."""
        plan, catalog, problems = self._plan, self._catalog, Problems()
        complain = complain or problems.add
        home = await catalog.enter(plan.namespace)
        relations = await catalog.relations()
        chosen = []
        for table in plan.tables:
            with gathering(complain):
                chosen.append((self.find(table.name, home, relations), table.selection))
        notes: list[Note] = []
        if plan.every_table:
            notes, every = await self._not_taken(home, relations), self._every_table(home, relations)
            taken = plan.shaping.chosen([path.name for path in every], notes)
            chosen = [(path, Selection()) for path in every if path.name in taken]

        tables = await catalog.tables([path for path, _ in chosen])
        extracts = []
        for path, selection in chosen:
            with gathering(complain):
                extract = self._described(tables[path], selection, home)
                require_followable([extract] if plan.log else [])
                extracts.append(extract)
        for start in range(0, len(extracts), _TABLES_PER_TRY):
            some = extracts[start : start + _TABLES_PER_TRY]
            if not await self._are_readable(some):
                for extract in some:
                    with gathering(complain):
                        await self._require_readable(extract)
        notes += await self._rows_of_heirs(extracts)
        for query in plan.queries:
            with gathering(complain):
                extract = await self._of_query(query)
                require_followable([extract] if plan.log else [])
                extracts.append(extract)
        problems.refuse()
        if plan.log:
            extracts = [extract.but(copied=plan.log.snapshot) for extract in extracts]
        selected = [extract.table for extract in extracts]
        return SourceSurvey(
            alias=plan.alias,
            database=self._session.identity,
            namespace=home,
            default_namespace=self._session.default_namespace,
            extracts=tuple(extracts),
            definitions=tuple(await catalog.definitions(selected, whole=home if plan.every_table else None)),
            notes=tuple(notes),
            followed=plan.log is not None,
            appended=bool(plan.log and plan.log.appended),
            selective=is_selective(plan),
        )

    async def cut(self, survey: SourceSurvey, numbers: Iterable[int], chunk_rows: int | None) -> SourceSurvey:
        """Give those extracts their chunks."""
        extracts, uncut = list(survey.extracts), {}
        for number in numbers:
            extract = extracts[number]
            named_by_key = set(extract.identity) == {column.name for column in extract.key}
            if survey.appended or (survey.followed and not named_by_key):
                # Only by upserts, and by the key of its chunks, can the log be replayed over several moments.
                extracts[number] = extract.but(chunked=False)
            elif extract.chunked and extract.copied:
                uncut[number] = extract
        if chunk_rows:
            whole = await within_one_chunk(self._session, uncut, chunk_rows)
            for number, extract in uncut.items():
                bounds = () if number in whole else await bounds_of(self._session, extract, chunk_rows)
                extracts[number] = extract.but(bounds=bounds)
        return survey.but(extracts=tuple(extracts))

    def find(self, name: str, home: str, relations: dict[Path, RelationKind]) -> Path:
        # A dot may be part of a name, so each is tried as the separator.
        readings = [Path(name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "."]
        for namespace, table in [Path(home, name), *readings]:
            if (path := Path(namespace, self._session.fold(table))) in relations:
                return path
        alike = nearest(name, (path.name for path in relations if path.namespace == home))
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
        views = list(filter(self._plan.shaping.takes, views))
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

    def label_of(self, table: Table, home: str) -> str:
        return self._label(table.name if table.namespace == home else f"{table.namespace}.{table.name}")

    async def of_table(self, table: Table, selection: Selection, home: str) -> Extract:
        extract = self._described(table, selection, home)
        await self._require_readable(extract)
        return extract

    def _described(self, table: Table, selection: Selection, home: str) -> Extract:
        session = self._session
        label = self.label_of(table, home)
        if not table.columns:
            raise Refused(f"Table {label} has no columns to copy.", remedy="Select the other tables by name.")
        wanted = list(dict.fromkeys(_column(table, name).name for name in selection.columns))
        sorts = tuple(sort.but(column=_column(table, sort.column).name) for sort in selection.sorts)
        filters = tuple(rule.but(column=_column(table, rule.column).name) for rule in selection.filters)
        narrowed = narrow(table, wanted) if wanted else table
        extract = Extract(
            label=label,
            table=narrowed.but(estimated_rows=min(table.estimated_rows, selection.limit or 1 << 62)),
            selection=selection.but(columns=tuple(wanted), filters=filters, sorts=sorts),
            conditions=tuple(condition(session, table.column(rule.column), rule) for rule in filters),
            key=tuple(map(table.column, table.key)),
            chunked=bool(table.key) and not sorts and selection.limit is None,
        )
        if self._plan.log:
            needed = {rule.column for rule in filters} - {column.name for column in narrowed.columns}
            extract = extract.but(filtering=tuple(c for c in table.columns if c.name in needed))
        return extract

    async def _are_readable(self, extracts: Sequence[Extract]) -> bool:
        """Whether one statement shows that."""
        if any(extract.table.is_view for extract in extracts):
            return False  # The server would drop the columns that go unused here, and their checks with them.
        probes = (f"SELECT 1 FROM ({self._probe(extract)}) probe" for extract in extracts)
        try:
            await self._session.execute(" UNION ALL ".join(probes))
        except (ServerRefused, Contended):
            return False
        return True

    async def _require_readable(self, extract: Extract) -> None:
        session, table = self._session, extract.table
        with explained(
            f"Table {extract.label} cannot be read",
            remedy="Check its filters and sorts, and that no row-level security policy hides rows.",
            if_denied=f"Run GRANT SELECT ON {session.path(table.namespace, table.name)} TO {session.user}.",
        ):
            await session.fetch(self._probe(extract))

    def _probe(self, extract: Extract) -> str:
        outputs = list(map(self._session.quote, extract.selection.columns)) or ["*"]
        return select(self._session, extract, outputs, Chunk(table=0, number=0), 0)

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


def is_selective(plan: SourcePlan) -> bool:
    return plan.log is not None and set(plan.log.operations) != set(get_args(Operation))


def require_followable(extracts: Iterable[Extract]) -> None:
    problems = Problems()
    for extract in extracts:
        label, selection = extract.label, extract.selection
        selected = {column.name for column in extract.table.columns}
        if extract.query or extract.table.is_view:
            problems.add(
                f"{label} is a {'query' if extract.query else 'view'}, and a log has only changes of tables.",
                "Follow the tables that it reads, or copy it with a load.",
            )
        elif selection.sorts or selection.limit is not None:
            problems.add(f"Changes of {label} cannot be sorted or limited.", "Remove its sorts and limit.")
        elif missing := [column.name for column in extract.key if column.name not in selected]:
            problems.add(
                f"Changes of {label} find their rows by the column {missing[0]}, which is not selected.",
                "Select every column of the primary key.",
            )
    problems.refuse()


def _column(table: Table, name: str) -> Column:
    if column := table.find_column(name):
        return column
    names = [column.name for column in table.columns]
    raise Refused(
        f"Table {table.name} has no column {name}.",
        remedy=f"{nearest(name, names)}Its columns are {', '.join(names)}.",
    )
