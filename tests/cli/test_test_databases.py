"""The databases that other tests rely on are what those tests take them for."""

import psycopg
import pymysql
import pytest

from tests.support import ENGINES, sample


@pytest.mark.parametrize("engine", ENGINES)
def test_a_new_database_belongs_to_an_ordinary_login(new_database, engine):
    database = new_database(engine)
    database.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (%s), (%s)", [1, 2])

    assert database.admin.rows("SELECT n FROM t ORDER BY n") == [(1,), (2,)]
    with pytest.raises((psycopg.Error, pymysql.Error), match="denied"):
        database.execute("CREATE DATABASE another")


@pytest.mark.parametrize(
    ("engine", "name"), [("postgres", "pagila"), ("mysql", "sakila"), ("mariadb", "sakila")]
)
@pytest.mark.routine("postgres-pagila")
def test_a_sample_database_loads(new_database, engine, name):
    database = new_database(engine)
    database.load_dump(sample(name))

    assert database.value("SELECT count(*) FROM rental") == 16044
