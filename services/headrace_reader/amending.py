"""Stores the next revision of the survey. The attempt then ends, and the next one alters the target."""

from headrace.connectors.contract import Source
from headrace.errors import SchemaChanged
from headrace.messages.amendments import Amendment
from headrace.store import following
from headrace.worker.job import Job


async def amend(job: Job, source: Source, amendment: Amendment) -> None:
    log, survey = job.plan.sources[0].log, job.survey
    amendment = _renewing(job, amendment)
    amended = await source.amend(survey.sources[0], amendment, job.settings.chunk_rows)
    revised = survey.but(
        sources=(amended,), revision=survey.revision + 1, reshaped=amendment.reshaped, causes=amendment.causes
    )
    async with job.transaction() as tx:
        grown = len(amended.extracts) > len(survey.extracts())
        await following.save_amended(tx, job.task.lineage_id, revised, grown=grown)
    for cause in amendment.causes:
        job.log(cause)
    await job.notify(*amendment.notes, *amended.notes)
    # Only now, so that the next run expects the new form of a target that has been altered by hand.
    if amendment.causes and log and log.on_schema_change == "stop":
        raise SchemaChanged(amendment.causes)


def _renewing(job: Job, amendment: Amendment) -> Amendment:
    """Adds the tables that cannot go on as they are."""
    (layout, _), completed, before = job.prepared, job.checkpoint.completed, job.survey.sources[0]
    after = before.but(extracts=tuple(amendment.extracts.get(n, e) for n, e in enumerate(before.extracts)))
    waiting = {n for n in range(completed, len(after.extracts)) if after.extracts[n].chunks}
    # The statements for the indexes that it still lacks are for its old shape.
    renewed = {
        n for change in amendment.reshaped if (n := change.table) in waiting and layout.placements[n].created
    }
    renewed |= {
        change.table
        for change in amendment.reshaped
        if not change.is_repeatable(after.extracts[change.table].table, layout.dialect)
    }
    renewed |= set(amendment.renewed)
    # A child's rows must not be older than its parent's: the cascades in between would be missed.
    renewed |= after.below(renewed) | (after.below(waiting) - waiting)
    renewed -= set(amendment.gone)
    # A renewed table's reshaping still tells what has become of its selected columns, and of the target's.
    return amendment.but(renewed=tuple(sorted(renewed)))
