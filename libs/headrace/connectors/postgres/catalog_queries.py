"""The SQL that reads PostgreSQL's catalog. `$1` is a list of table OIDs unless said otherwise.

Arrays go in and out as oid[] or text[]. For any other type, the driver first runs a slow query of its own.
"""

from headrace.connectors.postgres.types import calls_user_function


def _names(numbers: str, table: str) -> str:
    return f"""ARRAY(
        SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY u(number, place)
        LEFT JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""


def _uses(catalog: str, oid: str, table: str) -> str:
    return f"""ARRAY(
        SELECT DISTINCT attname::text
        FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
        WHERE classid = '{catalog}'::regclass AND objid = {oid} AND refobjid = {table})"""


def _not_an_extensions(catalog: str, oid: str) -> str:
    return f"""NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = '{catalog}'::regclass AND objid = {oid} AND deptype = 'e')"""


RELATIONS = f"""
SELECT n.nspname, c.relname,
    CASE WHEN c.relispartition THEN 'partition' WHEN c.relkind IN ('r', 'p') THEN 'table' ELSE 'view' END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
    AND {_not_an_extensions("pg_class", "c.oid")}
"""

# $1 and $2 are the namespaces and names. Partitions come too.
TABLES = f"""
WITH RECURSIVE family(oid) AS (
    SELECT c.oid FROM unnest($1::text[], $2::text[]) w(namespace, name)
    JOIN pg_namespace n ON n.nspname = w.namespace
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = w.name::name AND c.relname::text = w.name
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
    UNION
    SELECT c.oid FROM family f JOIN pg_inherits ON inhparent = f.oid JOIN pg_class c ON c.oid = inhrelid
    WHERE c.relispartition)
