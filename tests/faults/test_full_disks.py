"""A target whose disk is full says so, and the run goes on by itself once there is room."""

import asyncio
from contextlib import suppress

import nats
import psutil
import pytest

from headrace_cli.servers import MariaDBServer, MySQLServer, PostgresServer
from tests.support.commands import finish, read_until, start_headrace
from tests.support.databases import MySQLDatabase, PostgresDatabase
from tests.support.disks import CANNOT_MOUNT, Disk
from tests.support.exports import Place, duck
from tests.support.loads import Loads
from tests.support.oracle import assert_same_values
from tests.support.pipelines import Pipelines
from tests.support.servers import MYSQL_VERSION, POSTGRES_VERSION
from tests.support.streams import wait_for
from tests.support.tables import numbered
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive
ROWS = 3000
# With a binary log, MySQL would wait for room by itself.
_MYSQL = {"skip-log-bin": "1", "innodb-flush-method": "nosync"}
SERVERS = {
    "postgres": (PostgresServer, POSTGRES_VERSION, {"fsync": "off"}),
    "mysql": (MySQLServer, MYSQL_VERSION, _MYSQL),
    "mariadb": (MariaDBServer, "10.11", _MYSQL),
}


@pytest.fixture
def disk():
    with Disk(512) as made:
        if not made.can_fill:
            pytest.skip(CANNOT_MOUNT)
        yield made


def wait_for_room(run, server):
    """An error that is tried again for ever has this remedy. MariaDB may crash before it refuses twice."""
    wait_for(run, lambda: sum("Make room there" in each for each in run.retries) > server.child.running)
    causes = ("Make room there", "was lost", *["Cannot connect"] * (not server.child.running))
    assert all(any(cause in each for cause in causes) for each in run.retries), run.retries


@pytest.mark.parametrize("room", [0, 300_000], ids=["at once", "amid rows"])
@pytest.mark.parametrize("engine", SERVERS)
def test_a_load_into_a_database_waits_for_room(disk, loads, new_database, engine, room):
    kind, version, settings = SERVERS[engine]
    source = new_database("postgres")
    numbered(source, "t", ROWS)
    with kind(disk.path / engine, version, settings) as server:
        target = (PostgresDatabase if engine == "postgres" else MySQLDatabase).create(engine, server)
        if engine == "mysql":  # It is still making redo files, and would drop one that does not fit.
            wait_until(lambda: len(list(disk.path.glob("mysql/data/#innodb_redo/*"))) == 32)
            wait_until(lambda: len({each.stat().st_size for each in disk.path.glob("**/#ib_redo*")}) == 1)
        (spare := disk.path / "spare").write_bytes(bytes(room))
        with disk.full():
            spare.unlink()
            run = loads.start(loads.configure(source, target))
            wait_for_room(run, server)
        if not server.child.running:
            assert engine == "mariadb"
            server.child.wait_or_kill(0)
            server.start()

        run.finished()
        assert_same_values(source, target)


def test_a_copy_into_files_says_that_it_waits_for_room(disk, new_database, new_stack):
    source = new_database("postgres")
    numbered(source, "t", ROWS)
    place = Place(Loads(new_stack(HEADRACE_FILE_ROOTS=disk.path)), disk.path / "out")
    with disk.full():
        copy = start_headrace("copy", source.url, place.folder, "--dir", place.loads.stack.dir)
        read_until(copy, r"disk is full.*\s+Make room there")

    assert finish(copy).returncode == 0
    found = place.query("SELECT id, body FROM '{}/*/t/*.parquet' ORDER BY id")
    assert found == source.rows("SELECT * FROM t ORDER BY id")
    place.assert_tidy()


@pytest.mark.parametrize("connector", ["filesystem", "delta"])
def test_a_pipeline_into_a_lake_waits_for_room(disk, new_stack, connector):
    with disk.full():
        pipeline = Pipelines(new_stack(HEADRACE_FILE_ROOTS=disk.path)).create(f"""
            CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 100000, message_count = {ROWS});
            CREATE TABLE lake (n BIGINT) WITH (
                connector = '{connector}', type = 'sink', format = 'parquet', path = '{disk.path}/lake');
            INSERT INTO lake SELECT counter FROM pulses""")
        errors = wait_until(lambda: pipeline.errors)
        assert "Make room there" in errors[0]["message"]

    pipeline.finished()
    found = duck(f"SELECT n FROM '{disk.path}/lake/**/*.parquet' ORDER BY n")
    assert found == [(number,) for number in range(ROWS)]


def test_the_embedded_stack_outlasts_a_full_disk_and_restarts_the_nats_that_it_has_stopped(
    disk, new_stack, store_url
):
    stack = new_stack(disk.path / "stack", HEADRACE_DATABASE_URL=store_url)
    first = psutil.Process(stack.pids["nats"])

    async def is_stored():
        with suppress(OSError, nats.errors.Error):
            async with await nats.connect(stack.nats_url, allow_reconnect=False) as client:
                return await client.jetstream().publish("headrace.stats.test.log", bytes(100_000), timeout=2)

    wait_until(lambda: asyncio.run(is_stored()))
    with disk.full() as fill:
        wait_until(lambda: fill() or not asyncio.run(is_stored()))
        wait_until(lambda: fill() or not first.is_running(), 120)

    wait_until(lambda: asyncio.run(is_stored()), 120)
    wait_until(lambda: stack.pids["nats"] != first.pid)
    assert stack.child.running
