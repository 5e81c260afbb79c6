"""Takes an extract straight to the form that its table has now.

The log may be behind that, and still hold rows of older forms. They are read by the numbers of their
columns. So that they fit, no rule is made stricter.
"""

from collections.abc import Iterator, Mapping

from headrace.connectors.database import portable
from headrace.connectors.postgres.catalog import oid_in
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.forms import Family, State, leaves
from headrace.connectors.postgres.wal.verdicts import renames
from headrace.messages.survey import Extract, Reshaping
from headrace.tables import Column, Expression, Kind, Table, Term
from headrace.tables.narrowing import narrow


class Unclear(Exception):
    """The table has to be copied again. The reason follows its name."""


def reshape(
    session: PostgresSession, number: int, extract: Extract, state: State, family: Family, whole: Table
) -> tuple[Extract, Reshaping]:
    names, before = renames(state, family), extract.table
    selected = [names[column.name] for column in before.columns if column.name in names]
    table = narrow(whole, selected) if extract.selection.columns else whole
    if table.key != tuple(names.get(name) for name in before.key):
        raise Unclear("has another primary key")
    old = {names[column.name]: column for column in extract.logged if column.name in names}
    fills = {}
    for column in (column for column in table.columns if column.name not in old):
        held = {
            family[leaf.oid].attributes[family[leaf.oid].number_of(column.name) - 1].missing
            for leaf in leaves(state.family)
        }
        if len(held) > 1 or column.sequence:
            raise Unclear(f"gained the column {column.name}, whose values are not in the log")
        if (value := next(iter(held), None)) is not None:
            fills[column.name] = _constant(session, column, value)
    columns = tuple(
        column
        if column.nullable or column.name in fills or (column.name in old and not old[column.name].nullable)
        else column.but(nullable=True, native_options="")
        for column in table.columns
    )
    table = _no_stricter(table, before, names).but(columns=columns)
    filtering = tuple(whole.column(names[c.name]) for c in extract.filtering if c.name in names)
    origins = {name: column.name for name, column in old.items()}
    change = Reshaping(table=number, before=before, origins=origins, fills=fills)
    return extract.but(table=table, filtering=filtering), change


def _constant(session: PostgresSession, column: Column, value: str) -> Expression:
    term: Term | None
    if column.type.kind is Kind.BOOLEAN:
        term = Term(op="TRUE" if value == "t" else "FALSE")
    elif column.type.kind is Kind.BINARY:
        term = Term(op="bytes", value=value[2:])
    elif column.type.kind is Kind.BITS:
        term = Term(op="bits", value=value) if value else None
    else:
        plain = value.replace("$", "").replace(",", "") if column.base_type == "money" else value
        term = portable.default_of(Term(op="text", value=plain), column.type)
    return Expression(text=session.literal(value), portable=term)


def _no_stricter(table: Table, before: Table, names: Mapping[str, str]) -> Table:
    """Without the indexes and constraints that are new, or may be."""

    def now(columns: tuple[str, ...]) -> tuple[str | None, ...]:
        return tuple(map(names.get, columns))

    def alike(old: str, new: str, old_uses: tuple[str, ...], new_uses: tuple[str, ...]) -> bool:
        return set(now(old_uses)) == set(new_uses) and (old == new or now(old_uses) != old_uses)

    indexes, keys = {i.name: i for i in before.indexes}, {k.name: k for k in before.foreign_keys}
    checks = {(check.name, now(check.condition.columns)): check.condition for check in before.checks}
    partitions = {oid_in(part.identity): part for part in before.partitions}
    return table.but(
        indexes=tuple(
            new
            for new in table.indexes
            if (old := indexes.get(new.name))
            and (old.unique, now(old.columns)) == (new.unique, new.columns)
            and alike(old.native, new.native, old.uses, new.uses)
        ),
        foreign_keys=tuple(
            new
            for new in table.foreign_keys
            if (key := keys.get(new.name)) and now(key.columns) == new.columns
        ),
        checks=tuple(
            new
            for new in table.checks
            for (name, _), was in checks.items()
            if name == new.name and alike(was.text, new.condition.text, was.columns, new.condition.columns)
        ),
        partitions=tuple(
            _no_stricter(part, partitions.get(oid_in(part.identity), part), names)
            for part in table.partitions
        ),
    )


def causes_of(label: str, change: Reshaping, table: Table) -> Iterator[str]:
    before, origins = change.before, change.origins
    if (before.namespace, before.name) != (table.namespace, table.name):
        yield f"Table {label} was renamed to {table.namespace}.{table.name}."
    for column in before.columns:
        if column.name not in origins.values():
            yield f"Table {label} lost the column {column.name}."
    for column in table.columns:
        if column.name not in origins:
            yield f"Table {label} gained the column {column.name}."
            continue
        old = before.column(origins[column.name])
        if old.name != column.name:
            yield f"Column {old.name} of {label} was renamed to {column.name}."
        if (old.native_type, old.collation) != (column.native_type, column.collation):
            yield f"Column {column.name} of {label} is now of type {column.native_type}."
        if (old.default and old.default.text) != (column.default and column.default.text):
            yield f"Column {column.name} of {label} has another default."
        if column.nullable and not old.nullable:
            yield f"Column {column.name} of {label} may now be NULL."
    for name in sorted(_rules(before) - _rules(table)):
        yield f"Table {label} lost its {name}."
    known = {oid_in(part.identity) for part in before.family()}
    for part in table.family():
        if oid_in(part.identity) not in known:
            yield f"Table {label} gained the partition {part.name}."


def _rules(table: Table) -> set[str]:
    return {
        name
        for part in table.family()
        for name in (
            *(f"unique index {index.name}" for index in part.indexes if index.unique),
            *(f"foreign key {key.name}" for key in part.foreign_keys),
            *(f"check {check.name}" for check in part.checks),
        )
    }
