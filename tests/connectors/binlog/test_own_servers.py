"""What takes a server of one's own: its settings, its files, and its slow commits."""

import asyncio

import pymysql
import pytest

from headrace.errors import Refused
from headrace_cli.servers import MariaDBServer, MySQLServer
from tests.support.databases import MySQLDatabase
from tests.support.servers import MYSQL_VERSION, running

_QUICK = {"innodb-flush-log-at-trx-commit": "0", "innodb-flush-method": "nosync", "sync-binlog": "0"}
_SERVERS = {
    "mysql": (MySQLServer, MYSQL_VERSION, _QUICK | {"gtid-mode": "ON", "enforce-gtid-consistency": "ON"}),
    "mariadb": (MariaDBServer, "10.11", _QUICK | {"log-bin": "binlog", "binlog-format": "ROW"}),
}


@pytest.fixture(scope="module", params=["mariadb", pytest.param("mysql", marks=pytest.mark.exhaustive)])
def own_server(request):
    with running(*_SERVERS[request.param]) as server:
        yield request.param, server


@pytest.fixture
def own(own_server):
    """A database with the table t. Call its `set` to change a global setting until the test ends."""
    database, settings = MySQLDatabase.create(*own_server), {}

    def change(**values):
        for name, value in values.items():
            settings.setdefault(name, database.admin.value(f"SELECT @@global.{name}"))
            database.admin.execute(f"SET GLOBAL {name} = %s", [value])
        database.close()

    database.set = change
    database.let_replicate()
    database.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    yield database
    change(**settings)
    database.drop()


def files(database):
    return database.admin.column("SHOW BINARY LOGS")


async def purge(database):
    database.admin.execute("FLUSH BINARY LOGS")
    while len(files(database)) > 1:  # A file stays while it is read, or needed for recovery.
        database.admin.execute("FLUSH ENGINE LOGS; PURGE BINARY LOGS TO %s", files(database)[-1:])
        await asyncio.sleep(0.05)


def reset(database):
    try:
        database.admin.execute("RESET BINARY LOGS AND GTIDS")
    except pymysql.ProgrammingError:
        database.admin.execute("RESET MASTER")


async def ids(follower):
    return [change[2] for change in (await follower.read()).changes]


async def test_every_wrong_setting_grant_and_table_is_named_at_once(own, follow):
    own.execute(
        "CREATE TABLE m (a int) ENGINE = MyISAM;"
        "CREATE TABLE c (t int, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)"
    )
    own.admin.execute(f"REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM {own.user}")
    own.set(binlog_format="MIXED")

    with pytest.raises(Refused) as refusal:
        await follow(own, "m", "c")

    for words in (
        "binlog_format is MIXED", "binlog_format = 'ROW'", f"GRANT REPLICATION SLAVE ON *.* TO '{own.user}'",
        "GRANT BINLOG MONITOR" if own.engine == "mariadb" else "GRANT REPLICATION CLIENT",
        "`m` ENGINE = InnoDB",
    ):  # fmt: skip
        assert words in str(refusal.value)
    logs_cascades = ("innodb_native_foreign_keys", "OFF") in own.rows("SHOW VARIABLES LIKE 'innodb_native%'")
    assert ("Select the table t too" in str(refusal.value)) != logs_cascades


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"skip-log-bin": "1"}, "log_bin is OFF.*Set log_bin = binlog"),
        ({"binlog-do-db": "other"}, "binlog_do_db is other.*Add binlog_do_db = test_"),
    ],
)
async def test_a_log_that_lacks_the_database_is_refused(follow, settings, words):
    with running(MySQLServer, MYSQL_VERSION, _QUICK | settings) as server:
        database = MySQLDatabase.create("mysql", server)
        database.let_replicate()
        database.execute("CREATE TABLE t (id int PRIMARY KEY)")
        with pytest.raises(Refused, match=words):
            await follow(database)


async def test_what_may_go_wrong_later_is_warned_of(own, follow):
    own.execute("CREATE TABLE c (t int, FOREIGN KEY (t) REFERENCES t (id) ON UPDATE CASCADE)")
    own.set(binlog_expire_logs_seconds=3600)

    survey = (await follow(own, "c")).survey

    cascade = ["c_ibfk_1"] * survey.unlogged_cascades
    assert [note.subject for note in survey.notes] == ["log retention", *cascade]


async def test_other_forms_of_the_log_are_followed_across_files(own, follow):
    follower = await follow(own)
    if own.engine == "mariadb":
        own.set(log_bin_compress=1, log_bin_compress_min_len=10, binlog_alter_two_phase=1)
    own.execute("INSERT INTO t VALUES (1, REPEAT('a', 99))")
    own.set(binlog_checksum="NONE", binlog_row_metadata="FULL")
    own.execute("UPDATE t SET v = REPEAT('b', 99); ALTER TABLE t ADD n int DEFAULT 3")
    assert (await follower.read()).changes == [("t", "insert", 1, "a" * 99), ("t", "update", 1, "b" * 99)]

    own.set(binlog_checksum="CRC32")
    own.execute("DELETE FROM t")
    assert (await follower.read()).changes == [("t", "delete", 1, "b" * 99, 3)]


