"""The scheduler's view of runs and tasks, and its changes to them."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Float, bindparam, cast, delete, exists, func, insert, select, update

from headrace.errors import Retry
from headrace.messages.plan import Plan
from headrace.messages.runs import ACTIVE, FLOWING, Orders, Outcome, Role, Stage, Status, Step, Wanted
from headrace.store import Transaction, totals
from headrace.store.schema import lineage_tables, lineages, pieces, runs, tasks, transitions
from headrace.tables import Model
from headrace.telemetry import tracing

log = logging.getLogger(__name__)

_LEADER_LOCK = 0x4852_0004


class Scheduled(Model):
    """What a stream's run and a pipeline's job have in common."""

    id: str
    lineage_id: str
    step: Step | None
    outcome: Status | None
    error: str | None
    attempt: int
    failures: int
    setbacks: int
    draining_seconds: float | None
    trace: str | None = None
    leaving: bool = False  # A worker that holds one of its tasks is shutting down.


AnyRun = TypeVar("AnyRun", bound=Scheduled)


class Run(Scheduled):
    plan: Plan
    wanted: Wanted
    status: Status
    elapsed: float
    step_seconds: float | None
    backing_off: bool | None
    laid_out: bool
    prepared: bool
    closed: bool
    attached: bool
    stage: Stage
    caught_up: bool
    requested: bool  # Users have asked for other tables.
    flowing: bool  # Some tables have been handed over to the log.


def since(moment: ColumnElement[Any]) -> ColumnElement[float]:
    return cast(func.extract("epoch", func.clock_timestamp() - moment), Float)


LEAVING = exists().where(tasks.c.run_id == runs.c.id, tasks.c.leaving).label("leaving")
_ELAPSED = runs.c.elapsed_seconds + func.coalesce(since(runs.c.clock_since), 0)
_FLOWING = exists().where(
    lineage_tables.c.lineage_id == lineages.c.id,
    lineage_tables.c.table_number < lineages.c.completed,
    ~lineage_tables.c.retired,
)
_ACTIVE = (
    select(
        *runs.c[
            "id", "lineage_id", "plan", "wanted", "status", "step", "outcome", "error", "failures", "setbacks"
        ],
        *runs.c["caught_up", "trace"],
        *lineages.c["attempt", "closed", "attached", "stage"],
        _ELAPSED.label("elapsed"),
        since(runs.c.step_since).label("step_seconds"),
        since(runs.c.draining_since).label("draining_seconds"),
        (runs.c.not_before > func.clock_timestamp()).label("backing_off"),
        lineages.c.layout.is_not(None).label("laid_out"),
        lineages.c.routes.is_not(None).label("prepared"),
        (lineages.c.requests.is_not(None) & ~runs.c.caught_up).label("requested"),
        _FLOWING.label("flowing"),
        LEAVING,
    )
    .join_from(runs, lineages)
    .where(runs.c.config_id.is_not(None), runs.c.status.in_(ACTIVE))
    .order_by(runs.c.created)
    .with_for_update(key_share=True, of=runs)
)
_LEAD = select(func.pg_advisory_xact_lock(_LEADER_LOCK))
_ONE_ACTIVE = _ACTIVE.where(runs.c.id == bindparam("run"))
_TASKS = select(tasks, (tasks.c.lease_until < func.clock_timestamp()).label("lost")).where(
    tasks.c.run_id == bindparam("run")
)


async def lead(tx: Transaction) -> None:
    """Wait until no other scheduler is at work, and keep them out until this transaction ends."""
    await tx.execute(_LEAD)


async def active_runs(tx: Transaction, run_id: str | None = None) -> list[Run]:
    """Oldest first, and locked against the gateway's changes."""
    rows = await (tx.execute(_ONE_ACTIVE, {"run": run_id}) if run_id else tx.execute(_ACTIVE))
    return [Run.model_validate(row._asdict()) for row in rows]


async def outcomes(tx: Transaction, run: Scheduled) -> list[Outcome | None]:
    """Of the run's tasks. None for one that waits or runs."""
    states = []
    for row in await tx.execute(_TASKS, {"run": run.id}):
        outcome = Outcome.model_validate(row._asdict()) if row.ended else None
        if row.lost and not outcome:
            outcome = Outcome(
                error=f"A {row.role} stopped answering.", retry=Retry.FREE, index=row._mapping["index"]
            )
        states.append(outcome)
    return states


