"""The structure of a database as its own catalog tells it, in forms that can be compared."""

import re

from tests.support.oracle import quoted, table_names

_OURS = r"n.nspname !~ '^(pg_|information_schema)'"
_RELATIONS = f"""
    pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND {_OURS} AND c.relname !~ '^_headrace'
"""
_POSTGRES_FACTS = {
    "table": f"""
        SELECT c.oid::regclass, c.relkind, c.relpersistence, c.reloptions, pg_get_partkeydef(c.oid),
            pg_get_expr(c.relpartbound, c.oid), obj_description(c.oid, 'pg_class'),
            ARRAY(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = c.oid)
        FROM {_RELATIONS} WHERE c.relkind IN ('r', 'p')""",
    "column": f"""
        SELECT c.oid::regclass, rank() OVER (PARTITION BY c.oid ORDER BY attnum), attname,
            format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated,
            attcollation::regcollation, pg_get_expr(adbin, adrelid), col_description(c.oid, attnum),
            pg_get_serial_sequence(c.oid::regclass::text, attname)
        FROM {_RELATIONS} JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE c.relkind IN ('r', 'p')""",
    "constraint": f"""
        SELECT c.oid::regclass, conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint')
        FROM {_RELATIONS} JOIN pg_constraint k ON conrelid = c.oid AND contype NOT IN ('n', 't')""",
    "index": f"""
        SELECT pg_get_indexdef(indexrelid), indisvalid, obj_description(indexrelid, 'pg_class')
        FROM {_RELATIONS} JOIN pg_index ON indrelid = c.oid WHERE c.relkind IN ('r', 'p')""",
    "sequence": """
        SELECT schemaname, sequencename, data_type, start_value, min_value, max_value, increment_by, cycle,
            cache_size
        FROM pg_sequences""",
    "type": f"""
        SELECT t.oid::regtype, typtype, format_type(typbasetype, typtypmod), typnotnull, typdefault,
            ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
            ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid = t.oid ORDER BY 1)
        FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace AND {_OURS}
        WHERE typtype IN ('d', 'e', 'r')""",
}


def assert_same_structure(source, target):
    """Insist that two databases of one engine define the same tables, down to their next ids."""
    wanted, found = _facts(source), _facts(target)
    lines = [f"- {fact}" for fact in wanted - found] + [f"+ {fact}" for fact in found - wanted]
    assert not lines, "\n".join(["The structures differ:", *sorted(lines, key=lambda line: line[1:])])


def _facts(database):
    if database.engine != "postgres":
        return {f"{table}: {line}" for table in table_names(database) for line in _lines(database, table)}
    facts = {
        f"{kind} {row}"
        for kind, query in _POSTGRES_FACTS.items()
        for row in database.column(f"SELECT fact::text FROM ({query}) fact")
    }
    for schema, name, step in database.rows(
        "SELECT schemaname, sequencename, increment_by FROM pg_sequences"
    ):
        [(last, used)] = database.rows(
            f"SELECT last_value, is_called FROM {quoted(database, (schema, name))}"
        )
        facts.add(f"next value of {schema}.{name}: {last + step * used}")
    return facts


def _lines(database, table):
    with database.connect() as connection, connection.cursor() as cursor:
        connection.use_unicode = False  # MariaDB prints binary defaults as they are.
        cursor.execute(f"SHOW CREATE TABLE {quoted(database, table)}")
        definition = cursor.fetchone()[1].decode(errors="backslashreplace")
    for number, line in enumerate(definition.splitlines()):
        # MySQL repeats a column's character set if it was spelled out, though the collation implies it.
        line = re.sub(r" CHARACTER SET \w+(?= COLLATE)", "", line.strip().removesuffix(","))
        inherited = re.search(r"\n\).* COLLATE=(\w+)", definition)
        line = line.replace(f" COLLATE {inherited[1]}", "") if inherited else line
        line = line.replace(" COLLATE utf8mb3_general_ci", "") if "CHARSET=utf8mb3" in definition else line
        yield f"{number} {line}" if line.startswith("`") else line


