"""MySQL's catalog, read into the neutral model. A connection sees one database, its only namespace."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from headrace.connectors.contract import Namespace
from headrace.connectors.database.catalog import Catalog, Path, RelationKind
from headrace.connectors.database.session import explained
from headrace.connectors.mysql import astral, sequences, show_create, structure, wire
from headrace.connectors.mysql.session import MySQLSession
from headrace.connectors.mysql.types import of_field
from headrace.errors import Refused
from headrace.tables import Column, Definition, Note, Table, View

_SYSTEM = ("information_schema", "mysql", "performance_schema", "sys")


class MySQLCatalog(Catalog):
    def __init__(self, session: MySQLSession) -> None:
        self._session, self._database = session, session.default_namespace

    async def _listed(
        self, view: str, columns: str, rest: str = "", *, schema: str = "TABLE_SCHEMA"
    ) -> list[Any]:
        """Rows of `information_schema` about our database."""
        ours = self._session.literal(self._database)
        return await self._session.fetch(
            f"SELECT {columns} FROM information_schema.{view} WHERE {schema} = {ours}"
            f" AND CAST({schema} AS BINARY) = {ours} {rest}"
        )

    async def databases(self) -> list[Namespace]:
        return [Namespace(name, name in _SYSTEM) for (name,) in await self._session.fetch("SHOW DATABASES")]

    async def namespaces(self) -> list[Namespace]:
        return []

    async def enter(self, namespace: str | None) -> str:
        return self._database

    async def relations(self) -> dict[Path, RelationKind]:
        rows = await self._listed(
            "TABLES", "TABLE_NAME, TABLE_TYPE", "AND TABLE_TYPE NOT IN ('SEQUENCE', 'TEMPORARY')"
        )
        return {Path(self._database, name): "view" if "VIEW" in kind else "table" for name, kind in rows}

    async def tables(self, paths: Sequence[Path]) -> dict[Path, Table]:
        session = self._session
        wanted = {path.name for path in paths if path.namespace == self._database}
        if not wanted:
            return {}
        # MariaDB takes names that differ only in case for one, and would look up just the first of them.
        exact = "CAST(TABLE_NAME AS BINARY)" if session.is_mariadb and len(wanted) > 1 else "TABLE_NAME"
        among = f"AND {exact} IN ({', '.join(map(session.literal, wanted))})"
        facts = "TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_ROWS, DATA_LENGTH, TABLE_COMMENT, TABLE_COLLATION"
        rows = {name: rest for name, *rest in await self._listed("TABLES", facts, among) if name in wanted}
        columns, triggers = defaultdict(list), defaultdict(list)
        facts = (
            "TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, CHARACTER_SET_NAME, COLLATION_NAME,"
            " COLUMN_COMMENT"
        )
        alike: dict[tuple[Any, ...], Column] = {}  # Among thousands of tables, most columns have their like.
        for found in await self._listed("COLUMNS", facts, f"{among} ORDER BY ORDINAL_POSITION"):
            if (name := found[0]) in rows:
                if (row := found[1:]) not in alike:
                    texts = [each.decode() if isinstance(each, bytes) else each for each in row]
                    alike[row] = structure.column_of(name, texts)
                columns[name].append(alike[row])
        for name, trigger in await self._listed(
            "TRIGGERS", "EVENT_OBJECT_TABLE, TRIGGER_NAME", schema="TRIGGER_SCHEMA"
        ):
            triggers[name].append(trigger)

        tables = {}
        for path in (path for path in paths if path.name in rows):
            kind, engine, estimate, size, comment, collation = rows[path.name]
            table = Table(
                dialect=session.dialect,
                namespace=self._database,
                name=path.name,
                identity=f"{session.identity}/{path.name}",
                columns=tuple(columns[path.name]),
                comment="" if "VIEW" in kind else comment,
                collation=collation or "",
                is_view="VIEW" in kind,
                transactional=engine == "InnoDB",
                triggers=tuple(triggers[path.name]),
                estimated_rows=estimate or 0,
                estimated_bytes=size or 0,
            )
            try:
                tables[path] = table if table.is_view else await self._completed(table)
            except Refused:
                if path in await self.relations():  # Else it was dropped just now.
                    raise
        return tables

    async def _completed(self, table: Table) -> Table:
        name = self._session.rows_of(table)
        with explained(
            f"The structure of table {table.name} cannot be read",
            remedy="Check the table.",
            if_denied=f"Run GRANT SELECT ON {name} TO {self._session.user}.",
        ):
            [(_, statement)] = await self._session.fetch(f"SHOW CREATE TABLE {name}", as_bytes=True)
            create = show_create.parse(statement)
            await astral.restore_statement(self._session, table, create)
            table = structure.completed(table, create)
            columns = [await astral.with_true_labels(self._session, table, c) for c in table.columns]
            columns = [await sequences.with_sequence(self._session, c, self._database) for c in columns]
            return table.but(columns=tuple(columns))

    async def view(self, path: Path) -> View:
        table = (await self.tables([path]))[path]
        rows = await self._listed(
            "VIEWS", "VIEW_DEFINITION", f"AND TABLE_NAME = {self._session.literal(path.name)}"
        )
        return View(**path._asdict(), columns=table.columns, definition=rows[0][0] or "" if rows else "")

    async def result_of(self, name: str, query: str) -> Table:
        # Only one whole statement can be prepared, so afterwards it is safe between brackets.
        fields = await self._session.call(lambda driver: wire.describe(driver, query))
        if fields and len({field.name.lower() for field in fields}) == len(fields):
            # As it will be read: the server may give a derived table's columns other types.
            derived = f"SELECT * FROM ({query}\n) t"
            fields = await self._session.call(lambda driver: wire.describe(driver, derived))
        columns = tuple(structure.plain_column(field.name, of_field(field), name) for field in fields)
        return Table(dialect=self._session.dialect, namespace="", name=name, columns=columns)

    async def definitions(self, tables: Sequence[Table], *, whole: str | None) -> list[Definition]:
        defaults = [column.default.text for table in tables for column in table.columns if column.default]
        used = {path for text in defaults for path in sequences.called_in(text, self._database)}
        return [
            Definition(
                kind="sequence",
                **path._asdict(),
                native=state.options,
                next_value=state.next_value,
                used=path in used,
            )
            for path in sorted(used.union(await self._sequences() if whole else ()))
            if (state := await sequences.read(self._session, path))
        ]

    async def _sequences(self) -> list[Path]:
        rows = await self._listed("TABLES", "TABLE_NAME", "AND TABLE_TYPE = 'SEQUENCE'")
        return [Path(self._database, name) for (name,) in rows]

    async def leftovers(self, namespace: str) -> list[Note]:
        things = [
            *await self._listed("ROUTINES", "LOWER(ROUTINE_TYPE), ROUTINE_NAME", schema="ROUTINE_SCHEMA"),
            *await self._listed("EVENTS", "'event', EVENT_NAME", schema="EVENT_SCHEMA"),
        ]
        unread = [path for path in await self._sequences() if not await sequences.read(self._session, path)]
        return [
            *(Note.left_out("", f"{kind} {name}", "its like is not copied") for kind, name in things),
            *(Note.left_out("", f"sequence {p.name}", "the source's user may not read it") for p in unread),
        ]

    async def children(self, parents: Collection[Path]) -> list[tuple[Path, Path]]:
        facts = "DISTINCT TABLE_SCHEMA, CAST(TABLE_NAME AS BINARY), CAST(REFERENCED_TABLE_NAME AS BINARY)"
        rows = (
            await self._listed("KEY_COLUMN_USAGE", facts, schema="REFERENCED_TABLE_SCHEMA") if parents else []
        )
        pairs = (
            (Path(schema, child.decode()), Path(self._database, parent.decode()))
            for schema, child, parent in rows
        )
        return [pair for pair in pairs if pair[1] in parents]
