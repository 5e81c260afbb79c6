"""The servers that benchmarks run on. Durability stays on, and their data stays in the cache."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
import pymysql

from benchmarks import cache
from headrace_cli.servers import MySQLServer, PostgresServer, Server

_POSTGRES_SETTINGS = {
    "wal_level": "logical",
    "shared_buffers": "2GB",
    "max_wal_size": "16GB",
    "maintenance_work_mem": "512MB",
}
_MYSQL_SETTINGS = {
    "gtid-mode": "ON",
    "enforce-gtid-consistency": "ON",
    "innodb-buffer-pool-size": "3G",
    "innodb-redo-log-capacity": "4G",
    "local-infile": "ON",
}


@contextmanager
def running(engine: str) -> Iterator["Database"]:
    """Run "postgres" or "mysql", and yield the database that it always has."""
    if engine == "postgres":
        with PostgresServer(cache.FOLDER / engine, "17", _POSTGRES_SETTINGS) as postgres:
            yield Postgres(postgres, "postgres")
    else:
        with MySQLServer(cache.FOLDER / engine, "8.4", _MYSQL_SETTINGS) as mysql:
            yield MySQL(mysql, "mysql")


@dataclass(frozen=True)
class Database(ABC):
    """One database, as the administrator. No connection stays open between calls."""

    server: Server
    name: str

    @property
    def url(self) -> str:
        server = self.server
        return f"{server.name}://{server.user}:{server.password}@{server.host}:{server.port}/{self.name}"

    def sibling(self, name: str) -> "Database":
        """Return another database of this server."""
        return type(self)(self.server, name)

    def has_primary_key(self, table: str) -> bool:
        """Tell whether a table has a primary key."""
        keys = "SELECT 1 FROM information_schema.table_constraints WHERE constraint_type = 'PRIMARY KEY'"
        return bool(self.run(f"{keys} AND {self._is_table(table)}"))

    def fingerprint(self, table: str, columns: list[str]) -> tuple[int, int]:
        """Return the number of rows and a hash of their values, alike on both engines and in any order."""
        digits = f"substr(md5(concat_ws('|', {', '.join(columns)})), 1, 15)"
        [(rows, total)] = self.run(f"SELECT count(*), sum({self._from_hex(digits)}) FROM {table}")
        return int(rows), int(total or 0)

    @abstractmethod
    def run(self, sql: str) -> list[tuple[Any, ...]]:
        """Run one statement, and return its rows if it has any."""

    @abstractmethod
    def load_csv(self, table: str, path: Path) -> None:
        """Fill a table from a file without a header, and leave it as an established table would be."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Drop another database, and settle the server so that one run's writes do not slow the next."""

    @abstractmethod
    def _is_table(self, table: str) -> str: ...

    @abstractmethod
    def _from_hex(self, digits: str) -> str: ...


class Postgres(Database):
    def run(self, sql: str) -> list[tuple[Any, ...]]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def load_csv(self, table: str, path: Path) -> None:
        with (
            psycopg.connect(self.url) as connection,
            connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy,
            path.open("rb") as file,
        ):
            while block := file.read(1 << 20):
                copy.write(block)
        self.run(f"VACUUM (FREEZE, ANALYZE) {table}")

    def drop(self, name: str) -> None:
        self.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        self.run("CHECKPOINT")

    def _is_table(self, table: str) -> str:
        return f"table_schema = 'public' AND table_name = '{table}'"

    def _from_hex(self, digits: str) -> str:
        return f"('x' || {digits})::bit(60)::bigint"


class MySQL(Database):
    def run(self, sql: str) -> list[tuple[Any, ...]]:
        server = self.server
        connection = pymysql.connect(
            host=server.host,
            port=server.port,
            user=server.user,
            password=server.password,
            database=self.name,
            autocommit=True,
            local_infile=True,
        )
        with closing(connection), connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def load_csv(self, table: str, path: Path) -> None:
        file = pymysql.converters.escape_string(str(path))
        fields = "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'"
        self.run(f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE {table} {fields}")
        self.run(f"ANALYZE TABLE {table}")

    def drop(self, name: str) -> None:
        self.run(f"DROP DATABASE IF EXISTS {name}")
        self.run("RESET BINARY LOGS AND GTIDS")

    def _is_table(self, table: str) -> str:
        return f"table_schema = database() AND table_name = '{table}'"

    def _from_hex(self, digits: str) -> str:
        return f"CAST(conv({digits}, 16, 10) AS unsigned)"
