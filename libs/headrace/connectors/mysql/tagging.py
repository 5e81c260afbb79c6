"""Marks connections with named locks, which is all that an ordinary user can set and look up.

A connection holds `<prefix> <slot>`, by which it is found, and `<prefix> <connection>/<attempt>`.
"""

import asyncio
import secrets
from contextlib import suppress

from headrace.connectors.contract import Tag
from headrace.connectors.database.session import ServerRefused, Session
from headrace.errors import Interrupted

_SLOTS = 256
_WAITS = 40


def _prefix(purpose: str, tag: Tag) -> str:
    return f"hr {purpose[0]} {tag.lineage_id[-32:]}"  # A lock's name has 64 characters at most.


async def mark(session: Session, purpose: str, tag: Tag) -> None:
    prefix, first = _prefix(purpose, tag), secrets.randbelow(_SLOTS)
    await session.fetch(f"SELECT GET_LOCK(CONCAT('{prefix} ', CONNECTION_ID(), '/{tag.attempt}'), 0)")
    for step in range(_SLOTS):
        if await session.scalar(f"SELECT GET_LOCK('{prefix} {(first + step) % _SLOTS}', 0)"):
            return
    raise Interrupted("Too many connections of this load are still open.")


async def kill(session: Session, purpose: str, tag: Tag, *, own: bool) -> None:
    prefix = _prefix(purpose, tag)

    async def holders(names: list[str]) -> set[int]:
        found: set[int] = set()
        for start in range(0, len(names), 500):
            lookups = (
                f"NULLIF(IS_USED_LOCK('{prefix} {n}'), CONNECTION_ID())" for n in names[start : start + 500]
            )
            [row] = await session.fetch(f"SELECT {', '.join(lookups)}")
            found.update(holder for holder in row if holder)
        return found

    marked = await holders([str(slot) for slot in range(_SLOTS)])
    stale = [f"{holder}/{attempt}" for holder in marked for attempt in range(1, tag.attempt + own)]
    for holder in await holders(stale):
        with suppress(ServerRefused):  # It has left meanwhile, or is another user's.
            await session.execute(f"KILL {holder}")
    # A long rollback may outlast this; its locks then make us wait.
    for _ in range(_WAITS):
        if not await holders(stale):
            return
        await asyncio.sleep(0.05)
