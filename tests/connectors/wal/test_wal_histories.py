"""Random changes of rows and columns, read long after. Names and types are reused, so as to mislead."""

import random
from contextlib import suppress

import psycopg
import pytest

PLAIN = "CREATE TABLE t (id int PRIMARY KEY, a int, b int)"
KEYLESS = "CREATE TABLE t (id int, a int, b int); ALTER TABLE t REPLICA IDENTITY FULL"
PARTITIONED = f"{PLAIN} PARTITION BY RANGE (id); CREATE TABLE p0 PARTITION OF t FOR VALUES FROM (0) TO (10)"


def statement(rng):
    name, other = rng.sample("abcde", 2)
    key, value, part = rng.randrange(30), rng.randrange(1000), rng.randrange(3)
    of = rng.choice(["int", "int", "varchar(4)", "text"])
    bound = f"FOR VALUES FROM ({part * 10}) TO ({part * 10 + 10})"
    choices = {
        f"INSERT INTO t (id) VALUES ({key})": 20,
        f"INSERT INTO t (id, {name}) VALUES ({key}, '{value}')": 30,
        f"UPDATE t SET {name} = '{value}' WHERE id % 3 = {part}": 30,
        f"UPDATE t SET id = {key} WHERE id = (SELECT min(id) FROM t)": 5,
        f"DELETE FROM t WHERE id % 7 = {key % 7}": 5,
        f"ALTER TABLE t ADD {name} {of}": 3,
        f"ALTER TABLE t ADD {name} {of} NOT NULL DEFAULT '{value}'": 3,
        f"ALTER TABLE t ALTER {name} SET DEFAULT '{value}'": 1,
        f"ALTER TABLE t DROP {name}": 4,
        f"ALTER TABLE t RENAME {name} TO {other}": 8,
        f"ALTER TABLE t ALTER {name} TYPE text": 1,
        f"ALTER TABLE t ALTER {name} TYPE int USING {name}::int + 1": 0.5,
        "TRUNCATE t": 0.5,
        "VACUUM FULL t": 0.5,
        f"CREATE TABLE IF NOT EXISTS p{part} PARTITION OF t {bound}": 3,
        f"TRUNCATE p{part}": 1,
        f"DROP TABLE p{part}": 0.5,
    }
    return rng.choices(list(choices), list(choices.values()))[0]


@pytest.mark.parametrize("table", [PLAIN, KEYLESS, PARTITIONED], ids=["plain", "keyless", "partitioned"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.exhaustive
async def test_the_copy_ends_equal(database, follow, table, seed):
    rng = random.Random(seed)
    database.execute(table)
    follower = await follow(database, ["t"])
    for _ in range(12):
        for _ in range(rng.choice([5, 15, 40])):
            script = "; ".join(statement(rng) for _ in range(rng.choice([1, 1, 1, 3])))
            with suppress(psycopg.Error):  # It names a column that is not there, say.
                database.execute(script)
                print(script)
        print("-- catching up")

        await follower.assert_same()

    assert len(follower.renewed) < len(follower.amendments)
