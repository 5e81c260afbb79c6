"""Random and extreme values of every type, along every route. HEADRACE_TEST_SEED picks other values."""

import pytest

from tests.end_to_end.values import mysql_types, postgres_types
from tests.end_to_end.values.random_values import SEED, create, fill
from tests.end_to_end.values.routes import write_paths
from tests.support.catalogs import assert_same_structure
from tests.support.oracle import assert_same_values


@pytest.fixture(autouse=True)
def _seed_shows_in_a_failure():
    print(f"HEADRACE_TEST_SEED={SEED}")


def create_every_type(database):
    tables = (postgres_types if database.engine == "postgres" else mysql_types).tables(database)
    create(database, tables)
    return tables


@write_paths()
@pytest.mark.routine(
    "postgres-postgres",
    "postgres-mysql+infile",
    "mysql-postgres",
    "mysql-mysql+insert",
    "mariadb-postgres",
    "mariadb-mariadb+infile",
)
def test_every_value_arrives_in_new_tables_and_again_as_an_update(loads, source, target):
    native = (source.engine == "postgres") == (target.engine == "postgres")
    tables = create_every_type(source)
    fill(source, tables, native=native)

    loads.run(source, target, onZeroDate="fail").finished()

    assert_same_values(source, target)
    if source.engine == target.engine:
        assert_same_structure(source, target)

    source.execute(";".join(f"DELETE FROM {table}" for table in tables))
    fill(source, tables, native=native, seed=SEED + 1)

    loads.run(source, target, db={"writeMode": "upsert"}, onZeroDate="fail").finished()

    assert_same_values(source, target)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("postgres", "postgres"),
        ("mysql", "mysql+infile"),
        ("mysql", "mysql+insert"),
        ("mariadb", "mariadb+infile"),
        ("mariadb", "mariadb+insert"),
    ],
    indirect=True,
)
@pytest.mark.routine("postgres-postgres")
def test_every_value_arrives_in_tables_that_the_user_made(loads, source, target):
    fill(source, create_every_type(source), native=True)
    create_every_type(target)

    loads.run(source, target, db={"schemaPolicy": "validate_existing"}, onZeroDate="fail").finished()

    assert_same_values(source, target)
