"""The log is replayed over chunks of several moments."""

from tests.connectors.wal.follower import Follower


async def test_only_tables_whose_log_has_their_key_are_cut_into_chunks(new_database, connection_to):
    source = new_database("postgres")
    source.let_replicate()
    source.execute("""
        CREATE TABLE keyed (id int PRIMARY KEY, u int NOT NULL);
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, u int NOT NULL);
        CREATE TABLE other (id int PRIMARY KEY, u int NOT NULL UNIQUE);
        ALTER TABLE keyed REPLICA IDENTITY FULL; ALTER TABLE deferred REPLICA IDENTITY FULL;
        ALTER TABLE other REPLICA IDENTITY USING INDEX other_u_key
    """)
    for table in ("keyed", "deferred", "other"):
        source.execute(f"INSERT INTO {table} SELECT n, n FROM generate_series(1, 100) n; ANALYZE {table}")

    async with Follower(source, connection_to(source)).open_source(1) as opened:
        extracts = (await opened.survey(10)).extracts

    assert [each.label for each in extracts if each.chunked or each.chunks > 1] == ["keyed"]
