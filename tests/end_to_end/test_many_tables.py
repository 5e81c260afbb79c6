"""Small tables share round trips and commits, and none may suffer for its neighbours."""

import pytest

TABLES = 60


def fill(source, definition="id int PRIMARY KEY, v text"):
    each = "CREATE TABLE t{n} ({definition}); INSERT INTO t{n} (id) VALUES ({n});"
    source.execute("".join(each.format(n=n, definition=definition) for n in range(TABLES)))


def ids(target):
    return sorted(target.column(" UNION ALL ".join(f"SELECT id FROM t{n}" for n in range(TABLES))))


def keyed(target):
    return target.value("SELECT count(*) FROM pg_indexes WHERE indexname ~ '^t[0-9]+_pkey$'")


def test_a_failure_among_small_tables_loses_and_repeats_nothing(loads, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    fill(source)
    source.execute("UPDATE t41 SET v = 'a\\0b'")
    config = loads.configure(source, target)

    assert "t41" in loads.start(config).failure()
    source.execute("UPDATE t41 SET v = 'ab'")
    run = loads.start(config).finished()

    assert run.stats["resumed"]
    assert ids(target) == list(range(TABLES))
    assert keyed(target) == TABLES
    assert [table["rows"] for table in run.stats["tables"]] == [1] * TABLES


@pytest.mark.exhaustive
def test_small_tables_share_commits_and_do_not_hold_up_a_table_that_waits_for_its_parent(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    fill(source)
    family = "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES parent);"
    source.execute(f"{family} INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)")
    target.execute(family)

    loads.run(source, target, db={"schemaPolicy": "create_missing_only"}).finished()

    assert ids(target) == list(range(TABLES))
    assert target.column("SELECT id FROM child") == [1]
    # Rows that travel verbatim have no savepoint, so they show their transaction.
    assert len(target.rows(" UNION ".join(f"SELECT xmin::text FROM t{n}" for n in range(TABLES)))) < TABLES


@pytest.mark.exhaustive
def test_an_index_that_the_target_refuses_costs_no_other_table_its_own(loads, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    fill(source, "id int PRIMARY KEY, v varchar(3000) CHARACTER SET latin1, KEY (v)")
    source.execute(
        "UPDATE t7 SET v = left(concat(" + ", ".join(f"sha2({n}, 512)" for n in range(24)) + "), 3000)"
    )

    run = loads.run(source, target).finished()

    [note] = [note for note in run.notes("left_out") if "index" in note]
    assert "t7" in note
    assert keyed(target) == TABLES
    assert target.value("SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'") == 2 * TABLES - 1


@pytest.mark.exhaustive
def test_a_table_that_only_looks_small_is_still_cut(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("""
        CREATE TABLE small (id int PRIMARY KEY);
        CREATE TABLE grown (id int PRIMARY KEY) WITH (autovacuum_enabled = false);
        INSERT INTO grown SELECT generate_series(1, 100001);
        ANALYZE grown""")
    source.admin.execute("UPDATE pg_class SET reltuples = 1 WHERE oid = 'grown'::regclass")

    run = loads.run(source, target).finished()

    assert run.table("grown")["estimatedRows"] < 10
    assert run.table("grown")["chunksPlanned"] > 1
    assert run.table("small")["chunksPlanned"] == 1


@pytest.mark.exhaustive
def test_a_refusal_in_a_later_group_of_new_tables_leaves_none(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("".join(f"CREATE TABLE a{n} (id serial);" for n in range(250)) + "CREATE TABLE z (id int)")
    target.execute("CREATE TYPE z AS ENUM ('in the way')")

    assert 'type "z" already exists' in loads.run(source, target).failure()
    assert target.column("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace") == []
