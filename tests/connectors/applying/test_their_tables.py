"""Target tables that their user has made, or that have more to them than a key and some columns."""

import pytest

from headrace.errors import Refused
from tests.support.oracle import assert_same_values


async def test_a_keyless_row_is_found_by_a_value_that_a_rule_made_null(connect, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    source.execute("SET sql_mode = ''; CREATE TABLE k (d date NOT NULL, n int NOT NULL)")
    pipe = await connect(source, target, on_zero_date="null")
    source.execute("SET sql_mode = ''; INSERT INTO k VALUES (0, 1), (0, 2)")
    await pipe.flow()

    source.execute("SET sql_mode = ''; DELETE FROM k WHERE n = 1; UPDATE k SET n = 3")
    await pipe.flow()

    assert target.rows("SELECT * FROM k") == [(None, 3)]


async def test_deferred_constraints_are_met_like_any_others(connect, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    tables = """
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY {}, u int UNIQUE DEFERRABLE,
            pid int CONSTRAINT up REFERENCES p INITIALLY DEFERRED)
    """
    source.execute(tables.format(""))
    target.execute(tables.format("DEFERRABLE") + "; INSERT INTO c VALUES (2, 20), (9, 9)")
    pipe = await connect(source, target)

    source.execute("BEGIN; INSERT INTO c VALUES (1, 1, 1); INSERT INTO p VALUES (1); COMMIT")
    await pipe.flow(1)
    source.execute("INSERT INTO c VALUES (2, 2, 1)")
    await pipe.flow()
    source.execute("UPDATE c SET u = 3 - u")
    await pipe.flow(1)
    source.admin.execute("SET session_replication_role = replica; INSERT INTO c VALUES (3, 3, 3)")
    await pipe.flow()

    assert target.rows("SELECT * FROM c ORDER BY id") == [(1, 2, 1), (2, 1, 1), (3, 3, 3), (9, 9, None)]
    assert any("foreign key up is NOT VALID" in note for note in pipe.notes)
    source.execute("INSERT INTO c VALUES (4, 9)")
    with pytest.raises(Refused, match="key id = '4' conflicts"):
        await pipe.flow()


@pytest.mark.parametrize("loose", ["citext", "text COLLATE loose"])
@pytest.mark.routine("citext")
async def test_keys_that_only_the_target_takes_for_one_are_not_merged(connect, new_database, loose):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE t (id text PRIMARY KEY, n int); INSERT INTO t VALUES ('B', 0)")
    if loose == "citext":
        target.execute("CREATE EXTENSION citext")
    elif target.value("SELECT count(*) FROM pg_collation WHERE collprovider = 'i'"):
        target.execute(
            "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    else:
        pytest.skip("This PostgreSQL was built without ICU")
    target.execute(f"CREATE TABLE t (id {loose} PRIMARY KEY, n int)")
    pipe = await connect(source, target)
    source.execute("INSERT INTO t VALUES ('a', 1), ('b', 1)")
    await pipe.flow()
    source.execute("DELETE FROM t WHERE id = 'B'")
    await pipe.flow()
    assert_same_values(source, target)

    source.execute("INSERT INTO t VALUES ('A', 2)")
    with pytest.raises(Refused, match="key id = 'A' conflicts"):
        await pipe.flow()


async def test_an_upsert_gives_the_sources_spelling_and_times(connect, new_database):
    source, target = new_database("mysql"), new_database("mysql")
    table = """
        CREATE TABLE t (id varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY,
            at timestamp NOT NULL DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP)
    """
    source.execute(f"{table}; INSERT INTO t (id) VALUES ('m')")
    target.execute(f"{table}; INSERT INTO t (id) VALUES ('a')")
    pipe = await connect(source, target)

    for sql in ("INSERT INTO t (id) VALUES ('A')", "UPDATE t SET id = 'n', at = '2002-02-02' WHERE id = 'm'"):
        source.execute(sql)
        await pipe.flow()

    assert_same_values(source, target)


async def test_a_table_too_wide_to_stage_loses_no_delete(connect, new_database):
    source, target = new_database("mysql"), new_database("mysql")
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v varchar(16380)) CHARSET utf8mb4")
    pipe = await connect(source, target)
    source.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    await pipe.flow()

    source.execute("DELETE FROM t WHERE id = 1")
    await pipe.flow()
    assert_same_values(source, target)
    source.execute("UPDATE t SET v = repeat('é', 16380)")
    await pipe.flow()
    assert_same_values(source, target)


async def test_a_truncate_does_not_cascade_through_a_key_that_is_not_ours(connect, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    tables = """
        CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE c (id int PRIMARY KEY,
            CONSTRAINT up FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE)
    """
    source.execute(tables)
    target.admin.execute(f"{tables}; GRANT ALL ON p, c TO {target.user}")
    pipe = await connect(source, target)
    source.execute("INSERT INTO p VALUES (1); INSERT INTO c VALUES (1)")
    await pipe.flow()

    source.execute("SET foreign_key_checks = 0; TRUNCATE p")

    with pytest.raises(Refused, match="foreign keys up are in the way"):
        await pipe.flow()


async def test_partitions_domains_and_identity_columns(connect, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("""
        CREATE TABLE p (id int PRIMARY KEY, n int, v text);
        CREATE TABLE k (pid int REFERENCES p ON DELETE CASCADE ON UPDATE CASCADE, n int);
        CREATE TABLE i (id int PRIMARY KEY, n int);
        ALTER TABLE k REPLICA IDENTITY FULL
    """)
    target.execute("""
        CREATE DOMAIN word AS varchar(9) NOT NULL;
        CREATE TABLE p (v word, n bigint, id bigint PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); CREATE TABLE p2 PARTITION OF p DEFAULT;
        CREATE TABLE k (pid int CONSTRAINT up REFERENCES p ON DELETE CASCADE ON UPDATE CASCADE, n int)
            PARTITION BY LIST (n);
        CREATE TABLE k1 PARTITION OF k FOR VALUES IN (1); CREATE TABLE k2 PARTITION OF k DEFAULT;
        CREATE TABLE i (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY)
    """)
    pipe = await connect(source, target)

    for sql in (
        "INSERT INTO p VALUES (1, 1, 'a'), (2, 2, 'b'); INSERT INTO k VALUES (1, 1), (1, 2), (2, 1), (2, 2)",
        "UPDATE p SET id = 11 WHERE id = 1; INSERT INTO i VALUES (5, 5), (6, 6)",
        "UPDATE k SET n = 2 WHERE pid = 2; UPDATE i SET id = 7 WHERE id = 5",
        "DELETE FROM p WHERE id = 2; UPDATE i SET n = 9",
        "TRUNCATE p, k",
    ):
        source.execute(sql)
        await pipe.flow()
        for query in ("id, n, v FROM p", "pid, n FROM k", "id, n FROM i"):
            assert sorted(target.rows(f"SELECT {query}")) == sorted(source.rows(f"SELECT {query}"))

    source.admin.execute("SET session_replication_role = replica; INSERT INTO k VALUES (3, 3)")
    if target.connection.info.server_version >= 180000:  # There a partitioned table takes a NOT VALID key.
        await pipe.flow()
        assert target.rows("SELECT pid, n FROM k") == [(3, 3)]
        assert any("foreign key up is NOT VALID" in note for note in pipe.notes)
        return
    with pytest.raises(Refused, match=r"rows of k have no parent in p.*Drop the foreign key up"):
        await pipe.flow()


@pytest.mark.routine("postgres-postgres", "mysql-mysql")
async def test_odd_names_generated_columns_and_a_unique_identity(connect, pair):
    source, target = pair
    mark = '"' if source.engine == "postgres" else "`"
    columns = "s int NOT NULL, t int, part int, copy int, digest int, ~text~ text, ~a.%s'$1~ int"
    twice = "twice int GENERATED ALWAYS AS (t * 2) STORED"

    def run(sql):
        source.execute(sql.replace("~", mark))

    run(f"CREATE TABLE ~e0.%~ ({columns}, {twice})")
    run(f"CREATE TABLE s ({columns}, {twice}, CONSTRAINT u UNIQUE (s))")
    if source.engine == "postgres":
        run("ALTER TABLE ~e0.%~ REPLICA IDENTITY FULL; ALTER TABLE s REPLICA IDENTITY USING INDEX u")
    pipe = await connect(source, target)

    for sql in (
        "INSERT INTO {} (s, t, ~text~) VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c')",
        "UPDATE {} SET s = s + 10, t = 7, ~a.%s'$1~ = 1 WHERE s < 3",
        "DELETE FROM {} WHERE s = 11",
    ):
        run(f"{sql.format('s')}; {sql.format('~e0.%~')}")
        await pipe.flow()
        assert_same_values(source, target)


@pytest.mark.routine("mysql-postgres")
@pytest.mark.parametrize("route", ["mysql-postgres", "mysql-mysql", "postgres-postgres"])
async def test_a_generated_key_finds_its_row(connect, new_database, route):
    source, target = map(new_database, route.split("-"))
    source.execute(
        "CREATE TABLE t (n int NOT NULL, id int GENERATED ALWAYS AS (n * 2) STORED PRIMARY KEY, v int)"
    )
    if source.engine == "postgres":  # Before 18 its log has no generated column.
        source.execute("ALTER TABLE t REPLICA IDENTITY FULL")
    pipe = await connect(source, target)
    source.execute("INSERT INTO t (n, v) VALUES (1, 1), (2, 2), (3, 3)")
    await pipe.flow()

    source.execute(
        "UPDATE t SET n = 4 WHERE n = 1; UPDATE t SET v = 0 WHERE n = 2; DELETE FROM t WHERE n = 3"
    )
    await pipe.flow()

    assert target.rows("SELECT n, id, v FROM t ORDER BY n") == [(2, 4, 0), (4, 8, 1)]
