"""What the stats service has yet to publish: transitions, log entries and progress."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from sqlalchemy import BigInteger, Text, bindparam, delete, exists, func, literal, select, union, update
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
_DUE = select(runs.c.id, literal("progress")).where(runs.c.status == Status.RUNNING, ~_RECENT)
_ONE_DUE = _DUE.where(runs.c.id == _RUN)
_WAITING = union(
    _DUE,
    select(transitions.c.run_id, literal("news")),
    select(logs.c.run_id, literal("news")).where(~logs.c.published),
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
_SAID = {
    "published": func.now(),
    "source_bytes": bindparam("read", type_=BigInteger),
    "target_bytes": bindparam("written", type_=BigInteger),
}
_KEPT_RUN = select(runs.c.id, *_SAID.values()).where(runs.c.id == _RUN)
_PROGRESS_PUBLISHED = (
    insert(progress_events)
    .from_select(["run_id", *_SAID], _KEPT_RUN.with_for_update(read=True, key_share=True))
    .on_conflict_do_update(index_elements=["run_id"], set_=_SAID)
)


async def waiting_runs(tx: Transaction) -> dict[str, set[Literal["news", "progress"]]]:
    """What each run has to publish. News are transitions and log entries."""
    waiting = defaultdict(set)
    for run_id, kind in await tx.execute(_WAITING):
        waiting[run_id].add(kind)
    return waiting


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
    await tx.execute(_PROGRESS_PUBLISHED, {"run": run_id, "read": source_bytes, "written": target_bytes})
