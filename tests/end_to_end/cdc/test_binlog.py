"""What only a binary log does, from the source to the target."""

import pytest

from tests.support.oracle import assert_same_values
from tests.support.streams import following, wait_until_same


@pytest.fixture(params=["mysql-postgres", "mysql-mysql", "mariadb-mariadb", "mariadb-postgres"])
def ends(request, new_database):
    return tuple(map(new_database, request.param.split("-")))


@pytest.mark.routine("mysql-postgres")
def test_cascades_and_the_log_settings_of_one_connection(streams, ends):
    source, target = ends
    source.execute(
        "CREATE TABLE p (id int PRIMARY KEY, code int UNIQUE, n int DEFAULT 7, body text, doc json);"
        "CREATE TABLE c (id int PRIMARY KEY, p int, code int, made double DEFAULT 0.1,"
        " FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE,"
        " FOREIGN KEY (code) REFERENCES p (code) ON DELETE SET NULL ON UPDATE CASCADE)"
    )
    document = """JSON_OBJECT('a', 1, 'pad', REPEAT('x', 200))"""
    for n in range(1, 7):
        source.execute(f"INSERT INTO p VALUES ({n}, {n}, 0, 'body', {document})")
    source.execute("INSERT INTO c (id, p, code) SELECT id, id, 7 - id FROM p")
    run = streams.follow(source, target)
    changes = [
        "DELETE FROM p WHERE id = 1; UPDATE p SET id = 20 WHERE id = 2; UPDATE p SET code = 30 WHERE id = 3",
        "SET binlog_row_image = 'NOBLOB'; UPDATE p SET n = n + 1",
        "SET binlog_row_image = 'MINIMAL'; UPDATE p SET code = 40 WHERE id = 4; DELETE FROM p WHERE id = 5;"
        "UPDATE p SET id = 60 WHERE id = 6; INSERT INTO p (id) VALUES (8);"
        "INSERT INTO c (id, p) VALUES (8, 8)",
    ]
    if source.engine == "mysql":
        changes += [
            "SET binlog_row_value_options = 'PARTIAL_JSON'; UPDATE p SET doc = JSON_REPLACE(doc, '$.a', 2)",
            "SET binlog_row_image = 'FULL'; UPDATE p SET doc = JSON_REPLACE(doc, '$.a', id)",
            "SET binlog_transaction_compression = ON; UPDATE p SET body = REPEAT('y', 999)",
        ]

    for change in changes:
        source.admin.execute(change)
        wait_until_same(run, source, target)

    assert target.rows("SELECT id, p, code FROM c ORDER BY id") == [
        (2, 20, None), (3, 3, 40), (4, 4, 30), (6, 60, None), (8, 8, None),
    ]  # fmt: skip


@pytest.mark.routine("mysql-mysql")
def test_prepared_transactions_outlast_a_stop(streams, ends):
    source, target = ends
    source.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE k (n int)")
    config = streams.configure(source, target)
    with source.connect() as kept, source.connect() as undone:
        endings = {kept: "XA COMMIT '{}1'", undone: "XA ROLLBACK '{}2'"}

        def prepare(connection, n):
            xid = f"'{source.name}{n}'"
            inserts = (f"INSERT INTO {table} VALUES ({n})" for table in "tk")
            for statement in (f"XA START {xid}", *inserts, f"XA END {xid}", f"XA PREPARE {xid}"):
                connection.query(statement)

        prepare(kept, 1)  # Before the stream is there at all.
        try:
            run = following(streams.start(config))
            prepare(undone, 2)
            source.execute("INSERT INTO t VALUES (3)")
            wait_until_same(run, source, target)
            run.post("stop")
            run.wait()
        finally:
            for connection, end in endings.items():
                connection.query(end.format(source.name))

    streams.catch_up(config)

    assert (target.column("SELECT id FROM t ORDER BY id"), target.column("SELECT n FROM k")) == ([1, 3], [1])
    assert_same_values(source, target)
