"""Fixtures for real servers, each started on first use, and for fresh databases on them."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from headrace_cli.servers import MariaDBServer, MySQLServer, NatsServer, PostgresServer
from tests.support.containers import container
from tests.support.databases import MySQLDatabase, PostgresDatabase

POSTGRES_VERSION = os.environ.get("HEADRACE_TEST_POSTGRES", "17")
MYSQL_VERSION = os.environ.get("HEADRACE_TEST_MYSQL", "8.4")

_POSTGRES_SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "max_connections": "300",
    "max_replication_slots": "50",
    "max_wal_senders": "50",
    "wal_level": "logical",
}
# Only durability and the zone differ from a new installation. The zone shows up code that assumes UTC.
_MYSQL_SETTINGS = {
    "default-time-zone": "+05:30",
    "innodb-doublewrite": "0",
    "innodb-flush-log-at-trx-commit": "0",
    "innodb-flush-method": "nosync",
    "sync-binlog": "0",
}
_MARIADB_LOG = {"log-bin": "binlog", "binlog-format": "ROW"}


@contextmanager
def running(kind, version=None, settings=None):
    """Run a server of one's own, in a folder that is removed afterwards."""
    # Not below pytest's folder: under root, that is closed to MySQL's user.
    with tempfile.TemporaryDirectory(prefix="headrace-test-") as folder:
        Path(folder).chmod(0o711)
        with kind(Path(folder) / kind.name, version, settings) as server:
            yield server


_shared = container if os.environ.get("HEADRACE_TEST_DOCKER") == "1" else running


@pytest.fixture(scope="session")
def postgres_server():
    """Has `host`, `port`, and the superuser's `user`, `password` and `url`, as the other servers do."""
    with _shared(PostgresServer, POSTGRES_VERSION, _POSTGRES_SETTINGS) as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with _shared(MySQLServer, MYSQL_VERSION, _MYSQL_SETTINGS) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with _shared(MariaDBServer, "10.11", _MYSQL_SETTINGS | _MARIADB_LOG) as server:
        yield server


@pytest.fixture(scope="session")
def nats_server():
    with _shared(NatsServer, "2.9", {}) as server:
        yield server


@pytest.fixture
def new_database(request):
    """Call with "postgres", "mysql" or "mariadb" for an empty `Database` with an ordinary owner."""
    with ExitStack() as cleanup:

        def create(engine):
            kind = PostgresDatabase if engine == "postgres" else MySQLDatabase
            database = kind.create(engine, request.getfixturevalue(f"{engine}_server"))
            cleanup.callback(database.drop)
            return database

        yield create


@pytest.fixture
def store_url(new_database):
    """An empty PostgreSQL database for Headrace's own store."""
    return new_database("postgres").url
