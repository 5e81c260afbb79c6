"""Loads of many chunks that meet an obstacle and get past it."""

from tests.support.oracle import assert_same_values
from tests.support.tables import fill, numbered


def test_zero_dates_in_every_lane_loosen_only_their_columns_without_a_new_snapshot(loads, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    source.execute(
        "SET sql_mode = '';"
        "CREATE TABLE t (id int PRIMARY KEY, a date NOT NULL, b date NOT NULL, c date NOT NULL, text text)"
    )
    day, zero = "2020-02-29", "0000-00-00"
    # Wide rows, so that a chunk has several batches and the bad dates come after some were written.
    fill(
        source,
        "t",
        [(n, zero if n % 250 == 0 else day, zero if n == 990 else day, day, "") for n in range(1, 1001)],
    )
    source.execute("UPDATE t SET text = IF(id % 250 = 1, CHAR(0), REPEAT('x', 20000))")

    run = loads.run(source, target, onBadValue="skip").finished()

    assert target.rows("SELECT count(*), count(a), count(b), count(DISTINCT id) FROM t") == [
        (996, 992, 995, 996)
    ]
    assert (run.table("t")["zeroDates"], run.table("t")["skippedRows"]) == (5, 4)
    assert sorted(int(reject["key"]["id"]) for reject in run.rejects) == [1, 251, 501, 751]
    required = (
        "SELECT column_name FROM information_schema.columns WHERE table_name = 't' AND is_nullable = 'NO'"
    )
    assert sorted(target.column(required)) == ["c", "id"]
    assert run.notes("warning") == []


def test_a_server_with_room_for_few_connections_gets_fewer_lanes(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    numbered(source, "t", 1000)
    source.close()
    source.admin.execute(f"ALTER ROLE {source.user} CONNECTION LIMIT 3")

    loads.run(source, target).finished()

    assert_same_values(source.admin, target)
