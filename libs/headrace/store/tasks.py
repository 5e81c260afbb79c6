"""What workers do to tasks: claim them, keep their leases, and say how they ended."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import exists, func, select, update

from headrace.errors import Interrupted
from headrace.messages.runs import Outcome, Role, Task
from headrace.store import Transaction
from headrace.store.schema import runs, tasks


async def claim(tx: Transaction, role: Role, worker: str, seconds: float) -> Task | None:
    waiting = select(tasks.c.id).where(tasks.c.role == role, tasks.c.worker.is_(None)).order_by(tasks.c.id)
    # A step's tasks are meant for different workers. One gets a second only if no other comes for it.
    own = tasks.alias()
    has_one = exists().where(own.c.run_id == tasks.c.run_id, own.c.worker == worker)
    overdue = exists().where(
        runs.c.id == tasks.c.run_id, runs.c.step_since < func.now() - timedelta(seconds=seconds / 2)
    )
    waiting = waiting.where(~has_one | overdue)
    oldest = waiting.limit(1).with_for_update(skip_locked=True).scalar_subquery()
    lease = {"worker": worker, "lease_until": func.now() + timedelta(seconds=seconds)}
    row = (await tx.execute(update(tasks).where(tasks.c.id == oldest).values(lease).returning(tasks))).first()
    return Task.model_validate(row._asdict()) if row else None


async def renew(tx: Transaction, ids: Collection[int], seconds: float) -> dict[int, bool]:
    """For each task that is still wanted, whether it should drain."""
    renewal = (
        update(tasks).where(tasks.c.id.in_(ids)).values(lease_until=func.now() + timedelta(seconds=seconds))
    )
    return {row.id: row.drain for row in await tx.execute(renewal.returning(tasks.c.id, tasks.c.drain))}


async def end(tx: Transaction, task_id: int, outcome: Outcome) -> None:
    ending = {"ended": func.now(), "error": outcome.error, "retry": outcome.retry}
    await tx.execute(update(tasks).where(tasks.c.id == task_id).values(ending))


async def hold(tx: Transaction, task: Task) -> None:
    """Keep the task's attempt the current one until this transaction ends."""
    if not await tx.scalar(
        select(tasks.c.id).where(tasks.c.id == task.id).with_for_update(read=True, key_share=True)
    ):
        raise Interrupted("This attempt is over.")
