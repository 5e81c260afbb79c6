"""The types, sequences and extensions that tables need, as SQL to make them again."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from headrace.connectors.database.architect import CALLS_A_FUNCTION
from headrace.connectors.postgres import catalog_queries as queries
from headrace.connectors.postgres.sequences import read_sequences
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.types import Types
from headrace.tables import Definition, Note

_COLLATE = "CASE WHEN {0} <> b.typcollation THEN ' COLLATE ' || {0}::regcollation ELSE '' END"

_BODIES = f"""
SELECT t.oid, CASE t.typtype
    WHEN 'd' THEN (
        SELECT format_type(b.oid, t.typtypmod) || {_COLLATE.format("t.typcollation")}
        FROM pg_type b WHERE b.oid = t.typbasetype)
    WHEN 'c' THEN (
        SELECT '(' || coalesce(string_agg(
            format('%I %s', attname, format_type(atttypid, atttypmod)) || {_COLLATE.format("attcollation")},
            ', ' ORDER BY attnum), '') || ')'
        FROM pg_attribute JOIN pg_type b ON b.oid = atttypid WHERE attrelid = t.typrelid)
    WHEN 'r' THEN (
        SELECT format('RANGE (subtype = %s, multirange_type_name = %s%s)', rngsubtype::regtype,
                      rngmultitypid::regtype, ', collation = ' || nullif(rngcollation, 0)::regcollation)
        FROM pg_range WHERE rngtypid = t.oid)
    END
FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid
WHERE t.oid = ANY($1::oid[]) AND coalesce(c.relkind, 'c') = 'c'
"""

_SEQUENCES_OF_DOMAINS = """
SELECT objid, seqrelid FROM pg_depend JOIN pg_sequence ON seqrelid = refobjid
WHERE classid = 'pg_type'::regclass AND refclassid = 'pg_class'::regclass AND objid = ANY($1::oid[])
"""

_COMMENTED_PARTS = """
SELECT contypid, 'constraint ' || conname FROM pg_constraint
WHERE contypid = ANY($1::oid[]) AND obj_description(oid, 'pg_constraint') IS NOT NULL
UNION ALL
SELECT t.oid, 'attribute ' || attname FROM pg_type t JOIN pg_attribute ON attrelid = t.typrelid
WHERE t.oid = ANY($1::oid[]) AND col_description(attrelid, attnum) IS NOT NULL
"""

# Those whose types, functions, operators or index methods the tables name.
_EXTENSIONS = """
WITH part(class, oid) AS (
    SELECT 'pg_class'::regclass, unnest($1::oid[])
    UNION SELECT 'pg_type'::regclass, unnest($2::oid[])
    UNION SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY($1::oid[]) AND deptype IN ('a', 'i')
), needed(class, oid) AS (
    SELECT * FROM part
    UNION SELECT refclassid, refobjid FROM pg_depend JOIN part ON classid = class AND objid = oid
    UNION SELECT 'pg_opclass'::regclass, unnest(indclass::oid[])
    FROM pg_index WHERE indrelid = ANY($1::oid[]))
