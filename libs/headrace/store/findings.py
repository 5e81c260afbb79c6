"""What a lineage has noted, and the rows that it has kept out of the target."""

from sqlalchemy import func, select

from headrace.messages.progress import Reject
from headrace.store import Transaction
from headrace.store.following import SERIAL
from headrace.store.paging import Page
from headrace.store.schema import lineages, notes, pieces, rejects
from headrace.tables import Note


async def list_notes(tx: Transaction, lineage_id: str) -> list[Note]:
    bodies = select(notes.c.body).where(notes.c.lineage_id == lineage_id).order_by(notes.c.id)
    return [Note.model_validate(body) for body in await tx.scalars(bodies)]


async def list_rejects(tx: Transaction, lineage_id: str, limit: int, offset: int) -> Page[Reject]:
    """Oldest first. Those of a chunk that never committed are left out, since its rows are read again."""
    same_commit = (pieces.c[name] == rejects.c[name] for name in ("table_number", "chunk", "attempt"))
    committed = select(pieces).where(pieces.c.lineage_id == lineage_id, *same_commit).exists()
    applied = select(SERIAL).where(lineages.c.id == lineage_id).scalar_subquery()
    counted = (rejects.c.lineage_id == lineage_id) & committed & (rejects.c.serial <= applied)
    bodies = select(rejects.c.body).where(counted).order_by(rejects.c.id).limit(limit).offset(offset)
    items = [Reject.model_validate(body) for body in await tx.scalars(bodies)]
    total = (await tx.execute(select(func.count()).select_from(rejects).where(counted))).scalar_one()
    return Page(items, total, total)
