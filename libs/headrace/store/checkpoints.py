"""What a lineage knows and has done."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import (
    ARRAY,
    Column,
    ColumnElement,
    Integer,
    any_,
    bindparam,
    delete,
    func,
    literal,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from headrace.errors import Refused
from headrace.messages.layout import Layout, Routes
from headrace.messages.plan import Plan
from headrace.messages.progress import Mark, Piece, Reject
from headrace.messages.runs import ACTIVE, Task
from headrace.messages.survey import Survey
from headrace.store import Transaction
from headrace.store.schema import lineage_tables, lineages, notes, pieces, rejects, runs
from headrace.tables import Note

_TARGETS_LOCK = 0x4852_0003


@dataclass(frozen=True)
class Checkpoint:
    """A run's plan, with what its lineage has stored so far."""

    plan: Plan
    closed: bool
    survey: Survey | None
    layout: Layout | None
    routes: Routes | None


async def load(tx: Transaction, task: Task) -> Checkpoint:
    documents = (lineages.c.survey, lineages.c.layout, lineages.c.routes)
    query = select(runs.c.plan, lineages.c.closed, *documents).join_from(runs, lineages)
    plan, closed, survey, layout, routes = (await tx.execute(query.where(runs.c.id == task.run_id))).one()
    return Checkpoint(
        Plan.model_validate(plan),
        closed,
        survey and Survey.model_validate(survey),
        layout and Layout.model_validate(layout),
        routes and Routes.model_validate(routes),
    )


async def _set(tx: Transaction, lineage_id: str, **values: object) -> None:
    await tx.execute(update(lineages).where(lineages.c.id == lineage_id).values(**values))


async def save_survey(tx: Transaction, lineage_id: str, survey: Survey) -> None:
    await _set(tx, lineage_id, survey=survey.model_dump(mode="json", exclude_defaults=True) | {"version": 1})
    for table in (lineage_tables, notes):
        await tx.execute(delete(table).where(table.c.lineage_id == lineage_id))
    rows = [
        {
            "lineage_id": lineage_id,
            "table_number": number,
            "label": extract.label,
            "chunked": extract.chunked,
            "chunks": extract.chunks,
            "estimated_rows": extract.table.estimated_rows,
        }
        for number, extract in enumerate(survey.extracts())
    ]
    await tx.execute(insert(lineage_tables), rows)


async def save_layout(tx: Transaction, task: Task, layout: Layout) -> None:
    """Refuses if another active run writes to one of its tables."""
    await tx.execute(select(func.pg_advisory_xact_lock(_TARGETS_LOCK)))
    rows = [
        {
            "number": number,
            "target": each.name if each.namespace == layout.namespace else f"{each.namespace}.{each.name}",
            "target_identity": repr((layout.database, each.namespace, each.name)),
        }
        for number, each in enumerate(layout.placements)
    ]
    ours = lineage_tables.c.lineage_id == task.lineage_id
    await tx.execute(
        update(lineage_tables).where(ours, lineage_tables.c.table_number == bindparam("number")), rows
    )
    mine = lineage_tables.alias()
    rivals = (
        select(runs.c.id, lineage_tables.c.target)
        .join(lineage_tables, lineage_tables.c.lineage_id == runs.c.lineage_id)
        .join(mine, mine.c.target_identity == lineage_tables.c.target_identity)
        .where(mine.c.lineage_id == task.lineage_id, runs.c.id != task.run_id, runs.c.status.in_(ACTIVE))
    )
    if rival := (await tx.execute(rivals.limit(1))).first():
        raise Refused(
            f"The target table {rival.target} is being written by {rival.id}.",
            remedy="Wait for that stream to end, or stop it.",
        )
    await _set(tx, task.lineage_id, layout=layout.model_dump(mode="json"))


async def drop_layout(tx: Transaction, lineage_id: str) -> None:
    """Nothing of it was made, so the next run plans anew."""
    await _set(tx, lineage_id, layout=None, routes=None)


async def save_routes(tx: Transaction, lineage_id: str, routes: Routes) -> None:
    await _set(tx, lineage_id, routes=routes.model_dump(mode="json", exclude_defaults=True) | {"version": 1})


async def close(tx: Transaction, lineage_id: str) -> None:
    await _set(tx, lineage_id, closed=True)


async def add_pieces(tx: Transaction, lineage_id: str, committed: Sequence[Piece]) -> None:
    rows = [
        piece.model_dump(exclude={"version", "mark"})
        | piece.mark.model_dump(exclude={"table"})
        | {"lineage_id": lineage_id, "table_number": piece.mark.table}
        for piece in committed
    ]
    if rows:
        await tx.execute(insert(pieces).on_conflict_do_nothing(), rows)


async def pieces_of(tx: Transaction, lineage_id: str) -> list[Piece]:
    """Oldest attempt first."""
    rows = await tx.execute(
        select(pieces).where(pieces.c.lineage_id == lineage_id).order_by(pieces.c.attempt)
    )
    return [
        Piece.model_validate(
            row._asdict()
            | {"mark": Mark(table=row.table_number, chunk=row.chunk, complete=row.complete, rest=row.rest)}
        )
        for row in rows
    ]


async def chunks_left(tx: Transaction, lineage_id: str, tables: Sequence[int] | None = None) -> int:
    """How many chunks are not complete, of `tables` or of all."""

    def among(lineage: Column[str], number: Column[int]) -> list[ColumnElement[bool]]:
        return [
            lineage == lineage_id,
            *([] if tables is None else [number == any_(literal(list(tables), ARRAY(Integer)))]),
        ]

    planned = select(func.coalesce(func.sum(lineage_tables.c.chunks), 0))
    planned = planned.where(*among(lineage_tables.c.lineage_id, lineage_tables.c.table_number))
    done = select(func.count()).where(*among(pieces.c.lineage_id, pieces.c.table_number), pieces.c.complete)
    return int(await tx.scalar(select(planned.scalar_subquery() - done.scalar_subquery())) or 0)


async def rows_taken(tx: Transaction, run_id: str) -> int:
    """The source rows that a run has written or skipped."""
    total = select(func.sum(pieces.c.rows + pieces.c.skipped_rows)).where(pieces.c.run_id == run_id)
    return int(await tx.scalar(total) or 0)


async def add_rejects(tx: Transaction, task: Task, table: int, chunk: int, found: Sequence[Reject]) -> None:
    place = {"lineage_id": task.lineage_id, "table_number": table, "chunk": chunk, "attempt": task.attempt}
    await tx.execute(insert(rejects), [place | {"body": reject.model_dump()} for reject in found])


async def drop_rejects(tx: Transaction, task: Task, table: int, chunk: int) -> None:
    place = {"lineage_id": task.lineage_id, "table_number": table, "chunk": chunk, "attempt": task.attempt}
    await tx.execute(delete(rejects).filter_by(**place))


async def add_notes(tx: Transaction, lineage_id: str, found: Iterable[Note]) -> list[Note]:
    """Returns those that the lineage did not have yet."""
    by_digest = {hashlib.sha256(note.model_dump_json().encode()).hexdigest(): note for note in found}
    rows = [
        {"lineage_id": lineage_id, "digest": key, "body": note.model_dump()}
        for key, note in by_digest.items()
    ]
    if not rows:
        return []
    added = await tx.scalars(insert(notes).on_conflict_do_nothing().returning(notes.c.digest), rows)
    return [by_digest[digest] for digest in added]
