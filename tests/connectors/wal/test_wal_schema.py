"""Schema changes, which PostgreSQL's log does not tell."""

import pytest

from headrace.errors import Refused
from headrace.messages.plan import Filter, Selection

TABLE = "CREATE TABLE t (id int PRIMARY KEY, price int, name varchar(5))"


def run(database, script):
    """Each statement in a transaction of its own."""
    for statement in script.split(";"):
        database.execute(statement)


def table_of(follower, number=0):
    return follower.survey.extracts[number].table


async def test_old_changes_are_read_with_the_columns_of_their_time(database, follow):
    database.execute(TABLE)
    follower = await follow(database)
    run(
        database,
        """INSERT INTO t VALUES (1, 10, 'a'); TRUNCATE t; INSERT INTO t VALUES (2, 20, 'b');
        ALTER TABLE t ADD tier int NOT NULL DEFAULT 5; ALTER TABLE t ALTER tier SET DEFAULT 6;
        INSERT INTO t VALUES (3, 30, 'c'); ALTER TABLE t RENAME price TO cost;
        INSERT INTO t VALUES (4, 40, 'd');
        ALTER TABLE t DROP name; ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (5, 50)""",
    )

    await follower.assert_same()

    assert follower["u"] == [("2", "20", "5"), ("3", "30", "6"), ("4", "40", "6"), ("5", "50", "6")]
    assert follower.causes == [
        "Table t was renamed to public.u.",
        "Table t lost the column name.",
        "Column price of t was renamed to cost.",
        "Table t gained the column tier.",
    ]
    assert not follower.renewed


async def test_changes_are_followed_one_by_one_without_a_new_copy(database, follow):
    database.execute(
        """CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE, p int REFERENCES p, n int NOT NULL CHECK (n > 0),
            name varchar(2), moods mood[]);
        INSERT INTO t VALUES (1, 1, 1, 1, 'a', '{sad}')"""
    )
    follower = await follow(database)
    for script, cause in [
        (
            "ALTER TABLE t ALTER name TYPE varchar(9); UPDATE t SET name = 'longer'",
            "Column name of t is now of type character varying(9).",
        ),
        ("ALTER TYPE mood ADD VALUE 'ok'; UPDATE t SET moods = '{ok}'", "An enum of table t gained a label."),
        ("ALTER TABLE t DROP CONSTRAINT t_p_fkey; DELETE FROM p", "Table t lost its foreign key t_p_fkey."),
        ("ALTER TABLE t DROP CONSTRAINT t_n_check; UPDATE t SET n = 0", "Table t lost its check t_n_check."),
        ("ALTER TABLE t ALTER n DROP NOT NULL; UPDATE t SET n = NULL", "Column n of t may now be NULL."),
        (
            "ALTER TABLE t DROP CONSTRAINT t_u_key; INSERT INTO t (id, u) VALUES (2, 1)",
            "Table t lost its unique index t_u_key.",
        ),
        ("VACUUM FULL t; CREATE UNIQUE INDEX ON t (name); ALTER TABLE p REPLICA IDENTITY FULL", None),
        ("ALTER TABLE t RENAME u TO v", "Column u of t was renamed to v."),
        ("ALTER TABLE t ADD tags text[] DEFAULT '{a,\"b c\"}'", "Table t gained the column tags."),
        (
            "CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1)",
            "Table public.fresh is new.",
        ),
        (
            "INSERT INTO fresh VALUES (2); DROP TABLE fresh",
            "Table fresh was dropped, or has left the selection.",
        ),
    ]:
        causes, stretches = len(follower.causes), len(follower.stretches)
        run(database, script)
        async with follower.log() as log:
            end = await log.end()
            amendment = await follower.read(log, lambda end=end: follower.position.order >= end)
        if "fresh" not in script:
            assert len(follower.stretches) == stretches, "A change came before the amendment that it needs"
        if amendment:
            await follower.amend(amendment)
        await follower.assert_same()

        assert follower.causes[causes:] == ([cause] if cause else [])

    assert not follower.renewed
    assert follower.rows[2] == [{"id": "1"}, {"id": "2"}]
    assert not table_of(follower, 1).indexes


