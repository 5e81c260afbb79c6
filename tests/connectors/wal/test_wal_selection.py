"""Filters, selected columns, and values that have to be read again."""

from headrace.connectors.postgres.wal import rows as source_rows
from headrace.messages.plan import Filter, Selection
from tests.connectors.wal.follower import LONG, texts
from tests.end_to_end.values import postgres_types
from tests.end_to_end.values.random_values import create, fill


async def test_every_value_comes_back_as_it_was_handed_to_the_source(database, follow):
    tables = postgres_types.tables(database)
    create(database, tables)
    fill(database, tables, native=True)
    follower = await follow(database, attach=False)
    survey, capture = await follower.source.survey(None), follower.source._capture

    for extract in survey.extracts:
        columns = extract.table.columns
        rows = await capture.select(extract, columns)
        given = await capture.inline(columns, rows, "n")
        back = await source_rows.fetch(follower.source._session, columns, f"FROM ({given}) t ORDER BY n")

        assert rows.num_rows == 120
        assert texts(back) == texts(rows)


async def test_rows_enter_and_leave_a_filter(database, follow):
    columns = "region text, price numeric(9, 2), secret text, body text"
    database.execute(
        f"""CREATE TABLE t (id int PRIMARY KEY, {columns});
        CREATE TABLE k (id int, {columns}); ALTER TABLE k REPLICA IDENTITY FULL"""
    )
    filters = (
        Filter(column="region", operator="STARTS_WITH", values=("eu",)),
        Filter(column="price", operator=">", values=("1.5",)),
    )
    follower = await follow(
        database, dict.fromkeys("tk", Selection(columns=("body", "id", "price"), filters=filters))
    )
    for table in "tk":
        database.execute(
            f"""INSERT INTO {table} SELECT n, (ARRAY['EU', 'us', NULL])[n % 3 + 1], n, 's', n || {LONG}
                FROM generate_series(1, 90) n;
            UPDATE {table} SET region = 'europe' WHERE id IN (4, 5, 6);
            UPDATE {table} SET region = 'us' WHERE id IN (7, 9);
            UPDATE {table} SET id = id + 100, price = 0 WHERE id = 12;
            UPDATE {table} SET id = id + 100, region = 'eu' WHERE id IN (13, 15);
            UPDATE {table} SET secret = 'x';
            DELETE FROM {table} WHERE id > 15 AND id < 100"""
        )

    await follower.assert_same()

    for table in "tk":
        assert sorted(int(row[1]) for row in follower[table]) == [3, 4, 5, 6, 113, 115]
    assert not follower.amendments
    assert len(follower.stretches) > 1, "Large values are read again a few at a time"


async def test_a_generated_value_is_read_again_if_the_log_lacks_part_of_its_input(database, follow):
    database.execute(
        """CREATE TABLE t (id int PRIMARY KEY, n int, body text,
            sum int GENERATED ALWAYS AS (n + length(body)) STORED)"""
    )
    follower = await follow(database, {"t": Selection(columns=("id", "sum"))})
    database.execute(f"INSERT INTO t SELECT n, n, {LONG} FROM generate_series(1, 3) n")
    database.execute("UPDATE t SET n = n + 10; DELETE FROM t WHERE id = 3; UPDATE t SET id = 7 WHERE id = 2")

    await follower.assert_same()

    assert follower["t"] == [("1", "16011"), ("7", "16012")]


async def copy_in_two_moments(database, follower, between):
    """As a copy that is resumed: the row with the highest key comes from a later snapshot."""
    first, moments = await follower.load([0])
    database.execute(between)
    second, later = await follower.load([0])
    follower.rows = {
        0: [row for row in first[0] if int(row["id"]) < 5] + [row for row in second[0] if int(row["id"]) >= 5]
    }
    follower.copied = {0: moments[0].but(high=later[0].high)}


async def test_a_row_that_moves_between_two_chunks_keeps_its_large_value(database, follow):
    database.execute(f"CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (9, {LONG})")
    follower = await follow(database, attach=False)
    await follower.start(copy=False)
    await copy_in_two_moments(database, follower, "UPDATE t SET id = 1")
    database.execute("UPDATE t SET id = 2; INSERT INTO t VALUES (1, 'another row')")

    async with follower.log() as log:  # The doubt about row 1 has to outlive the attempt.
        await follower.read(log, lambda: follower.rows[0], most=1)
    await follower.assert_same()

    assert not follower.amendments


async def test_the_table_is_copied_again_if_such_a_row_cannot_be_found(database, follow):
    database.execute(f"CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (9, {LONG})")
    follower = await follow(database, attach=False)
    await follower.start(copy=False)
    await copy_in_two_moments(database, follower, "UPDATE t SET id = 1")
    database.execute("UPDATE t SET id = 2")

    await follower.assert_same()

    assert (follower.renewed, follower.causes) == (["t"], [])


async def test_values_are_read_again_from_a_table_that_was_altered_since(database, follow):
    database.execute(
        f"""CREATE TABLE t (id int PRIMARY KEY, n int, a text, b text); CREATE TABLE u (LIKE t INCLUDING ALL);
        INSERT INTO t VALUES (1, 0, {LONG}, {LONG}); INSERT INTO u TABLE t"""
    )
    positive = Selection(filters=(Filter(column="n", operator=">", values=("0",)),))
    follower = await follow(database, dict.fromkeys("tu", positive))
    await follower.catch_up()
    database.execute("UPDATE t SET n = 1")
    database.execute("ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b")
    await follower.assert_same()
    assert (len(follower["t"]), follower.renewed) == (1, [])

    database.execute("UPDATE u SET n = 1")
    database.execute("DROP TABLE u")
    await follower.assert_same()
    assert follower.live == [0]
