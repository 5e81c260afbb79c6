"""Rows and transactions in all the forms that a log gives them."""

import asyncio
import time

import pytest

from headrace.connectors.contract import Tag
from headrace.connectors.mysql.binlog import reader
from headrace.errors import Interrupted, Refused
from headrace.formats.changes import Links


def as_root(database, sql):
    """On a connection of its own, since it changes settings."""
    with database.admin.connect() as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        while cursor.nextset():
            pass


def many(count):
    """A table of the numbers below `count`, which is a power of ten."""
    digits = f"({' UNION ALL '.join(f'SELECT {n} AS n' for n in range(10))})"
    places = range(len(str(count)) - 1)
    total = " + ".join(f"d{place}.n * {10**place}" for place in places)
    return f"(SELECT {total} AS n FROM {', '.join(f'{digits} d{place}' for place in places)}) numbers"


async def test_changes_come_in_order_with_what_names_their_rows(database, follow):
    database.execute(
        "CREATE TABLE p (id int PRIMARY KEY, code int UNIQUE, n int); CREATE TABLE k (a int, b text);"
        "CREATE TABLE c (id int PRIMARY KEY, code int,"
        " FOREIGN KEY (code) REFERENCES p (code) ON UPDATE CASCADE)"
    )
    follower, began = await follow(database), time.time()
    database.execute(
        "BEGIN; INSERT INTO p VALUES (1, 1, 1); INSERT INTO k VALUES (1, NULL); UPDATE p SET n = 2;"
        "UPDATE p SET code = 2; UPDATE p SET id = 9; UPDATE k SET b = 'b'; COMMIT;"
        "BEGIN; DELETE FROM k; ROLLBACK; SET foreign_key_checks = 0; DELETE FROM p"
    )

    read = await follower.read()

    cascading = [("p", "before", 1, 1, 2)] * follower.survey.unlogged_cascades
    assert read.changes == [
        ("p", "insert", 1, 1, 1), ("k", "insert", 1, None), ("p", "update", 1, 1, 2),
        *cascading, ("p", "update", 1, 2, 2), ("p", "before", 1, 2, 2), ("p", "update", 9, 2, 2),
        ("k", "before", 1, None), ("k", "update", 1, "b"), ("p", "delete", 9, 2, 2),
    ]  # fmt: skip
    links = [link for images in read.images(follower.number("p")) for link in images.links.to_pylist()]
    usual = Links.UNLOGGED if follower.survey.unlogged_cascades else Links.LOGGED
    assert (set(links[:-1]), links[-1]) == ({usual}, Links.IGNORED)
    assert began - 1 <= next(each.time for each in read.stretches if each.images) <= time.time()


