"""Choosing tables, columns and rows; queries; several sources; names in the target."""

import pytest

from tests.support.oracle import assert_same_values, column_names, table_names
from tests.support.tables import fill

PEOPLE = [(1, "Ann", 30), (2, "ann_b", None), (3, "50% o'Neil\\", 41), (4, "Éva", 18), (5, None, 30)]
FILTERS = [
    ({"column": "age", "operator": "=", "value": "30"}, [1, 5]),
    ({"column": "age", "operator": "!=", "value": 30}, [3, 4]),
    ({"column": "age", "operator": "<", "value": "30"}, [4]),
    ({"column": "age", "operator": "<=", "value": "30"}, [1, 4, 5]),
    ({"column": "age", "operator": ">", "value": "30"}, [3]),
    ({"column": "AGE", "operator": ">=", "value": "30"}, [1, 3, 5]),
    ({"column": "age", "operator": "IN", "value": "18, 41"}, [3, 4]),
    ({"column": "age", "operator": "NOT IN", "value": [18, 41]}, [1, 5]),
    ({"column": "age", "operator": "BETWEEN", "value": "18", "valueTo": "30"}, [1, 4, 5]),
    ({"column": "age", "operator": "IS NULL"}, [2]),
    ({"column": "name", "operator": "IS NOT NULL"}, [1, 2, 3, 4]),
    ({"column": "name", "operator": "=", "value": "50% o'Neil\\"}, [3]),
    ({"column": "name", "operator": "=", "value": "x' OR '1'='1"}, []),
    ({"column": "name", "operator": "CONTAINS", "value": "_"}, [2]),
    ({"column": "name", "operator": "NOT_CONTAINS", "value": "%"}, [1, 2, 4]),
    ({"column": "name", "operator": "STARTS_WITH", "value": "AN"}, [1, 2]),
    ({"column": "name", "operator": "STARTS_WITH", "value": "é"}, [4]),
    ({"column": "name", "operator": "STARTS_WITH", "value": "e"}, []),
    ({"column": "name", "operator": "ENDS_WITH", "value": "L\\"}, [3]),
    ({"column": "name", "operator": "LIKE", "value": "A_N%"}, [1, 2]),
    ({"column": "age", "operator": "NOT LIKE", "value": "3%"}, [3, 4]),
]


def people(database, table="people"):
    database.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, name varchar(20), age int)")
    fill(database, table, PEOPLE)


@pytest.fixture
def target(new_database):
    return new_database("postgres")


@pytest.mark.routine("postgres", "mariadb")
def test_every_filter_takes_the_same_rows_from_every_engine(loads, database, target):
    tables = [{"name": f"t{n}", "selection": {"filters": [rule]}} for n, (rule, _) in enumerate(FILTERS)]
    for table in tables:
        people(database, table["name"])

    loads.run(database, target, tables).finished()

    found = [(rule, target.column(f"SELECT id FROM t{n} ORDER BY id")) for n, (rule, _) in enumerate(FILTERS)]
    assert found == FILTERS


@pytest.mark.routine("mysql")
def test_columns_sorts_and_a_limit_combine_and_what_loses_its_column_is_reported(loads, database, target):
    people(database)
    database.execute("CREATE INDEX by_age ON people (age)")
    selection = {
        "selectedColumns": ["name", "id"],
        "filters": [
            {"column": "age", "operator": "IS NOT NULL"},
            {"column": "id", "operator": "<", "value": 5},
        ],
        "sorts": [{"column": "age", "direction": "DESC"}],
        "limit": 2,
    }

    run = loads.run(database, target, [{"name": "people", "selection": selection}]).finished()

    assert target.rows("SELECT * FROM people") == [("50% o'Neil\\", 3), ("Ann", 1)]
    assert "The index by_age of people is left out: its column age is not selected." in run.notes("left_out")


@pytest.mark.routine("postgres-mysql", "mysql-postgres")
def test_a_query_and_a_view_become_tables(loads, pair):
    source, target = pair
    people(source)
    source.execute("CREATE VIEW adults AS SELECT id, name FROM people WHERE age > 18")
    sql = (
        "SELECT age, count(*) AS n, avg(id) AS mean, max(name) AS name FROM people GROUP BY age -- by age\n;"
    )

    loads.run(source, target, ["adults"], entry={"queries": [{"name": "ages", "query": sql}]}).finished()

    assert column_names(target, "ages") == ["age", "n", "mean", "name"]
    assert set(target.rows("SELECT * FROM ages")) == set(source.rows(sql.rstrip(";")))
    assert target.column("SELECT id FROM adults ORDER BY id") == [1, 3, 5]


@pytest.mark.routine("postgres")
def test_a_query_can_only_read(loads, database, target):
    people(database)
    for sql in [
        "DELETE FROM people",
        "DELETE FROM people RETURNING id",
        "SELECT 1 AS a; DELETE FROM people",
        "SELECT 1 AS a) x, (SELECT 2 AS b",
        "WITH gone AS (DELETE FROM people RETURNING id) SELECT * FROM gone",
        "SELECT id, id FROM people",
    ]:
        assert (
            "Query q "
            in loads.run(database, target, entry={"queries": [{"name": "q", "query": sql}]}).failure()
        )
    assert database.value("SELECT count(*) FROM people") == len(PEOPLE)
    assert table_names(target) == []


@pytest.mark.routine("mariadb")
def test_several_sources_get_their_aliases_as_prefixes(loads, new_database, database):
    sources = {"eu": new_database("postgres"), "us": new_database("mysql")}
    for source in sources.values():
        people(source)
        source.execute(
            "CREATE TABLE pets (owner int, CONSTRAINT fk FOREIGN KEY (owner) REFERENCES people (id))"
        )
        source.execute("INSERT INTO pets VALUES (2)")

    run = loads.run(
        [loads.entry(source, alias=alias) for alias, source in sources.items()], database
    ).finished()

    for alias, source in sources.items():
        assert_same_values(source, database, {name: f"{alias}_{name}" for name in ("people", "pets")})
    assert run.notes("left_out") == []


@pytest.mark.parametrize(("engine", "name"), [("postgres", "sales.people"), ("mysql", "sales__people")])
@pytest.mark.routine("mysql-sales__people")
def test_a_table_of_another_schema_keeps_that_schema_in_its_name(loads, new_database, engine, name):
    source, target = new_database("postgres"), new_database(engine)
    source.execute("CREATE SCHEMA sales")
    people(source)
    people(source, "sales.people")

    loads.run(source, target, ["people", "sales.people"]).finished()

    assert target.rows(f"SELECT * FROM {name} ORDER BY id") == PEOPLE
    assert target.rows("SELECT * FROM people ORDER BY id") == PEOPLE


def test_a_target_schema_is_created_and_takes_the_types_too(loads, new_database, target):
    source = new_database("postgres")
    source.execute(
        "CREATE TYPE mood AS ENUM ('up', 'down');"
        "CREATE TABLE t (id serial PRIMARY KEY, m mood[] DEFAULT '{up}');"
        "INSERT INTO t DEFAULT VALUES; CREATE SCHEMA other; CREATE TABLE other.x ()"
    )
    config = loads.configure(source, target, db={"schema": "copy", "writeMode": "truncate_and_load"})

    for _ in range(2):
        run = loads.start(config).finished()

    target.execute("INSERT INTO copy.t DEFAULT VALUES")
    assert target.rows("SELECT id, pg_typeof(m)::text FROM copy.t") == [
        (1, "copy.mood[]"),
        (2, "copy.mood[]"),
    ]
    assert run.notes("left_out") == ["The schema other is left out: the source's schema is public."]
