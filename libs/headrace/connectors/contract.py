"""What the services ask of a connector. Every failure is a `HeadraceError`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar, runtime_checkable

from headrace.errors import Complain
from headrace.messages.amendments import Amendment
from headrace.messages.connections import Connection
from headrace.messages.layout import Layout, Route, Routes
from headrace.messages.log import Applied, Moment, Position
from headrace.messages.plan import SourcePlan, TargetPlan
from headrace.messages.previews import Preview
from headrace.messages.progress import Chunk, Piece, Reject, Token
from headrace.messages.survey import Extract, Key, SourceSurvey, Survey
from headrace.tables import LogLine, Model, Note, Table, View

if TYPE_CHECKING:
    import pyarrow as pa

    from headrace.formats.changes import Changes

Notify = Callable[[Note | LogLine], Awaitable[None]]
Emit = Callable[["pa.RecordBatch"], Awaitable[None]]
Record = TypeVar("Record", contravariant=True)


@dataclass(frozen=True)
class Tag:
    """Marks every connection of a task, so that a later attempt can find and end it."""

    lineage_id: str
    attempt: int
    run_id: str = ""

    @property
    def is_first(self) -> bool:
        return self.attempt == 1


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

    def moment(self, extract: Extract) -> Moment | None:
        """Where it stands in the log, if the source is followed. Exact for an extract that is not chunked."""


class Log(Protocol):
    """A source's committed changes, in the order of their commits. It keeps its own connections alive."""

    @property
    def retained_bytes(self) -> int | None:
        """How much log the source keeps for us, or that we have yet to read."""

    async def read(self, most: int) -> "Changes | Amendment":
        """The next stretch, of bounded size, as soon as the source has no more to send.

        It ends at the first commit at which it has `most` changes. An idle log gives its position about once
        a second. After an amendment nothing follows, and what came since the last position is void.
        """

    async def end(self) -> int:
        """The order of the log's end. A position that reaches it comes after all changes made until now."""

    def release(self, position: Position) -> None:
        """Nothing before it will be asked for again."""


class Source(Protocol):
    async def fence(self, *, own: bool = False) -> None:
        """End the connections of earlier attempts, and with `own` those of this one too."""

    async def survey(self, chunk_rows: int | None) -> SourceSurvey:
        """Describe what the plan selects, check that we may read it, and cut it into chunks if asked."""

    async def check(self, chunk_rows: int | None, complain: Complain) -> SourceSurvey:
        """As `survey`, but it complains and goes on where it can. Of a large table's chunks, only their
        number means anything."""

    def snapshot(
        self, survey: SourceSurvey, extracts: Sequence[Extract], lanes: int, notify: Notify
    ) -> AbstractAsyncContextManager[Snapshot]:
        """Refuses if one of `extracts` no longer has the columns that were surveyed.

        Breaks off with `Interrupted` once the snapshot is in the way of the source's own work.
        """

    async def attach(self, survey: SourceSurvey, start: Position | None) -> Position:
        """Have the source keep the changes of all its extracts, and tell from where. Safe to repeat.

        `start` is the answer that the lineage has stored, if any.
        """

    async def detach(self, owned: Sequence[str]) -> None:
        """Remove what `attach` made. Safe to repeat."""

    def follow(
        self, survey: SourceSurvey, position: Position, copied: Mapping[int, Moment], notify: Notify
    ) -> AbstractAsyncContextManager[Log]:
        """The changes after `position`, without those that a table's moment in `copied` is known to have."""

    async def outdated(self, survey: SourceSurvey, tables: Sequence[int]) -> Amendment | None:
        """Renew or give up those of `tables`, all yet to be copied, that have changed since the survey."""

    async def amend(self, survey: SourceSurvey, amendment: Amendment, chunk_rows: int) -> SourceSurvey:
        """Tables keep their numbers: one that is renewed retires, and comes again as a new one."""

    async def with_sequences(self, survey: SourceSurvey) -> SourceSurvey:
        """The survey with the values that its sequences have now."""


@dataclass
class Written:
    """What became of a batch."""

    rows: int
    rejects: list[Reject]
    nulled_values: int = 0
    zero_dates: int = 0

    def add(self, other: "Written") -> None:
        self.rows += other.rows
        self.rejects += other.rejects
        self.nulled_values += other.nulled_values
        self.zero_dates += other.zero_dates

    @property
    def counts(self) -> dict[str, int]:
        """As `Counts` names them."""
        rules = {"nulled_values": self.nulled_values, "zero_dates": self.zero_dates}
        return {"rows": self.rows, "skipped_rows": len(self.rejects), **rules}