async def test_a_purged_file_stops_the_log_unless_all_of_it_was_read(own, follow):
    follower = await follow(own)
    if own.engine == "mysql" and MYSQL_VERSION != "8.0":
        own.admin.execute("SET gtid_next = 'AUTOMATIC:tag'")
    own.admin.execute("INSERT INTO t VALUES (1, ''); FLUSH BINARY LOGS; INSERT INTO t VALUES (2, '')")
    assert await ids(follower) == [1, 2]
    await purge(own)
    own.execute("INSERT INTO t VALUES (3, '')")
    assert await ids(follower) == [3]

    own.execute("INSERT INTO t VALUES (4, '')")
    await purge(own)

    with pytest.raises(Refused, match=rf"from {follower.position.text}: .* purged.*Reset the configuration"):
        await follower.read()


async def test_a_reset_log_stops_even_once_it_is_as_long_again(own, follow):
    reset(own)
    own.execute("INSERT INTO t VALUES (1, ''); DO SLEEP(1)")  # A file's start is noted in seconds.
    follower = await follow(own)
    reset(own)
    for _ in range(2):
        with pytest.raises(Refused, match=rf"from {follower.position.text}: the log has been reset"):
            await follower.read()
        own.execute("INSERT INTO t SELECT MAX(id) + 1, '' FROM t")


async def test_a_transaction_that_was_prepared_before_the_start_is_found(own, follow):
    own.execute("XA START 'x'; INSERT INTO t VALUES (1, ''); XA END 'x'; XA PREPARE 'x'")
    own.admin.execute("FLUSH BINARY LOGS; INSERT INTO t VALUES (2, ''); FLUSH BINARY LOGS")
    follower = await follow(own)
    own.execute("XA COMMIT 'x'")

    assert await ids(follower) == [1]


async def test_a_stream_starts_at_a_chosen_position_if_it_knows_the_tables_there(own, follow):
    start = (await follow(own)).position.text
    file, _, offset = start.partition(":")
    own.execute("INSERT INTO t VALUES (1, '')")

    assert await ids(await follow(own, start=start)) == [1]
    for wrong in (f"{file}:{int(offset) + 1}", f"{file}:999999999", "other.000001:4"):
        with pytest.raises(Refused, match="Give the file and offset at which a transaction starts"):
            await follow(own, start=wrong)
    own.execute("ALTER TABLE t RENAME COLUMN v TO w")
    with pytest.raises(Refused, match=f"Table t was made or altered at .* form at {start} is not known"):
        await follow(own, start=start)


@pytest.mark.exhaustive
@pytest.mark.parametrize("gtids", [True, False])
@pytest.mark.parametrize("locks", [True, False])
async def test_a_snapshot_has_just_the_commits_before_its_moment(own, follow, locks, gtids):
    own.execute("CREATE TABLE k (n int)")
    if not locks:
        own.admin.execute(f"REVOKE LOCK TABLES ON {own.name}.* FROM {own.user}")
    modes = [] if gtids or own.engine == "mariadb" else ["ON", "ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"]
    if own.engine == "mysql":  # A commit is then in the log well before it shows.
        own.set(sync_binlog=1, binlog_group_commit_sync_delay=20_000)
    own.admin.execute(";".join(["DO 0", *(f"SET GLOBAL gtid_mode = {mode}" for mode in modes)]))
    follower, writing = await follow(own, "k", snapshot=True), True

    def write():
        with own.connect() as connection, connection.cursor() as cursor:
            while writing:
                cursor.execute("INSERT INTO k VALUES (1)")
                cursor.execute("DO SLEEP(RAND() / 50)")

    writer, seen = asyncio.create_task(asyncio.to_thread(write)), []
    try:
        for _ in range(20):
            seen.append((len(await follower.load("k", copies=True)), follower.copied.pop(0)))
    finally:
        writing = False
        await writer
    read = await follower.read()
    own.admin.execute(";".join(["DO 0", *(f"SET GLOBAL gtid_mode = {mode}" for mode in reversed(modes))]))

    orders = [order for images in read.images(0) for order in images.order.to_pylist()]
    assert all(moment.exact for _, moment in seen)
    assert [rows for rows, _ in seen] == [sum(order <= moment.low for order in orders) for _, moment in seen]


async def test_a_parent_that_the_user_may_not_see_is_refused(own, follow):
    own.execute("CREATE TABLE c (t int, FOREIGN KEY (t) REFERENCES t (id) ON DELETE SET NULL)")
    if not (await follow(own)).survey.unlogged_cascades:
        pytest.skip("This server logs its cascades")
    own.admin.execute(f"REVOKE ALL ON {own.name}.* FROM {own.user}; GRANT SELECT ON c TO {own.user}")

    with pytest.raises(
        Refused, match="the table t is not selected, so ON DELETE SET NULL cannot be followed"
    ):
        await follow(own)
