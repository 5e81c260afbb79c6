"""What a lineage knows and has done."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Annotated

from pydantic import BeforeValidator
from sqlalchemy import (
    ARRAY,
    Column,
    ColumnElement,
    Integer,
    Text,
    any_,
    bindparam,
    cast,
    delete,
    func,
    literal,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from headrace.errors import Refused
from headrace.messages.amendments import Request
from headrace.messages.layout import Layout, Routes
from headrace.messages.log import Applied, Position
from headrace.messages.plan import Plan
from headrace.messages.progress import Piece, Reject
from headrace.messages.runs import ACTIVE, Stage, Task
from headrace.messages.survey import Survey
from headrace.store import Transaction
from headrace.store.schema import CHANGES, lineage_tables, lineages, notes, pieces, rejects, runs
from headrace.tables import Model, Note
from headrace.turns import uncollected

_TARGETS_LOCK = 0x4852_0003

Requests = Annotated[tuple[Request, ...], BeforeValidator(lambda stored: stored or ())]


class Checkpoint(Model):
    """A run's plan, with what its lineage has stored so far."""

    plan: Plan
    closed: bool
    survey: Survey | None
    layout: Layout | None
    routes: Routes | None
    start: Position | None
    stage: Stage
    completed: int
    applied: Applied | None
    requests: Requests

    @property
    def position(self) -> Position | None:
        """From where the log is read on."""
        return self.applied.position if self.applied else self.start


def _remembering(document: type[Model]) -> Callable[[str, str], Model]:
    """With thousands of tables it takes long to parse, and one process runs step after step."""
    # A long CHECK nests deeper than pydantic's own parser goes.
    return lru_cache(maxsize=1)(lambda _lineage, text: document.model_validate(json.loads(text)))


_PARSERS = {"survey": _remembering(Survey), "layout": _remembering(Layout), "routes": _remembering(Routes)}


async def load(tx: Transaction, task: Task) -> Checkpoint:
    names = (name for name in Checkpoint.model_fields if name != "plan")
    stored = (cast(lineages.c[name], Text) if name in _PARSERS else lineages.c[name] for name in names)
    query = select(runs.c.plan, *stored).join_from(runs, lineages).where(runs.c.id == task.run_id)
    row = (await tx.execute(query)).one()._asdict()
    with uncollected():
        row |= {name: parse(task.lineage_id, row[name]) for name, parse in _PARSERS.items() if row[name]}
    return Checkpoint.model_validate(row)


async def change(tx: Transaction, lineage_id: str, **values: object) -> None:
    await tx.execute(update(lineages).where(lineages.c.id == lineage_id).values(**values))


async def save_survey(tx: Transaction, lineage_id: str, survey: Survey) -> None:
    await change(tx, lineage_id, survey=survey.stored())
    for table in (lineage_tables,) if survey.revision else (lineage_tables, notes):
        await tx.execute(delete(table).where(table.c.lineage_id == lineage_id))
    rows = [
        {
            "lineage_id": lineage_id,
            "table_number": number,
            "label": extract.label,
            "chunked": extract.chunked and extract.copied,
            "retired": extract.retired,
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
        .where(~mine.c.retired, ~lineage_tables.c.retired)
        .where(mine.c.lineage_id == task.lineage_id, runs.c.id != task.run_id, runs.c.status.in_(ACTIVE))
    )
    if rival := (await tx.execute(rivals.limit(1))).first():
        raise Refused(
            f"The target table {rival.target} is being written by {rival.id}.",
            remedy="Wait for that stream to end, or stop it.",
        )
    await change(tx, task.lineage_id, layout=layout.model_dump(mode="json"))


async def drop_layout(tx: Transaction, lineage_id: str) -> None:
    """Nothing of it was made, so the next run plans anew."""
    await change(tx, lineage_id, layout=None, routes=None)


async def save_routes(tx: Transaction, lineage_id: str, routes: Routes) -> None:
    await change(tx, lineage_id, routes=routes.stored())


async def close(tx: Transaction, lineage_id: str) -> None:
    await change(tx, lineage_id, closed=True)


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
    copied = select(pieces).where(pieces.c.lineage_id == lineage_id, pieces.c.chunk != CHANGES)
    rows = [row._asdict() for row in await tx.execute(copied.order_by(pieces.c.attempt))]
    return [Piece.model_validate(row | {"mark": row | {"table": row["table_number"]}}) for row in rows]


async def chunks_left(tx: Transaction, lineage_id: str, tables: Sequence[int] | None = None) -> int:
    """How many chunks are not complete, of `tables` or of all."""

    def among(lineage: Column[str], number: Column[int]) -> list[ColumnElement[bool]]:
        return [
            lineage == lineage_id,
            *([] if tables is None else [number == any_(literal(list(tables), ARRAY(Integer)))]),
        ]

    planned = select(func.coalesce(func.sum(lineage_tables.c.chunks), 0))
    planned = planned.where(*among(lineage_tables.c.lineage_id, lineage_tables.c.table_number))
    retired = select(lineage_tables.c.table_number).filter_by(lineage_id=lineage_id, retired=True)
    done = select(func.count()).where(
        *among(pieces.c.lineage_id, pieces.c.table_number),
        pieces.c.complete,
        pieces.c.table_number.not_in(retired),
    )
    return int(await tx.scalar(select(planned.scalar_subquery() - done.scalar_subquery())) or 0)


async def rows_taken(tx: Transaction, run_id: str, plan: Plan) -> int:
    """What counts against a run's limit: the rows of a load, or the changes of a log, written or skipped."""
    total = select(func.sum(pieces.c.rows + pieces.c.skipped_rows)).where(pieces.c.run_id == run_id)
    return int(await tx.scalar(total.filter_by(chunk=CHANGES) if plan.mode == "cdc" else total) or 0)


async def add_rejects(
    tx: Transaction, task: Task, table: int, found: Sequence[Reject], *, chunk: int = CHANGES, serial: int = 0
) -> None:
    place = {"lineage_id": task.lineage_id, "table_number": table, "chunk": chunk, "attempt": task.attempt}
    await tx.execute(
        insert(rejects), [place | {"serial": serial, "body": each.model_dump()} for each in found]
    )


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
