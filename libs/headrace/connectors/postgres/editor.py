"""Changes rows in sets, with foreign keys in force, as only a superuser could switch them off."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from headrace.connectors.database.applying.editor import ABSENT, PART, Edit, Editor, Enforced
from headrace.connectors.database.catalog import Path, path_of
from headrace.connectors.database.session import ServerRefused
from headrace.connectors.postgres.foreign_keys import ForeignKeys, is_violation
from headrace.connectors.postgres.session import PostgresSession
from headrace.tables import Column, Kind, Table

_DEAD_ROWS = 1000  # Nothing vacuums a temporary table, and TRUNCATE leaves dead rows in the catalog.
_PLAIN = (Kind.INTEGER, Kind.UUID, Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT, Kind.TEXT)

# A domain might refuse the NULL that stands for no value.
_BASE_TYPES = """
WITH RECURSIVE types AS (
    SELECT attname, atttypid AS type, atttypmod AS modifier, attcollation FROM pg_attribute
    WHERE attrelid = $1::text::regclass AND attnum > 0
    UNION ALL
    SELECT attname, typbasetype, typtypmod, attcollation FROM types JOIN pg_type t ON t.oid = type
    WHERE typtype = 'd'
)
SELECT attname,
    format_type(type, modifier) || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, '')
FROM types JOIN pg_type t ON t.oid = type WHERE typtype <> 'd'
"""


def collates_otherwise(source: Column, target: Column) -> bool:
    """Whether the target may take two of the source's values for one."""
    return source.base_type != target.base_type == "citext" or target.collation not in ("", source.collation)


def spelt_alike(left: str, right: str) -> str:
    return f'{left}::text COLLATE "C" = {right}::text'


class PostgresEditor(Editor):
    begin = "BEGIN; SET CONSTRAINTS ALL DEFERRED"
    insert_option = "OVERRIDING SYSTEM VALUE"

    def __init__(self, session: PostgresSession) -> None:
        self._sql, self._keys = session, ForeignKeys(session)
        self._dead: Counter[Path] = Counter()

    async def open(self, home: str) -> None:
        # Whoever holds a table, the stream waits. Parallel plans cost more to start than a batch takes.
        await self._sql.execute(
            f"SET search_path = {await self._sql.reading_path(home)};"
            "SET lock_timeout = 0; SET max_parallel_workers_per_gather = 0; SET client_min_messages = warning"
        )

    def scratch_path(self, table: Table, name: str) -> Path:
        return Path("pg_temp", name)

    async def make_scratch(self, path: Path, table: Table, columns: Mapping[str, Column]) -> None:
        sql = self._sql
        types = dict(await sql.fetch(_BASE_TYPES, sql.path(*path_of(table))))
        definitions = "".join(f", {sql.quote(name)} {types[like.name]}" for name, like in columns.items())
        await sql.execute(
            f"CREATE TEMPORARY TABLE IF NOT EXISTS {sql.path(*path)}"
            f" ({PART} smallint, {ABSENT} text{definitions})"
        )

    async def clear(self, path: Path, rows: int) -> None:
        if crowded := self._dead[path] > _DEAD_ROWS:
            del self._dead[path]
        self._dead[path] += rows
        await self._sql.execute(f"{'TRUNCATE' if crowded else 'DELETE FROM'} {self._sql.path(*path)}")

    def update(self, table: Table, scratch: Path, where: str, values: Mapping[str, str]) -> str:
        sql, rows = self._sql, self._sql.rows_of(table)
        if not values:
            return f"SELECT FROM {rows} t, {sql.path(*scratch)} s WHERE {where}"
        changes = ", ".join(f"{sql.quote(name)} = {value}" for name, value in values.items())
        return f"UPDATE {rows} t SET {changes} FROM {sql.path(*scratch)} s WHERE {where}"

    def delete(self, table: Table, scratch: Path, where: str) -> str:
        return f"DELETE FROM {self._sql.rows_of(table)} t USING {self._sql.path(*scratch)} s WHERE {where}"

    def delete_copies(self, table: Table, columns: Sequence[Column], staged: str, held: Path) -> list[Edit]:
        # As text, every type has an equality, and one that no collation loosens.
        rows, text = (
            self._sql.rows_of(table),
            f'ROW({self._sql.names(c.name for c in columns)})::text COLLATE "C"',
        )
        # These let an index, or at least a cheap test, spare most rows from being printed.
        hints = [self._sql.quote(c.name) for c in columns if c.type.kind in _PLAIN and not c.nullable][:3]
        likely = " AND ".join(f"{name} IN (SELECT {name} FROM ({staged}) s)" for name in hints) or "TRUE"
        found = (
            "SELECT part, place, copies, row_number() OVER (PARTITION BY text) AS copy"
            f" FROM (SELECT tableoid AS part, ctid AS place, {text} AS text"
            f" FROM {rows} WHERE {likely} OFFSET 0) t"
            f" JOIN (SELECT {text} AS text, count(*) AS copies FROM ({staged}) s GROUP BY 1) s USING (text)"
        )
        where = "t.ctid = s.place AND t.tableoid = s.part AND s.copy <= s.copies"
        return [Edit(f"DELETE FROM {rows} t USING ({found}) s WHERE {where}", 1)]

    def differs(self, left: str, right: str) -> str:
        return f"{left} IS DISTINCT FROM {right}"

    def same_key(self, source: Column, target: Column, left: str, right: str) -> str:
        return f"{left} = {right}" + f" AND {spelt_alike(left, right)}" * collates_otherwise(source, target)

    def can_update(self, column: Column) -> bool:
        return not (column.sequence and column.sequence.style == "identity_always")

    async def enforced(self, tables: Sequence[Table]) -> list[Enforced]:
        return await self._keys.around(tables)

    async def together(self, edits: Sequence[str], watched: Sequence[Path]) -> tuple[list[int], bool]:
        """As parts of one statement. Its keys act when it ends, which shows in the server's row counts."""
        parts = (
            f"e{n} AS ({sql}{' RETURNING 1' * (not sql.startswith('SELECT'))})" for n, sql in enumerate(edits)
        )
        counts = (f"(SELECT count(*) FROM e{n})" for n in range(len(edits)))
        touched = self._touched(watched) if watched else "0"
        [(*rows, before)] = await self._sql.fetch(
            f"WITH {', '.join(parts)} SELECT {', '.join(counts)}, {touched}"
        )
        return rows, bool(watched) and await self._sql.scalar(f"SELECT {touched}") != before

    def _touched(self, tables: Sequence[Path]) -> str:
        names = ", ".join(self._sql.literal(self._sql.path(*path)) for path in tables)
        return (
            "(SELECT sum(pg_stat_get_xact_tuples_updated(part) + pg_stat_get_xact_tuples_deleted(part))"
            f" FROM unnest(ARRAY[{names}]::regclass[]) root,"
            " LATERAL (SELECT root UNION SELECT relid FROM pg_partition_tree(root)) parts(part))"
        )

    async def check_deferred(self, tables: Collection[Path], *, whole: bool) -> None:
        await self._keys.check_deferred(tables, whole=whole)

    def breaks_key(self, refusal: ServerRefused) -> bool:
        return is_violation(refusal)

    async def suspend(self, keys: Sequence[Enforced]) -> bool:
        return await self._keys.suspend(keys)

    async def restore(self) -> list[Enforced]:
        return await self._keys.restore()
