"""The servers that benchmarks run on. Durability stays on, and their data stays in the cache."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import psycopg
import pymysql

from benchmarks import cache
from headrace_cli.servers import MySQLServer, PostgresServer, Server

_POSTGRES_SETTINGS = {
    "wal_level": "logical",
    "shared_buffers": "2GB",
    "max_wal_size": "16GB",
    "maintenance_work_mem": "512MB",
    "max_replication_slots": "100",  # One for each run of each tool.
}
_MYSQL_SETTINGS = {
    "gtid-mode": "ON",
    "enforce-gtid-consistency": "ON",
    "innodb-buffer-pool-size": "3G",
    "innodb-redo-log-capacity": "4G",
    "local-infile": "ON",
    "binlog-expire-logs-seconds": "0",  # A backlog is kept from one sitting to the next.
}


@contextmanager
def running(engine: str, folder: Path = cache.FOLDER) -> Iterator["Database"]:
    """Run "postgres" or "mysql", and yield the database that it always has."""
    if engine == "postgres":
        with PostgresServer(folder / engine, "17", _POSTGRES_SETTINGS) as postgres:
            yield Postgres(postgres, "postgres")
    else:
        with MySQLServer(folder / engine, "8.4", _MYSQL_SETTINGS) as mysql:
            yield MySQL(mysql, "mysql")


@contextmanager
def throwaway_postgres() -> Iterator["Database"]:
    """Run a further PostgreSQL with the same settings, whose data is not kept."""
    with tempfile.TemporaryDirectory(prefix="throwaway-", dir=cache.FOLDER) as folder:
        Path(folder).chmod(0o711)
        with PostgresServer(Path(folder) / "postgres", "17", _POSTGRES_SETTINGS) as postgres:
            yield Postgres(postgres, "postgres")


class Cursor(Protocol):
    """What the two drivers have in common."""

    @property
    def description(self) -> object: ...

    def execute(self, sql: Any, /) -> object: ...

    def fetchall(self) -> Sequence[tuple[Any, ...]]: ...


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

    @contextmanager
    def scratch(self, name: str) -> Iterator["Database"]:
        """Yield a new, empty database of this server."""
        self.drop(name)
        self.run(f"CREATE DATABASE {name}")
        yield self.sibling(name)
        self.drop(name)

    def has_primary_key(self, table: str) -> bool:
        """Tell whether a table has a primary key."""
        keys = "SELECT 1 FROM information_schema.table_constraints WHERE constraint_type = 'PRIMARY KEY'"
        return bool(self.run(f"{keys} AND {self._is_table(table)}"))

    def fingerprint(self, table: str, columns: list[str]) -> tuple[int, int]:
        """Return the number of rows and a hash of their values, alike on both engines and in any order."""
        digits = f"substr(md5(concat_ws('|', {', '.join(columns)})), 1, 15)"
        [(rows, total)] = self.run(f"SELECT count(*), sum({self._from_hex(digits)}) FROM {table}")
        return int(rows), int(total or 0)

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        """Run one statement, and return its rows if it has any."""
        with self.connect() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    @abstractmethod
    def connect(self) -> AbstractContextManager[Cursor]:
        """Open a connection that commits each statement."""

    @abstractmethod
    def create_procedure(self, name: str, statements: Sequence[str]) -> None:
        """Make a procedure of one number, `n`, each call of which is one transaction."""

    @abstractmethod
    def call_often(self, procedure: str, times: int) -> None:
        """Call it with each number from 1, inside the server and without waiting for the disk each time."""

    @abstractmethod
    def load_csv(self, table: str, definition: str, path: Path) -> None:
        """Make a table with the key `id` from a file without a header, as an established table would be."""

    @abstractmethod
    def keep_log(self, table: str) -> str:
        """Keep the table's changes from now on, and return a bookmark for `options_from`."""

    @abstractmethod
    def options_from(self, bookmark: str) -> dict[str, str]:
        """Return a CDC source's options that start there. The log stays for the next run."""

    @abstractmethod
    def drop(self, name: str) -> None:
        """Drop another database, and settle the server so that one run's writes do not slow the next."""

    @abstractmethod
    def _is_table(self, table: str) -> str: ...

    @abstractmethod
    def _from_hex(self, digits: str) -> str: ...


