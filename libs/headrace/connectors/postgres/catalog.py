"""PostgreSQL's catalog, read into the neutral model."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from operator import itemgetter
from typing import Any

from headrace.connectors.contract import Namespace
from headrace.connectors.database.architect import CALLS_A_FUNCTION
from headrace.connectors.database.catalog import Catalog, Path, RelationKind, path_of
from headrace.connectors.postgres import catalog_queries as queries
from headrace.connectors.postgres.alterations import alterations_of
from headrace.connectors.postgres.definitions import is_copied, read_definitions
from headrace.connectors.postgres.parts import (
    about,
    check_of,
    default_of,
    expression_of,
    foreign_key_of,
    index_of,
    is_enforced,
    lost_with_inherited,
)
from headrace.connectors.postgres.sequences import read_sequences
from headrace.connectors.postgres.session import DIALECT, PostgresSession
from headrace.connectors.postgres.types import Types, is_plain_nextval
from headrace.errors import Refused
from headrace.tables import (
    Alteration,
    Check,
    Column,
    Definition,
    Expression,
    Note,
    Table,
    Type,
    View,
)
from headrace.tables import Sequence as ColumnSequence
from headrace.turns import uncollected

_GUESSED_ROW_BYTES = 100  # For a table that was never analysed.
_PLAIN_FACTS = itemgetter("name", "type", "modifier", "not_null", "comment", "collation")


class PostgresCatalog(Catalog):
    def __init__(self, session: PostgresSession) -> None:
        self._session, self._types = session, Types(session)
        self._sequences: dict[int, dict[str, Any]] = {}
        self._oids: dict[Path, int] = {}
        self._column_rows: dict[tuple[Path, str], Any] = {}
        self._plain: dict[tuple[object, ...], Column] = {}
        self._search_paths: tuple[str, str] | None = None  # Of a source: to print SQL, and to read rows.

    async def databases(self) -> list[Namespace]:
        query = "SELECT datname, datistemplate FROM pg_database WHERE datallowconn ORDER BY 1"
        return [Namespace(*row) for row in await self._session.fetch(query)]

    async def namespaces(self) -> list[Namespace]:
        query = "SELECT nspname, nspname ~ '^(pg_|information_schema$)' FROM pg_namespace ORDER BY 1"
        return [Namespace(*row) for row in await self._session.fetch(query)]

    async def enter(self, namespace: str | None) -> str:
        namespace = namespace or self._session.default_namespace
        path = self._session.quote(namespace)
        if self._session.purpose == "source":
            self._search_paths = path, await self._session.reading_path(namespace)
            path = self._search_paths[1]
        await self._session.execute(f"SET search_path = {path}")
        return namespace

    @asynccontextmanager
    async def _qualifying(self) -> AsyncIterator[None]:
        """Meanwhile the server prints the schema of every name outside the entered one."""
        if self._search_paths:
            await self._session.execute(f"SET search_path = {self._search_paths[0]}")
        yield
        if self._search_paths:
            await self._session.execute(f"SET search_path = {self._search_paths[1]}")

    async def relations(self) -> dict[Path, RelationKind]:
        return {
            Path(namespace, name): kind
            for namespace, name, kind in await self._session.fetch(queries.RELATIONS)
        }

    async def tables(self, paths: Sequence[Path]) -> dict[Path, Table]:
        async with self._qualifying():
            return await self._tables(paths)

    async def _tables(self, paths: Sequence[Path]) -> dict[Path, Table]:
        fetch = self._session.fetch
        rows = await fetch(queries.TABLES, [p.namespace for p in paths], [p.name for p in paths])
        if not rows:
            return {}
        self._oids |= {Path(row["namespace"], row["name"]): row["oid"] for row in rows}
        oids = [row["oid"] for row in rows]
        columns, self._plain = await fetch(queries.COLUMNS, oids), {}
        await self._types.load(column["type"] for column in columns)
        used = (oid for column in columns for oid in (*column["sequences"], *column["own_sequences"]))
        self._sequences |= await read_sequences(self._session, used)
        parts = [_by("table", columns)]
        for has_some, query in _PARTS.items():  # Planning one takes longer than running it.
            parts.append(_by("table", await fetch(query, oids) if any(row[has_some] for row in rows) else []))
        partitions = _by("parent", [row for row in rows if row["bound"]])

        def build(row: Any, of_parent: Mapping[str, Any]) -> Table:
            own_columns, indexes, constraints = (part[row["oid"]] for part in parts)
            by_name = {column["name"]: column for column in own_columns}
            children = tuple(build(child, by_name) for child in partitions[row["oid"]])
            extras = list(alterations_of(self._session, row, own_columns, of_parent))
            if of_parent:
                extras += lost_with_inherited(row, indexes, constraints)
                indexes, constraints = (
                    [x for x in xs if not x["inherited"]] for xs in (indexes, constraints)
                )
            table = self._table(row, own_columns, indexes, constraints, children)
            table = table.but(
                alterations=tuple(each for each in extras if isinstance(each, Alteration)),
                notes=(*table.notes, *(each for each in extras if isinstance(each, Note))),
            )
            if row["partitioning_calls"] and not of_parent:
                note = Note.left_out(table.name, "partitioning", CALLS_A_FUNCTION)
                return table.but(partition_by=None, partitions=(), notes=(*table.notes, note))
            return table.but(columns=(), native_bound=row["bound"]) if of_parent else table

        by_path = {Path(row["namespace"], row["name"]): row for row in rows}
        with uncollected():
            return {path: build(by_path[path], {}) for path in paths if path in by_path}

    def _table(
        self,
        row: Any,
        columns: list[Any],
        indexes: list[Any],
        constraints: list[Any],
        partitions: tuple[Table, ...],
    ) -> Table:
        path = Path(row["namespace"], row["name"])
        types = {
            column["name"]: self._types.neutral(column["type"], column["modifier"]) for column in columns
        }
        self._column_rows |= {(path, column["name"]): column for column in columns}
        by, is_table = row["partition_by"], row["sort"] in "rp"
        density = row["rows"] / row["pages"] / row["page_bytes"] if row["pages"] > 0 < row["rows"] else None
        return Table(
            dialect=DIALECT,
            namespace=path.namespace,
            name=path.name,
            identity=f"{self._session.identity}/{row['oid']}",
            columns=tuple(self._shared_column(column, types) for column in columns),
            primary_key=next((index_of(index) for index in indexes if index["primary"]), None),
            indexes=tuple(index_of(index) for index in indexes if not index["primary"]),
            foreign_keys=tuple(foreign_key_of(key) for key in constraints if key["sort"] == "f"),
            checks=(
                *(
                    check_of(check, types)
                    for check in constraints
                    if check["sort"] == "c" and is_enforced(check)
                ),
                *(
                    check
                    for column in columns
                    if not row["bound"]
                    for check in self._domain_checks(column, types)
                ),
            ),
            comment=row["comment"] or "",
            partitioned=by is not None,
            partition_by=Expression(text=by, columns=row["partition_columns"]) if by else None,
            partitions=partitions,
            native_options=f"WITH ({row['options']})" if row["options"] and is_table else "",
            is_view=not is_table,
            transactional=not row["unlogged"],
            triggers=row["triggers"],
            estimated_rows=round(row["bytes"] * (density or 1 / _GUESSED_ROW_BYTES))
            + sum(part.estimated_rows for part in partitions),
            estimated_bytes=row["bytes"]
            + row["toast_bytes"]
            + sum(part.estimated_bytes for part in partitions),
            notes=tuple(self._notes(row, columns, constraints)),
        )

    def _notes(self, row: Any, columns: list[Any], constraints: list[Any]) -> Iterator[Note]:
        subjects = [*row["extras"], *["row-level security"] * row["row_security"]]
        subjects += ["UNLOGGED option"] * row["unlogged"] + ["inheritance"] * bool(
            row["parent"] and not row["bound"]
        )
        subjects += [
            f"NOT ENFORCED check {k['name']}" for k in constraints if k["sort"] == "c" and not is_enforced(k)
        ]
        for column in columns if not row["bound"] else ():
            for domain in self._types.domains(column["type"]):
                subjects += [
                    f"check {c[0]} of domain {domain['name']}" for c in domain["checks"] if not is_copied(c)
                ]
        return (Note.left_out(row["name"], subject, "its like is not copied") for subject in subjects)

    def _shared_column(self, row: Any, types: Mapping[str, Type]) -> Column:
        """Where there are thousands of tables, most columns have their like in others."""
        if row["default"] or row["identity"]:
            return self._column(row, types)
        if (facts := _PLAIN_FACTS(row)) not in self._plain:
            self._plain[facts] = self._column(row, types)
        return self._plain[facts]

    def _column(self, row: Any, types: Mapping[str, Type]) -> Column:
        oid, of, domains = row["type"], types[row["name"]], list(self._types.domains(row["type"]))
        sequence, default, generated = self._sequence(row), None, None
        uses = tuple(name for name in row["uses"] if name != row["name"])
        if row["generated"]:
            generated = expression_of(row["default"], types, uses, row["calls"])
        elif row["default"] and not sequence:
            default = default_of(row["default"], of).but(self_contained=not row["calls"])
        elif inherited := next((domain for domain in domains if domain["default"]), None):
            default = default_of(inherited["default"], of)
            default = default.but(of_domain=True, self_contained=not inherited["calls"])
        return Column(
            name=row["name"],
            type=of,
            native_type=row["spelling"],
            nullable=not row["not_null"] and not any(domain["not_null"] for domain in domains),
            native_options="NOT NULL" if row["not_null"] else "",  # A domain brings its own.
            default=default,
            generated=generated,
            stored=row["generated"] != "v",
            sequence=sequence,
            comment=row["comment"] or "",
            collation=row["collation"] or "",
            base_type=self._types.base_name(oid, row["modifier"]),
            verbatim=self._types.is_verbatim(oid),
        )

    def _sequence(self, row: Any) -> ColumnSequence | None:
        if row["identity"] and row["own_sequences"]:
            found = self._sequences[row["own_sequences"][0]]
            style, options = "identity_always" if row["identity"] == "a" else "identity", found["options"]
        elif row["sequences"] and is_plain_nextval(row["default"]):
            found = self._sequences[row["sequences"][0]]
            alone = found["oid"] in row["own_sequences"] and found["users"] == 1
            style, options = "serial" if alone else "shared", f"AS {found['type']} {found['options']}"
        else:
            return None
        facts = {name: found[name] for name in ("next_value", "increment", "namespace", "name")}
        return ColumnSequence.model_validate(facts | {"style": style, "native_options": options})

    def _domain_checks(self, column: Any, types: Mapping[str, Type]) -> Iterator[Check]:
        name = column["name"]
        for domain in self._types.domains(column["type"]):
            for check in filter(is_copied, domain["checks"]):
                condition = expression_of(check[2], {"VALUE": types[name]}, (name,), calls=False)
                term = condition.portable and about(condition.portable, name)
                yield Check(name=check[0], condition=condition.but(portable=term, of_domain=True))

    async def view(self, path: Path) -> View:
        table = (await self.tables([path]))[path]
        query = "SELECT coalesce(pg_get_viewdef(oid), ''), relkind = 'm' FROM pg_class WHERE oid = $1"
        [(definition, materialized)] = await self._session.fetch(query, self._oids[path])
        return View(**path._asdict(), columns=table.columns, definition=definition, materialized=materialized)

    async def result_of(self, name: str, query: str) -> Table:
        # Only one whole statement can be prepared, so afterwards it is safe between brackets.
        with self._session.translated():
            statement = await self._session.driver.prepare(query)
        if statement.get_parameters():
            raise Refused(
                f"Query {name} has a parameter such as $1, and a load has no value for it.",
                remedy="Write the value into the query.",
            )
        attributes = statement.get_attributes()
        async with self._qualifying():
            await self._types.load(attribute.type.oid for attribute in attributes)
        rows: list[Any] = [
            defaultdict(lambda: None, name=each.name, type=each.type.oid, modifier=-1, uses=(), sequences=())
            | {"spelling": self._types.rows[each.type.oid]["spelling"], "own_sequences": ()}
            for each in attributes
        ]
        self._column_rows |= {(Path("", name), row["name"]): row for row in rows}
        types = {row["name"]: self._types.neutral(row["type"], -1) for row in rows}
        columns = tuple(self._column(row, types).but(nullable=True) for row in rows)
        return Table(dialect=DIALECT, namespace="", name=name, columns=columns)

    async def definitions(self, tables: Sequence[Table], *, whole: str | None) -> list[Definition]:
        types: list[int] = []
        used: list[int] = []
        idle: dict[int, tuple[str, str]] = {}
        for table in tables:
            for column in table.columns:
                row, sequence = self._column_rows[path_of(table), column.name], column.sequence
                types.append(row["type"])
                if not sequence or sequence.style == "shared":
                    used += row["sequences"]
                for oid in row["own_sequences"]:
                    if not sequence or self._sequences[oid]["name"] != sequence.name:
                        idle[oid] = table.name, column.name
        oids = [self._oids[path_of(part)] for table in tables if table.namespace for part in table.family()]
        async with self._qualifying():
            return await read_definitions(self._session, oids, types, used, idle, whole)

    async def leftovers(self, namespace: str) -> list[Note]:
        routines = await self._session.fetch(queries.ROUTINES, namespace)
        return [Note.left_out("", subject, "routines are not copied") for (subject,) in routines]

    async def children(self, parents: Collection[Path]) -> list[tuple[Path, Path]]:
        rows = await self._session.fetch(queries.CHILDREN) if parents else []
        return [(Path(a, b), Path(c, d)) for a, b, c, d in rows if Path(c, d) in parents]

    def identity_now(self, table: Table) -> str:
        return f"{self._session.identity}/{oid_in(table.identity)}"

    async def paths_of(self, identities: Collection[str]) -> list[Path]:
        query = (
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE c.oid = ANY($1::oid[])"
        )
        oids = [oid_in(identity) for identity in identities]
        return [Path(*row) for row in await self._session.fetch(query, oids)]

    async def heirs(self, tables: Collection[Path]) -> dict[Path, list[Path]]:
        found = defaultdict(list)
        for a, b, c, d in await self._session.fetch(queries.HEIRS):
            if Path(a, b) in tables:
                found[Path(a, b)].append(Path(c, d))
        return found


_PARTS = {"has_indexes": queries.INDEXES, "has_constraints": queries.CONSTRAINTS}


def oid_in(identity: str) -> int:
    return int(identity.rpartition("/")[2])


def _by(field: str, rows: list[Any]) -> dict[int, list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[field]].append(row)
    return groups
