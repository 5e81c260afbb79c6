"""Reads rows on connections that see the same state, though MySQL cannot share a snapshot."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from headrace.connectors.contract import Emit, Notify, Snapshot
from headrace.connectors.database.failures import Contended
from headrace.connectors.database.queries import select
from headrace.connectors.database.session import ServerRefused, explained
from headrace.connectors.database.snapshot import DatabaseSnapshot
from headrace.connectors.mysql import letters, wire
from headrace.connectors.mysql.beginning import begin_followed, begin_shared
from headrace.connectors.mysql.session import MySQLSession
from headrace.formats.arrow import schema_of
from headrace.messages.layout import Route
from headrace.messages.log import Moment
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract
from headrace.tables import Note

_TABLES_PER_TOUCH = 50
_WAITERS = """
SELECT 1 FROM information_schema.PROCESSLIST
WHERE STATE LIKE 'Waiting for %lock' OR STATE LIKE 'Waiting for table%' LIMIT 1
"""


class MySQLSnapshot(DatabaseSnapshot[MySQLSession]):
    def __init__(
        self,
        readers: Sequence[MySQLSession],
        guard: MySQLSession,
        tables: list[str],
        queries: list[str],
        moments: Mapping[str, Moment],
    ) -> None:
        super().__init__(readers)
        self._guard, self._tables, self._queries = guard, tables, queries
        self._moments = moments
        self._sees_all: bool | None = None

    def moment(self, extract: Extract) -> Moment | None:
        return self._moments.get(self._guard.rows_of(extract.table))

    async def _is_in_the_way(self) -> bool:
        if len(self._tables) > _TABLES_PER_TOUCH and await self._nobody_waits():
            return False
        # Without the PROCESS grant we cannot see who waits, but we queue behind them as the application does.
        try:
            await touch(self._guard, self._tables)
            for query in self._queries:
                # Preparing takes the locks of all that it reads. If it no longer can, its reader says why.
                with suppress(ServerRefused):
                    await self._guard.call(partial(wire.describe, sql=query))
        except Contended:
            return True
        return False

    async def _nobody_waits(self) -> bool:
        """Whether that can be seen. It spares the server opening thousands of tables every second."""
        try:
            if self._sees_all is None:
                self._sees_all = False
                await self._guard.fetch("SHOW ENGINE INNODB STATUS", as_bytes=True)  # It needs PROCESS.
                self._sees_all = True
            return self._sees_all and not await self._guard.fetch(_WAITERS)
        except ServerRefused:
            return False

    async def _read(
        self,
        session: MySQLSession,
        extract: Extract,
        route: Route,
        chunk: Chunk,
        limit: int | None,
        emit: Emit,
    ) -> None:
        columns = [extract.table.columns[index] for index in route.columns]
        query = select(session, extract, (letters.output(session, each) for each in columns), chunk, limit)
        batches = await session.call(partial(wire.read_batches, sql=query, schema=schema_of(columns)))
        while (batch := await session.call(lambda _: next(batches, None))) is not None:
            await emit(batch)


async def touch(session: MySQLSession, tables: list[str]) -> None:
    """Take the tables' metadata locks. Within a transaction they are kept."""
    for start in range(0, len(tables), _TABLES_PER_TOUCH):
        some = tables[start : start + _TABLES_PER_TOUCH]
        await session.fetch(" UNION ALL ".join(f"SELECT 1 FROM {table} WHERE FALSE" for table in some))


@asynccontextmanager
async def open_snapshot(
    connect: Callable[[], Awaitable[MySQLSession]],
    namespace: str,
    extracts: Sequence[Extract],
    lanes: int,
    notify: Notify,
) -> AsyncIterator[Snapshot]:
    async with AsyncExitStack() as stack:

        async def session() -> MySQLSession:
            return await stack.enter_async_context(await connect())

        guard, *readers = await asyncio.gather(*(session() for _ in range(lanes + 1)))
        await guard.execute("SET SESSION lock_wait_timeout = 1")
        tables = sorted({guard.rows_of(extract.table) for extract in extracts if not extract.query})
        queries = [extract.query for extract in extracts if extract.query]
        moments: dict[str, Moment] = {}
        if any(extract.log_state for extract in extracts):
            shared, moments = await begin_followed(readers, guard, extracts)
        else:  # We do not know what a query reads, so we cannot lock it.
            shared = await begin_shared(readers, guard, None if queries else tables)
        if not shared:
            await asyncio.gather(*(reader.close() for reader in readers[1:]))
            readers = readers[:1]
            message = (
                "The source is read through one connection, as several could not be given the same snapshot."
                f" To load faster, grant REPLICATION CLIENT and LOCK TABLES to {guard.user}."
            )
            await notify(Note(kind="hint", subject="snapshot", message=message))
        for extract in extracts:
            if not extract.table.transactional and not extract.table.is_view:
                message = (
                    f"{extract.label} is no InnoDB table: changes made during the load may show in its copy."
                )
                await notify(Note(kind="warning", table=extract.label, subject="snapshot", message=message))
        with explained(
            "The source's tables cannot be read", remedy="Reset the configuration to load afresh."
        ):
            # Each for itself: another's locks would go unnoticed with its connection.
            await asyncio.gather(*(touch(reader, tables) for reader in readers))
        async with MySQLSnapshot(readers, guard, tables, queries, moments).watched() as snapshot:
            yield snapshot
