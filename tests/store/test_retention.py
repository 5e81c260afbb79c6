from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, insert, select, update

from headrace.messages.events import LogEntry
from headrace.messages.runs import Status
from headrace.store import epochs, findings, logs, retention, runs, scheduling, schema
from tests.store.rows import StoredRun


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


@pytest.fixture
def expire(store, settings):
    """Gives the number of batches that took something."""

    async def run(**days):
        batches = 0
        for statement in retention.statements(settings.model_copy(update=days)):
            while True:
                async with store.transaction() as tx:
                    if not await retention.expire(tx, statement):
                        break
                batches += 1
        return batches

    return run


async def column(store, selected):
    async with store.transaction() as tx:
        return sorted(await tx.scalars(select(selected)))


async def end(run, days_ago):
    """As the scheduler does, and with its states published."""
    async with run.store.transaction() as tx:
        [seen] = await scheduling.active_runs(tx, run.id)
        await scheduling.set_status(tx, seen, Status.STOPPED)
    earlier = schema.runs.c.ended - timedelta(days=days_ago)
    await run.execute(
        update(schema.runs).filter_by(id=run.id).values(ended=earlier), schema.transitions.delete()
    )


async def log(run, days_ago, *keys):
    entry = LogEntry(level="info", timestamp=ago(days_ago), message="", type="api")
    async with run.store.transaction() as tx:
        await logs.add(tx, run.id, dict.fromkeys(keys, entry))


async def test_old_log_entries_go_in_batches_unless_they_are_kept_for_ever(store, settings, expire):
    run = await StoredRun.create(store, settings)
    await log(run, 31, "table-0", *map(str, range(2 * retention.BATCH + 1)))
    await log(run, 29, "recent")

    assert await expire(log_retention_days=0) == 0
    assert await expire() == 3
    assert await column(store, schema.logs.c.key) == ["recent", "table-0"]
    await end(run, 0)
    await expire()
    assert await column(store, schema.logs.c.key) == ["recent"]


async def test_old_runs_go_and_leave_the_newest_and_all_that_a_lineage_needs(store, settings, expire):
    async def close():
        async with store.transaction() as tx:
            await runs.close_lineage(tx, first.config_id)

    first = await StoredRun.create(store, settings)
    await first.change_lineage(layout={})
    await first.commit(0, 0)
    await end(first, 200)
    await close()
    laid_out = await first.successor()
    await laid_out.change_lineage(layout={})
    await end(laid_out, 150)
    await close()
    old = await first.successor()
    await old.survey(orders=2)
    await old.commit(0, 0, rows=10)
    await log(old, 1, "late")
    await end(old, 91)
    recent = await old.successor()
    await end(recent, 89)
    newest = await old.successor()
    await end(newest, 100)
    paused = await StoredRun.create(store, settings)
    await paused.become("PAUSED", created=ago(400))
    before = await newest.stats()

    assert await expire(history_retention_days=0) == 0
    await expire()

    assert await column(store, schema.runs.c.id) == sorted([recent.id, newest.id, paused.id])
    kept = [laid_out.lineage_id, old.lineage_id, paused.lineage_id]
    assert await column(store, schema.lineages.c.id) == sorted(kept)
    assert await column(store, schema.pieces.c.run_id) == [old.id]
    assert await column(store, schema.logs.c.key) == []
    assert (await newest.stats()).tables == before.tables


async def test_the_counts_of_past_attempts_are_added_up_and_no_figure_changes(store, settings, expire):
    gone = await StoredRun.create(store, settings, mode="cdc")
    await gone.survey(orders=1)
    await gone.commit(0, 0, attempt=1, rows=1000)
    await end(gone, 100)
    run = await gone.successor()
    for attempt in range(1, 9):
        counts = {"rows": 2**attempt, "bytes": attempt, "skipped_rows": 1}
        await (gone if attempt < 3 else run).commit(0, -1, attempt=attempt, complete=False, **counts)
    await run.change_lineage(attempt=8)
    body = {"table": "orders", "column": "a", "key": {}, "reason": "Too long.", "row": {}}
    for attempt, days in ((5, 91), (6, 89)):
        await run.add(schema.rejects, table_number=0, chunk=-1, attempt=attempt, body=body, created=ago(days))
    before = await run.stats()

    await expire()

    after = await run.stats()
    assert await column(store, schema.pieces.c.attempt) == [0, 1, 3, 6, 8]
    assert after.tables == before.tables
    assert (after.target.counter, after.target.sum_data_size) == (504, 33)
    async with store.transaction() as tx:
        assert (await findings.list_rejects(tx, run.lineage_id, 10, 0)).total == 1


async def test_a_pipeline_keeps_its_newest_job_and_the_checkpoint_of_one_that_is_gone(store, expire):
    pipeline = {"name": "", "query": "", "graph": {}, "parallelism": 1, "checkpoint_interval_micros": 1}
    share = {"lineage_id": "l", "node": 0, "index": 0, "watermark": 0, "spans": []}
    async with store.transaction() as tx:
        await tx.execute(insert(schema.pipelines).values(id="p", preview=False, **pipeline))
        await tx.execute(insert(schema.lineages).values(id="l", pipeline_id="p", fingerprint=""))
        for job in ("a", "b", "c"):
            ended = {"status": "STOPPED", "ended": ago(100)}
            await tx.execute(insert(schema.runs).values(id=job, lineage_id="l", plan={}, **ended))
            await tx.execute(insert(schema.jobs).values(run_id=job, pipeline_id="p", number=1, subtasks=1))
        for epoch, job in enumerate("aabb", 1):
            await epochs.begin(tx, "l", job, epoch)
            await tx.execute(insert(schema.epoch_subtasks).values(epoch=epoch, **share))
        await tx.execute(update(schema.epochs).values(finished=func.now()))
        await epochs.add_parts(tx, "l", 1, [(0, (7, "sums", b"unchanged since"))])
        for name, days in (("dead", 2), ("silent", 0.5)):
            await tx.execute(insert(schema.services).values(id=name, role="reader", alive_until=ago(days)))

    await expire()

    assert await column(store, schema.jobs.c.run_id) == ["c"]
    assert await column(store, schema.epochs.c.epoch) == [4]
    assert await column(store, schema.epoch_subtasks.c.epoch) == [4]
    assert await column(store, schema.state_parts.c.data) == [b"unchanged since"]
    assert await column(store, schema.services.c.id) == ["silent"]


def test_every_table_has_been_thought_of():
    """A new table needs a rule in retention.py, or a reason here."""
    expiring = "logs rejects runs outputs lineages pieces epochs epoch_subtasks services"
    with_their_run = "tasks readings progress_events jobs verifications"
    with_their_lineage = "lineage_tables notes agreements"
    passing = "transitions samples tokens held_changes spool state_parts"
    users_own = "connections configs config_connections pipelines pipeline_connections connection_tables"
    known = f"{expiring} {with_their_run} {with_their_lineage} {passing} {users_own} consumers totals"
    assert {table.name for table in schema.metadata.sorted_tables} == set(known.split())
