"""A target's progress and fencing, through the connector contract."""

import pyarrow as pa
import pytest

from headrace.connectors import connectors
from headrace.connectors.contract import Tag
from headrace.connectors.postgres import architect
from headrace.connectors.postgres.session import connect
from headrace.errors import Interrupted, Refused
from headrace.messages.connections import Server
from headrace.messages.plan import SourcePlan, TargetPlan
from headrace.messages.progress import Mark, Piece
from headrace.messages.survey import Survey
from headrace.store.ids import new_id
from tests.support.oracle import table_names


async def ignore(_note):
    pass


async def test_rows_and_their_piece_commit_together_and_only_for_the_newest_attempt(
    database, new_database, connection_to
):
    origin = new_database("mysql" if database.engine == "postgres" else "postgres")
    origin.execute("CREATE TABLE t (id int PRIMARY KEY)")
    lineage, connection = new_id("lineage"), connection_to(origin)
    plan = SourcePlan(connection_id="", database=origin.name, every_table=True)
    async with connectors()[connection.connector].source(connection, plan, Tag(lineage, 1)) as source:
        survey = Survey(sources=[await source.survey(10)])

    def target(attempt):
        to, how = connection_to(database), TargetPlan(connection_id="", database=database.name)
        return connectors()[to.connector].target(to, how, Tag(lineage, attempt))

    def piece(chunk):
        return Piece(run_id="run", attempt=1, mark=Mark(table=0, chunk=chunk), rows=1)

    async with target(1) as first, target(2) as second:
        layout = await first.lay_out(survey, structure_only=False)
        await first.open()
        await first.create(layout, ignore)
        async with first.sink(survey, layout, await first.routes(survey, layout), ignore) as sink:
            await sink.write(0, pa.record_batch({"id": pa.array([1], pa.int32())}))
            assert database.rows("SELECT * FROM t") == []
            await sink.prepare([piece(0)])
            await sink.write(0, pa.record_batch({"id": pa.array([2], pa.int32())}))

            await second.open()  # Without a fence, as if the first could not be found.
            await second.create(layout, ignore)

            with pytest.raises(Interrupted, match="later attempt"):
                await sink.prepare([piece(1)])
        with pytest.raises(Interrupted, match="later attempt"):
            await first.open()
        assert await second.position() == [piece(0)]
        assert database.rows("SELECT * FROM t") == [(1,)]

        await second.forget()
        assert await second.position() == []
        assert table_names(database) == ["t"]


@pytest.mark.parametrize(("engine", "theirs"), [("postgres", "a"), ("postgres", "c"), ("mysql", "c")])
async def test_a_refused_creation_drops_only_the_tables_that_it_has_made(
    new_database, connection_to, monkeypatch, engine, theirs
):
    monkeypatch.setattr(architect, "_TABLES_PER_TRANSACTION", 1)
    origin, database = new_database("postgres"), new_database(engine)
    origin.execute("".join(f"CREATE TABLE {name} (id int);" for name in "abcd"))
    connector, tag = connectors()["postgresql"], Tag(new_id("lineage"), 1)
    plan = SourcePlan(connection_id="", database=origin.name, every_table=True)
    async with connector.source(connection_to(origin), plan, tag) as source:
        survey = Survey(sources=[await source.survey(10)])

    how, connection = TargetPlan(connection_id="", database=database.name), connection_to(database)
    async with connectors()[connection.connector].target(connection, how, tag) as target:
        layout = await target.lay_out(survey, structure_only=False)
        database.execute(f"CREATE TABLE {theirs} AS SELECT 7 AS precious")
        await target.open()
        with pytest.raises(Refused, match="already exists"):
            await target.create(layout, ignore)

    assert table_names(database) == [theirs]
    assert database.column(f"SELECT precious FROM {theirs}") == [7]


async def test_statements_that_together_exhaust_the_servers_locks_are_left_to_run_apart(
    new_database, connection_to
):
    database = new_database("postgres")
    no_locks = "DO $$ BEGIN RAISE out_of_memory; END $$"  # The real thing would fail other tests too.

    async with await connect(connection_to(database).read(Server), database.name, "target", None) as session:
        assert not await session.try_together(["CREATE TABLE t ()", no_locks])

    assert table_names(database) == []
