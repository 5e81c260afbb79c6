"""Places in the write-ahead log, and the transactions that a snapshot sees. An order is an LSN."""

from typing import NamedTuple, Self

from headrace.connectors.postgres.session import PostgresSession
from headrace.messages.log import Position

EPOCH_SECONDS = 946684800  # PostgreSQL counts from the year 2000.


def position_at(order: int, resume: str = "") -> Position:
    return Position(text=f"{order >> 32:X}/{order & 0xFFFFFFFF:X}", order=order, resume=resume)


async def log_end(session: PostgresSession, *, beyond: bool = False) -> int:
    """The end of all that has been logged. A reader gets there soon, and with `beyond` further."""
    [(inserted, flushed)] = await session.fetch(
        "SELECT pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn()"
    )
    if beyond or flushed < inserted:
        # Only what is flushed is sent, and only a commit makes sure of that. This one changes nothing.
        await session.fetch("SELECT pg_current_xact_id()")
    return int(inserted)


class Visible(NamedTuple):
    xmax: int
    running: frozenset[int]

    @classmethod
    def of(cls, snapshot: str) -> Self:
        """From the text of a `pg_snapshot`."""
        _, xmax, running = snapshot.split(":")
        return cls(int(xmax), frozenset(int(xid) & 0xFFFFFFFF for xid in running.split(",") if xid))

    def has(self, xid: int) -> bool:
        """The log's transaction numbers have 32 bits, and wrap around."""
        return bool((xid - self.xmax) & 0x80000000) and xid not in self.running
