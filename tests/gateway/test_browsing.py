import secrets
from urllib.parse import quote

import pytest

from tests.gateway.bodies import connection_body, ok, refusal

SHOP = """
    CREATE TABLE users (id {serial} PRIMARY KEY, email varchar(80) NOT NULL UNIQUE);
    CREATE TABLE orders (
        id int, line int, user_id int, total decimal(10, 2) DEFAULT 1.5, PRIMARY KEY (id, line),
        CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE
    );
    CREATE VIEW emails AS SELECT email FROM users
"""


def databases_path(http, database):
    return f"/connections/{ok(http.post('/connections', json=connection_body(database)))['id']}/databases"


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_tables_views_and_their_parts_are_described(http, new_database, engine):
    database = new_database(engine)
    database.execute(SHOP.format(serial="serial" if engine == "postgres" else "int AUTO_INCREMENT"))
    databases = databases_path(http, database)
    path = f"{databases}/{database.name}"

    listed = {entry["name"]: entry for entry in ok(http.get(databases))}
    meta = ok(http.get(f"{path}/meta", params={"refresh": True}))

    assert not listed[database.name]["isSystem"]
    assert ("schemas" in listed[database.name]) == (engine == "postgres")
    assert sorted(ok(http.get(f"{path}/tables"))) == ["orders", "users"]
    assert ok(http.get(f"{path}/views")) == ["emails"]
    key, email = meta["tables"]["users"]["columns"]
    assert (key["isPrimaryKey"], key["isUnique"], key["autoIncrement"]) == (True, True, True)
    assert (email["isNullable"], email["isUnique"], email["length"]) == (
        False,
        True,
        {"Int64": 80, "Valid": True},
    )
    assert email["defaultValue"] == {"String": "", "Valid": False}
    orders = meta["tables"]["orders"]
    total = orders["columns"][3]
    assert (orders["database"], orders["primaryKeys"]) == (database.name, ["id", "line"])
    assert not orders["columns"][0]["isUnique"]
    assert (total["precision"]["Int64"], total["scale"]["Int64"]) == (10, 2)
    assert "1.5" in total["defaultValue"]["String"]
    assert [index["columns"] for index in orders["indexes"] if index["isPrimary"]] == [["id", "line"]]
    [link] = orders["foreignKeys"]
    assert (link["name"], link["sourceColumn"], link["onDelete"]) == ("buyer", "user_id", "CASCADE")
    assert (link["referencedTable"], link["referencedColumn"]) == ("users", "id")
    assert "email" in meta["views"]["emails"]["definition"]
    summary = ok(http.get(f"{path}/meta", params={"summary": True}))
    assert summary["stats"] == {"tables": 2, "views": 1, "schemas": int(engine == "postgres")}


def test_tables_outside_the_default_schema_carry_its_name(http, new_database):
    database = new_database("postgres")
    path = f"{databases_path(http, database)}/{database.name}"

    assert ok(http.post(f"{path}/schemas", content='sa"les')) == {"status": "success"}
    database.execute('CREATE TABLE a (); CREATE TABLE "sa""les".b ()')

    assert sorted(ok(http.get(f"{path}/tables"))) == ["a", 'sa"les.b']
    assert ok(http.get(f"{path}/tables", params={"schemas": ['sa"les', "absent"]})) == ['sa"les.b']
    assert ok(http.get(f"{path}/tables", params={"schemas": "absent"})) == []
    assert "pg_catalog.pg_class" in ok(http.get(f"{path}/tables", params={"include_system": True}))


@pytest.mark.parametrize(("engine", "mark"), [("postgres", '"'), ("mysql", "`")])
def test_a_database_with_an_awkward_name_is_created_by_a_login_that_may(http, new_database, engine, mark):
    database, name = new_database(engine), f"{secrets.token_hex(4)} а/б;'"
    as_owner, as_admin = databases_path(http, database), databases_path(http, database.admin)

    refusal(http.post(as_owner, content=name))
    refusal(http.post(as_admin, content=" "))
    ok(http.post(as_admin, content=name))
    try:
        assert ok(http.get(f"{as_admin}/{quote(name, safe='')}/tables")) == []
        assert "exists" in refusal(http.post(as_admin, content=name))[1]
    finally:
        database.admin.execute(f"DROP DATABASE {mark}{name}{mark}")


def test_browsing_a_closed_port_is_503(http):
    assert "127.0.0.1" in refusal(http.get(databases_path(http, None)), 503)[1]


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_rows_that_break_the_targets_foreign_keys_are_counted(http, loads, new_database, engine):
    target = new_database(engine)
    target.execute(SHOP.format(serial="int"))
    unchecked = "session_replication_role = replica" if engine == "postgres" else "foreign_key_checks = 0"
    target.admin.execute(
        f"SET {unchecked}; INSERT INTO orders VALUES (1, 1, 7, 0), (1, 2, 8, 0), (2, 1, NULL, 0)"
    )

    answer = ok(http.post(f"/stream/{loads.configure(target, target)}/validate-constraints"))

    schema = "public" if engine == "postgres" else target.name
    assert answer == {
        "engine": "postgresql" if engine == "postgres" else "mysql",
        "action": "validate",
        "validatedCount": 1,
        "totalOrphanRows": 2,
        "violations": [
            {"schemaName": schema, "tableName": "orders", "constraintName": "buyer", "orphanCount": 2}
        ],
    }
