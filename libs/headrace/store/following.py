"""How far a lineage has followed its source's log."""

from collections import Counter

from sqlalchemy import BigInteger, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from headrace.messages.layout import Layout
from headrace.messages.log import Applied, Counts, Position
from headrace.messages.runs import Stage, Task
from headrace.messages.survey import Survey
from headrace.store import Transaction, checkpoints, holding
from headrace.store.schema import CHANGES, lineages, pieces, rejects, runs

SERIAL = func.coalesce(lineages.c.applied["serial"].as_string().cast(BigInteger), 0)

_NEW = insert(pieces)
_ADD_COUNTS = _NEW.on_conflict_do_update(
    constraint=pieces.primary_key,
    set_={name: pieces.c[name] + _NEW.excluded[name] for name in Counts.model_fields},
)


async def save_start(tx: Transaction, lineage_id: str, start: Position) -> None:
    await checkpoints.change(tx, lineage_id, start=start.model_dump(), attached=True)


async def save_amended(tx: Transaction, lineage_id: str, survey: Survey, *, grown: bool) -> None:
    """`grown` if it has new tables, which are yet to be copied."""
    await checkpoints.save_survey(tx, lineage_id, survey)
    await checkpoints.change(tx, lineage_id, attached=False, **({"stage": Stage.COPYING} if grown else {}))


async def drop_requests(tx: Transaction, lineage_id: str, count: int) -> None:
    """The oldest. Others may have come since those were read."""
    if count:
        stored = select(lineages.c.requests).filter_by(id=lineage_id).with_for_update(key_share=True)
        await checkpoints.change(tx, lineage_id, requests=(await tx.scalar(stored) or [])[count:] or None)


async def stage_of(tx: Transaction, lineage_id: str) -> Stage:
    return Stage((await tx.execute(select(lineages.c.stage).filter_by(id=lineage_id))).scalar_one())


async def save_applied(tx: Transaction, lineage_id: str, applied: Applied) -> None:
    """Counts each commit once, however often it is told."""
    newer = update(lineages).where(lineages.c.id == lineage_id, applied.serial > SERIAL)
    brief = applied.but(counts={}).model_dump(mode="json")
    saved = await tx.scalar(newer.values(applied=brief, applied_at=func.now()).returning(lineages.c.id))
    if saved and applied.counts:
        place = {"lineage_id": lineage_id, "chunk": CHANGES, "complete": False}
        place |= applied.model_dump(include={"run_id", "attempt"})
        rows = [place | counts.model_dump() | {"table_number": n} for n, counts in applied.counts.items()]
        await tx.execute(_ADD_COUNTS, rows)


async def drop_rejects_after(tx: Transaction, lineage_id: str, serial: int) -> None:
    """Their commit never came, and the next one gets its serial."""
    await tx.execute(delete(rejects).where(rejects.c.lineage_id == lineage_id, rejects.c.serial > serial))


async def taken_in_attempt(tx: Transaction, task: Task) -> tuple[Counter[int], int]:
    """The rows by table, and the bytes, of the attempt's earlier steps. Reports go on from there."""
    query = select(pieces.c.table_number, pieces.c.rows + pieces.c.skipped_rows, pieces.c.bytes)
    rows: Counter[int] = Counter()
    size = 0
    for table, count, more in await tx.execute(
        query.filter_by(lineage_id=task.lineage_id, attempt=task.attempt)
    ):
        rows[table] += count
        size += more
    return rows, size


async def save_completed(tx: Transaction, lineage_id: str, layout: Layout) -> None:
    """What is built is forgotten, so that it does not come back after the source has dropped it."""
    built = layout.but(placements=tuple(each.but(completion=()) for each in layout.placements), links=())
    done = {"stage": Stage.COMPLETED, "completed": len(layout.placements)}
    await checkpoints.change(tx, lineage_id, layout=built.model_dump(mode="json"), **done)
    await holding.keep_only(tx, lineage_id)


async def save_caught_up(tx: Transaction, task: Task, survey: Survey) -> None:
    """`survey` has the newest values of the sequences."""
    await checkpoints.change(tx, task.lineage_id, survey=survey.stored())
    await tx.execute(update(runs).where(runs.c.id == task.run_id).values(caught_up=True))