class SendAgain(Exception):
    """The sink has rolled the chunk back to make room for its rows, and needs it from the start."""


class Committer(Protocol[Record]):
    """How every target takes rows exactly once. A record says which rows they are."""

    @property
    def patience(self) -> float:
        """For how many more seconds it would rather gather rows than prepare those that it has."""

    async def prepare(self, record: Record) -> Token | None:
        """Make all that it was given durable, but not visible. The token then goes into the checkpoint.

        A target that keeps its own progress may commit the rows with `record` instead, unless a later
        attempt has opened it, and give None.
        """

    async def commit(self, token: Token) -> None:
        """Make the rows visible. Comes before anything more is written, and is safe to repeat."""


class Sink(Committer[Record], Protocol[Record]):
    """The end of one lane."""

    async def write(self, table: int, rows: "pa.RecordBatch") -> Written: ...


class ChangeSink(Committer[Applied], Protocol):
    """The end of a log's lane."""

    async def apply(self, stretches: "Sequence[Changes]") -> dict[int, Written]:
        """What became of each table's changes."""


class Target(Protocol):
    """Somewhere rows land."""

    # Whether it, and not our store, knows what is done. Only then is it asked for its position.
    keeps_progress: bool

    async def fence(self, *, own: bool = False) -> None:
        """End the connections of earlier attempts, and with `own` those of this one too."""

    async def lay_out(self, survey: Survey, *, structure_only: bool) -> Layout:
        """Check every table against the write mode and schema policy. Changes nothing."""

    async def check(self, survey: Survey, complain: Complain, *, structure_only: bool) -> Preview:
        """What `lay_out` and `create` would do, and what they would refuse. Changes nothing.

        The survey lacks any source that could not be read, so it may have none.
        """

    async def amend(self, survey: Survey, layout: Layout) -> Layout:
        """Bring the layout to the survey's revision, with adjustments for `create`. Changes nothing."""

    async def open(self) -> None:
        """Shut out earlier attempts: none commits after this."""

    async def recover(self, layout: Layout, tokens: Sequence[Token]) -> None:
        """Commit `tokens` again, oldest first, and discard all else that the lineage has left unfinished.

        Comes after `create`, and when an attempt is released.
        """

    async def position(self) -> list[Piece]:
        """What the lineage has committed."""

    async def applied(self) -> Applied | None:
        """The lineage's last commit of changes."""

    async def recount(self, layout: Layout, pieces: Sequence[Piece], notify: Notify) -> None:
        """Refuse if rows have gone since `pieces` were committed, and warn if some came. Reads them all."""

    async def create(self, layout: Layout, notify: Notify) -> None:
        """Do what is left of the layout's creation, or of its adjustments.

        If the server refuses the creation, leave the target as it was.
        """

    async def routes(self, survey: Survey, layout: Layout) -> Routes:
        """Look at the tables as they are now, and refuse any that do not fit."""

    def sink(
        self, survey: Survey, layout: Layout, routes: Routes, notify: Notify, *, lane: int = 0
    ) -> AbstractAsyncContextManager[Sink[Sequence[Piece]]]: ...

    def change_sink(
        self, survey: Survey, layout: Layout, notify: Notify
    ) -> AbstractAsyncContextManager[ChangeSink]: ...

    async def build(self, survey: Survey, layout: Layout, workers: int, notify: Notify) -> None:
        """Run the layout's statements that follow the rows. Safe to repeat."""

    async def settle(self, survey: Survey, layout: Layout, notify: Notify) -> None:
        """Do what depends on all rows and keys being there, such as setting sequences. Safe to repeat."""

    async def forget(self) -> None:
        """Remove the lineage's progress from the target. Safe to repeat."""


@runtime_checkable
class Connector(Protocol):
    name: str
    aliases: tuple[str, ...]  # Other spellings of a connection's `type`.
    settings: type[Model]  # What a connection to it holds.
    default_port: int
    has_namespaces: bool
    appends_changes: bool  # In CDC it keeps each change as a row, so nothing may be replayed.

    def browser(self, connection: Connection, database: str = "") -> AbstractAsyncContextManager[Browser]:
        """Log in to `database`, else to the connection's own, else to none in particular."""

    def source(
        self, connection: Connection, plan: SourcePlan, tag: Tag
    ) -> AbstractAsyncContextManager[Source]: ...

    def target(
        self, connection: Connection, plan: TargetPlan, tag: Tag
    ) -> AbstractAsyncContextManager[Target]: ...