async def free_lanes(tx: Transaction, room: int) -> int:
    total = select(func.sum(func.json_array_length(tasks.c.lanes))).filter_by(role="writer")
    return max(0, room - int(await tx.scalar(total.where(tasks.c.step.in_(FLOWING))) or 0))


async def open_lanes(tx: Transaction) -> set[tuple[str, int, int]]:
    """The run, attempt and number of every lane."""
    query = select(*tasks.c["run_id", "attempt", "lanes"]).where(tasks.c.step.in_(FLOWING))
    return {(task.run_id, task.attempt, lane) for task in await tx.execute(query) for lane in task.lanes}


async def made_progress(tx: Transaction, run: Run) -> bool:
    committed = exists().where(pieces.c.lineage_id == run.lineage_id, pieces.c.attempt == run.attempt)
    applied = lineages.c.applied["attempt"].as_integer() == run.attempt
    return bool(await tx.scalar(select(committed | applied).where(lineages.c.id == run.lineage_id)))


async def change(tx: Transaction, run: Scheduled, **values: object) -> None:
    await tx.execute(update(runs).where(runs.c.id == run.id).values(**values))


async def new_attempt(tx: Transaction, run: AnyRun) -> AnyRun:
    await tx.execute(update(lineages).where(lineages.c.id == run.lineage_id).values(attempt=run.attempt + 1))
    return run.but(attempt=run.attempt + 1)


async def set_step(
    tx: Transaction, run: Scheduled, step: Step | None, work: Sequence[tuple[Role, Sequence[int]]] = ()
) -> None:
    """Replace the run's tasks with one for each role and its lanes in `work`."""
    await tx.execute(delete(tasks).where(tasks.c.run_id == run.id))
    await change(tx, run, step=step, step_since=func.clock_timestamp(), draining_since=None)
    shared = {"run_id": run.id, "lineage_id": run.lineage_id, "attempt": run.attempt, "step": step}
    roles = [role for role, _ in work]
    rows = [
        shared | {"role": role, "lanes": list(lanes), "index": roles[:at].count(role)}
        for at, (role, lanes) in enumerate(work)
    ]
    if rows:
        with _traced(run), tracing.span(f"schedule {step}", "producer", attempt=run.attempt, tasks=len(rows)):
            await tx.execute(insert(tasks), [row | {"trace": tracing.traceparent()} for row in rows])


def _traced(run: Scheduled) -> AbstractContextManager[object]:
    return tracing.within(tracing.Context.parse(run.trace), run.id)


def tell(run: Scheduled, status: Status, error: str | None) -> None:
    """Mark a new status in the run's trace, and in our output."""
    with _traced(run), tracing.span(f"run {status.lower()}") as span:
        span.error = error
        said = f"The run's status is {status}. {error or ''}".strip()
        log.log(logging.ERROR if error else logging.INFO, "%s", said)


async def order(tx: Transaction, run: Scheduled, orders: Orders) -> None:
    await tx.execute(update(tasks).where(tasks.c.run_id == run.id).values(orders=orders.model_dump()))


async def drain(tx: Transaction, run: Scheduled, orders: Orders) -> None:
    """Give the orders that end the tasks, and note since when they have had them."""
    await order(tx, run, orders)
    await change(tx, run, draining_since=func.clock_timestamp())


async def back_off(tx: Transaction, run: Scheduled, seconds: float, *, failures: int, setbacks: int) -> None:
    until = func.clock_timestamp() + timedelta(seconds=seconds)
    await change(tx, run, not_before=until, failures=failures, setbacks=setbacks)
    await totals.add(tx, run.id, retries=1)


async def set_status(tx: Transaction, run: Run, status: Status) -> None:
    """The run's clock goes only while it is READY or RUNNING."""
    error = run.error if status is Status.FAILED else None
    began = func.clock_timestamp() if status is Status.RUNNING else None
    ended = None if status in ACTIVE else func.clock_timestamp()
    times = {"elapsed_seconds": _ELAPSED, "clock_since": began, "ended": ended}
    await change(tx, run, status=status, error=error, outcome=None, **times)
    await tx.execute(insert(transitions).values(run_id=run.id, status=status, error=error))
    if status not in ACTIVE:
        await totals.add_stream(tx, run.id, failed=status is Status.FAILED)
    tell(run, status, error)
