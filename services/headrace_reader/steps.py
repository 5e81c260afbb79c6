"""The reader's part in each step of an attempt."""

from headrace.messages.runs import Step
from headrace.messages.survey import Survey
from headrace.store import checkpoints
from headrace.worker.job import Job, Steps
from headrace_reader.copy import copy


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
    for extract in whole.extracts():
        rows, size = extract.table.estimated_rows, extract.table.estimated_bytes
        facts = {"table": extract.label, "estimatedRows": rows, "estimatedSizeBytes": size}
        job.log(
            f"Found {extract.label}; estimated rows: {rows:,}",
            level="info",
            category="table_metadata",
            **facts,
        )
    await job.notify(*(note for source in found for note in source.notes))


async def release(job: Job) -> None:
    for plan in job.plan.sources:
        async with job.source(plan) as source:
            await source.fence(own=True)


STEPS: Steps = {Step.SURVEY: survey, Step.COPY: copy, Step.RELEASE: release}
