"""What counts as a difference, how it is named, and what a repair does about it."""

from contextlib import closing

import pytest

from tests.end_to_end.values.routes import POSTGRES, routes
from tests.end_to_end.verifying.reports import assert_equal, found, table_of
from tests.support.oracle import assert_same_values
from tests.support.waiting import wait_until

_TABLES = """
    CREATE TABLE people (id int PRIMARY KEY, given varchar(20), family varchar(20), story text);
    INSERT INTO people VALUES (1, 'Ann', 'Lee', ''), (2, 'Bob', 'Ray', ''), (3, 'Cy', NULL, ''),
        (4, 'Di', 'Fox', ''), (5, 'Ed', 'Orr', ''), (6, 'Flo', 'Day', ''), (7, 'a,', 'b', ''),
        (8, NULL, 'x', ''), (9, 'Gil', 'Poe', concat(repeat('é', 9000), 'a')), (10, 'Hal', 'Roe', ''),
        (11, 'Same', 'Same', '');
    CREATE TABLE words (word varchar(9), n int, meaning int, PRIMARY KEY (word, n));
    INSERT INTO words VALUES ('a', 1, 1), ('B', 1, 2), ('é', 1, 3), ('_', 1, 4), ('it''s', 1, 5), ('%', 2, 6);
    CREATE TABLE visits (page varchar(9), n int);
    INSERT INTO visits VALUES ('a', 1), ('a', 1), ('a', 1), ('b', NULL), ('c', 2), ('c', 2);
    CREATE TABLE nothing (id int PRIMARY KEY)
"""
_DAMAGE = """
    UPDATE people SET given = 'ann' WHERE id = 1;
    UPDATE people SET given = 'Bob ' WHERE id = 2;
    UPDATE people SET family = '' WHERE id = 3;
    UPDATE people SET given = 'Fox', family = 'Di' WHERE id = 4;
    UPDATE people SET given = 'Flo' WHERE id = 5;
    UPDATE people SET given = 'Ed' WHERE id = 6;
    UPDATE people SET given = 'a', family = ',b' WHERE id = 7;
    UPDATE people SET given = 'x', family = NULL WHERE id = 8;
    UPDATE people SET story = concat(repeat('é', 9000), 'b') WHERE id = 9;
    UPDATE people SET id = -10 WHERE id = 10;
    UPDATE words SET word = 'b' WHERE meaning = 2;
    UPDATE words SET meaning = 0 WHERE meaning IN (3, 5);
    DELETE FROM visits WHERE page = 'c';
    INSERT INTO visits VALUES ('a', 1), ('b', 0)
"""


@routes()
@pytest.mark.routine("mysql-postgres")
def test_the_subtlest_differences_are_named_and_repaired(loads, source, target):
    source.execute(_TABLES)
    config_id = loads.run(source, target).finished().config_id
    target.execute(_DAMAGE)
    versions = "SELECT xmin::text FROM people WHERE id = 11" if target.engine == "postgres" else "SELECT 1"
    untouched = target.value(versions)

    answer = loads.verify(config_id)

    assert answer["verdict"] == "different"
    assert found(answer) == {
        *(("people", "differing", key, "given") for key in "1256"),
        ("people", "differing", "3", "family"),
        *(("people", "differing", key, "given", "family") for key in "478"),
        ("people", "differing", "9", "story"),
        ("people", "missing", "10"),
        ("people", "extra", "-10"),
        ("words", "missing", "B", "1"),
        ("words", "extra", "b", "1"),
        ("words", "differing", "é", "1", "meaning"),
        ("words", "differing", "it's", "1", "meaning"),
        ("visits", "missing", "c", "2"),
        ("visits", "extra", "a", "1"),
        ("visits", "extra", "b", "0"),
    }
    people, visits = table_of(answer, "people"), table_of(answer, "visits")
    assert people["findings"][2]["columns"] == [{"name": "family", "source": None, "target": ""}]
    assert [visits[each] for each in ("sourceRows", "targetRows", "missing", "extra")] == [6, 6, 2, 2]
    assert table_of(answer, "nothing")["verdict"] == "equal"
    assert target.value("SELECT given FROM people WHERE id = 1") == "ann"

    repaired = loads.verify(config_id, repair=True)

    assert (repaired["verdict"], found(repaired)) == ("equal", found(answer))
    assert_same_values(source, target)
    assert target.value(versions) == untouched


