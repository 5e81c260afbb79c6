"""What all the runs of a configuration or pipeline come to. It only grows, whatever history is deleted."""

from functools import cache
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Executable, bindparam, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from headrace.store import Transaction
from headrace.store.schema import jobs, pieces, pipelines, runs, totals

NAMES = ("rows_read", "rows_written", "bytes_written", "dropped_rows", "late_rows", "retries", "failures")

# Verifications and previews have none.
OWNER = func.coalesce(
    runs.c.config_id,
    select(pipelines.c.id)
    .join_from(jobs, pipelines)
    .where(jobs.c.run_id == runs.c.id, ~pipelines.c.preview)
    .correlate(runs)
    .scalar_subquery(),
)

_PIECES: dict[str, ColumnElement[Any]] = {
    "rows_read": pieces.c.rows + pieces.c.skipped_rows,
    "rows_written": pieces.c.rows,
    "bytes_written": pieces.c.bytes,
    "dropped_rows": pieces.c.skipped_rows,
}
# Of a stream's run. It is added to the totals as the run ends.
COMMITTED = select(
    *(func.coalesce(func.sum(n), 0).cast(BigInteger).label(name) for name, n in _PIECES.items())
)
_OF_RUN = COMMITTED.where(pieces.c.run_id == bindparam("run"))


async def add(tx: Transaction, run_id: str, **counts: int) -> None:
    await tx.execute(_adding(), {"run": run_id} | {f"more_{name}": counts.get(name, 0) for name in NAMES})


@cache
def _adding() -> Executable:
    more = (bindparam(f"more_{name}", type_=BigInteger) for name in NAMES)
    values = select(OWNER, *more).where(runs.c.id == bindparam("run"), OWNER.is_not(None))
    row = insert(totals).from_select(["owner_id", *NAMES], values)
    sums = {name: totals.c[name] + row.excluded[name] for name in NAMES}
    return row.on_conflict_do_update(index_elements=["owner_id"], set_=sums)


async def add_stream(tx: Transaction, run_id: str, *, failed: bool) -> None:
    committed = (await tx.execute(_OF_RUN, {"run": run_id})).one()
    await add(tx, run_id, failures=int(failed), **committed._asdict())


async def remove(tx: Transaction, owner_id: str) -> None:
    await tx.execute(delete(totals).filter_by(owner_id=owner_id))
