"""Routes that keep and control pipelines."""

import time

from fastapi import Response

from headrace.errors import Refused
from headrace.messages.jobs import JobState
from headrace.messages.reports import SCHEDULER_SUBJECT
from headrace.store import Transaction, pipelines
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Context, Gateway
from headrace_gateway.errors import Crowded
from headrace_gateway.pipelines_api import lookups
from headrace_gateway.pipelines_api.compiling import Compiled, compiled
from headrace_gateway.pipelines_api.pipeline_shapes import (
    GraphAnswer,
    PatchBody,
    PipelineAnswer,
    PipelineBody,
    PreviewBody,
    QueryBody,
    RestartBody,
    Validation,
)
from headrace_gateway.pipelines_api.shapes import Page, Paged
from headrace_gateway.pipelines_api.vacating import vacate

router = guarded_router("Pipelines")

MAX_PREVIEWS = 20


@router.post("/pipelines")
async def create_pipeline(gateway: Gateway, body: PipelineBody) -> PipelineAnswer:
    """It starts at once."""
    script = await compiled(gateway, body.query, preview=body.preview_sinks, enable_sinks=body.preview_sinks)
    return await _start(gateway, script, body, preview=False)


@router.post("/pipelines/preview")
async def create_preview(gateway: Gateway, body: PreviewBody) -> PipelineAnswer:
    """Runs for 60 seconds, with preview sinks in place of its own or, with `enable_sinks`, beside them."""
    script = await compiled(gateway, body.query, preview=True, enable_sinks=body.enable_sinks)
    defaults = PipelineBody(name=f"preview_{time.time_ns() // 10**6}", query=body.query, parallelism=1)
    return await _start(gateway, script, defaults, preview=True)


@router.post("/pipelines/validate_query")
async def validate_query(gateway: Gateway, body: QueryBody) -> Validation:
    """Answers 200 for a bad query too."""
    try:
        return Validation(graph=GraphAnswer.of((await compiled(gateway, body.query)).graph, 1), errors=[])
    except Refused as error:
        return Validation(graph=None, errors=[str(error)])


@router.get("/pipelines")
async def list_pipelines(gateway: Gateway, cursor: Paged) -> Page[PipelineAnswer]:
    """Newest first, without previews."""
    async with gateway.store.transaction() as tx:
        after = await lookups.pipeline(tx, cursor.after) if cursor.after else None
        return Page.of(await pipelines.listed(tx, cursor.to_fetch, after), cursor, PipelineAnswer.of)


@router.get("/pipelines/{pipeline_id}")
async def get_pipeline(gateway: Gateway, pipeline_id: str) -> PipelineAnswer:
    async with gateway.store.transaction() as tx:
        return PipelineAnswer.of(await lookups.pipeline(tx, pipeline_id))


@router.patch("/pipelines/{pipeline_id}")
async def patch_pipeline(gateway: Gateway, pipeline_id: str, body: PatchBody) -> PipelineAnswer:
    """Does not wait for the job to follow."""
    async with gateway.store.transaction() as tx:
        pipeline = await lookups.pipeline(tx, pipeline_id, lock=True)
        if pipeline.preview and body.parallelism not in (None, 1):
            raise Refused("A preview has parallelism 1.", remedy="Create a pipeline from its query.")
        pipeline = await pipelines.patch(
            tx,
            pipeline,
            parallelism=body.parallelism,
            checkpoint_interval_micros=body.checkpoint_interval_micros,
            stop="checkpoint" if body.stop == "stop" else body.stop,
        )
        await _admit(tx, pipeline)
    await gateway.nudge(SCHEDULER_SUBJECT)
    return PipelineAnswer.of(pipeline)


@router.post("/pipelines/{pipeline_id}/restart")
async def restart_pipeline(
    gateway: Gateway, pipeline_id: str, body: RestartBody | None = None
) -> PipelineAnswer:
    """Adds a job that resumes from the last checkpoint. A running job first takes one, unless `force`."""
    async with gateway.store.transaction() as tx:
        pipeline = await lookups.pipeline(tx, pipeline_id, lock=True)
        if pipeline.state is JobState.FINISHED:
            problem = "The pipeline has finished: its sources have nothing left."
            raise Refused(problem, remedy="Create another to run its query again.")
        pipeline = await pipelines.restart(tx, pipeline, force=bool(body and body.force))
        await _admit(tx, pipeline)
    await gateway.nudge(SCHEDULER_SUBJECT)
    return PipelineAnswer.of(pipeline)


@router.delete("/pipelines/{pipeline_id}", response_class=Response)
async def delete_pipeline(gateway: Gateway, pipeline_id: str, force: bool = False) -> None:
    """Its jobs, checkpoints, slots and publications go with it. `force` leaves what cannot be reached."""
    async with gateway.store.transaction() as tx:
        pipeline = await lookups.pipeline(tx, pipeline_id, lock=True)
        if await pipelines.is_active(tx, pipeline_id):
            raise Refused(
                "Only a pipeline in a terminal state (Stopped, Finished or Failed) can be deleted.",
                remedy="Stop it, and wait for its job to end.",
            )
        await vacate(gateway, tx, pipeline, force=force)
        await pipelines.remove(tx, pipeline_id)


async def _admit(tx: Transaction, pipeline: pipelines.Pipeline) -> None:
    """For one that may just have been given a job. A refusal takes that back."""
    if pipeline.preview and await pipelines.running_previews(tx) > MAX_PREVIEWS:
        raise Crowded(
            f"{MAX_PREVIEWS} previews are running, which is the limit.",
            remedy="Stop one, or wait: each ends within 60 seconds.",
        )


async def _start(gateway: Context, script: Compiled, body: PipelineBody, *, preview: bool) -> PipelineAnswer:
    async with gateway.store.transaction() as tx:
        await script.hold(tx)
        pipeline = await pipelines.create(
            tx,
            gateway.settings,
            name=body.name,
            query=script.query,
            graph=script.graph,
            parallelism=body.parallelism,
            checkpoint_interval_micros=body.checkpoint_interval_micros,
            preview=preview,
            table_ids=script.table_ids,
            hidden=script.hidden,
        )
        await _admit(tx, pipeline)
    await gateway.nudge(SCHEDULER_SUBJECT)
    return PipelineAnswer.of(pipeline)
