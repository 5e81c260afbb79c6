"""PostgreSQL's catalog, read into the neutral model."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from headrace.connectors.contract import Namespace
from headrace.connectors.database import portable
from headrace.connectors.database.catalog import Catalog, Path, RelationKind, path_of
from headrace.connectors.postgres import catalog_queries as queries
from headrace.connectors.postgres.definitions import is_copied, read_definitions
from headrace.connectors.postgres.sequences import read_sequences
from headrace.connectors.postgres.session import DIALECT, PostgresSession
from headrace.connectors.postgres.types import Types, is_plain_nextval
from headrace.tables import (
    Check,
    Column,
    Definition,
    Expression,
    ForeignKey,
    Index,
    IndexPart,
    Kind,
    Note,
    Table,
    Term,
    Type,
    View,
)
from headrace.tables import Sequence as ColumnSequence

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
_GUESSED_ROW_BYTES = 100  # For a table that was never analysed.


class PostgresCatalog(Catalog):
    def __init__(self, session: PostgresSession) -> None:
        self._session, self._types = session, Types(session)
        self._sequences: dict[int, dict[str, Any]] = {}
        self._oids: dict[Path, int] = {}
        self._column_rows: dict[tuple[Path, str], Any] = {}

    async def databases(self) -> list[Namespace]:
        query = "SELECT datname, datistemplate FROM pg_database WHERE datallowconn ORDER BY 1"
        return [Namespace(*row) for row in await self._session.fetch(query)]

    async def namespaces(self) -> list[Namespace]:
        query = "SELECT nspname, nspname ~ '^(pg_|information_schema$)' FROM pg_namespace ORDER BY 1"
        return [Namespace(*row) for row in await self._session.fetch(query)]

    async def enter(self, namespace: str | None) -> str:
        namespace = namespace or self._session.default_namespace
        await self._session.execute(f"SET search_path = {self._session.quote(namespace)}")
        return namespace

    async def relations(self) -> dict[Path, RelationKind]:
        return {
            Path(namespace, name): kind
            for namespace, name, kind in await self._session.fetch(queries.RELATIONS)
        }

    async def tables(self, paths: Sequence[Path]) -> dict[Path, Table]:
        fetch = self._session.fetch
        rows = await fetch(queries.TABLES, [p.namespace for p in paths], [p.name for p in paths])
        if not rows:
            return {}
        self._oids |= {Path(row["namespace"], row["name"]): row["oid"] for row in rows}
        oids = [row["oid"] for row in rows]
        columns = await fetch(queries.COLUMNS, oids)
        await self._types.load(column["type"] for column in columns)
        used = (oid for column in columns for oid in (*column["sequences"], column["own_sequence"]) if oid)
        self._sequences |= await read_sequences(self._session, used)
        parts = [_by("table", found) for found in (columns, *[await fetch(q, oids) for q in _PARTS])]
        partitions = _by("parent", [row for row in rows if row["bound"]])

        def build(row: Any, *, as_partition: bool) -> Table:
            children = tuple(build(child, as_partition=True) for child in partitions[row["oid"]])
            own_columns, indexes, constraints = (part[row["oid"]] for part in parts)
            if as_partition:
                indexes, constraints = (
                    [x for x in xs if not x["inherited"]] for xs in (indexes, constraints)
                )
            table = self._table(row, own_columns, indexes, constraints, children)
            return table.but(columns=(), native_bound=row["bound"]) if as_partition else table

        by_path = {Path(row["namespace"], row["name"]): row for row in rows}
        return {path: build(by_path[path], as_partition=False) for path in paths if path in by_path}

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
            columns=tuple(self._column(column, types) for column in columns),
            primary_key=next((_index(index) for index in indexes if index["primary"]), None),
            indexes=tuple(_index(index) for index in indexes if not index["primary"]),
            foreign_keys=tuple(_foreign_key(key) for key in constraints if key["sort"] == "f"),
            checks=(
                *(_check(check, types) for check in constraints if check["sort"] == "c"),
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
            notes=tuple(self._notes(row, columns)),
        )

    def _notes(self, row: Any, columns: list[Any]) -> Iterator[Note]:
        subjects = [*row["extras"], *["row-level security"] * row["row_security"]]
        subjects += ["UNLOGGED option"] * row["unlogged"] + ["inheritance"] * bool(
            row["parent"] and not row["bound"]
        )
        for column in columns if not row["bound"] else ():
            for domain in self._types.domains(column["type"]):
                subjects += [
                    f"check {c[0]} of domain {domain['name']}" for c in domain["checks"] if not is_copied(c)
                ]
        return (Note.left_out(row["name"], subject, "its like is not copied") for subject in subjects)

    def _column(self, row: Any, types: Mapping[str, Type]) -> Column:
        oid, of, domains = row["type"], types[row["name"]], list(self._types.domains(row["type"]))
        sequence, default, generated = self._sequence(row), None, None
        uses = tuple(name for name in row["uses"] if name != row["name"])
        if row["generated"]:
            generated = _expression(row["default"], types, uses, row["calls"])
        elif row["default"] and not sequence:
            default = _default(row["default"], of).but(self_contained=not row["calls"])
        elif inherited := next((domain["default"] for domain in domains if domain["default"]), None):
            default = _default(inherited, of).but(of_domain=True)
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
        if row["identity"] and row["own_sequence"]:
            found = self._sequences[row["own_sequence"]]
            style, options = "identity_always" if row["identity"] == "a" else "identity", found["options"]
        elif row["sequences"] and is_plain_nextval(row["default"]):
            found = self._sequences[row["sequences"][0]]
            alone = found["oid"] == row["own_sequence"] and found["users"] == 1
            style, options = "serial" if alone else "shared", f"AS {found['type']} {found['options']}"
        else:
            return None
        facts = {name: found[name] for name in ("next_value", "increment", "namespace", "name")}
        return ColumnSequence.model_validate(facts | {"style": style, "native_options": options})

    def _domain_checks(self, column: Any, types: Mapping[str, Type]) -> Iterator[Check]:
        name = column["name"]
        for domain in self._types.domains(column["type"]):
            for check in filter(is_copied, domain["checks"]):
                condition = _expression(check[2], {"VALUE": types[name]}, (name,), calls=False)
                term = condition.portable and _about(condition.portable, name)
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
        attributes = statement.get_attributes()
        await self._types.load(attribute.type.oid for attribute in attributes)
        rows: list[Any] = [
            defaultdict(lambda: None, name=each.name, type=each.type.oid, modifier=-1, uses=(), sequences=())
            | {"spelling": self._types.rows[each.type.oid]["spelling"]}
            for each in attributes
        ]
        self._column_rows |= {(Path("", name), row["name"]): row for row in rows}
        types = {row["name"]: self._types.neutral(row["type"], -1) for row in rows}
        columns = tuple(self._column(row, types).but(nullable=True) for row in rows)
        return Table(dialect=DIALECT, namespace="", name=name, columns=columns)

    async def definitions(self, tables: Sequence[Table], *, whole: str | None) -> list[Definition]:
        columns = [(c, self._column_rows[path_of(table), c.name]) for table in tables for c in table.columns]
        shared = [row for c, row in columns if not c.sequence or c.sequence.style == "shared"]
        return await read_definitions(
            self._session,
            [self._oids[path_of(part)] for table in tables if table.namespace for part in table.family()],
            [row["type"] for _, row in columns],
            [oid for row in shared for oid in row["sequences"]],
            whole,
        )

    async def leftovers(self, namespace: str) -> list[Note]:
        routines = await self._session.fetch(queries.ROUTINES, namespace)
        return [Note.left_out("", subject, "routines are not copied") for (subject,) in routines]

    async def children(self, parents: Collection[Path]) -> list[tuple[Path, Path]]:
        rows = await self._session.fetch(queries.CHILDREN) if parents else []
        return [(Path(a, b), Path(c, d)) for a, b, c, d in rows if Path(c, d) in parents]


_PARTS = (queries.INDEXES, queries.CONSTRAINTS)


def _by(field: str, rows: list[Any]) -> dict[int, list[Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[field]].append(row)
    return groups


def _expression(text: str, types: Mapping[str, Type], uses: Sequence[str], calls: bool) -> Expression:
    term = None if calls else portable.parse(text, "postgres", types)
    return Expression(text=text, portable=term, columns=tuple(uses), self_contained=not calls)


def _default(text: str, of: Type) -> Expression:
    term = portable.parse(text, "postgres", {})
    if of.kind is Kind.BITS and (bits := re.fullmatch(r"""'([01]+)'::"?bit"?(\(\d+\))?""", text)):
        return Expression(text=text, portable=Term(op="bits", value=bits[1]))
    if of.kind is Kind.BINARY and (hexadecimal := re.fullmatch(r"'\\x([0-9a-f]*)'::bytea", text)):
        return Expression(text=text, portable=Term(op="bytes", value=hexadecimal[1]))
    return Expression(text=text, portable=portable.default_of(term, of))


def _about(term: Term, column: str) -> Term:
    """A domain's check, with the column in place of VALUE."""
    return (
        term.but(value=column)
        if term.op == "column"
        else term.but(args=tuple(_about(a, column) for a in term.args))
    )