async def test_a_change_in_the_middle_of_a_transaction_is_noticed_while_following(database, follow):
    database.execute("CREATE TABLE k (n int); ALTER TABLE k REPLICA IDENTITY FULL")
    follower = await follow(database)
    async with follower.log() as log:
        database.execute("INSERT INTO k VALUES (1)")
        database.execute(
            "INSERT INTO k VALUES (2); UPDATE k SET n = 3 WHERE n = 1;"
            "ALTER TABLE k ADD m int DEFAULT 7; DELETE FROM k WHERE n = 2"
        )
        amendment = await follower.read(log, lambda: False)
    assert follower["k"] == [("1",)]
    await follower.amend(amendment)

    await follower.assert_same()

    assert (follower["k"], follower.renewed) == ([("3", "7")], [])


async def test_a_table_is_copied_again_where_the_log_cannot_tell(database, follow):
    scripts = {
        "a": "ALTER TABLE a ADD r float8 DEFAULT random()",
        "b": "ALTER TABLE b ALTER price TYPE int USING price * 2",
        "c": "ALTER TABLE c ALTER price TYPE bigint; UPDATE c SET price = 1e10",
        "d": "UPDATE d SET name = 'x'; ALTER TABLE d DROP name; ALTER TABLE d ADD name varchar(5)",
        "e": "ALTER TABLE e DROP CONSTRAINT e_pkey, ADD PRIMARY KEY (price); UPDATE e SET id = 5",
        "f": "ALTER TABLE f ADD twice int GENERATED ALWAYS AS (price * 2) STORED",
        "g": "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
    }
    for name in scripts:
        database.execute(f"{TABLE}; INSERT INTO t VALUES (1, 10, 'a'); ALTER TABLE t RENAME TO {name}")
        database.execute(f"ALTER INDEX t_pkey RENAME TO {name}_pkey")
    database.execute("CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE g ADD mood mood DEFAULT 'sad'")
    follower = await follow(database)
    for script in scripts.values():
        run(database, script)

    await follower.assert_same()

    assert sorted(follower.renewed) == list(scripts)


async def test_only_selected_columns_matter(database, follow):
    database.execute(TABLE)
    cheap = Filter(column="price", operator="<", values=("15",))
    follower = await follow(database, {"t": Selection(columns=("id",), filters=(cheap,))})
    run(
        database,
        """INSERT INTO t VALUES (1, 10), (2, 20); ALTER TABLE t DROP name; ALTER TABLE t ADD other date;
        INSERT INTO t VALUES (3, 10); CREATE TABLE unselected (n int)""",
    )
    await follower.assert_same()
    assert not follower.causes

    run(database, "ALTER TABLE t RENAME price TO cost; UPDATE t SET cost = 30 - cost")
    await follower.assert_same()
    assert (follower["t"], follower.renewed) == ([("2",)], [])

    run(database, "ALTER TABLE t DROP cost; INSERT INTO t VALUES (4)")
    with pytest.raises(Refused, match=r"dropped the column cost of t, which a filter needs"):
        await follower.catch_up()


async def test_partitions_come_are_emptied_and_go(database, follow):
    database.execute(
        """CREATE TABLE ev (id int, day date, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
        CREATE TABLE ev1 (note text, day date NOT NULL, id int NOT NULL);
        ALTER TABLE ev ATTACH PARTITION ev1 FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
        INSERT INTO ev VALUES (1, '2024-01-05', 'a'), (2, '2024-01-06', 'b')"""
    )
    follower = await follow(database)
    run(
        database,
        """CREATE TABLE ev2 PARTITION OF ev FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
        INSERT INTO ev VALUES (3, '2024-02-02', 'c'); UPDATE ev SET day = '2024-02-09' WHERE id = 1;
        ALTER TABLE ev ADD n int DEFAULT 4; UPDATE ev SET n = 5 WHERE id = 3""",
    )
    await follower.assert_same()
    assert [part.name for part in table_of(follower).partitions] == ["ev1", "ev2"]

    run(database, "TRUNCATE ev1; INSERT INTO ev VALUES (4, '2024-01-09', 'd')")
    await follower.assert_same()
    assert [row[0] for row in follower["ev"]] == ["1", "3", "4"]
    assert not follower.renewed

    database.execute(
        """CREATE TABLE ev3 (LIKE ev); INSERT INTO ev3 VALUES (5, '2024-03-03', 'e', 1);
        ALTER TABLE ev ATTACH PARTITION ev3 DEFAULT"""
    )
    await follower.assert_same()
    for script in ("TRUNCATE ev3", "ALTER TABLE ev DETACH PARTITION ev1", "DROP TABLE ev2"):
        database.execute(script)
        await follower.assert_same()

    assert follower.renewed == ["ev"] * 4
    assert (follower["ev"], len(follower["ev1"])) == ([], 1)


