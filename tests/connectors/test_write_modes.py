"""Write modes and schema policies. Whatever is refused leaves the target as it was."""

import pytest

from tests.support.catalogs import foreign_keys, indexes
from tests.support.oracle import assert_same_values, table_names
from tests.support.tables import fill

TABLE = "CREATE TABLE {} (id int PRIMARY KEY, name varchar(20))"


@pytest.fixture
def ends(pair):
    """`b` is on both sides, with one shared key. `a` is only in the source, and comes first."""
    source, target = pair
    source.execute(f"{TABLE.format('a')}; {TABLE.format('b')}")
    fill(source, "a", [(1, "one")])
    fill(source, "b", [(1, "new"), (2, "two")])
    target.execute(TABLE.format("b"))
    fill(target, "b", [(1, "old"), (9, "nine")])
    return source, target


def rows_of_b(database):
    return database.rows("SELECT * FROM b ORDER BY id")


def every_table(database):
    """Ours too."""
    query = "SELECT table_name FROM information_schema.tables WHERE table_schema = %s"
    return sorted(database.column(query, ["public" if database.engine == "postgres" else database.name]))


def assert_untouched(target):
    assert every_table(target) == ["b"]
    assert rows_of_b(target) == [(1, "old"), (9, "nine")]


@pytest.mark.routine("postgres-postgres")
def test_each_refusing_policy_names_the_table_and_changes_nothing(loads, ends):
    source, target = ends
    for db, problem in [
        ({}, "table b already exists"),
        ({"schemaPolicy": "fail_if_exists", "writeMode": "truncate_and_load"}, "table b already exists"),
        ({"writeMode": "fail_if_not_empty"}, "table b is not empty"),
        ({"schemaPolicy": "validate_existing", "writeMode": "truncate_and_load"}, "has no table a"),
        ({"structureOptions": {"tables": False}, "writeMode": "truncate_and_load"}, "has no table a"),
    ]:
        assert problem in loads.run(source, target, db=db).failure()
        assert_untouched(target)


@pytest.mark.routine("mariadb-mariadb")
def test_upsert_updates_by_key_and_truncate_replaces_the_rows(loads, ends):
    source, target = ends
    loads.run(source, target, db={"writeMode": "upsert"}).finished()
    assert rows_of_b(target) == [(1, "new"), (2, "two"), (9, "nine")]

    loads.run(source, target, db={"writeMode": "truncate_and_load"}).finished()
    assert_same_values(source, target)


@pytest.mark.routine("postgres-mysql")
def test_append_fails_on_a_repeated_key_and_resumes_once_it_is_gone(loads, ends):
    source, target = ends
    run = loads.run(source, target, ["b"], db={"writeMode": "append"}, onBadValue="skip")
    assert "table b, the row with key id = '1' conflicts" in run.failure()
    assert rows_of_b(target) == [(1, "old"), (9, "nine")]

    target.execute("DELETE FROM b WHERE id = 1")
    loads.start(run.config_id).finished()
    assert rows_of_b(target) == [(1, "new"), (2, "two"), (9, "nine")]


@pytest.mark.routine("postgres-mysql")
def test_upsert_never_overwrites_another_row_through_a_second_unique_key(loads, ends):
    source, target = ends
    target.execute("CREATE UNIQUE INDEX names ON b (name); UPDATE b SET name = 'two' WHERE id = 9")

    assert "key id = '2' conflicts" in loads.run(source, target, ["b"], db={"writeMode": "upsert"}).failure()
    assert rows_of_b(target) == [(1, "old"), (9, "two")]


