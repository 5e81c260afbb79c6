"""The reader's part in each step of an attempt."""

from datetime import UTC, datetime

from headrace.messages.events import LogEntry
from headrace.messages.runs import Step
from headrace.messages.survey import Extract, Survey
from headrace.store import checkpoints, following, logs
from headrace.store.stats import NODE_IDS
from headrace.worker.duty import Duty
from headrace.worker.job import Job, Steps
from headrace_reader import verifying
from headrace_reader.amending import grant_requests
from headrace_reader.copy import copy
from headrace_reader.follow import follow


async def survey(job: Job) -> None:
    job.stage(1, 0, "Reading the source's structure")
    found = []
    for plan in job.plan.sources:
        async with job.source(plan) as source:
            await source.fence()
            found.append(await source.survey(None if job.plan.structure_only else job.settings.chunk_rows))
    whole = Survey(sources=tuple(found))
    async with job.transaction() as tx:
        await checkpoints.save_survey(tx, job.task.lineage_id, whole)
        if (first := job.plan.sources[0]).log:
            source_plan = first.model_dump(mode="json")
            await checkpoints.change(tx, job.task.lineage_id, engine=job.engine(first), source=source_plan)
        # As reports, thousands of them would each take a transaction of the stats service.
        entries = {f"found-{n}": _found(job, extract) for n, extract in enumerate(whole.extracts())}
        await logs.add(tx, job.task.run_id, entries)
    await job.notify(*(note for source in found for note in source.notes))


def _found(job: Job, extract: Extract) -> LogEntry:
    rows, size = extract.table.estimated_rows, extract.table.estimated_bytes
    return LogEntry(
        level="info",
        timestamp=datetime.now(UTC),
        message=f"Found {extract.label}; estimated rows: {rows:,}",
        type="source",
        category="table_metadata",
        node_id=NODE_IDS["source"],
        stream_id=job.task.run_id,
        table=extract.label,
        estimatedRows=rows,
        estimatedSizeBytes=size,
    )


async def attach(job: Job) -> None:
    async with job.source(job.plan.sources[0]) as source:
        await source.fence()
        start = await source.attach(job.survey.sources[0], job.checkpoint.start)
    async with job.transaction() as tx:
        await following.save_start(tx, job.task.lineage_id, job.checkpoint.start or start)


async def release(job: Job) -> None:
    for plan in job.plan.sources:
        async with job.source(plan) as source:
            await source.fence(own=True)


async def flow(duty: Duty) -> None:
    from headrace_reader import pipeline  # Streams' tasks stay small without DataFusion.

    await pipeline.flow(duty)


async def verify(duty: Duty) -> None:
    await verifying.verify(duty)


STEPS: Steps = {
    Step.SURVEY: survey,
    Step.AMEND: grant_requests,
    Step.ATTACH: attach,
    Step.COPY: copy,
    Step.FOLLOW: follow,
    Step.RELEASE: release,
}