class Postgres(Database):
    @contextmanager
    def connect(self) -> Iterator[Cursor]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            yield connection.cursor()

    def create_procedure(self, name: str, statements: Sequence[str]) -> None:
        body = "; ".join(statements)
        self.run(f"CREATE PROCEDURE {name}(n bigint) LANGUAGE plpgsql AS $$ BEGIN {body}; END $$")

    def call_often(self, procedure: str, times: int) -> None:
        with self.connect() as cursor:
            cursor.execute("SET synchronous_commit = off")
            cursor.execute(
                f"DO $$ BEGIN FOR n IN 1..{times} LOOP CALL {procedure}(n); COMMIT; END LOOP; END $$"
            )
        self.run("VACUUM ANALYZE")  # Or the server would, during someone's run.
        self.run("CHECKPOINT")

    def load_csv(self, table: str, definition: str, path: Path) -> None:
        with psycopg.connect(self.url) as connection, path.open("rb") as file:
            connection.execute(f"CREATE TABLE {table} ({definition})")
            with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, FREEZE)") as copy:
                while block := file.read(1 << 20):
                    copy.write(block)
            connection.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
        self.run(f"VACUUM (FREEZE, ANALYZE) {table}")

    def keep_log(self, table: str) -> str:
        self.run(f"CREATE PUBLICATION kept FOR TABLE {table}")
        self.run("SELECT pg_create_logical_replication_slot('kept', 'pgoutput')")
        return "kept"

    def options_from(self, bookmark: str) -> dict[str, str]:
        drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'read'"
        self.run(drop)
        self.run(f"SELECT pg_copy_logical_replication_slot('{bookmark}', 'read')")
        return {"replicationSlot": "read", "publicationName": bookmark}

    def drop(self, name: str) -> None:
        self.run(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")  # Its idle slots go with it.
        self.run("CHECKPOINT")

    def _is_table(self, table: str) -> str:
        return f"table_schema = 'public' AND table_name = '{table}'"

    def _from_hex(self, digits: str) -> str:
        return f"('x' || {digits})::bit(60)::bigint"


class MySQL(Database):
    @contextmanager
    def connect(self) -> Iterator[Cursor]:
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
            yield cursor

    def create_procedure(self, name: str, statements: Sequence[str]) -> None:
        body = "; ".join(statements)
        self.run(f"CREATE PROCEDURE {name}(n bigint) BEGIN START TRANSACTION; {body}; COMMIT; END")

    def call_often(self, procedure: str, times: int) -> None:
        loop = f"WHILE n < {times} DO SET n = n + 1; CALL {procedure}(n); END WHILE"
        with self.connect() as cursor:
            # Out of the log, which is to hold the changes alone.
            cursor.execute("SET sql_log_bin = 0")
            cursor.execute(f"CREATE PROCEDURE often() BEGIN DECLARE n bigint DEFAULT 0; {loop}; END")
        self.run("SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0")
        try:
            self.run("CALL often()")
        finally:
            self.run("SET GLOBAL sync_binlog = DEFAULT, GLOBAL innodb_flush_log_at_trx_commit = DEFAULT")

    def load_csv(self, table: str, definition: str, path: Path) -> None:
        file = pymysql.converters.escape_string(str(path))
        fields = "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'"
        with self.connect() as cursor:
            cursor.execute("SET sql_log_bin = 0")
            cursor.execute(f"CREATE TABLE {table} ({definition}, PRIMARY KEY (id))")
            cursor.execute(f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE {table} {fields}")
            cursor.execute(f"ANALYZE TABLE {table}")

    def keep_log(self, table: str) -> str:
        [(file, offset, *_)] = self.run("SHOW BINARY LOG STATUS")
        return f"{file}:{offset}"

    def options_from(self, bookmark: str) -> dict[str, str]:
        return {"binlogPosition": bookmark}

    def drop(self, name: str) -> None:
        self.run(f"DROP DATABASE IF EXISTS {name}")
        self.run("RESET BINARY LOGS AND GTIDS")

    def _is_table(self, table: str) -> str:
        return f"table_schema = database() AND table_name = '{table}'"

    def _from_hex(self, digits: str) -> str:
        return f"CAST(conv({digits}, 16, 10) AS unsigned)"