async def test_a_new_partition_without_a_key_does_not_break_the_application(database, follow):
    database.execute(
        """CREATE TABLE k (n int) PARTITION BY LIST (n);
        CREATE TABLE k1 PARTITION OF k FOR VALUES IN (1); ALTER TABLE k1 REPLICA IDENTITY FULL"""
    )
    follower = await follow(database)
    run(
        database,
        "CREATE TABLE k2 PARTITION OF k FOR VALUES IN (2, 3); INSERT INTO k VALUES (1), (2);"
        "UPDATE k SET n = 3 WHERE n = 2",
    )

    with pytest.raises(Refused, match=r'ALTER TABLE "public"."k2" REPLICA IDENTITY FULL'):
        await follower.catch_up()
    run(database, "DELETE FROM k WHERE n = 1; ALTER TABLE k2 REPLICA IDENTITY FULL")
    await follower.assert_same()

    assert follower["k"] == [("3",)]


async def test_no_position_covers_a_transaction_that_an_amendment_cuts_short(database, follow):
    database.execute("CREATE TABLE k (n int); CREATE TABLE e (id int PRIMARY KEY)")
    database.execute("ALTER TABLE k REPLICA IDENTITY FULL")
    follower = await follow(database)
    database.execute("INSERT INTO k VALUES (1)")
    database.execute(
        "INSERT INTO k VALUES (2); TRUNCATE e; ALTER TABLE k ADD m int; INSERT INTO k VALUES (3)"
    )

    await follower.assert_same()

    assert (follower["k"], follower.renewed) == ([("1", None), ("2", None), ("3", None)], [])


async def test_a_table_that_loses_its_key_is_taken_out_of_the_publication(database, follow):
    database.execute(f"{TABLE}; INSERT INTO t VALUES (1, 1)")
    follower = await follow(database)
    database.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")

    with pytest.raises(Refused, match=r"The replica identity of public\.t is DEFAULT"):
        await follower.catch_up()
    run(database, "UPDATE t SET price = 2; ALTER TABLE t ADD PRIMARY KEY (id)")
    await follower.source.attach(follower.survey, follower.first)
    await follower.assert_same()
    database.execute("UPDATE t SET price = 3")
    await follower.assert_same()

    assert follower["t"] == [("1", "3", None)]


async def test_a_followed_table_becomes_a_partition_of_another(database, follow):
    database.execute(f"{TABLE}; CREATE TABLE p (LIKE t INCLUDING ALL) PARTITION BY RANGE (id)")
    follower = await follow(database)
    run(
        database,
        "INSERT INTO t VALUES (1); ALTER TABLE p ATTACH PARTITION t DEFAULT; INSERT INTO p VALUES (2)",
    )

    await follower.assert_same()

    assert (len(follower["p"]), len(follower.live)) == (2, 1)


async def test_a_table_that_is_dropped_and_made_again_is_taken_up_by_its_name(database, follow):
    database.execute(TABLE)
    follower = await follow(database, ["t"])
    run(database, f"INSERT INTO t VALUES (1); DROP TABLE t; {TABLE}; INSERT INTO t VALUES (2)")

    await follower.assert_same()

    assert [[row["id"] for row in rows] for rows in follower.rows.values()] == [["1"], ["2"]]