def test_upsert_never_merges_keys_that_only_the_target_takes_for_one(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE t (id text PRIMARY KEY, n int); INSERT INTO t VALUES ('A', 2)")
    target.execute("CREATE EXTENSION citext; CREATE TABLE t (id citext PRIMARY KEY, n int)")
    target.execute("INSERT INTO t VALUES ('a', 1)")

    assert "key id = 'A' conflicts" in loads.run(source, target, db={"writeMode": "upsert"}).failure()
    assert target.rows("SELECT id::text, n FROM t") == [("a", 1)]


@pytest.mark.routine("mysql-postgres")
def test_drop_and_recreate_replaces_a_table_of_another_shape(loads, ends):
    source, target = ends
    target.execute("ALTER TABLE b ADD extra int")
    loads.run(source, target, db={"schemaPolicy": "drop_and_recreate"}).finished()
    assert_same_values(source, target)


@pytest.mark.routine("mariadb-mariadb")
def test_all_the_ways_in_which_a_target_does_not_fit_are_named_at_once(loads, pair):
    source, target = pair
    source.execute("CREATE TABLE t (id int, name varchar(9), lost int); INSERT INTO t VALUES (1, 'a', 2)")
    target.execute("CREATE TABLE t (ID bigint, name date, needed int NOT NULL)")

    error = loads.run(source, target, db={"writeMode": "upsert"}).failure()

    for problem in ("name of the target table t is date", "no column lost", "needed", "no primary key"):
        assert problem in error
    assert target.rows("SELECT * FROM t") == []


@pytest.mark.routine("mysql-postgres")
def test_a_table_that_another_refers_to_is_neither_emptied_nor_dropped(loads, ends):
    source, target = ends
    target.execute(
        "CREATE TABLE child (b int, FOREIGN KEY (b) REFERENCES b (id)); INSERT INTO child VALUES (9)"
    )

    for db in ({"writeMode": "truncate_and_load"}, {"schemaPolicy": "drop_and_recreate"}):
        assert "child refers to it" in loads.run(source, target, db=db).failure()
    assert table_names(target) == ["b", "child"]
    assert rows_of_b(target) == [(1, "old"), (9, "nine")]


@pytest.mark.routine("postgres", "mysql")
def test_a_table_is_never_loaded_onto_itself(loads, database):
    database.execute(f"{TABLE.format('b')}; INSERT INTO b VALUES (1, 'old'), (9, 'nine')")
    error = loads.run(database, database, db={"schemaPolicy": "drop_and_recreate"}).failure()
    assert "is a source of this load" in error
    assert_untouched(database)


@pytest.mark.parametrize("engine", ["mysql", "mariadb"])
@pytest.mark.routine("mysql")
def test_a_table_that_mysql_refuses_to_create_costs_no_existing_one(loads, new_database, engine):
    source, target = new_database("postgres"), new_database(engine)
    columns = ", ".join(f"c{number} int" for number in range(1100))
    source.execute(f"{TABLE.format('a')}; {TABLE.format('b')}; CREATE TABLE c ({columns})")
    target.execute(f"{TABLE.format('b')}; INSERT INTO b VALUES (1, 'old'), (9, 'nine')")

    assert "Too many columns" in loads.run(source, target, db={"schemaPolicy": "drop_and_recreate"}).failure()
    assert_untouched(target)


@pytest.mark.routine("postgres-postgres")
def test_structure_options_leave_out_what_is_switched_off(loads, pair):
    source, target = pair
    source.execute(
        f"{TABLE.format('a')}; CREATE INDEX names ON a (name);"
        "CREATE TABLE c (id int PRIMARY KEY, CHECK (id > 0), FOREIGN KEY (id) REFERENCES a (id))"
    )
    options = {"indexes": False, "foreignKeys": False, "checkConstraints": False}

    loads.run(source, target, db={"structureOptions": options}).finished()

    assert {kind for *_, kind in indexes(target)} == {"primary"}
    assert not foreign_keys(target)
    target.execute("INSERT INTO c VALUES (-1)")


def test_a_user_who_may_only_write_rows_loads_parents_before_children(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    tables = f"{TABLE.format('z')}; CREATE TABLE child (id serial PRIMARY KEY, z int REFERENCES z)"
    source.execute(
        f"{tables}; INSERT INTO z SELECT generate_series(1, 20000); INSERT INTO child VALUES (5, 20000)"
    )
    target.admin.execute(f"{tables}; GRANT SELECT ON z, child TO {target.user}")
    config = loads.configure(source, target, db={"writeMode": "append"})
    assert 'GRANT SELECT, INSERT ON "public"."child"' in loads.start(config).failure()

    target.admin.execute(f"GRANT INSERT ON z, child TO {target.user}")
    run = loads.start(config).finished()

    assert_same_values(source, target)
    assert any("sequence value of column id" in note for note in run.notes("left_out"))


@pytest.mark.routine("mariadb")
def test_a_query_never_empties_the_table_that_it_reads(loads, database):
    database.execute(f"{TABLE.format('b')}; INSERT INTO b VALUES (1, 'old'), (9, 'nine')")
    database.execute("CREATE VIEW v AS SELECT * FROM b")

    for sql in ("SELECT * FROM b WHERE id > 1", "SELECT * FROM v"):
        entry = {"queries": [{"name": "b", "query": sql}]}
        run = loads.run(database, database, entry=entry, db={"writeMode": "truncate_and_load"})
        assert "may be what a query or view of this load reads" in run.failure()
    assert rows_of_b(database) == [(1, "old"), (9, "nine")]


@pytest.mark.parametrize(("engine", "other"), [("mysql", "postgres"), ("postgres", "mysql")])
@pytest.mark.routine("postgres-mysql")
def test_the_keys_that_an_abandoned_load_owes_are_built_by_the_next(loads, new_database, engine, other):
    source, target = new_database(engine), new_database(other)
    source.execute(
        f"{TABLE.format('a')}; CREATE INDEX names ON a (name); INSERT INTO a VALUES (1, 'x'), (2, 'y');"
        "CREATE TABLE c (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES a (id))"
    )
    db = {"writeMode": "truncate_and_load"}
    first = loads.run(source, target, db=db, limits={"numberOfEvents": 1})
    assert (first.status, foreign_keys(target)) == ("EVENT_LIMIT_REACHED", set())
    loads.stack.http.post(f"/stream-configs/{first.config_id}/reset").raise_for_status()

    loads.run(source, target, db=db).finished()

    assert (indexes(target), foreign_keys(target)) == (indexes(source), foreign_keys(source))
    assert every_table(target) == ["a", "c"]


def test_a_foreign_key_that_was_set_aside_comes_back_though_its_load_was_given_up(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    for database in (source, target):
        database.execute(
            "CREATE TABLE e (id int PRIMARY KEY, boss int REFERENCES e); INSERT INTO e VALUES (1, 1)"
        )
    loads.run(source, target, db={"writeMode": "append"}).failure()

    loads.run(source, target, db={"writeMode": "upsert"}).finished()

    assert foreign_keys(target) == foreign_keys(source)


def test_what_an_existing_table_does_to_the_values_is_reported(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE t (id int, n int GENERATED ALWAYS AS (id * 2) STORED)")
    target.execute("CREATE TABLE t (id int PRIMARY KEY, n int GENERATED ALWAYS AS (id * 3) STORED)")

    run = loads.run(source, target, db={"writeMode": "upsert"}).finished()

    assert run.notes() == [
        "The column n of t is computed by the target's own formula, (id * 3).",
        "Rows of t that share a value of the target's key will become one.",
    ]
