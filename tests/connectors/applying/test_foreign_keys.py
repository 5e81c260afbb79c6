"""Cascades end as in the source, whether its log has them or not, and whether the target runs them or not."""

import random
from contextlib import suppress

import psycopg
import pymysql
import pytest

from headrace.errors import Refused
from headrace.messages.plan import Structure
from tests.support.oracle import assert_same_values

FAMILY = """
    CREATE TABLE p (id int PRIMARY KEY, u int UNIQUE, boss int,
        FOREIGN KEY (boss) REFERENCES p (id) ON DELETE CASCADE);
    CREATE TABLE c (pid int, n int, PRIMARY KEY (pid, n),
        FOREIGN KEY (pid) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE g (id int PRIMARY KEY, pid int, n int, item int,
        FOREIGN KEY (pid, n) REFERENCES c (pid, n) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE item (id int PRIMARY KEY);
    ALTER TABLE g ADD FOREIGN KEY (item) REFERENCES item (id);
    CREATE TABLE by_u (id int PRIMARY KEY, u int,
        FOREIGN KEY (u) REFERENCES p (u) ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE k (pid int, n int, FOREIGN KEY (pid) REFERENCES p (id) ON DELETE SET NULL ON UPDATE SET NULL)
"""
STATEMENTS = [
    *["INSERT INTO p VALUES ({a}, {b}, NULL)", "INSERT INTO c VALUES ({a}, {n})"] * 4,
    *["INSERT INTO g SELECT {b}, pid, n, NULL FROM c WHERE pid = {a} LIMIT 1"] * 2,
    *[
        "INSERT INTO by_u VALUES ({a}, {b})",
        "INSERT INTO k VALUES ({a}, {n})",
        "INSERT INTO item VALUES ({n})",
    ],
    *["UPDATE p SET id = {b} WHERE id = {a}", "UPDATE p SET u = {b} WHERE id = {a}"] * 2,
    "UPDATE p SET boss = {b} WHERE id = {a}",
    "UPDATE c SET pid = {b} WHERE pid = {a} AND n = {n}",
    "UPDATE g SET item = {n} WHERE id = {a}",
    "UPDATE k SET n = {n} WHERE pid IS NULL",
    "DELETE FROM p WHERE id = {a}",
    "DELETE FROM c WHERE pid = {a} AND n = {n}",
    "DELETE FROM item WHERE id = {n}",
    "DELETE FROM k WHERE pid IS NULL AND n = {n}",
]


@pytest.mark.parametrize("linked", [True, False], ids=["linked", "bare"])
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.routine("postgres-postgres-1-linked", "mysql-postgres-1-linked")
async def test_random_changes_in_a_family_of_tables(connect, pair, seed, linked):
    (source, target), chance = pair, random.Random(seed)
    source.execute(FAMILY)
    if source.engine == "postgres":
        source.execute("ALTER TABLE k REPLICA IDENTITY FULL")
    pipe = await connect(source, target, structure=Structure(foreign_keys=linked))

    for _ in range(10):
        for sql in chance.choices(STATEMENTS, k=50):
            with suppress(psycopg.IntegrityError, pymysql.IntegrityError, pymysql.OperationalError):
                source.execute(
                    sql.format(a=chance.randrange(7), b=chance.randrange(7), n=chance.randrange(3))
                )
        await pipe.flow(chance.choice([None, None, 2, 7]))
        assert_same_values(source, target)

    assert pipe.counts["rows"] > 100
    assert not [note for note in pipe.notes if "NOT VALID" in note]


PARENT_AND_CHILD = """
    CREATE TABLE p (id int PRIMARY KEY);
    CREATE TABLE c (id int PRIMARY KEY, pid int,
        CONSTRAINT up FOREIGN KEY (pid) REFERENCES p (id) ON DELETE CASCADE)
"""


@pytest.mark.routine("mysql-postgres", "postgres-postgres")
async def test_children_stay_where_the_source_had_its_checks_off(connect, pair):
    source, target = pair
    source.execute(PARENT_AND_CHILD)
    pipe = await connect(source, target)
    source.execute("INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1, 1), (2, 2)")
    await pipe.flow()

    off = "session_replication_role = replica" if source.engine == "postgres" else "foreign_key_checks = 0"
    source.admin.execute(f"SET {off}; DELETE FROM p WHERE id = 1; INSERT INTO c VALUES (3, 3)")
    source.execute("DELETE FROM p WHERE id = 2")
    await pipe.flow()

    assert target.rows("SELECT * FROM c ORDER BY id") == [(1, 1), (3, 3)]
    if target.engine == "postgres":
        assert target.rows("SELECT conname, convalidated FROM pg_constraint WHERE contype = 'f'") == [
            ("up", False)
        ]
        assert any("foreign key up is NOT VALID" in note for note in pipe.notes)


async def test_a_key_that_is_in_the_way_and_not_ours_is_named(connect, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    source.execute(PARENT_AND_CHILD)
    target.admin.execute(f"{PARENT_AND_CHILD}; GRANT ALL ON p, c TO {target.user}")
    pipe = await connect(source, target)

    source.execute("SET foreign_key_checks = 0; INSERT INTO c VALUES (3, 3)")

    with pytest.raises(Refused, match=r"foreign keys up are in the way.*Drop them, or make"):
        await pipe.flow()


@pytest.mark.routine("postgres-postgres", "postgres-mysql")
async def test_truncating_a_parent_keeps_its_place_among_the_changes(connect, pair):
    source, target = pair
    source.execute(PARENT_AND_CHILD)
    pipe = await connect(source, target)

    truncate = "TRUNCATE p, c" if source.engine == "postgres" else "TRUNCATE c; DELETE FROM p"
    source.execute("INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1)")
    source.execute(f"{truncate}; INSERT INTO p VALUES (2); INSERT INTO c VALUES (2, 2)")
    await pipe.flow()

    assert target.rows("SELECT p.id, c.id FROM p, c") == [(2, 2)]
    if target.engine == "postgres":
        assert target.rows("SELECT conname, convalidated FROM pg_constraint WHERE contype = 'f'") == [
            ("up", True)
        ]
