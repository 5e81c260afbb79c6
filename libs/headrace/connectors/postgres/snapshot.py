"""Reads rows on connections that share an exported snapshot."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import pyarrow as pa

from headrace.connectors.contract import Emit, Notify, Snapshot
from headrace.connectors.database.queries import select
from headrace.connectors.database.session import explained
from headrace.connectors.database.snapshot import DatabaseSnapshot
from headrace.connectors.postgres.binary_copy import Decoder
from headrace.connectors.postgres.result_rows import read_rows
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.verbatim import Packer
from headrace.connectors.postgres.wal.places import log_end
from headrace.formats.arrow import VERBATIM, schema_of
from headrace.messages.layout import Route
from headrace.messages.log import Moment
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract
from headrace.tables import Column

_SENT_AS_TEXT = ("text", "varchar", "bpchar", "json", "enum")

_BLOCKS_SOMEONE = """
SELECT EXISTS (
    SELECT FROM pg_locks waiting JOIN pg_locks held USING (locktype, database, relation)
    WHERE NOT waiting.granted AND waiting.mode = 'AccessExclusiveLock'
      AND held.granted AND held.pid::oid = ANY($1::oid[]))
"""


class PostgresSnapshot(DatabaseSnapshot[PostgresSession]):
    def __init__(
        self, readers: Sequence[PostgresSession], guard: PostgresSession, moment: Moment | None
    ) -> None:
        super().__init__(readers)
        self._guard, self._moment = guard, moment
        self._pids = [session.driver.get_server_pid() for session in (guard, *readers)]

    def moment(self, extract: Extract) -> Moment | None:
        return self._moment

    async def _is_in_the_way(self) -> bool:
        [(blocks,)] = await self._guard.fetch(_BLOCKS_SOMEONE, self._pids)
        return bool(blocks)

    async def _read(
        self,
        session: PostgresSession,
        extract: Extract,
        route: Route,
        chunk: Chunk,
        limit: int | None,
        emit: Emit,
    ) -> None:
        columns = [extract.table.columns[index] for index in route.columns]
        query = partial(select, session, extract, chunk=chunk, limit=limit)
        if route.verbatim:
            in_binary = [column.base_type not in _SENT_AS_TEXT for column in columns]
            names = (session.quote(column.name) for column in columns)
            await read_rows(session, query(names), in_binary, Packer(VERBATIM, len(columns)), emit)
        else:
            await read_columns(session, columns, query, emit)


async def read_columns(
    session: PostgresSession, columns: Sequence[Column], query: Callable[[list[str]], str], emit: Emit
) -> None:
    """Into their carriers. `query` gets what to select."""
    schema = schema_of(columns)
    outputs = [session.quote(c.name) + "::money::numeric" * (c.base_type == "money") for c in columns]
    await read_rows(session, query(outputs), [t != pa.string() for t in schema.types], Decoder(schema), emit)


@asynccontextmanager
async def open_snapshot(
    connect: Callable[[], Awaitable[PostgresSession]],
    namespace: str,
    extracts: Sequence[Extract],
    lanes: int,
    notify: Notify,
) -> AsyncIterator[Snapshot]:
    async with AsyncExitStack() as stack:

        async def session() -> PostgresSession:
            opened = await stack.enter_async_context(await connect())
            path = await opened.reading_path(namespace)
            await opened.execute(f"SET search_path = {path}; SET lock_timeout = 0")
            return opened

        guard, *readers = await asyncio.gather(*(session() for _ in range(lanes + 1)))
        # A table that is truncated or rewritten after a snapshot reads as empty in it, so lock them first.
        touches = (f"SELECT FROM {guard.rows_of(e.table)} LIMIT 0" for e in extracts if not e.query)
        with explained(
            "The source's tables cannot be read", remedy="Reset the configuration to load afresh."
        ):
            await guard.execute("; ".join(["BEGIN", *touches]))
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        await readers[0].execute(begin)
        name = await readers[0].scalar("SELECT pg_export_snapshot()")
        for reader in readers[1:]:
            await reader.execute(f"{begin}; SET TRANSACTION SNAPSHOT {reader.literal(name)}")
        moment = None
        if any(extract.log_state for extract in extracts):
            visible = await readers[0].scalar("SELECT pg_current_snapshot()::text")
            async with await connect() as other:
                # A commit is in the log before it can be seen, so no place there is a lower bound.
                moment = Moment(low=0, high=await log_end(other), visible=visible)
        async with PostgresSnapshot(readers, guard, moment).watched() as snapshot:
            yield snapshot
