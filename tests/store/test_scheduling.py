from sqlalchemy import func, select, update

from headrace.messages.runs import Stage, Status, Step
from headrace.store import scheduling, schema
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
