"""What goes wrong before the first row names its cause and its remedy, and leaves the target alone."""

import socket

import pytest

from headrace.connectors.mysql.session import connect
from headrace.errors import HeadraceError, Retry
from headrace.messages.connections import Server
from tests.support.oracle import table_names
from tests.support.tables import numbered


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.routine("mysql")
def test_a_source_that_cannot_be_used_is_explained(loads, database, new_database, closed_port):
    target = new_database("postgres")
    numbered(database, "orders", 1)
    selection = {"filters": [{"column": "id", "operator": "=", "value": "seven"}]}

    for entry, words in [
        ({"connectionId": loads.connection(database, password="hunter2")}, ["refused the login", "password"]),
        (
            {"connectionId": loads.connection(database, port=closed_port)},
            [f":{closed_port}", "host and port"],
        ),
        ({"database": "nowhere"}, ["nowhere"]),
        ({"tables": [{"name": "Order"}]}, ["no table Order", "Is it orders?"]),
        (
            {"tables": [{"name": "orders", "selection": {"selectedColumns": ["x"]}}]},
            ["no column x", "id, body"],
        ),
        ({"tables": [{"name": "orders", "selection": selection}]}, ["seven"]),
    ]:
        error = loads.run(database, target, entry=entry).failure()
        assert [word for word in words if word not in error] == [], error
        assert "hunter2" not in error
    assert table_names(target) == []


@pytest.mark.routine("postgres")
def test_an_unreachable_target_fails_the_run(loads, database, closed_port):
    numbered(database, "orders", 1)
    config = loads.configure(database, database)
    body = loads.stack.http.get(f"/stream-configs/{config}").json()
    body["target"]["id"] = loads.connection(database, port=closed_port)
    loads.stack.http.put(f"/stream-configs/{config}", json=body).raise_for_status()

    assert "Cannot connect" in loads.start(config).failure()


@pytest.mark.routine("postgres", "mariadb")
def test_a_missing_grant_on_the_source_comes_with_the_statement_that_gives_it(loads, database, new_database):
    target = new_database("postgres")
    database.admin.execute("CREATE TABLE secret (id int, pay int)")
    if database.engine != "postgres":
        database.admin.execute(f"REVOKE ALL ON {database.name}.* FROM {database.user}")
    database.admin.execute(f"GRANT SELECT (id) ON secret TO {database.user}")

    assert "Run GRANT SELECT ON" in loads.run(database, target).failure()
    assert table_names(target) == []


def test_a_view_whose_column_cannot_be_computed_stops_the_load_before_any_change(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute(
        "CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS n WITH NO DATA;"
        "CREATE VIEW v AS SELECT 1 AS id, (SELECT n FROM unfilled)"
    )

    assert "Table v cannot be read" in loads.run(source, target, tables=["v"]).failure()
    assert table_names(target) == []


def test_rows_that_a_policy_would_hide_stop_the_load(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    numbered(source, "t", 2)
    source.execute(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;"
        "CREATE POLICY one ON t USING (id = 1)"
    )
    assert "row-level security" in loads.run(source, target).failure()


@pytest.mark.routine("postgres-mysql", "mysql-postgres")
def test_a_target_user_who_may_not_create_tables_is_told_so(loads, pair):
    source, target = pair
    numbered(source, "t", 1)
    if target.engine == "postgres":
        target.admin.execute(
            f"ALTER SCHEMA public OWNER TO {target.admin.user}; REVOKE CREATE ON SCHEMA public FROM PUBLIC"
        )
    else:
        target.admin.execute(f"REVOKE CREATE ON {target.name}.* FROM {target.user}")

    assert "create tables there" in loads.run(source, target).failure()
    assert table_names(target) == []


@pytest.mark.parametrize("code", [1030, 1105, 1180, 1317])
async def test_a_statement_that_mysql_breaks_off_is_tried_again(new_database, connection_to, code):
    database = new_database("mysql")
    async with await connect(connection_to(database).read(Server), database.name, "target", None) as session:
        with pytest.raises(HeadraceError) as raised:
            await session.change(f"SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = {code}")

    assert raised.value.retry is not Retry.NEVER
