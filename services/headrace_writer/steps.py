"""The writer's part in each step of an attempt."""

from headrace.errors import Refused
from headrace.messages.runs import Step
from headrace.store import checkpoints
from headrace.worker.job import Job, Steps
from headrace_writer.copy import copy


async def prepare(job: Job) -> None:
    job.stage(2, 10, "Checking and preparing the target")
    lineage_id = job.task.lineage_id
    async with job.target() as target:
        await target.fence()
        layout = job.checkpoint.layout or await target.lay_out(
            job.survey, structure_only=job.plan.structure_only
        )
        # This also proves that we are current. A later attempt would end the connection that we now hold.
        async with job.transaction() as tx:
            await checkpoints.save_layout(tx, job.task, layout)
            known = await checkpoints.pieces_of(tx, lineage_id)
        if known and not set(known) <= set(await target.position()):
            raise Refused(
                "The target lacks rows that this load had committed; it may have been restored or emptied.",
                remedy="Reset the configuration and load afresh, with the schemaPolicy drop_and_recreate.",
            )
        try:
            await target.open()
            await target.create(layout)
        except Refused:
            if not job.checkpoint.routes:  # No attempt has got further, so the target is as it was.
                async with job.transaction() as tx:
                    await checkpoints.drop_layout(tx, lineage_id)
            raise
        committed, routes = await target.position(), await target.routes(job.survey, layout)
        if committed and all(piece.run_id != job.task.run_id for piece in committed):
            await target.recount(layout, committed, job.notify)  # Between runs, the tables were the user's.
        async with job.transaction() as tx:
            await checkpoints.add_pieces(tx, lineage_id, committed)
            await checkpoints.save_routes(tx, lineage_id, routes)
    await job.notify(*layout.notes)


async def complete(job: Job) -> None:
    job.stage(2, 90, "Building keys, indexes and constraints")
    layout, _ = job.prepared
    async with job.target() as target:
        await target.build(job.survey, layout, len(job.task.lanes), job.notify)
        await target.settle(job.survey, layout, job.notify)
        # In this order: a target without its progress would look restored to an open lineage.
        async with job.transaction() as tx:
            await checkpoints.close(tx, job.task.lineage_id)
        await target.forget()
    job.stage(5, 100, "Finished")


async def release(job: Job) -> None:
    async with job.target() as target:
        await target.fence(own=True)
        if job.checkpoint.closed:
            await target.forget()
        elif job.checkpoint.routes:
            committed = await target.position()
            async with job.transaction() as tx:
                await checkpoints.add_pieces(tx, job.task.lineage_id, committed)


STEPS: Steps = {Step.PREPARE: prepare, Step.COPY: copy, Step.COMPLETE: complete, Step.RELEASE: release}
