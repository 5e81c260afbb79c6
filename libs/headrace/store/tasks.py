"""What workers do to tasks: claim them, keep their leases, and say how they ended."""

from collections.abc import Collection
from datetime import timedelta
from functools import cache

from sqlalchemy import Executable, Interval, bindparam, exists, func, select, update

from headrace.errors import Interrupted
from headrace.messages.jobs import Phase
from headrace.messages.runs import Orders, Outcome, Role, Task
from headrace.store import Transaction
from headrace.store.schema import runs, services, tasks

_RENEWAL = (
    update(tasks)
    .where(tasks.c.id.in_(bindparam("ids")))
    .values(lease_until=func.now() + bindparam("lease", type_=Interval))
    .returning(tasks.c.id, tasks.c.orders)
)
_HOLD = select(tasks.c.id).where(tasks.c.id == bindparam("id")).with_for_update(read=True, key_share=True)
_OURS = select(tasks.c.id).where(tasks.c.id.in_(bindparam("ids")))
_LOCKED = _OURS.with_for_update(key_share=True, skip_locked=True).cte("locked")
_BUSY = _OURS.where(tasks.c.id.not_in(select(_LOCKED.c.id)))


async def lock(tx: Transaction, ids: Collection[int]) -> set[int]:
    """Lock a worker's tasks, and tell which of them cannot be had now.

    The scheduler changes several in an order of its own, so waiting for one could deadlock.
    """
    return set(await tx.scalars(_BUSY, {"ids": list(ids)})) if ids else set()


async def claim(tx: Transaction, role: Role, worker: str, seconds: float) -> Task | None:
    row = (await tx.execute(_claim(role, worker, seconds))).first()
    return Task.model_validate(row._asdict()) if row else None


@cache
def _claim(role: Role, worker: str, seconds: float) -> Executable:
    waiting = select(tasks.c.id).where(tasks.c.role == role, tasks.c.worker.is_(None)).order_by(tasks.c.id)
    # Workers share a step's tasks. One gets more than its share only if no other comes.
    peers = tasks.alias()
    workers = select(func.count()).where(services.c.role == role, services.c.alive_until > func.now())
    own = func.count().filter(peers.c.worker == worker)
    has_room = select(own * workers.scalar_subquery() < func.count()).where(
        peers.c.run_id == tasks.c.run_id, peers.c.role == role
    )
    overdue = exists().where(
        runs.c.id == tasks.c.run_id, runs.c.step_since < func.now() - timedelta(seconds=seconds / 2)
    )
    waiting = waiting.where(has_room.scalar_subquery() | overdue)
    oldest = waiting.limit(1).with_for_update(skip_locked=True).scalar_subquery()
    lease = {"worker": worker, "lease_until": func.now() + timedelta(seconds=seconds)}
    return update(tasks).where(tasks.c.id == oldest).values(lease).returning(tasks)


async def renew(tx: Transaction, ids: Collection[int], seconds: float) -> dict[int, Orders]:
    """The orders of each task that is still wanted."""
    rows = await tx.execute(_RENEWAL, {"ids": list(ids), "lease": timedelta(seconds=seconds)})
    return {row.id: Orders.model_validate(row.orders) for row in rows}


async def leave(tx: Transaction, ids: Collection[int]) -> None:
    """Ask the scheduler to bring these tasks to a clean end, and to go on with other workers."""
    await tx.execute(update(tasks).where(tasks.c.id.in_(ids)).values(leaving=True))


async def enter(tx: Transaction, task: Task, phase: Phase) -> None:
    await tx.execute(update(tasks).filter_by(id=task.id).values(phase=phase))


async def end(tx: Transaction, task_id: int, outcome: Outcome) -> None:
    ending = {"ended": func.now(), "error": outcome.error, "retry": outcome.retry, "node": outcome.node}
    await tx.execute(update(tasks).where(tasks.c.id == task_id).values(ending))


async def hold(tx: Transaction, task: Task) -> None:
    """Keep the task's attempt the current one until this transaction ends."""
    if not await tx.scalar(_HOLD, {"id": task.id}):
        raise Interrupted("This attempt is over.")
