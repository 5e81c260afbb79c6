import pytest
from sqlalchemy import func, select, update

from headrace.errors import Retry
from headrace.messages.runs import Outcome, Stage, Status, Step
from headrace.store import scheduling, schema, tasks
from headrace_scheduler.reconcile import Reconciler
from tests.store.rows import StoredRun


async def test_the_next_step_goes_by_what_a_task_stored_while_the_scheduler_was_looking(store, settings):
    run = await StoredRun.create(store, settings, mode="cdc")
    await run.become(Status.RUNNING)
    await run.change_lineage(attached=True, stage=Stage.COPYING)
    async with store.transaction() as tx:
        [seen] = await scheduling.active_runs(tx)
        await scheduling.set_step(tx, seen, Step.COMPLETE, [("writer", ())])

    async with store.transaction() as tx:
        [seen] = await scheduling.active_runs(tx)
        await run.change_lineage(stage=Stage.CATCHING_UP)
        await run.execute(update(schema.tasks).values(ended=func.now()))
        await Reconciler(tx, settings).advance(seen)

        # To complete a second time would end the handoff before the log has been read.
        assert await tx.scalar(select(schema.runs.c.step)) == Step.FOLLOW


@pytest.mark.parametrize(
    ("retries", "outcome"), [([Retry.IF_STARTED], Status.FAILED), ([Retry.FREE, Retry.IF_STARTED], None)]
)
async def test_a_server_that_is_away_fails_a_new_run_unless_it_has_just_cut_that_run_off(
    store, settings, retries, outcome
):
    await StoredRun.create(store, settings)
    async with store.transaction() as tx:
        for retry in retries:
            [run] = await scheduling.active_runs(tx)
            await scheduling.set_step(
                tx, await scheduling.new_attempt(tx, run), Step.SURVEY, [("reader", ())]
            )
            await tasks.end(
                tx, await tx.scalar(select(schema.tasks.c.id)), Outcome(error="Gone.", retry=retry)
            )
            await Reconciler(tx, settings).advance(*await scheduling.active_runs(tx))

        assert await tx.scalar(select(schema.runs.c.outcome)) == outcome
        # There is no NATS here.
        warnings = [body["message"] for body in await tx.scalars(select(schema.logs.c.body))]
        assert sorted(warnings) == ([] if outcome else [f"Gone. Trying again in {s} s." for s in (0.25, 0.5)])


async def test_a_worker_does_not_wait_for_a_task_that_the_scheduler_is_changing(store, settings):
    await StoredRun.create(store, settings)
    async with store.transaction() as tx:
        [run] = await scheduling.active_runs(tx)
        await scheduling.set_step(tx, run, Step.COPY, [("writer", [0]), ("writer", [1]), ("writer", [2])])
        changed, held, free = await tx.scalars(select(schema.tasks.c.id))

    async with store.transaction() as scheduler, store.transaction() as task, store.transaction() as worker:
        await scheduler.execute(schema.tasks.delete().filter_by(id=changed))
        await task.execute(select(schema.tasks).filter_by(id=held).with_for_update(read=True, key_share=True))

        assert await tasks.lock(worker, [changed, held, free, 0]) == {changed}
