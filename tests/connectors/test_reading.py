"""Chunks and snapshots, through the connector contract."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pymysql
import pytest

from headrace.connectors import connectors
from headrace.connectors.contract import Tag
from headrace.errors import Interrupted, Refused
from headrace.messages.layout import Route
from headrace.messages.plan import SourcePlan
from headrace.store.ids import new_id
from headrace_reader.remaining import remaining_chunks
from tests.support.tables import fill, numbered

# For each engine, a key's definition and the SQL for its value in row n.
KEYS = {
    "postgres": [
        ("a bigint", "n * n * n"),
        ("a text", "CASE n % 3 WHEN 0 THEN 'a''' WHEN 1 THEN 'B\\' ELSE 'é' END || n"),
        ("a char(9)", "n::text"),
        ("a uuid", "md5(n::text)::uuid"),
        ("a bytea", "int4send(-n)"),
        ("a real", "n / 7.0"),
        ("a timestamptz", "to_timestamp(n / 1000.0)"),
        ("a boolean, b numeric", "n % 2 = 0, n / 3.0"),
        ("a int[]", "ARRAY[n % 5, n]"),
    ],
    "mysql": [
        ("a bigint unsigned", "18446744073709551615 - n * n * n"),
        ("a varchar(20) CHARACTER SET latin1", "CONCAT(ELT(n % 3 + 1, 'a''', 'B', 'é'), n)"),
        ("a varchar(20)", "CONCAT(ELT(n % 3 + 1, 'a''', 'B', '😀'), n)"),
        ("a binary(16)", "UNHEX(MD5(n))"),
        ("a float", "n / 7"),
        ("a decimal(30,20)", "1 + n * 0.00000000000000000001"),
        ("a datetime(6)", "'2020-01-01' + INTERVAL n MICROSECOND"),
        ("a time(2)", "SEC_TO_TIME((n - 200) / 4)"),
        ("a bit(12)", "n"),
        ("a enum('z', 'm', 'a'), b int", "n % 3 + 1, n"),
    ],
}


@pytest.fixture
def open_source(connection_to):
    @asynccontextmanager
    async def source(database, tag=None):
        connection = connection_to(database)
        plan = SourcePlan(connection_id="", database=database.name, every_table=True)
        tag = tag or Tag(new_id("lineage"), 1)
        async with connectors()[connection.connector].source(connection, plan, tag) as opened:
            yield opened

    return source


async def read(snapshot, extract, chunk, column="n"):
    values = []

    async def emit(batch):
        values.extend(batch.column(column).to_pylist())

    await snapshot.read(
        extract, Route(columns=range(len(extract.table.columns)), targets=()), chunk, None, emit
    )
    return values


async def ignore(_note):
    pass


async def test_any_key_gives_even_chunks_that_hold_each_row_once(database, open_source):
    keys = KEYS["postgres" if database.engine == "postgres" else "mysql"]
    database.execute("CREATE TABLE numbers (n int PRIMARY KEY)")
    fill(database, "numbers", [(n,) for n in range(1, 401)])
    for number, (columns, values) in enumerate(keys):
        names = "a, b" if ", b " in columns else "a"
        database.execute(f"CREATE TABLE t{number} ({columns}, n int, PRIMARY KEY ({names}))")
        database.execute(f"INSERT INTO t{number} SELECT {values}, n FROM numbers")
    database.execute("ANALYZE numbers" if database.engine == "postgres" else "ANALYZE TABLE numbers")

    async with open_source(database) as source:
        survey = await source.survey(chunk_rows=100)
        async with source.snapshot(survey, survey.extracts, 1, ignore) as snapshot:
            for extract in survey.extracts:
                chunks = [await read(snapshot, extract, chunk) for chunk in remaining_chunks([extract], [])]
                assert [len(chunk) for chunk in chunks] == [100] * 4, extract.key
                assert sorted(n for chunk in chunks for n in chunk) == list(range(1, 401))


@pytest.mark.parametrize("step", [2, 10], ids=["sparse", "dense"])
async def test_a_chunk_may_end_at_a_number_that_the_keys_domain_refuses(new_database, open_source, step):
    database, keys = new_database("postgres"), [n for n in range(-499, 500) if n % step]
    database.execute(f"CREATE DOMAIN code AS bigint CHECK (VALUE % {step} <> 0)")
    database.execute("CREATE TABLE t (n code PRIMARY KEY)")
    database.execute(f"INSERT INTO t SELECT unnest(ARRAY{keys}); ANALYZE t")

    async with open_source(database) as source:
        survey = await source.survey(7)
        [extract] = survey.extracts
        async with source.snapshot(survey, [extract], 1, ignore) as snapshot:
            chunks = [await read(snapshot, extract, chunk) for chunk in remaining_chunks([extract], [])]

    assert len(chunks) > 50
    assert sorted(n for chunk in chunks for n in chunk) == keys


@pytest.mark.parametrize("grants", ["owner", "select", "select and log position"])
async def test_all_lanes_see_one_state_of_a_source_that_is_being_written(database, open_source, grants):
    database.execute("CREATE TABLE accounts (id int PRIMARY KEY, n int)")
    fill(database, "accounts", [(number, 0) for number in range(4)])
    if database.engine != "postgres" and grants != "owner":
        database.admin.execute(f"REVOKE LOCK TABLES ON {database.name}.* FROM {database.user}")
        if "log" in grants:
            database.admin.execute(f"GRANT REPLICATION CLIENT ON *.* TO {database.user}")
    done, notes, states = threading.Event(), [], set()

    def write():
        with database.admin.connect() as connection, connection.cursor() as cursor:
            while not done.is_set():
                cursor.execute("UPDATE accounts SET n = n + 1")

    async def notify(note):
        notes.append(note)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        async with open_source(database) as source:
            survey = await source.survey(chunk_rows=1)
            [extract] = survey.extracts
            while len(states) < 4:
                async with source.snapshot(survey, [extract], 4, notify) as snapshot:
                    reads = (read(snapshot, extract, chunk) for chunk in remaining_chunks([extract], []))
                    seen = [n for chunk in await asyncio.gather(*reads) for n in chunk]
                assert seen == [seen[0]] * 4
                states.add(seen[0])
    finally:
        done.set()
        writer.join()
    if grants == "owner":
        assert notes == []
    elif database.engine == "mysql" and grants == "select":
        assert "through one connection" in notes[0].message


async def test_a_snapshot_gives_way_to_the_users_ddl_and_then_refuses_the_changed_table(
    database, open_source
):
    numbered(database, "t", 3)

    async def hold_while_altered():
        async with source.snapshot(survey, survey.extracts, 2, ignore):
            altering.append(
                asyncio.create_task(asyncio.to_thread(database.execute, "ALTER TABLE t ADD x int"))
            )
            await asyncio.Future()

    async with open_source(database) as source:
        survey, altering = await source.survey(chunk_rows=10), []
        with pytest.RaisesGroup(pytest.RaisesExc(Interrupted, match="gave up its snapshot")):
            await hold_while_altered()
        await altering[0]

        with pytest.RaisesGroup(pytest.RaisesExc(Refused, match="have changed since this load began")):
            await hold_while_altered()


@pytest.mark.routine("mysql-True")
@pytest.mark.parametrize("sees_all", [True, False])
@pytest.mark.parametrize("engine", ["mysql", "mariadb"])
async def test_a_snapshot_of_many_tables_gives_way_to_another_users_ddl(
    new_database, open_source, engine, sees_all
):
    database = new_database(engine)
    database.execute("".join(f"CREATE TABLE t{n} (id int);" for n in range(51)))
    if sees_all:
        database.admin.execute(f"GRANT PROCESS ON *.* TO {database.user}")

    async def hold_while_altered():
        async with source.snapshot(survey, survey.extracts, 1, ignore):
            alter = asyncio.to_thread(database.admin.execute, "ALTER TABLE t9 ADD x int")
            altering.append(asyncio.create_task(alter))
            await asyncio.Future()

    async with open_source(database) as source:
        survey, altering = await source.survey(chunk_rows=10), []
        with pytest.RaisesGroup(pytest.RaisesExc(Interrupted, match="gave up its snapshot")):
            await hold_while_altered()
        await altering[0]


async def test_a_fence_ends_earlier_attempts_only(database, open_source):
    numbered(database, "t", 1)
    lineage = new_id("lineage")
    async with (
        open_source(database, Tag(lineage, 1)) as earlier,
        open_source(database, Tag(lineage, 2)) as current,
        open_source(database, Tag(lineage, 10)) as later,
        open_source(database) as stranger,
    ):
        await current.fence()

        with pytest.raises(Interrupted, match="was lost"):
            await earlier.survey(None)
        for alive in (current, later, stranger):
            assert len((await alive.survey(None)).extracts) == 1


@pytest.mark.routine("mysql")
@pytest.mark.parametrize("engine", ["mysql", "mariadb"])
async def test_no_table_can_be_swapped_while_any_lane_may_still_read_it(new_database, open_source, engine):
    database = new_database(engine)
    numbered(database, "t", 2)
    async with open_source(database) as source:
        survey = await source.survey(chunk_rows=100)
        async with source.snapshot(survey, survey.extracts, 2, ignore) as snapshot:
            await (await snapshot._idle.get()).close()

            with pytest.raises(pymysql.OperationalError, match="Lock wait timeout"):
                database.execute("SET lock_wait_timeout = 1; RENAME TABLE t TO gone")
