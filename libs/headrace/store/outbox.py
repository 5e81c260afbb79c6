"""What the stats service has yet to publish: transitions, log entries and progress."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Text, bindparam, delete, exists, func, literal, select, union, update
from sqlalchemy.dialects.postgresql import insert

from headrace.messages.events import JobStateEvent, LogEvent, StateEvent
from headrace.messages.runs import Status
from headrace.store import Transaction
from headrace.store.schema import jobs, logs, progress_events, runs, transitions

_PUBLISHING_LOCK = 0x4852_0011
# Polls do not fall on the interval: better a little early than a whole poll late.
_EARLY = timedelta(seconds=0.3)

_RUN = bindparam("run", type_=Text)
_INTERVAL = runs.c.plan["reporting_interval"].as_integer() * literal(timedelta(seconds=1))
_RECENT = exists().where(
    progress_events.c.run_id == runs.c.id, progress_events.c.published + _INTERVAL > func.now() + _EARLY
)
_DUE = select(runs.c.id, literal(True)).where(runs.c.status == Status.RUNNING, ~_RECENT)
_ONE_DUE = _DUE.where(runs.c.id == _RUN)
_WAITING = union(
    _DUE,
    select(transitions.c.run_id, literal(False)),
    select(logs.c.run_id, literal(False)).where(~logs.c.published),
)
_CLAIM = select(func.pg_try_advisory_xact_lock(_PUBLISHING_LOCK, func.hashtext(_RUN)))
_STATES = (
    select(transitions, runs.c.config_id, jobs.c.pipeline_id, jobs.c.id.label("job_id"))
    .join_from(transitions, runs)
    .outerjoin(jobs)
    .where(runs.c.id == _RUN)
    .order_by(transitions.c.id)
)
_UNPUBLISHED = (logs.c.run_id == _RUN) & ~logs.c.published
_ENTRIES = (
    select(logs.c.key, logs.c.body)
    .where(_UNPUBLISHED)
    .order_by(logs.c.logged, logs.c.id)
    .limit(bindparam("limit"))
)
_PUBLISHED = update(logs).where(_UNPUBLISHED, logs.c.key.in_(bindparam("keys"))).values(published=True)


async def waiting_runs(tx: Transaction) -> dict[str, bool]:
    """The runs that have something to publish, and whether their progress is among it."""
    found = (await tx.execute(_WAITING)).all()
    due = {run_id for run_id, is_due in found if is_due}
    return {run_id: run_id in due for run_id, _ in found}


async def progress_is_due(tx: Transaction, run_id: str) -> bool:
    return bool(await tx.scalar(_ONE_DUE, {"run": run_id}))


async def claim(tx: Transaction, run_id: str) -> bool:
    """Whether this transaction is the one that may publish the run's events, which keeps them in order."""
    return bool(await tx.scalar(_CLAIM, {"run": run_id}))


async def states(tx: Transaction, run_id: str) -> dict[int, StateEvent | JobStateEvent]:
    """The run's transitions by ID, in order."""
    return {
        row.id: (JobStateEvent if row.job_id else StateEvent).model_validate(
            row._asdict() | {"stream_id": run_id, "timestamp": row.created}
        )
        for row in await tx.execute(_STATES, {"run": run_id})
    }


async def has_states(tx: Transaction, config_id: str) -> bool:
    theirs = select(transitions.c.id).join(runs).where(runs.c.config_id == config_id)
    return bool(await tx.scalar(select(theirs.exists())))


async def state_published(tx: Transaction, transition_id: int) -> None:
    await tx.execute(delete(transitions).where(transitions.c.id == transition_id))


async def entries(tx: Transaction, run_id: str, limit: int) -> dict[str, LogEvent]:
    """The run's first unpublished log entries, by key."""
    found = await tx.execute(_ENTRIES, {"run": run_id, "limit": limit})
    return {key: LogEvent.model_validate(body) for key, body in found}


async def entries_published(tx: Transaction, run_id: str, keys: Sequence[str]) -> None:
    if keys:
        await tx.execute(_PUBLISHED, {"run": run_id, "keys": list(keys)})


async def progress_published(
    tx: Transaction, run_id: str, source_bytes: int = 0, target_bytes: int = 0
) -> None:
    said = {
        "published": func.now(),
        "source_bytes": literal(source_bytes, progress_events.c.source_bytes.type),
        "target_bytes": literal(target_bytes, progress_events.c.target_bytes.type),
    }
    run = select(runs.c.id, *said.values()).where(runs.c.id == run_id)
    row = insert(progress_events).from_select(
        ["run_id", *said], run.with_for_update(read=True, key_share=True)
    )
    await tx.execute(row.on_conflict_do_update(index_elements=["run_id"], set_=said))
