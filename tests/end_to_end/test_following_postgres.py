"""What is peculiar to PostgreSQL's log, and selections from either engine, through the API."""

import pytest

from tests.connectors.wal.follower import LONG
from tests.support.oracle import assert_same_values
from tests.support.streams import wait_for, wait_until_same


def run_each(database, script):
    for statement in script.split(";"):
        database.execute(statement)


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
@pytest.mark.routine("mysql")
def test_generated_columns_large_values_and_partitions(streams, new_database, engine):
    source, target = new_database("postgres"), new_database(engine)
    source.execute(
        f"""CREATE TABLE t (id int PRIMARY KEY, n int, seen boolean, body text,
            twice int GENERATED ALWAYS AS (n * 2) STORED,
            digest text GENERATED ALWAYS AS (md5(n::text || body)) STORED);
        INSERT INTO t (id, n, body) SELECT n, n, {LONG} FROM generate_series(1, 3) n;
        CREATE TABLE ev (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
        CREATE TABLE ev1 PARTITION OF ev FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
        INSERT INTO ev VALUES (1, '2024-01-05'), (2, '2024-01-06')"""
    )
    run = streams.follow(source, target)

    run_each(
        source,
        """UPDATE t SET n = 4 WHERE id = 1; UPDATE t SET seen = true; UPDATE t SET id = 9 WHERE id = 2;
        CREATE TABLE ev2 PARTITION OF ev FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
        INSERT INTO ev VALUES (3, '2024-02-02'); UPDATE ev SET day = '2024-02-09' WHERE id = 1""",
    )
    wait_until_same(run, source, target, ["t", "ev"])
    run_each(source, "TRUNCATE ev1; INSERT INTO ev VALUES (4, '2024-01-09')")
    wait_until_same(run, source, target, ["ev"])

    assert target.rows("SELECT twice, length(body) FROM t WHERE id = 1") == [(8, 16000)]
    assert target.column("SELECT id FROM ev ORDER BY id") == [1, 3, 4]
    assert not [note for note in run.notes() if "copied again" in note]
    assert not run.retries


@pytest.mark.parametrize("route", ["postgres-postgres", "postgres-mysql", "mysql-postgres", "mariadb-mysql"])
@pytest.mark.routine("mysql-postgres")
def test_only_the_selected_rows_and_columns_are_followed(streams, new_database, route):
    source, target = map(new_database, route.split("-"))
    columns = "region varchar(9), price decimal(9, 2), secret int, body text"
    source.execute(f"CREATE TABLE t (id int PRIMARY KEY, {columns}); CREATE TABLE k (id int, {columns})")
    is_postgres = source.engine == "postgres"
    long = LONG if is_postgres else "repeat('x', 16000)"
    rows = f"(1, 'EU', 5, 0, {long}), (2, 'us', 5, 0, {long}), (3, 'eu', 1, 0, 'c'), (4, 'eu', 5, 0, NULL)"
    source.execute(f"INSERT INTO t VALUES {rows}; INSERT INTO k VALUES {rows}")
    source.execute("ALTER TABLE k REPLICA IDENTITY FULL" if is_postgres else "DO 0")
    filters = [
        {"column": "region", "operator": "STARTS_WITH", "value": "eu"},
        {"column": "price", "operator": ">", "value": "1.5"},
    ]
    selection = {"selectedColumns": ["id", "price", "body"], "filters": filters}
    run = streams.follow(source, target, [{"name": name, "selection": selection} for name in "tk"])

    writer = source if is_postgres else source.admin
    writer.execute("SELECT 1" if is_postgres else "SET binlog_row_image = 'MINIMAL'")
    for table in "tk":
        run_each(
            writer,
            f"""UPDATE {table} SET region = 'europe' WHERE id = 2; UPDATE {table} SET price = 0 WHERE id = 4;
            UPDATE {table} SET id = 11 WHERE id = 1; DELETE FROM {table} WHERE id = 3;
            INSERT INTO {table} (id, region, price) VALUES (5, 'us', 9), (6, NULL, 9), (7, 'Eu', 9)""",
        )
        source.execute(
            f"CREATE VIEW {table}_wanted AS SELECT id, price, body FROM {table} WHERE id IN (2, 7, 11)"
        )
    wait_for(run, lambda: target.value("SELECT count(*) FROM k WHERE id = 7"))

    assert_same_values(source, target, {"t_wanted": "t", "k_wanted": "k"})
    assert not run.retries