@pytest.mark.routine("mysql")
async def test_a_stretch_ends_at_the_first_commit_with_enough_changes(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    follower = await follow(database)
    database.execute("INSERT INTO t VALUES (1), (2), (3); INSERT INTO t VALUES (4), (5)")

    async with follower.log() as log:
        assert log.retained_bytes > 0
        while not (first := await log.read(2)).images:
            pass
    follower.position = first.position

    assert first.count == 3
    assert (await follower.read()).changes == [("t", "insert", 4), ("t", "insert", 5)]


@pytest.mark.routine("mysql")
async def test_an_idle_log_gives_positions_until_it_is_fenced(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    follower = await follow(database)
    async with follower.log() as log:
        with pytest.raises(TimeoutError):  # What a cancelled read gets is not lost.
            await asyncio.wait_for(log.read(1), 0)
        database.execute("INSERT INTO t VALUES (1)")
        while not (await log.read(1)).images:
            pass
        while (idle := await log.read(1)).time:
            pass
        assert idle.position

        await follower.source._session.fence(Tag(follower.tag.lineage_id, 2), own=False)

        async def read_on():
            while True:
                await log.read(1)

        with pytest.raises(Interrupted):
            await read_on()


@pytest.mark.routine("mysql")
async def test_large_transactions_and_values_come_in_bounded_stretches(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, v longtext); CREATE TABLE big LIKE t")
    follower = await follow(database)
    database.execute(f"INSERT INTO t SELECT n, REPEAT('x', 1000) FROM {many(10_000)}")
    read = await follower.read(listed=False)
    stretches = [stretch for stretch in read.stretches if stretch.images]

    assert sum(stretch.count for stretch in stretches) == 10_000
    assert [bool(stretch.position) for stretch in stretches] == [False, False, True]
    assert max(stretch.size for stretch in stretches) < 5 << 20

    database.execute(
        "INSERT INTO big VALUES (1, REPEAT('a', 9000000)); UPDATE big SET v = REPEAT('b', 9000000)"
    )
    assert [change[-1] for change in (await follower.read()).changes] == ["a" * 9_000_000, "b" * 9_000_000]


async def test_minimal_images_say_what_they_lack(database, follow):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT -5, body text, twice int AS (n * 2) STORED);"
        "CREATE TABLE u (a int, code int NOT NULL, UNIQUE (code));"
        "CREATE TABLE d (id int PRIMARY KEY DEFAULT 1, a decimal(5,2) DEFAULT 1.5, b varchar(5) DEFAULT 'é',"
        " c date DEFAULT '2020-01-02', e enum('x', 'y') DEFAULT 'y', f bit(3) DEFAULT 5,"
        " g binary(2) DEFAULT 'a', m double DEFAULT 0.1,"
        " h timestamp(3) NULL DEFAULT '2020-01-02 03:04:05', i datetime DEFAULT NOW(), j float DEFAULT 0,"
        " k bigint unsigned DEFAULT 18446744073709551615, l int DEFAULT (RAND() * 1000))"
    )
    follower = await follow(database)
    as_root(
        database,
        "SET binlog_row_image = 'MINIMAL'; INSERT INTO t (id) VALUES (1); UPDATE t SET body = 'b';"
        "UPDATE t SET id = 2, n = 3; SET binlog_row_image = 'NOBLOB'; UPDATE t SET n = 4;"
        "SET binlog_row_image = 'MINIMAL'; DELETE FROM t; INSERT INTO u VALUES (1, 1); UPDATE u SET a = 2;"
        "INSERT INTO d () VALUES ()",
    )

    *changes, defaults = (await follower.read()).changes

    assert changes[0] in [("t", "insert", 1, -5, None, twice) for twice in (-10, "unknown")]
    assert changes[1][:5] == ("t", "update", 1, "unchanged", "b")
    assert [change[:3] for change in changes[2::3]] == [("t", "before", 1), ("t", "delete", 2)]
    assert changes[3:5] == [("t", "update", 2, 3, "unchanged", 6), ("t", "update", 2, 4, "unchanged", 8)]
    assert changes[6:] == [("u", "insert", 1, 1), ("u", "update", 2, 1)]
    [loaded] = (await follower.load("d")).to_pylist()
    known = {name: value for name, value in zip(loaded, defaults[2:], strict=True) if value != "unknown"}
    assert known.items() <= loaded.items()
    assert set(known) >= {"id", *"abcefghjk"}


async def test_partial_json_updates_are_applied(mysql, follow):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, other json, j json)")
    document = """{"a": [1, {"b c": "%s"}, [], 4.5], "q\\\\"\\\\n": {}, "zzzz": "],", "pad": "%s"}"""
    mysql.execute(f"INSERT INTO t VALUES (1, '[1]', '{document % ('x' * 30, 'p' * 500)}')")
    follower, expected = await follow(mysql), []
    mysql.admin.execute("SET binlog_row_value_options = 'PARTIAL_JSON'")
    for change in (
        """JSON_REPLACE(j, '$.a[1]."b c"', 'y', '$.a[last]', 7)""",
        "JSON_REMOVE(j, '$.a[0]', '$.a[last]')",
        "JSON_SET(j, '$.a[9]', 1)",
        "JSON_REPLACE(j, '$.a[last-1]', 2)",
        """JSON_SET(j, '$."q\\\\"\\\\n"', true)""",
        "JSON_REMOVE(j, '$.zzzz')",
        "JSON_SET(j, '$.b', 2, '$.zzzz', 3)",
        """JSON_REMOVE(j, '$.a[0]."b c"')""",
        "JSON_SET(j, '$.a[0].k', null)",
        "JSON_REMOVE(j, '$.a')",
    ):
        mysql.admin.execute(f"UPDATE t SET j = {change}")
        expected.append(("t", "update", 1, "[1]", mysql.value("SELECT j FROM t")))
    mysql.admin.execute("SET binlog_row_image = 'MINIMAL'; UPDATE t SET j = JSON_REPLACE(j, '$.b', 5)")

    assert (await follower.read()).changes == [*expected, ("t", "update", 1, "unchanged", "unknown")]


async def test_compressed_transactions(mysql, follow):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, v longtext)")
    follower = await follow(mysql)
    as_root(
        mysql,
        "SET binlog_transaction_compression = ON, binlog_rows_query_log_events = ON;"
        "INSERT INTO t VALUES (-1, REPEAT('a', 500)); UPDATE t SET v = REPEAT('b', 3000000);"
        f"INSERT INTO t SELECT n, REPEAT('x', 1000) FROM {many(10_000)};"
        "XA START 'z'; DELETE FROM t WHERE id = 5; XA END 'z'; XA PREPARE 'z'; XA COMMIT 'z'",
    )

    read = await follower.read()

    assert read.changes[:2] == [("t", "insert", -1, "a" * 500), ("t", "update", -1, "b" * 3_000_000)]
    assert sorted(read.changes[2:-1]) == [("t", "insert", n, "x" * 1000) for n in range(10_000)]
    assert read.changes[-1] == ("t", "delete", 5, "x" * 1000)
    assert max(stretch.size for stretch in read.stretches) < 6 << 20


