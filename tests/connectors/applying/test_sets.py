"""Changes that are applied as sets end as they would one by one."""

import random

import pytest

from headrace.errors import Refused
from tests.support.oracle import assert_same_values
from tests.support.tables import fill

LARGE = random.Random(1).randbytes(20_000).hex()  # PostgreSQL keeps it apart, and logs it only if it changes.
in_batches = pytest.mark.parametrize("every", [None, 1, 3])


def all_columns_name_a_row(source, *tables):
    for table in tables if source.engine == "postgres" else ():
        source.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")


@in_batches
@pytest.mark.routine("postgres-postgres-None", "postgres-mysql-3", "mysql-mysql-None")
async def test_keys_and_unique_values_may_move_trade_places_and_come_back(connect, pair, every):
    source, target = pair
    source.execute("CREATE TABLE t (id int PRIMARY KEY, u varchar(9) UNIQUE, n int, body text)")
    pipe = await connect(source, target)
    fill(source, "t", [(n, f"u{n}", 0, f"{n}{LARGE}") for n in range(1, 7)])
    await pipe.flow(every)

    for history in (
        "UPDATE t SET id = 9 WHERE id = 1; UPDATE t SET n = 1 WHERE id = 9",
        "UPDATE t SET u = 'tmp' WHERE id = 2; UPDATE t SET u = 'u2' WHERE id = 3;"
        " UPDATE t SET u = 'u3' WHERE id = 2",
        "UPDATE t SET id = 0 WHERE id = 4; UPDATE t SET id = 4 WHERE id = 5;"
        " UPDATE t SET id = 5 WHERE id = 0",
        "DELETE FROM t WHERE id = 6; INSERT INTO t VALUES (6, 'u6', 7, NULL)",
        "UPDATE t SET id = 7 WHERE id = 5; INSERT INTO t VALUES (5, 'new', 0, 'x');"
        " DELETE FROM t WHERE id = 7",
        "DELETE FROM t WHERE id = 3; UPDATE t SET id = 3 WHERE id = 2; INSERT INTO t VALUES (2, 'u2', 0, '')",
        "INSERT INTO t VALUES (20, 'a', 0, 'y'); UPDATE t SET id = 21 WHERE id = 20;"
        " INSERT INTO t VALUES (22, 'b', 0, 'z'); DELETE FROM t WHERE id = 22",
    ):
        source.execute(f"BEGIN; {history}; COMMIT")
        await pipe.flow(every)
        assert_same_values(source, target)
    assert pipe.counts["rows"] == 26


@in_batches
@pytest.mark.routine("postgres-postgres-None", "mysql-mysql-1", "postgres-mysql-None")
async def test_without_a_key_a_change_touches_one_copy(connect, pair, every):
    source, target = pair
    source.execute("CREATE TABLE k (a int NOT NULL, b text, f float4, j json)")
    all_columns_name_a_row(source, "k")
    pipe = await connect(source, target)
    rows = [(1, None, None, None)] * 3 + [(1, text, 1.0000001, '{"a": 1}') for text in ("a", "A", "a ")]
    fill(source, "k", [*rows, (1, "a", 1.0000002, '{"a": 1}')])
    await pipe.flow(every)

    one = "ctid = (SELECT min(ctid) FROM k WHERE {})" if source.engine == "postgres" else "{} LIMIT 1"
    source.execute(f"""
        DELETE FROM k WHERE {one.format("b IS NULL")};
        UPDATE k SET a = 2 WHERE {one.format("b IS NULL")};
        DELETE FROM k WHERE {one.format("f < 1.00000015")};
        INSERT INTO k (a) VALUES (3), (3); DELETE FROM k WHERE {one.format("a = 3")}
    """)
    await pipe.flow(every)

    assert_same_values(source, target)
    assert target.column("SELECT a FROM k WHERE b IS NULL ORDER BY a") == [1, 2, 3]


@pytest.mark.routine("postgres-postgres", "mysql-mysql")
async def test_the_targets_own_rows_and_columns_stay(connect, pair):
    source, target = pair
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)"
    )
    target.execute("""
        CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, mine varchar(9) DEFAULT 'new');
        INSERT INTO t VALUES (1, 1, 'one'), (2, 2, 'two'), (4, 40, 'four'), (9, 9, 'nine')
    """)
    pipe = await connect(source, target)

    source.execute("UPDATE t SET u = 0 WHERE id = 1; UPDATE t SET u = 1 WHERE id = 2")
    source.execute("UPDATE t SET u = 2, id = 5 WHERE id = 1")
    await pipe.flow()
    source.execute("UPDATE t SET u = 30 WHERE id = 3; INSERT INTO t VALUES (4, 4)")
    await pipe.flow()

    expected = [(2, 1, "two"), (3, 30, "new"), (4, 4, "four"), (5, 2, "one"), (9, 9, "nine")]
    assert target.rows("SELECT * FROM t ORDER BY id") == expected

    source.execute("INSERT INTO t VALUES (6, 9)")
    with pytest.raises(Refused, match=r"In table t, the change of the row with key id = '6' conflicts"):
        await pipe.flow()


