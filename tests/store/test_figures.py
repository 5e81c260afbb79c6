import pytest
from sqlalchemy import select

from headrace.messages.plan import LogPlan
from headrace.messages.reports import ReadingReport
from headrace.messages.stats import size_text
from headrace.store import findings, runs, schema, stats
from tests.store.rows import StoredRun


@pytest.fixture
async def run(store, settings):
    made = await StoredRun.create(store, settings)
    await made.survey(orders=3, items=1)
    await made.become("RUNNING", step="copy")
    return made


async def report(run, attempt, rows, size):
    async with run.store.transaction() as tx:
        await stats.save_reading(tx, ReadingReport(run_id=run.id, attempt=attempt, rows=rows, bytes=size))


async def test_the_source_counts_earlier_commits_and_what_this_attempt_has_read(run):
    await run.commit(0, 0, attempt=1, rows=98, skipped_rows=2, bytes=1000)
    await run.change_lineage(attempt=2)
    await run.commit(0, 1, attempt=2, rows=100, bytes=1000)
    await report(run, 2, {0: 130, 1: 5}, 5_000_000_000)

    figures = await run.stats()

    assert (figures.source.counter, figures.source.sum_data_size) == (235, 5_000_001_000)
    assert (figures.target.counter, figures.target.failed_counter, figures.target.sum_data_size) == (
        198,
        2,
        2000,
    )
    assert [(table.rows, table.rows_read) for table in figures.tables] == [(198, 230), (0, 5)]
    assert figures.snapshot_copy.model_dump() == {
        "status": "copying",
        "mode": "load",
        "strategy": "pk_range",
        "tablesPlanned": 2,
        "tablesCompleted": 0,
        "chunksPlanned": 4,
        "chunksCompleted": 2,
    }


async def test_rows_that_were_read_and_abandoned_stop_counting(run):
    await report(run, 0, {0: 50}, 500)
    assert (await run.stats()).source.counter == 50

    await run.become("PAUSED")
    assert (await run.stats()).source.counter == 0

    await run.change_lineage(attempt=1)
    await run.become("RUNNING")
    assert (await run.stats()).source.counter == 0


async def test_a_late_report_never_sets_the_source_back(run):
    await run.change_lineage(attempt=2)
    await report(run, 2, {0: 50}, 500)
    await report(run, 2, {0: 40}, 400)
    await report(run, 1, {0: 90}, 900)
    assert (await run.stats()).source.counter == 50

    await run.commit(0, 0, attempt=2, rows=100, bytes=1000)
    assert (await run.stats()).source.counter == 100


async def test_a_resumed_run_counts_its_own_rows_and_its_tables_count_all(run):
    await run.change_lineage(layout={"placements": []})
    await run.commit(0, 0, rows=100)
    await run.become("STOPPED")
    second = await run.successor()
    await second.commit(0, 1, attempt=1, rows=70)
    async with run.store.transaction() as tx:
        await runs.forget(tx, run.config_id)

    figures = await second.stats()

    assert await run.stats() is None
    assert (figures.resumed, figures.target.counter, figures.tables[0].rows) == (True, 70, 170)


async def test_a_lineage_goes_once_it_is_closed_and_has_no_runs(run):
    await run.become("STOPPED")
    async with run.store.transaction() as tx:
        await runs.forget(tx, run.config_id)
        assert (await tx.scalars(select(schema.lineages.c.id))).all() == [run.lineage_id]

        await runs.close_lineage(tx, run.config_id)
        assert (await tx.scalars(select(schema.lineages.c.id))).all() == []


async def test_only_rejects_of_committed_chunks_are_listed(run):
    for attempt, key in [(0, "1"), (1, "1"), (1, "2")]:
        body = {"table": "orders", "column": None, "key": {"id": key}, "reason": f"try {attempt}", "row": {}}
        await run.add(schema.rejects, table_number=0, chunk=0, attempt=attempt, body=body)
    await run.commit(0, 0, attempt=1, skipped_rows=2)

    async with run.store.transaction() as tx:
        page = await findings.list_rejects(tx, run.lineage_id, limit=5, offset=1)

    assert (page.total, [(item.key, item.reason) for item in page.items]) == (2, [({"id": "2"}, "try 1")])


def test_sizes_are_spelt_in_base_1024():
    sizes = [0, 1023, 1024, 2**20 - 1, 4.38 * 2**30]
    assert list(map(size_text, sizes)) == ["0 B", "1023 B", "1.00 KB", "1.00 MB", "4.38 GB"]


@pytest.mark.parametrize(("retained", "warns"), [((1 << 30) - 1, False), (3 << 30, True)])
async def test_much_retained_log_brings_a_warning(store, settings, retained, warns):
    run = await StoredRun.create(store, settings, log=LogPlan(name="shop"), mode="cdc")
    await run.become("RUNNING", step="follow")
    reading = ReadingReport(run_id=run.id, attempt=0, rows={}, bytes=0, retained_bytes=retained)
    async with store.transaction() as tx:
        await stats.save_reading(tx, reading)

    reliability = (await run.stats()).reliability

    assert reliability.retained_log_bytes == retained
    assert ("3.00 GB of the source's log" in reliability.warning) if warns else reliability.warning is None