def _index(row: Any) -> Index:
    flags = row["flags"]
    return Index(
        name=row["name"],
        parts=tuple(IndexPart(column=name, descending=flags[n] & 1) for n, name in enumerate(row["columns"])),
        unique=row["unique"],
        method="exclusion" if (row["constraint"] or "").startswith("EXCLUDE") else row["method"],
        partial=row["partial"],
        constraint=row["constraint"] is not None,
        uses=tuple(name for name in row["uses"] if name),
        native="" if row["calls"] else row["constraint"] or row["definition"],
        comment=row["comment"] or "",
    )


def _foreign_key(row: Any) -> ForeignKey:
    after_parent = row["definition"].partition(f") REFERENCES {row['parent_spelling']}(")[2]
    options = re.sub(r'^(?:"[^"]*"|[^")])*\)', "", after_parent).removesuffix(" NOT VALID")
    return ForeignKey(
        name=row["name"],
        columns=row["columns"],
        parent_namespace=row["parent_namespace"],
        parent=row["parent"],
        parent_columns=row["parent_columns"],
        on_update=_ACTIONS[row["on_update"]],
        on_delete=_ACTIONS[row["on_delete"]],
        native_options=options.strip(),
        validated=row["validated"],
    )


def _check(row: Any, types: Mapping[str, Type]) -> Check:
    condition = _expression(row["condition"], types, [name for name in row["columns"] if name], row["calls"])
    return Check(name=row["name"], condition=condition, validated=row["validated"])