async def test_an_update_of_a_row_that_neither_the_target_nor_the_log_has_is_named(connect, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t VALUES (1, 0, %s)", [LARGE]
    )
    pipe = await connect(source, target)

    source.execute("UPDATE t SET n = 1")

    with pytest.raises(Refused, match=r"key id = '1'.*it lacks the row"):
        await pipe.flow()


@pytest.mark.parametrize("rule", ["fail", "null", "skip"])
@pytest.mark.parametrize("engine", ["postgres", "mysql"])
@pytest.mark.routine("postgres-fail", "postgres-null", "mysql-skip")
async def test_bad_values_in_changes_follow_the_rule(connect, new_database, engine, rule):
    source, target = new_database("mysql"), new_database(engine)
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v varchar(9), n int); CREATE TABLE k (v varchar(9), n int)"
    )
    target.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v varchar(3), n smallint);
        CREATE TABLE k (v varchar(3), n smallint)
    """)
    pipe = await connect(source, target, on_bad_value=rule)
    source.execute("INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)")
    await pipe.flow()

    # We know the first to be too long, and only the server knows the second to be too large.
    source.execute("UPDATE t SET v = 'long', id = 4 WHERE id = 1; UPDATE t SET n = 99999 WHERE id = 2")
    source.execute("INSERT INTO k VALUES ('long', 1), ('a', 99999), ('b', 2)")
    if rule == "fail":
        with pytest.raises(Refused, match=r"table t, the row with key id = '4', column v: the value 'long'"):
            await pipe.flow()
        return
    await pipe.flow()
    nulled = [(2, "b", None), (3, "c", 3), (4, None, 1)]
    assert target.rows("SELECT * FROM t ORDER BY id") == (nulled if rule == "null" else [(3, "c", 3)])

    source.execute(
        "UPDATE t SET v = 'd', n = id; DELETE FROM k WHERE n = 1; UPDATE k SET n = 5 WHERE v = 'a'"
    )
    await pipe.flow()
    assert_same_values(source, target)
    assert (pipe.counts["nulled_values"], len(pipe.rejects)) == ((4, 0) if rule == "null" else (0, 4))


@pytest.mark.parametrize("engine", ["mysql", "mariadb"])
@pytest.mark.routine("mysql")
async def test_scratch_tables_are_made_anew_within_a_transaction(connect, new_database, monkeypatch, engine):
    monkeypatch.setattr("headrace.connectors.mysql.editor._DEAD_ROWS", 0)
    source, target = new_database("postgres"), new_database(engine)
    source.execute("CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE)")
    pipe = await connect(source, target)
    swap = "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3); UPDATE t SET u = -u; UPDATE t SET u = 4 + u"
    source.execute(f"{swap}; UPDATE t SET u = -u; UPDATE t SET u = 4 + u; UPDATE t SET u = 10 + u")
    await pipe.flow(6)
    assert_same_values(source, target)

    target.execute("INSERT INTO t VALUES (9, 33)")
    source.execute("UPDATE t SET u = 10 + u; UPDATE t SET u = 10 + u")
    with pytest.raises(Refused, match="key id = '3' conflicts"):
        await pipe.flow(1)
    assert target.column("SELECT u FROM t ORDER BY id") == [11, 12, 13, 33]


@pytest.mark.routine("postgres-postgres")
async def test_scattered_changes_reach_their_rows_whatever_the_key(connect, pair):
    source, target = pair
    source.execute("""
        CREATE TABLE t (d date, s varchar(9), at time, id int, n int, body text, PRIMARY KEY (d, s, at, id));
        CREATE TABLE priced (id decimal(9, 2) PRIMARY KEY, n int)""")
    pipe = await connect(source, target)
    ids = random.Random(1).sample(range(300), 300)
    fill(source, "t", [(f"2020-01-0{n % 3 + 1}", f"s{n % 7}", "10:00", n, 0, f"{n}") for n in ids])
    fill(source, "priced", [(n, 0) for n in ids])
    source.execute(f"UPDATE t SET body = '{LARGE}' WHERE id = 7")
    await pipe.flow()

    source.execute("UPDATE t SET n = id; DELETE FROM t WHERE id > 280; UPDATE priced SET n = id")
    await pipe.flow()

    assert_same_values(source, target)
