"""Small tables that are written alike for every engine."""

from tests.support.proxy import PAYLOAD


def fill(database, table, rows):
    marks = ", ".join(["(" + ", ".join(["%s"] * len(rows[0])) + ")"] * len(rows))
    database.execute(f"INSERT INTO {table} VALUES {marks}", [value for row in rows for value in row])


def numbered(database, table, count, *, key=True):
    """A table `(id, body)` with the IDs from 1 to `count`."""
    database.execute(f"CREATE TABLE {table} (id int {'PRIMARY KEY' if key else ''}, body varchar(200))")
    if count:
        fill(database, table, [(number, f"{PAYLOAD}{number}") for number in range(1, count + 1)])


def connections_of(database):
    """How many connections the database's owner has open, apart from the test's own."""
    if database.engine == "postgres":
        query = "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND pid <> pg_backend_pid()"
    else:
        query = (
            "SELECT count(*) FROM information_schema.processlist WHERE user = %s AND id <> CONNECTION_ID()"
        )
    return database.value(query, [database.user])