_MOVES = {
    "digits": ("int NOT NULL", "1, 23", "a = 12, b = 3"),
    "gaps": ("int", "NULL, 1", "a = 1, b = NULL"),
    "commas": ("varchar(9) NOT NULL", "'a,', 'b'", "a = 'a', b = ',b'"),
    "blanks": ("varchar(9)", "NULL, ''", "a = '', b = NULL"),
}


@routes()
@pytest.mark.routine("mysql-postgres")
def test_what_moves_to_the_next_column_is_found_in_a_table_that_is_otherwise_equal(loads, source, target):
    for name, (kind, values, _) in _MOVES.items():
        source.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, a {kind}, b {kind})")
        source.execute(f"INSERT INTO {name} VALUES (1, {values})")
    config_id = loads.run(source, target).finished().config_id
    target.execute(";".join(f"UPDATE {name} SET {move}" for name, (*_, move) in _MOVES.items()))

    assert found(loads.verify(config_id)) == {(name, "differing", "1", "a", "b") for name in _MOVES}


@routes(["mysql"], ["mysql", "mariadb"])
@pytest.mark.exhaustive
def test_the_last_digit_of_a_row_of_negative_fractions_counts(loads, source, target):
    source.execute("""
        CREATE TABLE t (id int PRIMARY KEY, a decimal(2, 2), b decimal(2, 2), c decimal(2, 2));
        INSERT INTO t VALUES (1, -0.11, -0.22, -0.33)""")
    config_id = loads.run(source, target).finished().config_id
    target.execute("UPDATE t SET c = -0.39")

    assert found(loads.verify(config_id)) == {("t", "differing", "1", "c")}


@routes(("postgres", "mysql"), ("postgres", "mysql"))
@pytest.mark.exhaustive
def test_a_repair_gets_past_foreign_keys_and_unique_values_and_sets_off_no_cascade(loads, source, target):
    source.execute("""
        CREATE TABLE teams (id int PRIMARY KEY, code varchar(9) UNIQUE);
        CREATE TABLE players (
            id int PRIMARY KEY, team int, shirt int UNIQUE,
            FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE
        );
        INSERT INTO teams VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');
        INSERT INTO players VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3), (4, 4, 4)
    """)
    config_id = loads.run(source, target).finished().config_id
    target.execute("""
        UPDATE players SET shirt = 0 WHERE id = 1; UPDATE players SET shirt = 1 WHERE id = 2;
        UPDATE players SET shirt = 2 WHERE id = 1; UPDATE teams SET code = 'x' WHERE id = 1;
        DELETE FROM teams WHERE id = 3;
        INSERT INTO teams VALUES (9, 'c'); INSERT INTO players VALUES (9, 9, 9);
        UPDATE players SET team = 9 WHERE id = 4
    """)

    answer = loads.verify(config_id, repair=True)

    assert len(found(answer)) == 8
    assert answer["verdict"] == "equal"
    assert_same_values(source, target)


@routes(POSTGRES, POSTGRES)
@pytest.mark.exhaustive
def test_a_repair_moves_sequences_on_and_names_what_it_must_leave(loads, source, target):
    source.execute("""
        CREATE TABLE teams (id serial PRIMARY KEY, code text UNIQUE);
        INSERT INTO teams (code) VALUES ('a'), ('b');
        CREATE TABLE clubs AS SELECT 1 id; ALTER TABLE clubs ADD PRIMARY KEY (id)
    """)
    config_id = loads.run(source, target).finished().config_id
    source.execute("""
        UPDATE teams SET code = 'x' WHERE id = 1; UPDATE teams SET code = 'a' WHERE id = 2;
        UPDATE teams SET code = 'b' WHERE id = 1; INSERT INTO teams (code) VALUES ('c'); DELETE FROM clubs
    """)
    target.execute("""
        CREATE TABLE own (team int REFERENCES teams ON DELETE CASCADE,
            club int REFERENCES clubs ON DELETE CASCADE);
        INSERT INTO own VALUES (1, 1)
    """)

    answer = loads.verify(config_id, repair=True)

    teams, clubs = table_of(answer, "teams"), table_of(answer, "clubs")
    assert (answer["verdict"], teams["repaired"], len(teams["findings"])) == ("different", 1, 2)
    assert "teams_code_key" in teams["problem"]
    assert "refer to some extra rows" in clubs["problem"]
    assert target.rows("SELECT * FROM own") == [(1, 1)]
    assert target.value("INSERT INTO teams (code) VALUES ('d') RETURNING id") == 4


