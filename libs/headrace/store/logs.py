"""Runs' log entries."""

from collections.abc import Mapping
from typing import get_args

from sqlalchemy import bindparam, select
from sqlalchemy.dialects.postgresql import insert

from headrace.messages.events import LogEntry
from headrace.messages.reports import Level
from headrace.store import Transaction
from headrace.store.schema import logs, runs

SEVERITY = {level: number for number, level in enumerate(get_args(Level))}
_KEEP_RUN = select(runs.c.id).where(runs.c.id == bindparam("run")).with_for_update(read=True, key_share=True)
_ADD = insert(logs).on_conflict_do_nothing()


async def add(tx: Transaction, run_id: str, entries: Mapping[str, LogEntry]) -> None:
    """Keep each entry under its key, unless the run has that key already or is forgotten."""
    if not entries or await tx.scalar(_KEEP_RUN, {"run": run_id}) is None:
        return
    rows = [
        {
            "run_id": run_id,
            "key": key,
            "logged": entry.timestamp,
            "severity": SEVERITY[entry.level],
            "body": entry.model_dump(mode="json"),
        }
        for key, entry in entries.items()
    ]
    await tx.execute(_ADD, rows)


async def keys(tx: Transaction, run_id: str, prefix: str) -> set[str]:
    found = select(logs.c.key).where(logs.c.run_id == run_id, logs.c.key.startswith(prefix))
    return set(await tx.scalars(found))


async def last(tx: Transaction, run_id: str, level: Level, limit: int) -> list[LogEntry]:
    """The newest entries of at least that level, oldest first."""
    bodies = select(logs.c.body).where(logs.c.run_id == run_id, logs.c.severity >= SEVERITY[level])
    newest = await tx.scalars(bodies.order_by(logs.c.logged.desc(), logs.c.id.desc()).limit(limit))
    return [LogEntry.model_validate(body) for body in reversed(newest.all())]