def indexes(database):
    """Plain indexes on columns, as (table, columns, "primary" | "unique" | "index")."""
    if database.engine == "postgres":
        rows = database.rows(f"""
            SELECT c.relname, ARRAY(
                SELECT attname::text FROM unnest(indkey) WITH ORDINALITY k (number, place)
                JOIN pg_attribute ON (attrelid, attnum) = (c.oid, number) ORDER BY place
            ), CASE WHEN indisprimary THEN 'primary' WHEN indisunique THEN 'unique' ELSE 'index' END
            FROM {_RELATIONS} JOIN pg_index ON indrelid = c.oid JOIN pg_class i ON i.oid = indexrelid
            JOIN pg_am ON pg_am.oid = i.relam
            WHERE NOT c.relispartition AND amname = 'btree' AND indexprs IS NULL AND indpred IS NULL""")
        return {(table, tuple(columns), kind) for table, columns, kind in rows}
    found = set()
    for table in table_names(database):
        parts = {}
        for row in database.rows(f"SHOW INDEX FROM {quoted(database, table)}"):
            repeats, name, column, prefix, method = row[1], row[2], row[4], row[7], row[10]
            kind = "primary" if name == "PRIMARY" else "index" if int(repeats) else "unique"
            # A prefix serves the same look-ups, but makes a unique index stricter.
            is_plain = method == "BTREE" and (kind == "index" or not prefix)
            parts.setdefault((name, kind), []).append(column if is_plain else None)
        found |= {(table, tuple(columns), kind) for (_, kind), columns in parts.items() if all(columns)}
    return found


def foreign_keys(database):
    """As (table, columns, parent, parent's columns, on update, on delete). Only those that hold."""
    if database.engine == "postgres":
        names = """ARRAY(
            SELECT attname::text FROM unnest({}) WITH ORDINALITY k (number, place)
            JOIN pg_attribute ON (attrelid, attnum) = ({}, number) ORDER BY place)"""
        rows = database.rows(f"""
            SELECT c.relname, {names.format("conkey", "conrelid")}, parent.relname,
                {names.format("confkey", "confrelid")}, confupdtype::text, confdeltype::text
            FROM {_RELATIONS} JOIN pg_constraint ON conrelid = c.oid AND contype = 'f' AND convalidated
            JOIN pg_class parent ON parent.oid = confrelid WHERE NOT c.relispartition""")
        action = {"a": "RESTRICT", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
        return {(t, tuple(c), p, tuple(pc), action[u], action[d]) for t, c, p, pc, u, d in rows}
    rules = database.rows(
        "SELECT constraint_name, table_name, referenced_table_name, update_rule, delete_rule"
        " FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"
    )
    parts = database.rows(
        "SELECT constraint_name, column_name, referenced_column_name FROM information_schema.key_column_usage"
        " WHERE table_schema = DATABASE() AND referenced_column_name IS NOT NULL ORDER BY ordinal_position"
    )
    found = set()
    for name, table, parent, *actions in rules:
        columns, parent_columns = zip(*(part[1:] for part in parts if part[0] == name), strict=True)
        # In MySQL these two are one.
        found.add(
            (table, columns, parent, parent_columns, *(a.replace("NO ACTION", "RESTRICT") for a in actions))
        )
    return found


def column_types(database, table):
    """Each column's type, as the engine spells it."""
    if database.engine == "postgres":
        return dict(
            database.rows(
                "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
                " WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped",
                [quoted(database, table)],
            )
        )
    # MariaDB still prints the display widths of integers.
    return {
        name: re.sub(r"(?<=int)\((?!1\))\d+\)", "", spelled)
        for name, spelled, *_ in database.rows(f"SHOW COLUMNS FROM {quoted(database, table)}")
    }
