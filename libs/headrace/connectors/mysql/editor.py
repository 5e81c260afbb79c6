"""Changes rows in sets. The connection checks no foreign keys, and so runs no cascades."""

from collections import Counter
from collections.abc import Mapping, Sequence

from headrace.connectors.database.applying.editor import ABSENT, PART, Edit, Editor
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.session import ServerRefused
from headrace.connectors.mysql.session import MySQLSession
from headrace.tables import Column, Kind, Table

_LONGEST_WAIT = 31_536_000
_ROW_TOO_LARGE = 1118
_DEAD_ROWS = 20_000  # Until the transaction ends, every scan passes the rows that it has deleted.
_PLAIN = (Kind.INTEGER, Kind.UUID, Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)


def collates_otherwise(source: Column, target: Column) -> bool:
    """Whether the target may take two of the source's values for one."""
    # A UUID is the same in either letter case.
    return target.collation not in ("", source.collation) and source.type.kind is not Kind.UUID


class MySQLEditor(Editor):
    def __init__(self, session: MySQLSession) -> None:
        self._sql = session
        self._definitions: dict[Path, str] = {}
        self._dead: Counter[Path] = Counter()

    async def open(self, home: str) -> None:
        # Whoever holds a table, the stream waits.
        await self._sql.execute(
            f"SET SESSION lock_wait_timeout = {_LONGEST_WAIT}, innodb_lock_wait_timeout = {_LONGEST_WAIT}"
        )

    def scratch_path(self, table: Table, name: str) -> Path:
        return Path(table.namespace, name)

    async def make_scratch(self, path: Path, table: Table, columns: Mapping[str, Column]) -> None:
        sql = self._sql
        outputs = ", ".join(
            f"t.{sql.quote(like.name)} AS {sql.quote(name)}" for name, like in columns.items()
        )
        # The outer join makes them nullable. A server may insist on a primary key.
        start = (
            f"CREATE TEMPORARY TABLE IF NOT EXISTS {sql.path(*path)}"
            f" (_headrace_row bigint AUTO_INCREMENT PRIMARY KEY, {PART} smallint, {ABSENT} text"
        )
        end = (
            f") ENGINE InnoDB SELECT {outputs} FROM (SELECT 1) one"
            f" LEFT JOIN {sql.rows_of(table)} t ON FALSE LIMIT 0"
        )
        try:
            await sql.execute(start + end)
        except ServerRefused as refusal:
            if refusal.code != _ROW_TOO_LARGE:
                raise
            apart = "".join(
                f", {sql.quote(name)} mediumtext COLLATE {sql.quote(like.collation or 'binary')}"
                for name, like in columns.items()
                if like.base_type in ("varchar", "varbinary")
            )
            start += apart
            await sql.execute(start + end)
        self._definitions[path] = start + end

    async def clear(self, path: Path, rows: int) -> None:
        if self._dead[path] > _DEAD_ROWS:  # TRUNCATE would commit.
            del self._dead[path]
            await self._sql.execute(f"DROP TEMPORARY TABLE {self._sql.path(*path)}")
            await self._sql.execute(self._definitions[path])
        else:
            await self._sql.execute(f"DELETE FROM {self._sql.path(*path)}")
        self._dead[path] += rows

    def _joined(self, table: Table, scratch: Path, where: str) -> str:
        return f"{self._sql.path(*scratch)} s STRAIGHT_JOIN {self._sql.rows_of(table)} t ON {where}"

    def update(self, table: Table, scratch: Path, where: str, values: Mapping[str, str]) -> str:
        quote = self._sql.quote
        # Naming a column keeps ON UPDATE from setting it.
        kept = [c.name for c in table.columns if c.on_update or not (values or c.generated)]
        values = {name: f"t.{quote(name)}" for name in kept} | dict(values)
        changes = ", ".join(f"t.{quote(name)} = {value}" for name, value in values.items())
        return f"UPDATE {self._joined(table, scratch, where)} SET {changes}"

    def delete(self, table: Table, scratch: Path, where: str) -> str:
        return f"DELETE t FROM {self._joined(table, scratch, where)}"

    def delete_copies(self, table: Table, columns: Sequence[Column], staged: str, held: Path) -> list[Edit]:
        """Nothing tells copies apart, so all leave and those that are to stay come back."""
        sql, rows = self._sql, self._sql.rows_of(table)
        hints = [sql.quote(c.name) for c in columns if c.type.kind in _PLAIN][:3]
        wanted = (
            f"(SELECT {self._digest('s', columns)} AS digest, COUNT(*) AS copies"
            f"{''.join(f', MIN(s.{name}) AS hint{n}' for n, name in enumerate(hints))}"
            f" FROM ({staged}) s GROUP BY 1) s"
        )
        same = [
            *(f"t.{name} <=> s.hint{n}" for n, name in enumerate(hints)),
            f"{self._digest('t', columns)} = s.digest",
        ]
        joined = f"{rows} t JOIN {wanted} ON {' AND '.join(same)}"
        kept = [sql.quote(column.name) for column in table.columns if not column.generated]
        names, numbered = (
            ", ".join(kept),
            "ROW_NUMBER() OVER (PARTITION BY s.digest) > s.copies AS _headrace_stays",
        )
        staying = f"SELECT {', '.join(f't.{name}' for name in kept)}, {numbered} FROM {joined}"
        staying = f"SELECT {names} FROM ({staying}) t WHERE _headrace_stays"
        return [
            Edit(f"INSERT INTO {sql.path(*held)} ({names}) {staying}"),
            Edit(f"DELETE t FROM {joined}", 1),
            Edit(f"INSERT INTO {rows} ({names}) SELECT {names} FROM {sql.path(*held)}", -1),
        ]

    def _digest(self, row: str, columns: Sequence[Column]) -> str:
        def exactly(column: Column) -> str:
            # A float is printed with six digits, a double with all.
            value = f"{row}.{self._sql.quote(column.name)}{' + 0e0' * (column.type.kind is Kind.FLOAT)}"
            return f"IFNULL(SHA2(CAST({value} AS BINARY), 256), '-')"

        return f"UNHEX(SHA2(CONCAT({', '.join(map(exactly, columns))}), 256))"

    def differs(self, left: str, right: str) -> str:
        return f"NOT (CAST({left} AS BINARY) <=> CAST({right} AS BINARY))"

    def same_key(self, source: Column, target: Column, left: str, right: str) -> str:
        exactly = f" AND NOT {self.differs(left, right)}" * collates_otherwise(source, target)
        return f"{left} = {right}{exactly}"
