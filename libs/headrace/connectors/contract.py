"""What the services ask of a connector. Every failure is a `HeadraceError`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from headrace.messages.connections import Connection
from headrace.messages.layout import Layout, Route, Routes
from headrace.messages.plan import SourcePlan, TargetPlan
from headrace.messages.progress import Chunk, Piece, Reject
from headrace.messages.survey import Extract, Key, SourceSurvey, Survey
from headrace.tables import Note, Table, View

if TYPE_CHECKING:
    import pyarrow as pa

Notify = Callable[[Note], Awaitable[None]]
Emit = Callable[["pa.RecordBatch"], Awaitable[None]]


@dataclass(frozen=True)
class Tag:
    """Marks every connection of a task, so that a later attempt can find and end it."""

    lineage_id: str
    attempt: int


@dataclass(frozen=True)
class Namespace:
    name: str
    is_system: bool


@dataclass(frozen=True)
class Orphans:
    """How many rows break one foreign key."""

    namespace: str
    table: str
    constraint: str
    count: int


class Browser(Protocol):
    """One open connection, for looking around. `namespaces` are schemas; None means all but the system's."""

    default_namespace: str

    async def databases(self) -> list[Namespace]: ...

    async def namespaces(self) -> list[Namespace]:
        """The schemas of the open database; none where the engine has no schemas."""

    async def create_database(self, name: str) -> None: ...

    async def create_namespace(self, name: str) -> None: ...

    async def tables(self, namespaces: Sequence[str] | None) -> list[Table]: ...

    async def views(self, namespaces: Sequence[str] | None) -> list[View]: ...

    async def orphans(self, tables: Sequence[Table]) -> list[Orphans]:
        """Check every foreign key of `tables`. Changes nothing."""


class Snapshot(Protocol):
    """One consistent state of a source, which several lanes may read at once."""

    async def read(self, extract: Extract, route: Route, chunk: Chunk, limit: int | None, emit: Emit) -> None:
        """Emit the chunk's rows, `limit` at most, in batches of bounded size."""

    async def key_after(self, extract: Extract, chunk: Chunk, rows: int) -> Key | None:
        """The key that follows the first `rows` rows of the chunk, if it has more."""


class Source(Protocol):
    async def fence(self, *, own: bool = False) -> None:
        """End the connections of earlier attempts, and with `own` those of this one too."""

    async def survey(self, chunk_rows: int | None) -> SourceSurvey:
        """Describe what the plan selects, check that we may read it, and cut it into chunks if asked."""

    def snapshot(
        self, survey: SourceSurvey, extracts: Sequence[Extract], lanes: int, notify: Notify
    ) -> AbstractAsyncContextManager[Snapshot]:
        """Refuses if one of `extracts` no longer has the columns that were surveyed.

        Breaks off with `Interrupted` once the snapshot is in the way of the source's own work.
        """


@dataclass
class Written:
    """What became of a batch."""

    rows: int
    rejects: list[Reject]
    nulled_values: int = 0
    zero_dates: int = 0


class SendAgain(Exception):
    """The sink has rolled the chunk back to make room for its rows, and needs it from the start."""


class Sink(Protocol):
    """The end of one lane. Nothing that it was given is visible before `commit`."""

    async def write(self, table: int, rows: "pa.RecordBatch") -> Written: ...

    async def commit(self, piece: Piece) -> None:
        """Make the rows durable together with `piece`, unless a later attempt has opened the target."""


class Target(Protocol):
    """Somewhere rows land. The target, not our store, knows what is done."""

    async def fence(self, *, own: bool = False) -> None:
        """End the connections of earlier attempts, and with `own` those of this one too."""

    async def lay_out(self, survey: Survey, *, structure_only: bool) -> Layout:
        """Check every table against the write mode and schema policy. Changes nothing."""

    async def open(self) -> None:
        """Shut out earlier attempts: none commits after this."""

    async def position(self) -> list[Piece]:
        """What the lineage has committed."""

    async def recount(self, layout: Layout, pieces: Sequence[Piece], notify: Notify) -> None:
        """Refuse if rows have gone since `pieces` were committed, and warn if some came. Reads them all."""

    async def create(self, layout: Layout) -> None:
        """Do what is left of the layout's creation. If the server refuses, leave the target as it was."""

    async def routes(self, survey: Survey, layout: Layout) -> Routes:
        """Look at the tables as they are now, and refuse any that do not fit."""

    def sink(
        self, survey: Survey, layout: Layout, routes: Routes, notify: Notify
    ) -> AbstractAsyncContextManager[Sink]: ...

    async def complete(self, survey: Survey, layout: Layout, workers: int, notify: Notify) -> None:
        """Build what follows the rows. Safe to repeat."""

    async def forget(self) -> None:
        """Remove the lineage's progress from the target. Safe to repeat."""


class Connector(Protocol):
    name: str
    aliases: tuple[str, ...]  # Other spellings of a connection's `type`.
    default_port: int
    has_namespaces: bool

    def browser(self, connection: Connection, database: str = "") -> AbstractAsyncContextManager[Browser]:
        """Log in to `database`, else to the connection's own, else to none in particular."""

    def source(
        self, connection: Connection, plan: SourcePlan, tag: Tag
    ) -> AbstractAsyncContextManager[Source]: ...

    def target(
        self, connection: Connection, plan: TargetPlan, tag: Tag
    ) -> AbstractAsyncContextManager[Target]: ...
