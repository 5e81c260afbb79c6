"""The scheduler's view of pipelines' jobs, and its changes to them."""

from sqlalchemy import ColumnElement, bindparam, exists, func, insert, select, update

from headrace.messages.jobs import TERMINAL, JobState, PipelinePlan, StopMode
from headrace.messages.runs import Orders, Status
from headrace.store import Transaction, scheduling, totals
from headrace.store.scheduling import Scheduled, since
from headrace.store.schema import epochs, jobs, lineages, pipelines, runs, tasks, transitions


class Job(Scheduled):
    pipeline_id: str
    plan: PipelinePlan
    state: JobState
    stop: StopMode
    restarting: bool
    parallelism: int  # These three are the pipeline's.
    checkpoint_interval_micros: int
    preview: bool
    queued: bool  # An older job of the pipeline has yet to end.
    orders: Orders | None  # None between attempts.
    restoring: bool  # A task has yet to get its state back.
    reading: bool  # A source has yet to end.
    progressed: bool  # This attempt has completed a checkpoint.
    back_off_seconds: float | None  # Negative once it is over.
    age_seconds: float | None  # Since it first ran.
    healthy_seconds: float | None  # Since this attempt has run.
    unsaved_seconds: float | None  # Since then, or since the last checkpoint began.


def _has_task(*such: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(tasks.c.run_id == runs.c.id, *such)


_OLDER = jobs.alias()
_LAST_BEGUN = select(func.max(epochs.c.created)).where(epochs.c.run_id == runs.c.id).scalar_subquery()
_JOBS = (
    select(
        *runs.c["id", "lineage_id", "plan", "step", "outcome", "error", "failures", "setbacks", "trace"],
        *jobs.c["pipeline_id", "state", "stop", "restarting"],
        *pipelines.c["parallelism", "checkpoint_interval_micros", "preview"],
        lineages.c.attempt,
        scheduling.LEAVING,
        exists()
        .where(
            _OLDER.c.pipeline_id == jobs.c.pipeline_id, _OLDER.c.id < jobs.c.id, _OLDER.c.finished.is_(None)
        )
        .label("queued"),
        select(tasks.c.orders).where(tasks.c.run_id == runs.c.id).limit(1).label("orders"),
        _has_task(tasks.c.phase.is_(None)).label("restoring"),
        _has_task(tasks.c.role == "reader", tasks.c.phase.is_distinct_from("ended")).label("reading"),
        exists()
        .where(epochs.c.run_id == runs.c.id, epochs.c.finished > jobs.c.running_since)
        .label("progressed"),
        since(runs.c.draining_since).label("draining_seconds"),
        (-since(runs.c.not_before)).label("back_off_seconds"),
        since(jobs.c.started).label("age_seconds"),
        since(jobs.c.running_since).label("healthy_seconds"),
        since(func.greatest(jobs.c.running_since, _LAST_BEGUN)).label("unsaved_seconds"),
    )
    .join_from(jobs, runs)
    .join(pipelines, pipelines.c.id == jobs.c.pipeline_id)
    .join(lineages, lineages.c.id == runs.c.lineage_id)
    .where(jobs.c.finished.is_(None))
    .order_by(jobs.c.id)
)
_OF_RUN = _JOBS.where(runs.c.id == bindparam("run"))
_OF_PIPELINES = _JOBS.where(pipelines.c.id.in_(bindparam("pipelines")))
_BUSY = (
    select(pipelines.c.id)
    .where(pipelines.c.id.in_(select(jobs.c.pipeline_id).filter_by(finished=None)))
    .with_for_update(key_share=True)
)


async def active(tx: Transaction, run_id: str | None = None) -> list[Job]:
    """Oldest first, and locked against the gateway's changes. A `run_id` is of one that is locked already."""
    if run_id:
        rows = await tx.execute(_OF_RUN, {"run": run_id})
    elif locked := (await tx.scalars(_BUSY)).all():
        rows = await tx.execute(_OF_PIPELINES, {"pipelines": locked})
    else:
        return []
    return [Job.model_validate(row._asdict()) for row in rows]


async def change(tx: Transaction, job: Job, **values: object) -> None:
    await tx.execute(update(jobs).filter_by(run_id=job.id).values(**values))


async def set_state(tx: Transaction, job: Job, state: JobState, error: str | None = None) -> None:
    now, times = func.clock_timestamp(), dict[str, object]()
    if state in TERMINAL:
        times = {"finished": now}
        await scheduling.change(tx, job, status=TERMINAL[state], error=error, ended=now)
        if state is JobState.FAILED:
            await totals.add(tx, job.id, failures=1)
        scheduling.tell(job, TERMINAL[state], error)
    elif state is JobState.RUNNING:
        times = {"started": func.coalesce(jobs.c.started, now), "running_since": now}
        await scheduling.change(tx, job, status=Status.RUNNING)
        scheduling.tell(job, Status.RUNNING, None)
    elif state is JobState.SCHEDULING:
        times = {"running_since": None}
    await change(tx, job, state=state, **times)
    await tx.execute(insert(transitions).values(run_id=job.id, status=state, error=error))


async def count_again(tx: Transaction, job: Job) -> None:
    """Its recoveries and rescalings count among its pipeline's runs."""
    highest = select(func.max(_OLDER.c.number)).filter_by(pipeline_id=job.pipeline_id)
    await change(tx, job, number=highest.scalar_subquery() + 1)