@routes(POSTGRES, POSTGRES)
@pytest.mark.exhaustive
def test_a_table_that_cannot_be_compared_is_never_called_equal(loads, source, target):
    source.execute(";".join(f"CREATE TABLE {name} AS SELECT 1 id, 2 v" for name in ("a", "b", "c", "d")))
    config_id = loads.run(source, target).finished().config_id
    target.execute(f"REVOKE SELECT ON a FROM {target.user}")

    answer = loads.verify(config_id)
    assert (answer["verdict"], table_of(answer, "d")["verdict"]) == ("unknown", "equal")
    assert "permission denied" in table_of(answer, "a")["problem"]

    target.execute("DROP TABLE b; ALTER TABLE c DROP v")
    answer = loads.verify(config_id, repair=True)
    assert answer["verdict"] == "different"
    assert table_of(answer, "b")["problem"] == "The target has no such table."
    assert table_of(answer, "c")["problem"] == "The target has no column v."


@routes(POSTGRES, ("postgres", "mysql"))
@pytest.mark.exhaustive
def test_large_tables_are_narrowed_by_range_or_by_bucket_and_repaired_in_full(loads, source, target):
    source.execute("""
        CREATE TABLE numbered (id int PRIMARY KEY, v int);
        CREATE TABLE worded (id varchar(32) PRIMARY KEY, v int);
        INSERT INTO numbered SELECT n, n FROM generate_series(1, 220000) n;
        INSERT INTO worded SELECT md5(n::text), n FROM generate_series(1, 220000) n;
        CREATE TABLE keyless AS SELECT n v FROM generate_series(1, 50000) n; ANALYZE
    """)
    config_id = loads.run(source, target).finished().config_id
    assert_equal(loads.verify(config_id))
    for table in ("numbered", "worded", "keyless"):
        target.execute(f"DELETE FROM {table} WHERE v <= 6000 OR v = 210000")
    target.execute("INSERT INTO numbered VALUES (-5, 0), (999999, 0)")

    answer = loads.verify(config_id, repair=True)

    counts = {each["table"]: (each["missing"], each["extra"], each["repaired"]) for each in answer["tables"]}
    assert counts == {"numbered": (6001, 2, 6003), "worded": (6001, 0, 6001), "keyless": (6000, 0, 6000)}
    assert {len(each["findings"]) for each in answer["tables"]} == {100}
    assert_same_values(source, target)


@routes(POSTGRES, ("postgres", "mysql"))
@pytest.mark.exhaustive
def test_a_table_with_hundreds_of_columns_is_compared(loads, source, target):
    source.execute(f"CREATE TABLE wide AS SELECT {', '.join(f'{n} c{n}' for n in range(700))}")
    source.execute("ALTER TABLE wide ADD PRIMARY KEY (c0)")
    config_id = loads.run(source, target).finished().config_id
    target.execute("UPDATE wide SET c650 = NULL")

    assert found(loads.verify(config_id)) == {("wide", "differing", "0", "c650")}


@routes(POSTGRES, POSTGRES)
@pytest.mark.exhaustive
def test_a_verification_starts_over_after_a_lost_connection_and_can_be_stopped(loads, source, target):
    source.execute("CREATE TABLE t AS SELECT 1 id")
    config_id, http = loads.run(source, target).finished().config_id, loads.stack.http
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = 't'::regclass"

    with closing(target.connect()) as blocker:
        blocker.execute("BEGIN; LOCK TABLE t")
        stopped = http.post(f"/verifications/{loads.verify(config_id, wait=0)['id']}/stop").json()
        assert (stopped["status"], stopped["verdict"]) == ("STOPPED", "unknown")

        path = f"/verifications/{loads.verify(config_id, wait=0)['id']}"
        for pid in wait_until(lambda: target.column(waiting), 60):
            target.execute(f"SELECT pg_terminate_backend({pid})")

    assert_equal(http.get(path, params={"wait": 60}, timeout=70).json())
    assert len(http.get(f"/stream-configs/{config_id}/history").json()) == 1
