"""What the scheduler does about a worker that is shutting down. test_fleet.py sends the signals."""

import asyncio
from contextlib import suppress

import psutil
import psycopg
from sqlalchemy import func, select, update

from headrace.messages.runs import Stage, Status, Step
from headrace.service import repeat
from headrace.settings import Settings
from headrace.store import Store, scheduling, schema, tasks
from headrace.store.migrations import migrate
from headrace_scheduler.reconcile import Reconciler
from tests.stats.test_public_events import COUNTING
from tests.store.rows import StoredRun
from tests.support.commands import finish, start_headrace
from tests.support.waiting import wait_until


async def test_a_stream_drains_and_begins_a_new_attempt_with_no_back_off(store_url):
    settings = Settings(database_url=store_url, nats_url="unused", encryption_key="key")
    await migrate(store := Store(settings))
    run = await StoredRun.create(store, settings, mode="cdc")
    await run.become(Status.RUNNING)
    await run.change_lineage(attached=True, stage=Stage.COMPLETED, layout={})
    async with store.transaction() as tx:

        async def settled():
            while await Reconciler(tx, settings).advance(now := (await scheduling.active_runs(tx))[0]):
                pass
            return now

        [seen] = await scheduling.active_runs(tx)
        await scheduling.set_step(tx, seen, Step.FOLLOW, [("reader", [0]), ("writer", [0])])
        assert (await settled()).draining_seconds is None
        await tasks.leave(tx, [(await tasks.claim(tx, "writer", "service_a", 600)).id])
        await settled()
        assert [each["drain"] for each in await tx.scalars(select(schema.tasks.c.orders))] == [True, True]
        await tx.execute(update(schema.tasks).values(ended=func.now()))
        after = await settled()
    await store.close()

    assert (after.step, after.attempt, after.status) == (Step.PREPARE, seen.attempt + 1, Status.RUNNING)
    assert (after.failures, after.setbacks, after.backing_off, after.leaving) == (0, 0, None, False)


def test_a_job_takes_a_checkpoint_and_moves_when_one_of_its_writers_gets_sigterm(stack, pipelines):
    def writers():
        return stack.http.get("/services/status").json()["processes"]["writer"]

    def shared():
        """On a busy machine, one writer may take both tasks."""
        made = pipelines.create(COUNTING, 2, checkpoint_interval_micros=3_600_000_000).running()
        with psycopg.connect(stack.store_url) as store:
            holders = "SELECT DISTINCT worker FROM headrace.tasks WHERE role = 'writer' AND run_id = %s"
            if len(store.execute(holders, [made.job["pub_id"]]).fetchall()) == 2:
                return made
        made.stop("force")
        return None

    second = start_headrace("serve", "writer", env=psutil.Process(stack.pids["writer"]).environ())
    try:
        wait_until(lambda: writers() == 2)
        pipeline = wait_until(shared)
    finally:
        second.terminate()
        assert finish(second).returncode == 0

    wait_until(lambda: pipeline.wait("Running")["run_id"] == 2)
    assert (len(pipeline.checkpoints), pipeline.errors, writers()) == (1, [], 1)


async def test_a_service_ends_even_if_a_library_swallows_its_cancellation():
    rounds = []

    async def swallow():
        rounds.append(1)
        if len(rounds) > 1:
            raise AssertionError("It went on.")
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    task = asyncio.create_task(repeat(swallow, every=0))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])

    assert task.cancelled()
