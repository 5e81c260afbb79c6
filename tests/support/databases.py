"""A plain, synchronous view of one database, through drivers and clients that are not under test."""

import gzip
import secrets
import subprocess
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import psycopg
import pymysql
import pytest
from pymysql.constants import CLIENT

ENGINES = ("postgres", "mysql", "mariadb")

_SAMPLES = Path(__file__).resolve().parents[3] / "shared/samples"


def sample(name):
    """Return the dump of "sakila" (MySQL) or "pagila" (PostgreSQL), or skip the test without it."""
    for path in _SAMPLES.glob(f"{name.split('.')[0]}.*.sql.gz"):
        return path
    pytest.skip(f"The sample database {name} is not in {_SAMPLES}")


class Database:
    """One login on one database. Statements share a connection, in autocommit and in UTC."""

    def __init__(self, engine, server, name, user, password):
        self.engine, self.server = engine, server
        self.host, self.port = server.host, server.port
        self.name, self.user, self.password = name, user, password
        self._connection = None

    def __repr__(self):
        return f"<{self.engine} database {self.name}>"

    @property
    def url(self):
        scheme = "postgresql" if self.engine == "postgres" else self.engine
        return f"{scheme}://{self.user}:{quote(self.password, safe='')}@{self.host}:{self.port}/{self.name}"

    @property
    def login(self):
        """As the options of a pipeline's table."""
        names = {"host": self.host, "port": self.port, "database": self.name}
        return names | {"username": self.user, "password": self.password}

    @cached_property
    def admin(self):
        """The same database as the superuser."""
        return type(self)(self.engine, self.server, self.name, self.server.user, self.server.password)

    @property
    def connection(self):
        if self._connection is None or not self._is_open():
            self._connection = self.connect()
        return self._connection

    def execute(self, sql, params=None):
        """Run one or several statements. Parameters are written `%s`."""
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            while cursor.nextset():
                pass

    def rows(self, sql, params=None):
        """Return a query's rows as a list of tuples."""
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            return list(cursor.fetchall())

    def column(self, sql, params=None):
        """Return a query's first column."""
        return [row[0] for row in self.rows(sql, params)]

    def value(self, sql, params=None):
        """Return the one value of a query's one row."""
        [(value,)] = self.rows(sql, params)
        return value

    def load_dump(self, path):
        """Run a file of SQL, gzipped or not, with the engine's own client."""
        path = Path(path)
        script = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (program, *arguments), secret = self._client()
        programs = self.server.programs
        result = subprocess.run(
            [programs.path(program), *arguments], input=script, env=programs.env | secret, capture_output=True
        )
        assert result.returncode == 0, result.stderr.decode()

    def close(self):
        if self._connection is not None and self._is_open():
            self._connection.close()
        if "admin" in self.__dict__:
            self.admin.close()

    @classmethod
    def create(cls, engine, server):
        """Make an empty database that belongs to a new, ordinary login."""
        name = f"test_{secrets.token_hex(5)}"
        database = cls(engine, server, name, f"{name}_owner", secrets.token_hex(12))
        database._administer(database._create)
        return database

    def drop(self):
        """Remove the database and its login, whoever is still connected."""
        self.close()
        self._administer(self._drop)

    def _administer(self, action):
        root = type(self)(
            self.engine, self.server, self._always_there, self.server.user, self.server.password
        )
        try:
            action(root)
        finally:
            root.close()


class PostgresDatabase(Database):
    _always_there = "postgres"

    def connect(self):
        """Open a further psycopg connection, for the caller to close."""
        # Binding on the client is what lets several statements take parameters.
        return psycopg.connect(
            self.url, autocommit=True, cursor_factory=psycopg.ClientCursor, options="-c TimeZone=UTC"
        )

    def _is_open(self):
        return not self._connection.closed

    def _client(self):
        login = [f"--host={self.host}", f"--port={self.port}", f"--username={self.user}", self.name]
        command = ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", *login]
        return command, {"PGPASSWORD": self.password, "PGCLIENTENCODING": "UTF8"}

    def _create(self, root):
        # Real databases rarely sort text by its bytes. Before 15 that takes a locale of the system.
        has_icu = root.connection.info.server_version >= 150000
        options = "TEMPLATE template0 STRATEGY file_copy LOCALE_PROVIDER icu ICU_LOCALE 'en-US'" * has_icu
        root.execute(f"CREATE ROLE {self.user} LOGIN PASSWORD %s", [self.password])
        root.execute(f"CREATE DATABASE {self.name} OWNER {self.user} {options}")
        if not has_icu:
            # From 15 on, this schema belongs to the database's owner anyway.
            self.admin.execute(f"ALTER SCHEMA public OWNER TO {self.user}")

    def let_replicate(self):
        self.admin.execute(f"ALTER ROLE {self.user} REPLICATION")

    def _drop(self, root):
        readers = (
            "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE database = %s"
        )
        root.execute(readers, [self.name])
        root.execute(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")
        # A test may have granted the login something in a database that is dropped later.
        with suppress(psycopg.errors.DependentObjectsStillExist):
            root.execute(f"DROP ROLE IF EXISTS {self.user}")


class MySQLDatabase(Database):
    _always_there = "mysql"

    def connect(self):
        """Open a further PyMySQL connection, for the caller to close."""
        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=self.name,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00'",
            max_allowed_packet=1 << 30,
            ssl_disabled=True,  # The driver's default loads the system's certificates for every connection.
        )

    def _is_open(self):
        return self._connection.open

    def _client(self):
        login = [f"--host={self.host}", f"--port={self.port}", f"--user={self.user}", self.name]
        command = [self.engine, "--no-defaults", "--default-character-set=utf8mb4", *login]
        return command, {"MYSQL_PWD": self.password}

    def _create(self, root):
        root.execute(
            f"CREATE DATABASE {self.name} CHARACTER SET utf8mb4;"
            f"CREATE USER {self.user} IDENTIFIED BY %s;"
            f"GRANT ALL ON {self.name}.* TO {self.user}",
            [self.password],
        )

    def let_replicate(self):
        self.admin.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {self.user}")

    def _drop(self, root):
        users = "SELECT id FROM information_schema.processlist WHERE db = %s OR user = %s"
        for connection_id in root.column(users, [self.name, self.user]):
            with suppress(pymysql.MySQLError):  # It may have left meanwhile.
                root.execute("KILL %s", [connection_id])
        root.execute(f"SET foreign_key_checks = 0; DROP DATABASE IF EXISTS {self.name}")
        root.execute(f"DROP USER IF EXISTS {self.user}")