SELECT DISTINCT x.extname, n.nspname
FROM needed JOIN pg_depend ON classid = class AND objid = needed.oid AND deptype = 'e'
JOIN pg_extension x ON x.oid = refobjid JOIN pg_namespace n ON n.oid = x.extnamespace
ORDER BY 1
"""


async def read_definitions(
    session: PostgresSession,
    tables: list[int],
    used_types: list[int],
    used_sequences: list[int],
    idle_sequences: Mapping[int, tuple[str, str]],
    whole: str | None,
) -> list[Definition]:
    """`idle_sequences` belong to a table and column, whose default does not use them."""
    all_types, all_sequences = list(used_types), [*used_sequences, *idle_sequences]
    if whole is not None:
        all_types += [oid for (oid,) in await session.fetch(queries.OWN_TYPES, whole)]
        all_sequences += [oid for (oid,) in await session.fetch(queries.FREE_SEQUENCES, whole)]
    types = Types(session)
    await types.load(all_types)
    used = {row["oid"] for row in _parts_first(types, used_types, set())}
    rows = [
        row
        for row in _parts_first(types, all_types, set())
        if row["sort"] in "edcr" and row["namespace"] not in ("pg_catalog", "information_schema")
        if not row["extension"]
    ]
    oids = [row["oid"] for row in rows]
    bodies = dict(await session.fetch(_BODIES, oids)) if rows else {}
    commented = await session.fetch(_COMMENTED_PARTS, oids) if rows else []
    of_domains = await session.fetch(_SEQUENCES_OF_DOMAINS, oids) if rows else []
    all_sequences += [sequence for _, sequence in of_domains]
    in_use = {*used_sequences, *(sequence for domain, sequence in of_domains if domain in used)}
    in_defaults = {*used_sequences, *(sequence for _, sequence in of_domains)}

    found = [
        Definition(kind="extension", namespace=namespace, name=name)
        for name, namespace in await session.fetch(_EXTENSIONS, tables, list(types.rows))
    ]
    found += [
        Definition(
            kind="sequence",
            namespace=row["namespace"],
            name=row["name"],
            native=f"AS {row['type']} {row['options']}",
            next_value=row["next_value"],
            used=oid in in_use,
            owner=None if oid in in_defaults else idle_sequences.get(oid),
            comment=row["comment"] or "",
        )
        for oid, row in (await read_sequences(session, all_sequences)).items()
    ]
    found += [
        Definition(
            kind="domain" if row["sort"] == "d" else "type",
            namespace=row["namespace"],
            name=row["name"],
            native=_native(session, row, bodies[row["oid"]]),
            used=row["oid"] in used,
            comment=row["comment"] or "",
            notes=tuple(_notes(row, commented, used=row["oid"] in used)),
        )
        for row in rows
        if row["oid"] in bodies  # Not a table's row type.
    ]
    return found


def _notes(row: Any, commented: list[Any], *, used: bool) -> Iterator[Note]:
    whose = f"of {'domain' if row['sort'] == 'd' else 'type'} {row['name']}"
    if row["default"] and row["calls"]:
        yield Note.left_out("", f"default {whose}", f"it is {row['default']}, and {CALLS_A_FUNCTION}")
    for check in () if used else row["checks"]:
        if not is_copied(check):
            yield Note.left_out("", f"check {check[0]} {whose}", "its like is not copied")
    for oid, part in commented:
        if oid == row["oid"]:
            yield Note.left_out("", f"comment on {part} {whose}", "its like is not copied")


def _parts_first(types: Types, oids: Iterable[int], seen: set[int]) -> Iterator[Any]:
    for oid in oids:
        if oid not in seen:
            seen.add(oid)
            yield from _parts_first(types, types.rows[oid]["parts"], seen)
            yield types.rows[oid]


def enum_body(session: PostgresSession, labels: Iterable[str]) -> str:
    return f"AS ENUM ({', '.join(map(session.literal, labels))})"


def labels_in(native: str) -> list[str] | None:
    """Those of an `enum_body`; None for any other type."""
    labels = [label.replace("''", "'") for label in re.findall(r"'((?:[^']|'')*)'", native)]
    return labels if native.startswith("AS ENUM (") else None


def fits_enum(session: PostgresSession, labels: Sequence[str]) -> bool:
    return len(set(labels)) == len(labels) and all(session.name_fits(x) and "\0" not in x for x in labels)


def add_labels(
    session: PostgresSession, name: str, present: Sequence[str], wanted: Sequence[str]
) -> list[str]:
    """SQL that gives an enum type the labels that it lacks, each in its place."""
    statements = []
    for at, label in enumerate(wanted):
        if label not in present:
            later = next((f" BEFORE {session.literal(x)}" for x in wanted[at:] if x in present), "")
            statements.append(f"ALTER TYPE {name} ADD VALUE IF NOT EXISTS {session.literal(label)}{later}")
    return statements


def _native(session: PostgresSession, row: Any, body: str | None) -> str:
    if row["sort"] == "e":
        return enum_body(session, row["labels"])
    clauses = [f"AS {body}"]
    if row["default"] and not row["calls"]:
        clauses.append(f"DEFAULT {row['default']}")
    if row["not_null"]:
        clauses.append("NOT NULL")
    # The catalog notes, on each column, the checks that stay behind.
    clauses += (f"CONSTRAINT {session.quote(c[0])} {c[1]}" for c in row["checks"] if is_copied(c))
    return " ".join(clauses)


def is_copied(domain_check: list[str]) -> bool:
    _, definition, _, calls_function = domain_check
    return calls_function == "false" and not definition.endswith(" NOT VALID")
