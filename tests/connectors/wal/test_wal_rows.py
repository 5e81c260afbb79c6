"""The rows that PostgreSQL's log gives."""

import pytest

from headrace.errors import Refused
from headrace.formats.changes import Op, Presence
from tests.connectors.wal.follower import LONG
from tests.end_to_end.values import postgres_types
from tests.end_to_end.values.random_values import SEED, create, fill


def ops(follower, table=0):
    found = (each.images[table].op.to_pylist() for each in follower.stretches if table in each.images)
    return [Op(op) for some in found for op in some]


async def test_the_log_gives_the_values_that_a_load_gives(database, follow):
    tables = postgres_types.tables(database)
    create(database, tables)
    for setting in ("TimeZone = 'Asia/Kolkata'", "DateStyle = 'SQL, DMY'", "bytea_output = 'escape'"):
        database.execute(f"ALTER DATABASE {database.name} SET {setting}")
    follower = await follow(database)

    fill(database, tables, native=True)
    await follower.assert_same()

    assert all(len(follower[table]) == 120 for table in tables)
    assert not follower.amendments

    database.execute(";".join(f"UPDATE {table} SET id = id + 1000" for table in tables))
    fill(database, tables, native=True, seed=SEED + 1)
    await follower.assert_same()


async def test_keys_toast_and_tables_without_a_key(database, follow):
    database.execute(
        """CREATE TABLE a (id int PRIMARY KEY, n int, body text);
        CREATE TABLE b (id int PRIMARY KEY, n int, body text); ALTER TABLE b REPLICA IDENTITY FULL;
        CREATE TABLE c (id int, n int, body text); ALTER TABLE c REPLICA IDENTITY FULL;
        CREATE TABLE d (id int NOT NULL UNIQUE, n int, body text);
        ALTER TABLE d REPLICA IDENTITY USING INDEX d_id_key;
        CREATE TABLE e (id int PRIMARY KEY DEFERRABLE, n int, body text); ALTER TABLE e REPLICA IDENTITY FULL;
        CREATE TABLE f (id text PRIMARY KEY, n int); ALTER TABLE f ALTER id SET STORAGE EXTERNAL"""
    )
    follower = await follow(database)
    for table in "abcde":
        database.execute(
            f"""INSERT INTO {table} VALUES (1, 1, {LONG}), (2, NULL, '');
            UPDATE {table} SET n = 5 WHERE id = 1; UPDATE {table} SET id = 9 WHERE id = 1;
            DELETE FROM {table} WHERE id = 2"""
        )
    database.execute(f"INSERT INTO f VALUES (left({LONG}, 2500), 1); UPDATE f SET n = 2")

    await follower.assert_same()

    identities = [extract.identity for extract in follower.survey.extracts]
    assert identities == [("id",), ("id",), (), ("id",), (), ("id",)]
    keyed = [Op.INSERT, Op.INSERT, Op.UPDATE, Op.BEFORE, Op.UPDATE, Op.DELETE]
    assert ops(follower, 0) == ops(follower, 1) == ops(follower, 3) == keyed
    assert ops(follower, 2) == ops(follower, 4) == [*keyed[:2], Op.BEFORE, *keyed[2:]]
    assert ops(follower, 5) == [Op.INSERT, Op.UPDATE]
    absent = {
        table: [marks for marks in images.absent.to_pylist() if marks]
        for each in follower.stretches
        for table, images in each.images.items()
    }
    unchanged = [bytes([Presence.GIVEN, Presence.GIVEN, Presence.UNCHANGED])] * 2
    assert absent == {0: unchanged, 1: [], 2: [], 3: unchanged, 4: [], 5: []}


async def test_generated_columns_are_computed(database, follow):
    database.execute(
        """CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED, n int, body text,
            size int GENERATED ALWAYS AS (length(body)) STORED, one int GENERATED ALWAYS AS (1) STORED)"""
    )
    follower = await follow(database)
    database.execute(
        f"INSERT INTO t (id, n, body) VALUES (1, 1, {LONG}), (2, NULL, 'it''s \"\\'), (3, 3, '')"
    )
    database.execute("UPDATE t SET n = 4 WHERE id = 1; DELETE FROM t WHERE id = 3")

    await follower.assert_same()

    assert [(row[1], row[4]) for row in follower["t"]] == [("8", "16000"), (None, "7")]


async def test_what_a_snapshot_has_is_left_out_whenever_it_committed(database, follow):
    database.execute("CREATE TABLE k (n int); ALTER TABLE k REPLICA IDENTITY FULL")
    follower = await follow(database, attach=False)
    await follower.start(copy=False)
    with database.connect() as slow:
        slow.execute("BEGIN; INSERT INTO k VALUES (1)")
        database.execute("INSERT INTO k VALUES (2)")
        await follower.copy()
        slow.execute("COMMIT")
    database.execute("INSERT INTO k VALUES (3)")

    await follower.catch_up()

    assert follower["k"] == [("1",), ("2",), ("3",)]


async def test_generated_columns_of_a_table_without_a_key(database, follow):
    database.execute("CREATE TABLE k (n int, twice int GENERATED ALWAYS AS (n * 2) STORED)")
    database.execute("ALTER TABLE k REPLICA IDENTITY FULL")
    follower = await follow(database)
    database.execute(
        "INSERT INTO k VALUES (1), (2); UPDATE k SET n = 3 WHERE n = 1; DELETE FROM k WHERE n = 2"
    )

    await follower.catch_up()

    assert follower["k"] == [("3", "6")]


async def test_a_virtual_column_is_computed_but_refused_in_a_replica_identity(database, follow):
    if database.connection.info.server_version < 180000:
        pytest.skip("Virtual columns came with PostgreSQL 18")
    database.execute("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) VIRTUAL)")
    database.execute("ALTER TABLE t REPLICA IDENTITY FULL")
    with pytest.raises(Refused, match="has the generated column twice, which is not published"):
        await follow(database)
    database.execute("UPDATE t SET id = 1; ALTER TABLE t REPLICA IDENTITY DEFAULT")
    follower = await follow(database)
    database.execute("INSERT INTO t VALUES (1); UPDATE t SET id = 4")

    await follower.catch_up()

    assert follower["t"] == [("4", "8")]
