"""A pipeline's checkpoints. Tasks add to the one under way, and one transaction then makes it the last."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, bindparam, delete, exists, func, insert, select, update

from headrace.messages.jobs import Span
from headrace.store import Transaction, totals
from headrace.store.schema import epoch_subtasks, epochs, jobs, pipelines, state_parts, tokens
from headrace.tables import Model

_KEPT = 10  # Of each job. Only the lineage's last has state.
_COUNTS = ("dropped_rows", "late_rows", "rows_read", "rows_written", "bytes_written")
_SUMS = select(func.count(), *map(func.sum, epoch_subtasks.c[_COUNTS])).filter_by(
    lineage_id=bindparam("lineage"), epoch=bindparam("epoch")
)

Part = tuple[int, str, bytes | None]  # Its key group, its name, and None if it is gone.


class Epoch(Model):
    epoch: int
    created: datetime
    finished: datetime | None


class Subtask(Model):
    """One subtask's share in a checkpoint."""

    node: int
    index: int
    bytes: int  # Of the parts that had changed.
    watermark: int
    spans: tuple[Span, ...]
    dropped_rows: int = 0
    late_rows: int = 0
    rows_read: int = 0
    rows_written: int = 0
    bytes_written: int = 0


def _shown(run_id: str) -> ColumnElement[bool]:
    """A preview's one checkpoint only serves to commit its sinks."""
    listed = exists().where(
        jobs.c.run_id == run_id, pipelines.c.id == jobs.c.pipeline_id, ~pipelines.c.preview
    )
    return (epochs.c.run_id == run_id) & listed


async def listed(tx: Transaction, run_id: str) -> list[Epoch]:
    """Oldest first."""
    rows = await tx.execute(select(epochs).where(_shown(run_id)).order_by(epochs.c.epoch))
    return [Epoch.model_validate(row._asdict()) for row in rows]


async def subtasks(tx: Transaction, run_id: str, epoch: int) -> list[Subtask] | None:
    """Those that have done their share, by node and index. None if the job has no such checkpoint."""
    lineage_id = await tx.scalar(select(epochs.c.lineage_id).where(_shown(run_id), epochs.c.epoch == epoch))
    return await shares(tx, lineage_id, epoch) if lineage_id else None


async def shares(tx: Transaction, lineage_id: str, epoch: int) -> list[Subtask]:
    query = select(epoch_subtasks).filter_by(lineage_id=lineage_id, epoch=epoch)
    rows = await tx.execute(query.order_by(epoch_subtasks.c.node, epoch_subtasks.c.index))
    return [Subtask.model_validate(row._asdict()) for row in rows]


async def add_shares(tx: Transaction, lineage_id: str, epoch: int, done: Sequence[Subtask]) -> None:
    rows = [each.model_dump(mode="json") | {"lineage_id": lineage_id, "epoch": epoch} for each in done]
    await tx.execute(insert(epoch_subtasks), rows)


async def set_spans(tx: Transaction, lineage_id: str, epoch: int, done: Sequence[Subtask]) -> None:
    rows = [
        {"n": each.node, "i": each.index, **each.model_dump(mode="json", include={"spans"})} for each in done
    ]
    own = {"lineage_id": lineage_id, "epoch": epoch, "node": bindparam("n"), "index": bindparam("i")}
    await tx.execute(update(epoch_subtasks).filter_by(**own), rows)


async def begin(tx: Transaction, lineage_id: str, run_id: str, epoch: int) -> None:
    await tx.execute(insert(epochs).values(lineage_id=lineage_id, run_id=run_id, epoch=epoch))


async def finish(tx: Transaction, lineage_id: str, run_id: str, epoch: int, expected: int) -> bool:
    """Make it the checkpoint and drop what it replaces, if all `expected` subtasks have done their share."""
    done, *sums = (await tx.execute(_SUMS, {"lineage": lineage_id, "epoch": epoch})).one()
    if done < expected:
        return False
    counts = {name: int(value) for name, value in zip(_COUNTS, sums, strict=True)}
    await totals.add(tx, run_id, **counts)
    await tx.execute(
        update(epochs).filter_by(lineage_id=lineage_id, epoch=epoch).values(finished=func.clock_timestamp())
    )
    await tx.execute(
        update(jobs)
        .filter_by(run_id=run_id)
        .values({name: jobs.c[name] + counts[name] for name in ("dropped_rows", "late_rows")})
    )
    new = state_parts.alias()
    same = (new.c[name] == state_parts.c[name] for name in ("lineage_id", "node", "key_group", "name"))
    await tx.execute(
        delete(state_parts).where(
            *same,
            new.c.lineage_id == lineage_id,
            new.c.epoch == epoch,
            (state_parts.c.epoch < epoch) | state_parts.c.data.is_(None),
        )
    )
    await tx.execute(delete(tokens).where(tokens.c.lineage_id == lineage_id, tokens.c.epoch < epoch))
    old = delete(epochs).where(epochs.c.run_id == run_id, epochs.c.epoch <= epoch - _KEPT)
    if gone := (await tx.scalars(old.returning(epochs.c.epoch))).all():
        await tx.execute(
            delete(epoch_subtasks).filter_by(lineage_id=lineage_id).where(epoch_subtasks.c.epoch.in_(gone))
        )
    return True


async def last(tx: Transaction, lineage_id: str) -> int:
    """The epoch of the last complete checkpoint, or 0."""
    newest = select(func.max(epochs.c.epoch)).filter_by(lineage_id=lineage_id)
    return await tx.scalar(newest.where(epochs.c.finished.is_not(None))) or 0


async def roll_back(tx: Transaction, lineage_id: str) -> int:
    """Drop the checkpoint under way, once its tasks are gone. Gives the last one's epoch, or 0."""
    epoch = await last(tx, lineage_id)
    for table in (epochs, epoch_subtasks, state_parts, tokens):
        await tx.execute(delete(table).where(table.c.lineage_id == lineage_id, table.c.epoch > epoch))
    return epoch


async def add_parts(tx: Transaction, lineage_id: str, epoch: int, parts: Sequence[tuple[int, Part]]) -> None:
    """Each comes with its node."""
    shared = {"lineage_id": lineage_id, "epoch": epoch}
    rows = [
        shared | {"node": node, "key_group": g, "name": name, "data": data} for node, (g, name, data) in parts
    ]
    if rows:
        await tx.execute(insert(state_parts), rows)


async def parts(tx: Transaction, lineage_id: str, node: int, groups: Collection[int]) -> list[Part]:
    """Of the last checkpoint, provided that none is under way."""
    query = select(*state_parts.c["key_group", "name", "data"]).filter_by(lineage_id=lineage_id, node=node)
    return [tuple(row) for row in await tx.execute(query.where(state_parts.c.key_group.in_(groups)))]
