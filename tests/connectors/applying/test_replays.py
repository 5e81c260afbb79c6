"""The log is replayed over chunks of several moments."""

import random
from contextlib import suppress

import psycopg
import pymysql
import pytest

from tests.connectors.wal.follower import Follower
from tests.support.oracle import assert_same_values

STATEMENTS = [
    *["INSERT INTO t VALUES ({a}, {n})", "UPDATE t SET id = {b} WHERE id = {a}"] * 2,
    "UPDATE t SET n = n + 1 WHERE id = {a}",
    "DELETE FROM t WHERE id = {a}",
]


@pytest.mark.parametrize("referred", [False, True], ids=["alone", "referred"])
@pytest.mark.routine("mysql-postgres-referred")
async def test_rows_that_move_between_chunks_end_right(connect, pair, referred):
    (source, target), chance = pair, random.Random(1)
    source.execute("CREATE TABLE t (id int PRIMARY KEY, n int)")
    if referred:
        source.execute("CREATE TABLE under (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id))")
    pipe = await connect(source, target)

    for every in (None, 1, 2, 3, 5, 8):
        target.execute("DELETE FROM t")
        for chunk in chance.sample(range(3), 3):
            for sql in chance.choices(STATEMENTS, k=12):
                with suppress(psycopg.IntegrityError, pymysql.IntegrityError):
                    a, b, n = map(chance.randrange, (9, 9, 1000))
                    source.execute(sql.format(a=a, b=b, n=n))
            for row in source.rows(f"SELECT * FROM t WHERE MOD(id, 3) = {chunk}"):
                target.execute("INSERT INTO t VALUES (%s, %s)", row)
        await pipe.flow(every, replayed=[0])
        assert_same_values(source, target)


async def test_only_tables_whose_log_has_their_key_are_cut_into_chunks(new_database, connection_to):
    source = new_database("postgres")
    source.let_replicate()
    source.execute("""
        CREATE TABLE keyed (id int PRIMARY KEY, u int NOT NULL);
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, u int NOT NULL);
        CREATE TABLE other (id int PRIMARY KEY, u int NOT NULL UNIQUE);
        ALTER TABLE keyed REPLICA IDENTITY FULL; ALTER TABLE deferred REPLICA IDENTITY FULL;
        ALTER TABLE other REPLICA IDENTITY USING INDEX other_u_key
    """)
    for table in ("keyed", "deferred", "other"):
        source.execute(f"INSERT INTO {table} SELECT n, n FROM generate_series(1, 100) n; ANALYZE {table}")

    async with Follower(source, connection_to(source)).open_source(1) as opened:
        extracts = (await opened.survey(10)).extracts

    assert [each.label for each in extracts if each.chunked or each.chunks > 1] == ["keyed"]