SELECT c.oid, n.nspname AS namespace, c.relname AS name, c.relkind::text AS sort,
    c.relpersistence = 'u' AS unlogged, c.relrowsecurity AS row_security,
    c.relreplident::text AS replica_identity, c.relhasindex AS has_indexes,
    EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('c', 'f')) AS has_constraints,
    c.relkind = 'p' AND {calls_user_function("pg_class", "c.oid")} AS partitioning_calls,
    array_to_string(c.reloptions, ', ') AS options, obj_description(c.oid, 'pg_class') AS comment,
    c.reltuples AS rows, c.relpages AS pages, coalesce(pg_relation_size(c.oid), 0) AS bytes,
    coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0) AS toast_bytes,
    current_setting('block_size')::int AS page_bytes,
    CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END AS partition_by,
    ARRAY(SELECT attname::text
        FROM pg_depend JOIN pg_attribute ON attrelid = objid AND attnum = objsubid
          WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refobjid = c.oid AND deptype = 'i')
        AS partition_columns,
    pg_get_expr(c.relpartbound, c.oid) AS bound,
    (SELECT min(inhparent) FROM pg_inherits WHERE inhrelid = c.oid) AS parent,
    ARRAY(SELECT tgname::text FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgparentid = 0)
        AS triggers,
    ARRAY(SELECT 'rule ' || rulename FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN')
        || ARRAY(SELECT 'policy ' || polname FROM pg_policy WHERE polrelid = c.oid)
        || ARRAY(SELECT 'statistics object ' || stxname FROM pg_statistic_ext WHERE stxrelid = c.oid)
        AS extras
FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY c.relname
"""

# Most columns have no default, sequence or setting, and are spared the look-ups for one.
COLUMNS = f"""
SELECT a.attrelid AS table, a.attname AS name, a.atttypid AS type, a.atttypmod AS modifier,
    format_type(a.atttypid, a.atttypmod) AS spelling, a.attnotnull AS not_null,
    a.attidentity::text AS identity, a.attgenerated::text AS generated,
    pg_get_expr(f.adbin, f.adrelid) AS default,
    -- PostgreSQL 14 records what a generated column needs on the column itself.
    a.atthasdef AND ({calls_user_function("pg_attrdef", "f.oid")}
        OR {calls_user_function("pg_class", "a.attrelid", "a.attnum")}) AS calls,
    CASE WHEN a.atthasdef THEN {_uses("pg_attrdef", "f.oid", "a.attrelid")} || ARRAY(
        SELECT u.attname::text
        FROM pg_depend JOIN pg_attribute u ON u.attrelid = refobjid AND u.attnum = refobjsubid
        WHERE classid = 'pg_class'::regclass AND objid = a.attrelid AND objsubid = a.attnum
            AND refobjid = objid) ELSE '{{}}' END AS uses,
    CASE WHEN a.atthasdef THEN ARRAY(
        SELECT s.seqrelid FROM pg_depend d JOIN pg_sequence s ON s.seqrelid = d.refobjid
        WHERE d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid) ELSE '{{}}' END AS sequences,
    coalesce(o.sequences, '{{}}') AS own_sequences,
    CASE WHEN a.attstorage <> t.typstorage OR a.attcompression <> '' OR a.attstattarget <> -1
        OR a.attoptions IS NOT NULL THEN ARRAY(SELECT ARRAY[what, action] FROM (VALUES
        ('storage', 'SET STORAGE ' || CASE nullif(a.attstorage, t.typstorage)
            WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END),
        ('compression',
         'SET COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END),
        ('statistics target', 'SET STATISTICS ' || nullif(a.attstattarget, -1)),
        ('options', 'SET (' || array_to_string(a.attoptions, ', ') || ')')
    ) setting(what, action) WHERE action IS NOT NULL) ELSE '{{}}' END AS settings,
    CASE WHEN a.attcollation <> t.typcollation THEN a.attcollation::regcollation::text END AS collation,
    c.description AS comment
FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef f ON f.adrelid = a.attrelid AND f.adnum = a.attnum
LEFT JOIN (
    SELECT refobjid, refobjsubid,
        array_agg(seqrelid ORDER BY deptype <> 'i', seqrelid) AS sequences  -- That of an identity is first.
    FROM pg_depend JOIN pg_sequence ON seqrelid = objid
    WHERE refclassid = 'pg_class'::regclass AND classid = refclassid AND refobjid = ANY($1::oid[])
    GROUP BY 1, 2) o ON o.refobjid = a.attrelid AND o.refobjsubid = a.attnum
LEFT JOIN pg_description c
    ON c.objoid = a.attrelid AND c.classoid = 'pg_class'::regclass AND c.objsubid = a.attnum
WHERE a.attrelid = ANY($1::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum
"""

# An index that a partition has from its parent names it as `inherited`.
INDEXES = f"""
SELECT i.indrelid AS table, x.relname AS name, i.indisprimary AS primary, i.indisunique AS unique,
    m.amname AS method, i.indpred IS NOT NULL AS partial, x.relispartition AS inherited,
    {_names("(i.indkey::int2[])[0:i.indnkeyatts - 1]", "i.indrelid")} AS columns,
    i.indoption::int2[]::oid[] AS flags,
    {_names("i.indkey::int2[]", "i.indrelid")} || {_uses("pg_class", "x.oid", "i.indrelid")} AS uses,
    pg_get_constraintdef(k.oid) AS constraint, {calls_user_function("pg_class", "x.oid")} AS calls,
    substr(pg_get_indexdef(x.oid), 1 + length(format(
        'CREATE %sINDEX %I ON %s%I.%I ', CASE WHEN i.indisunique THEN 'UNIQUE ' END, x.relname,
        CASE WHEN x.relkind = 'I' THEN 'ONLY ' END, n.nspname, c.relname))) AS definition,
    obj_description(x.oid, 'pg_class') AS comment, i.indisreplident AS replica_identity,
    obj_description(k.oid, 'pg_constraint') AS constraint_comment
FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
JOIN pg_class c ON c.oid = i.indrelid JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_constraint k ON k.conindid = x.oid AND k.conrelid = i.indrelid AND k.contype IN ('p', 'u', 'x')
WHERE i.indrelid = ANY($1::oid[]) AND (i.indisvalid OR x.relkind = 'I')
ORDER BY x.relname
"""

CONSTRAINTS = f"""
SELECT k.conrelid AS table, k.conname AS name, k.contype::text AS sort, k.convalidated AS validated,
    k.conparentid <> 0 OR NOT k.conislocal AND c.relispartition AS inherited,
    {_names("k.conkey", "k.conrelid")} AS columns, {_names("k.confkey", "k.confrelid")} AS parent_columns,
    n.nspname AS parent_namespace, p.relname AS parent, k.confrelid::regclass::text AS parent_spelling,
    k.confupdtype::text AS on_update, k.confdeltype::text AS on_delete,
    pg_get_constraintdef(k.oid) AS definition, pg_get_expr(k.conbin, k.conrelid) AS condition,
    {calls_user_function("pg_constraint", "k.oid")} AS calls,
    obj_description(k.oid, 'pg_constraint') AS comment
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid
LEFT JOIN pg_class p ON p.oid = k.confrelid LEFT JOIN pg_namespace n ON n.oid = p.relnamespace
WHERE k.conrelid = ANY($1::oid[]) AND k.contype IN ('c', 'f')
  -- A key to a partitioned table has a twin for each of its partitions.
  AND NOT EXISTS (SELECT FROM pg_constraint t WHERE t.oid = k.conparentid AND t.conrelid = k.conrelid)
ORDER BY k.conname
"""

# $1 is a list of sequence OIDs.
SEQUENCES = """
SELECT s.seqrelid AS oid, n.nspname AS namespace, c.relname AS name, s.seqincrement AS increment,
    format_type(s.seqtypid, NULL) AS type, obj_description(c.oid, 'pg_class') AS comment,
    format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', s.seqincrement, s.seqmin,
           s.seqmax, s.seqstart, s.seqcache, CASE WHEN NOT s.seqcycle THEN 'NO ' END) AS options,
    has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS readable,
    (SELECT count(*) FROM pg_depend JOIN pg_attrdef f ON f.oid = objid JOIN pg_class t ON t.oid = f.adrelid
     WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = c.oid
       AND NOT t.relispartition) AS users
FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE s.seqrelid = ANY($1::oid[])
"""

CHILDREN = """
SELECT DISTINCT cn.nspname, c.relname, pn.nspname, p.relname
FROM pg_constraint k
JOIN pg_class c ON c.oid = coalesce(pg_partition_root(k.conrelid), k.conrelid)
JOIN pg_class p ON p.oid = coalesce(pg_partition_root(k.confrelid), k.confrelid)
JOIN pg_namespace cn ON cn.oid = c.relnamespace JOIN pg_namespace pn ON pn.oid = p.relnamespace
WHERE k.contype = 'f'
"""

# Each table that others inherit from, with each of those, however many steps away.
HEIRS = """
WITH RECURSIVE line(ancestor, heir) AS (
    SELECT inhparent, inhrelid FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE NOT c.relispartition
    UNION SELECT ancestor, inhrelid FROM line JOIN pg_inherits ON inhparent = heir)
SELECT an.nspname, a.relname, hn.nspname, h.relname
FROM line JOIN pg_class a ON a.oid = ancestor JOIN pg_class h ON h.oid = heir
JOIN pg_namespace an ON an.oid = a.relnamespace JOIN pg_namespace hn ON hn.oid = h.relnamespace
ORDER BY 1, 2, 3, 4
"""

# In the rest, $1 is a namespace.
ROUTINES = """
SELECT DISTINCT CASE prokind WHEN 'p' THEN 'procedure ' ELSE 'function ' END || proname
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
WHERE n.nspname = $1 AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype IN ('e', 'i'))
ORDER BY 1
"""

OWN_TYPES = f"""
SELECT t.oid FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
LEFT JOIN pg_class c ON c.oid = t.typrelid
WHERE n.nspname = $1 AND (t.typtype IN ('e', 'd', 'r') OR c.relkind = 'c')
    AND {_not_an_extensions("pg_type", "t.oid")}
ORDER BY t.typname
"""

FREE_SEQUENCES = """
SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1 AND c.relkind = 'S' AND NOT EXISTS (
    SELECT FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('a', 'i', 'e'))
ORDER BY c.relname
"""
