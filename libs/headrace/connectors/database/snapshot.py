"""Lanes reading one state of a database, through connections that each see it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Generic, NoReturn, Self, TypeVar

from headrace.connectors.contract import Emit
from headrace.connectors.database.queries import key_at
from headrace.connectors.database.session import Session, explained
from headrace.errors import Interrupted
from headrace.messages.layout import Route
from headrace.messages.log import Moment
from headrace.messages.progress import Chunk
from headrace.messages.survey import Extract, Key

S = TypeVar("S", bound=Session)

_WATCH_SECONDS = 1
# Servers send 8 or 16 kB at a time. Letting those pile up costs both sides far less than waking for each.
TRICKLE_BYTES = 64 << 10
NAP_SECONDS = 0.004


class DatabaseSnapshot(ABC, Generic[S]):
    def __init__(self, sessions: Sequence[S]) -> None:
        self._idle: asyncio.Queue[S] = asyncio.Queue()
        for session in sessions:
            self._idle.put_nowait(session)

    @abstractmethod
    async def _read(
        self, session: S, extract: Extract, route: Route, chunk: Chunk, limit: int | None, emit: Emit
    ) -> None: ...

    @abstractmethod
    async def _is_in_the_way(self) -> bool:
        """Whether someone waits for a lock that the snapshot holds."""

    @asynccontextmanager
    async def _session(self, extract: Extract) -> AsyncIterator[S]:
        session = await self._idle.get()
        with explained(f"Reading {extract.label} failed", remedy="Correct that, and start again to resume."):
            yield session
        self._idle.put_nowait(session)

    async def read(self, extract: Extract, route: Route, chunk: Chunk, limit: int | None, emit: Emit) -> None:
        async with self._session(extract) as session:
            await self._read(session, extract, route, chunk, limit, emit)

    async def key_after(self, extract: Extract, chunk: Chunk, rows: int) -> Key | None:
        async with self._session(extract) as session:
            return await key_at(session, extract, chunk, rows)

    def moment(self, extract: Extract) -> Moment | None:
        return None

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[Self]:
        async with asyncio.TaskGroup() as group:
            watcher = group.create_task(self._watch())
            yield self
            watcher.cancel()

    async def _watch(self) -> NoReturn:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if await self._is_in_the_way():
                raise Interrupted(
                    "The load gave up its snapshot, for which a statement on the source waited."
                )
