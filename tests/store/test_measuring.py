"""The installation's metrics, and a service's health, on a real store."""

import asyncio
from datetime import timedelta
from types import SimpleNamespace

from sqlalchemy import func, select, update

from headrace.messages.runs import Status
from headrace.service import Service
from headrace.store import Store, configs, measuring, runs, scheduling, schema, services
from tests.store.rows import StoredRun
from tests.support.waiting import wait_until_async


async def series(run, settings):
    async with run.store.transaction() as tx:
        points = await measuring.measure(tx, settings)
    own = [each for each in points if each.labels.get("id") == run.config_id]
    named = {
        each.labels.get("status", each.metric.name.removeprefix("headrace_")): each.value for each in own
    }
    assert len(named) == len(own)
    return named


async def end(run, status):
    async with run.store.transaction() as tx:
        [scheduled] = await scheduling.active_runs(tx, run.id)
        await scheduling.back_off(tx, scheduled, 0, failures=0, setbacks=1)
        await scheduling.set_status(tx, scheduled, status)


async def test_counters_go_on_through_runs_and_their_deletion_and_runs_add_no_series(store, settings):
    first = await StoredRun.create(store, settings)
    await first.commit(0, 0, rows=10, bytes=100, skipped_rows=1)
    under_way = await series(first, settings)
    await end(first, Status.FAILED)
    second = await first.successor()
    await second.commit(0, 1, rows=5, bytes=50)
    await end(second, Status.FINISHED)
    async with store.transaction() as tx:
        await runs.forget(tx, first.config_id, first.id)

    ended = await series(first, settings)
    assert (under_way["READY"], under_way["written_rows_total"], len(under_way)) == (1, 10, len(ended))
    assert ended == {
        "FINISHED": 1,
        "read_rows_total": 16,
        "written_rows_total": 15,
        "written_bytes_total": 150,
        "dropped_rows_total": 1,
        "late_rows_total": 0,
        "retries_total": 2,
        "failures_total": 1,
    }
    async with store.transaction() as tx:
        await configs.remove(tx, first.config_id)
        assert not (await tx.execute(select(schema.totals))).all()


async def test_series_end_a_day_after_the_last_run_unless_the_source_keeps_its_log(store, settings):
    run = await StoredRun.create(store, settings)
    await end(run, Status.STOPPED)
    long_ago = func.now() - timedelta(hours=25)
    await run.execute(update(schema.runs).values(ended=long_ago))
    assert await series(run, settings) == {}

    await run.change_lineage(start={"text": "0/1"}, applied_at=long_ago)

    held = await series(run, settings)
    assert (held["STOPPED"], held["checkpoint_age_seconds"] // 3600, held["retained_log_bytes"]) == (1, 25, 0)

    async with store.transaction() as tx:
        await runs.forget(tx, run.config_id)

    still = await series(run, settings)
    assert still.keys() == held.keys() - {"STOPPED"}
    assert (still["checkpoint_age_seconds"] // 3600, still["retries_total"]) == (25, 1)


async def test_of_several_stats_services_one_reports_and_another_takes_over(store, settings):
    both = [Service("stats", settings, store, None, name, _renewed=1) for name in "ab"]
    async with store.transaction() as tx:
        for each in both:
            await services.renew(tx, each.id, each.role, 600)
    assert [bool(await each.measure_installation()) for each in both] == [True, False]

    async with store.transaction() as tx:
        await services.renew(tx, "a", "stats", -1)

    assert [bool(await each.measure_installation()) for each in both] == [False, True]


async def test_a_service_says_why_it_cannot_work(store, settings):
    bus = SimpleNamespace(connected=False)
    service = Service("writer", settings.model_copy(update={"lease_seconds": 1}), store, bus)
    assert "HEADRACE_NATS_URL" in service.trouble()
    bus.connected = True
    assert service.trouble() == "The writer is starting."

    heartbeat = asyncio.create_task(service.announce())
    await wait_until_async(lambda: service.trouble() is None)
    async with store.transaction() as tx:
        await tx.exec_driver_sql("SET idle_in_transaction_session_timeout = 0")
        await tx.execute(select(schema.services).with_for_update())
        await wait_until_async(lambda: "does not answer" in (service.trouble() or ""))
    await wait_until_async(lambda: service.trouble() is None)
    gone = type(settings.database_url)(f"{settings.database_url.get_secret_value()}_gone")
    service.store = Store(settings.model_copy(update={"database_url": gone}))
    await wait_until_async(lambda: "HEADRACE_DATABASE_URL" in (service.trouble() or ""))
    heartbeat.cancel()
