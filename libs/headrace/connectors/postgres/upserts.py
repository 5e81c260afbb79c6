"""Merges rows from a staging table into a table that may already have their keys."""

from typing import Self

from headrace.connectors.database.catalog import Path
from headrace.connectors.database.loader import Destination
from headrace.connectors.database.session import Fault, ServerRefused
from headrace.connectors.postgres.editor import collates_otherwise, spelt_alike
from headrace.connectors.postgres.session import PostgresSession
from headrace.errors import Refused

STAGING = Path("pg_temp", "headrace_staging")

# A key's `=` is in the schema of its operator class, which the search path may lack.
_KEY = """
SELECT a.attname, n.nspname, c.relkind = 'p',
    EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND NOT indimmediate)
FROM pg_class c JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary,
    unnest(i.indkey::int2[], i.indclass::oid[]) k(number, class), pg_attribute a, pg_opclass o, pg_namespace n
WHERE c.oid = $1::text::regclass AND (a.attrelid, a.attnum) = (c.oid, k.number)
    AND o.oid = k.class AND n.oid = o.opcnamespace
"""


class Upsert:
    def __init__(
        self, session: PostgresSession, to: Destination, rows: str, same_key: str, *, deferrable: bool
    ) -> None:
        """`same_key` compares a row `t` of the table's `rows` with a staged row `s`."""
        self._sql, self._to, self._rows, self._same_key = session, to, rows, same_key
        self._deferrable = deferrable
        self._staging, self._table = session.path(*STAGING), session.path(*to.path)
        self._columns = session.names(column.name for column in to.targets)
        others = [column for column in to.targets if column.name not in to.upsert_key]
        # No UPDATE may name these, not even to give them the value that they have.
        self._fixed = [c.name for c in others if c.sequence and c.sequence.style == "identity_always"]
        self._changing = [session.quote(c.name) for c in others if c.name not in self._fixed]

    @classmethod
    async def into(cls, session: PostgresSession, to: Destination) -> Self:
        table, quote = session.path(*to.path), session.quote
        key = await session.fetch(_KEY, table)
        if not key:
            raise Refused(
                f"The target table {to.path.name} has lost the primary key to upsert by.",
                remedy="Add it, and start again to resume.",
            )
        same_key = " AND ".join(
            f"t.{quote(name)} OPERATOR({quote(namespace)}.=) s.{quote(name)}" for name, namespace, *_ in key
        )
        *_, partitioned, deferrable = key[0]
        return cls(session, to, table if partitioned else f"ONLY {table}", same_key, deferrable=deferrable)

    async def stage(self) -> None:
        """Make the empty table `STAGING`."""
        await self._sql.execute(
            f"CREATE TEMPORARY TABLE {self._staging} AS SELECT {self._columns} FROM {self._table} LIMIT 0"
        )

    async def merge(self) -> None:
        for name in self._fixed:
            await self._require_unchanged(name)
        insert = (
            f"INSERT INTO {self._table} ({self._columns}) OVERRIDING SYSTEM VALUE"
            f" SELECT * FROM {self._staging} s"
        )
        statements = self._in_two_steps(insert) if self._deferrable else [self._on_conflict(insert)]
        await self._sql.execute("; ".join(statements))
        await self._require_own_keys()
        await self._sql.execute(f"DROP TABLE {self._staging}")

    async def _require_own_keys(self) -> None:
        pairs = zip(self._to.sources, self._to.targets, strict=True)
        loose = [
            self._sql.quote(t.name)
            for s, t in pairs
            if t.name in self._to.upsert_key and collates_otherwise(s, t)
        ]
        alike = " AND ".join(spelt_alike(f"t.{name}", f"s.{name}") for name in loose)
        if loose and await self._sql.fetch(
            f"SELECT 1 FROM {self._staging} s JOIN {self._rows} t ON {self._same_key}"
            f" WHERE NOT ({alike}) LIMIT 1"
        ):
            raise ServerRefused("another row has a key that the target takes for the same", Fault.CONFLICT)

    def _changes(self, origin: str) -> str:
        return ", ".join(f"{name} = {origin}.{name}" for name in self._changing)

    def _on_conflict(self, insert: str) -> str:
        action = f"UPDATE SET {self._changes('excluded')}" if self._changing else "NOTHING"
        return f"{insert} ON CONFLICT ({self._sql.names(self._to.upsert_key)}) DO {action}"

    def _in_two_steps(self, insert: str) -> list[str]:
        """ON CONFLICT takes no deferrable key."""
        update = f"UPDATE {self._rows} t SET {self._changes('s')} FROM {self._staging} s"
        return [
            # A batch that repeats a key is refused and halved, as with ON CONFLICT, so the last row wins.
            f"CREATE UNIQUE INDEX ON {self._staging} ({self._sql.names(self._to.upsert_key)})",
            *([f"{update} WHERE {self._same_key}"] if self._changing else []),
            f"{insert} WHERE NOT EXISTS (SELECT FROM {self._rows} t WHERE {self._same_key})",
        ]

    async def _require_unchanged(self, column: str) -> None:
        sql, name = self._sql, self._sql.quote(column)
        key = ", ".join(f"s.{sql.quote(part)}" for part in self._to.upsert_key)
        for row, old, new in await sql.fetch(
            f"SELECT left(ROW({key})::text, 200), t.{name}, coalesce(s.{name}::text, 'NULL')"
            f" FROM {self._staging} s JOIN {self._rows} t ON {self._same_key}"
            f" WHERE t.{name} IS DISTINCT FROM s.{name} LIMIT 1"
        ):
            raise Refused(
                f"In table {self._to.label}, the row with key {row} would change column {column} from {old}"
                f" to {new}, but in the target that is GENERATED ALWAYS AS IDENTITY.",
                remedy=f"Run ALTER TABLE {self._table} ALTER {name} SET GENERATED BY DEFAULT,"
                " and start again to resume.",
            )