async def test_an_xa_transaction_appears_once_and_only_at_its_commit(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")

    def prepare(name, rows):
        xid = f"'{database.name}', '{name}', 7"
        as_root(database, f"XA START {xid}; INSERT INTO t {rows}; XA END {xid}; XA PREPARE {xid}")
        return xid

    def end(verb, xid):
        # MariaDB knows it to others only once its connection has closed.
        deadline = time.monotonic() + 30
        while True:
            try:
                return database.admin.execute(f"XA {verb} {xid}")
            except database.connection.OperationalError:
                assert time.monotonic() < deadline

    follower = await follow(database)
    kept, undone = prepare("kept", "VALUES (-1, '')"), prepare("undone", "VALUES (-2, '')")
    try:
        database.execute("INSERT INTO t VALUES (-3, '')")
        assert (await follower.read()).changes == [("t", "insert", -3, "")]
    finally:
        end("ROLLBACK", undone)
        end("COMMIT", kept)
    end("COMMIT", prepare("held", "VALUES (-4, '')"))
    database.execute("XA START 'o'; INSERT INTO t VALUES (-5, ''); XA END 'o'; XA COMMIT 'o' ONE PHASE")
    end("COMMIT", prepare("large", f"SELECT n, REPEAT('x', 5000) FROM {many(1000)}"))

    ids = [change[2] for change in (await follower.read()).changes]

    assert (ids[:3], sorted(ids[3:])) == ([-1, -4, -5], list(range(1000)))
    assert database.name.encode().hex() not in follower.position.resume


@pytest.mark.routine("mariadb")
async def test_rows_that_the_log_rolls_back_are_left_out(database, follow, monkeypatch):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE m (a int) ENGINE = MyISAM")
    if ("enforce_gtid_consistency", "ON") in database.rows("SHOW VARIABLES LIKE 'enforce_gtid%'"):
        database.execute("ALTER TABLE m ENGINE = InnoDB")  # No transaction may then write both kinds.
    follower = await follow(database, "t")
    database.execute(
        "BEGIN; INSERT INTO t VALUES (1, ''); SAVEPOINT one; INSERT INTO t VALUES (2, ''); SAVEPOINT `t``wo`;"
        "INSERT INTO t VALUES (3, ''); INSERT INTO m VALUES (1); ROLLBACK TO `T``wo`;"
        "INSERT INTO t VALUES (4, ''); ROLLBACK TO SAVEPOINT one; INSERT INTO t VALUES (5, ''); COMMIT;"
        "BEGIN; INSERT INTO t VALUES (6, ''); INSERT INTO m VALUES (2); ROLLBACK;"
        "BEGIN; INSERT INTO t VALUES (7, ''); CREATE TEMPORARY TABLE x (a int); ROLLBACK;"
        "XA START 's'; INSERT INTO t VALUES (8, ''); SAVEPOINT s; INSERT INTO t VALUES (9, '');"
        "INSERT INTO m VALUES (3); ROLLBACK TO s; XA END 's'; XA PREPARE 's'; XA COMMIT 's'"
    )
    assert [change[2] for change in (await follower.read()).changes] == [1, 5, 8]
    if database.engine == "mysql":  # It keeps such rows out of its log by itself.
        return

    monkeypatch.setattr(reader, "STRETCH_BYTES", 1000)
    database.execute(
        "BEGIN; INSERT INTO t VALUES (10, ''); SAVEPOINT s; INSERT INTO t VALUES (11, REPEAT('x', 5000));"
        "INSERT INTO m VALUES (4); ROLLBACK TO s; COMMIT"
    )
    read = await follower.read()
    assert (read.changes, [each.renewed for each in read.amendments]) == ([], [(0,)])


@pytest.mark.parametrize(
    "statement", ["INSERT INTO t VALUES (1)", "UPDATE other, t SET t.id = 2", "DELETE FROM v"]
)
@pytest.mark.routine("mysql-INSERT INTO t VALUES (1)", "mariadb-DELETE FROM v")
async def test_a_statement_in_place_of_rows_stops_the_log(database, follow, statement):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other LIKE t; CREATE VIEW v AS SELECT * FROM t"
    )
    follower = await follow(database, "t")
    database.admin.execute("SET binlog_format = 'STATEMENT'; INSERT INTO other SELECT COUNT(*) FROM t")
    assert (await follower.read()).changes == []
    assert [note.subject for note in follower.notes] == ["binlog_format"]

    database.admin.execute(statement)

    with pytest.raises(Refused, match=r"changes [tv], and not its rows.*binlog_format at ROW"):
        await follower.read()
