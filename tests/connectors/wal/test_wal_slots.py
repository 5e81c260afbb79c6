"""Slots and publications: what is checked, made, kept alive and removed."""

import asyncio

import pytest

from headrace.errors import Interrupted, Refused
from headrace_cli.servers import PostgresServer
from tests.support.databases import PostgresDatabase
from tests.support.servers import POSTGRES_VERSION, running
from tests.support.waiting import wait_until

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int)"


def made(database):
    return database.rows(
        "SELECT ARRAY(SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database()),"
        " ARRAY(SELECT pubname::text FROM pg_publication)"
    )[0]


def confirmed(database):
    query = "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots WHERE database = current_database()"
    return database.value(query)


async def refusal_of(follower):
    with pytest.raises(Refused) as refusal:
        await follower.start()
    return str(refusal.value)


async def test_every_wrong_setting_grant_and_table_is_told_at_once(follow):
    settings = {"max_replication_slots": "0", "max_wal_senders": "0", "fsync": "off"}
    with running(PostgresServer, POSTGRES_VERSION, settings | {"wal_level": "replica"}) as server:
        database = PostgresDatabase.create("postgres", server)
        database.execute("CREATE TABLE bare (n int); CREATE UNLOGGED TABLE quick (id int PRIMARY KEY)")
        database.admin.execute(
            f"""{TABLE}; GRANT SELECT ON t TO PUBLIC;
            REVOKE CREATE ON DATABASE {database.name} FROM {database.user}"""
        )

        told = await refusal_of(await follow(database, attach=False))

        assert made(database) == ([], [])
        database.close()
    for words in (
        "wal_level is replica",
        "ALTER SYSTEM SET wal_level = logical",
        "max_replication_slots is 0",
        "ALTER SYSTEM SET max_wal_senders = 10",
        f'ALTER ROLE "{database.user}" REPLICATION',
        f'GRANT CREATE ON DATABASE "{database.name}"',
        "public.t belongs to postgres",
        'ALTER TABLE "public"."bare" REPLICA IDENTITY FULL',
        'ALTER TABLE "public"."quick" SET LOGGED',
    ):
        assert words in told


async def test_a_slot_and_a_publication_of_the_users_are_checked_used_and_left(database, follow):
    name = database.name
    database.execute(f"{TABLE}; CREATE PUBLICATION \"it's\" WITH (publish = 'insert')")
    database.execute(f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')")
    told = await refusal_of(await follow(database, attach=False, slot=name, publication="it's"))
    assert "does not publish update and delete and truncate" in told
    assert 'ALTER PUBLICATION "it\'s" ADD TABLE ONLY "public"."t"' in told
    assert "a publication that is older" in await refusal_of(await follow(database, attach=False, slot=name))

    database.execute("ALTER PUBLICATION \"it's\" SET (publish = 'insert, update, delete, truncate')")
    database.execute('CREATE TABLE other (n int); ALTER PUBLICATION "it\'s" ADD TABLE t, other')
    database.execute("INSERT INTO t VALUES (1, 1); INSERT INTO other VALUES (1)")
    database.execute("ALTER TABLE t ADD m int DEFAULT 3")
    follower = await follow(database, ["t"], slot=name, publication="it's", snapshot=False)
    await follower.catch_up()
    await follower.source.detach(follower.survey.owned)

    assert (follower["t"], follower.amendments) == ([("1", "1", "3")], [])
    assert made(database) == ([name], ["it's"])


async def test_an_idle_slot_advances_as_far_as_it_is_released_and_then_goes(database, follow, new_database):
    database.execute(TABLE)
    follower, other = await follow(database), new_database("postgres")
    assert await follower.source.attach(follower.survey, follower.first) == follower.first
    other.execute("CREATE TABLE noise AS SELECT generate_series(1, 10000)")

    async with follower.log() as log:
        end = await log.end()
        while (position := (await log.read(1)).position).order < end:
            pass
        assert (await log.read(1)).time is None
        assert confirmed(database) == follower.first.order
        assert log.retained_bytes > 100_000
        log.release(position)
        while confirmed(database) < position.order:
            await log.read(1)

    with pytest.raises(Refused, match=r"has moved on to .* Reset the configuration"):
        await follower.catch_up()
    for _ in range(2):
        await follower.source.detach(follower.survey.owned)
    assert made(database) == ([], [])
    with pytest.raises(Refused, match=r"Slot headrace_.* is gone"):
        await follower.source.attach(follower.survey, follower.first)
    assert made(database) == ([], [])


async def test_a_table_that_has_left_the_publication_stops_the_stream(database, follow):
    database.execute(TABLE)
    follower = await follow(database)
    database.execute(f"ALTER PUBLICATION {follower.plan.log.name} DROP TABLE t; INSERT INTO t VALUES (1, 1)")
    await follower.source.attach(follower.survey, follower.first)

    with pytest.raises(Refused, match="no longer has all changes of t"):
        await follower.catch_up()


async def test_what_was_written_before_a_table_was_published_reaches_its_copy(database, follow):
    database.execute(TABLE)
    follower = await follow(database)
    database.execute("CREATE TABLE fresh (id int PRIMARY KEY)")
    with database.connect() as slow:
        slow.execute("BEGIN; INSERT INTO fresh VALUES (1)")
        catching_up = asyncio.create_task(follower.catch_up())
        published = "SELECT count(*) FROM pg_publication_tables WHERE tablename = 'fresh'"
        await asyncio.to_thread(wait_until, lambda: database.value(published))
        database.execute("INSERT INTO fresh VALUES (2)")
        assert not (await asyncio.wait([catching_up], timeout=0.3))[0]
        slow.execute("COMMIT")
    await catching_up

    assert follower["fresh"] == [("1",), ("2",)]


async def test_a_huge_transaction_comes_in_pieces_to_a_reader_that_stalls(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, body text)")
    database.admin.execute(f"ALTER DATABASE {database.name} SET wal_sender_timeout = '1500ms'")
    follower = await follow(database)
    database.execute("INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 30000) n")
    reply = (
        "SELECT extract(epoch FROM reply_time - backend_start) FROM pg_stat_replication WHERE usename = %s"
    )

    async with follower.log() as log:
        stretches = [await log.read(1)]
        await asyncio.to_thread(wait_until, lambda: (database.admin.value(reply, [database.user]) or 0) > 2)
        while not stretches[-1].count or not stretches[-1].position:
            stretches.append(await log.read(1))

    assert sum(each.count for each in stretches) == 30000
    assert max(each.size for each in stretches) < 5 << 20
    assert not any(each.position for each in stretches[:-1] if each.count)


async def test_a_later_attempt_takes_the_slot_from_an_earlier_one(database, follow):
    database.execute(TABLE)
    follower = await follow(database)
    database.execute("INSERT INTO t VALUES (1, 1)")
    async with follower.log() as stale, follower.open_source(2) as follower.source:
        while not (await stale.read(1)).count:
            pass
        await follower.source.fence()
        await follower.catch_up()
        with pytest.raises(Interrupted):
            await follower.read(stale, lambda: False)

    assert follower["t"] == [("1", "1")]
