"""What a pipeline asks of a connector. Its sinks commit as those of a stream do."""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from pydantic import BaseModel, JsonValue

from headrace.connectors.contract import Sink, Tag, Written
from headrace.messages.connections import Connection
from headrace.messages.endpoints import Delivery, Direction, Endpoint
from headrace.messages.progress import Token
from headrace.store import Transaction

if TYPE_CHECKING:
    import pyarrow as pa


async def _unheard(message: str) -> None:
    pass


@dataclass
class Backlog:
    """What a source that follows a log knows of how far it is behind."""

    since: float | None = None  # The Unix time of the changes that it is at. None if it has no more.
    retained_bytes: int | None = None
    is_known: bool = False


@dataclass(frozen=True)
class Share:
    """One task's part in a node."""

    tag: Tag
    node: int
    index: int
    count: int
    transaction: Callable[[], AbstractAsyncContextManager[Transaction]]  # On our store, while current.
    preview: bool = False  # It ends within a minute and is never resumed, so it should leave nothing behind.
    warn: Callable[[str], Awaitable[None]] = _unheard  # Adds to the job's errors; a repeat is left out.
    backlog: Backlog = field(default_factory=Backlog, compare=False)


@dataclass(frozen=True)
class Records:
    partition: str
    # The endpoint's columns, then the default `_time`, then `_retract` if it is updating.
    rows: "pa.RecordBatch"
    dropped: int = 0  # As bad data.
    why: str = ""  # Of the first that was dropped.
    node: int | None = None  # Whose they are, if the feed is joint.
    emptied: bool = False  # All earlier rows of an updating source are gone, before these come.
    # For some columns of an updating source, the rows that leave their key's value as it is.
    kept: Mapping[str, "pa.Array"] = field(default_factory=dict)


class Feed(Protocol):
    """The partitions of a source that one task reads."""

    @property
    def partitions(self) -> Sequence[str]:
        """Those that have not ended."""

    async def read(self, seconds: float) -> Records | None:
        """A batch of bounded size, or None if none has come within `seconds`."""

    def positions(self) -> dict[str, JsonValue]:
        """By partition, ended ones too: just after what `read` has given."""

    async def release(self, positions: Mapping[str, JsonValue]) -> None:
        """A checkpoint with these positions is complete, so the source may forget what is before them.

        It may be called while `read` waits. It comes for the last checkpoint too, unless the task dies first.
        """


class JointFeed(Feed, Protocol):
    """Reads several tables in the order of their commits. The first of them holds its positions."""

    @property
    def midway(self) -> bool:
        """Whether what `read` has given is no state that the source had. A checkpoint then waits."""


@dataclass(frozen=True)
class Member:
    """One of the tables of a joint feed."""

    endpoint: Endpoint
    share: Share
    used: frozenset[str]  # The feed may give NULL for the other columns.


@runtime_checkable
class TableConnector(Protocol):
    name: str
    description: str
    guarantee: str
    deliveries: tuple[Delivery, ...]  # The guarantee for programs. The first that applies to a table holds.
    directions: tuple[Direction, ...]
    profile: type[BaseModel] | None  # What a connection to it holds.
    table: type[BaseModel]  # What `Endpoint.settings` holds.

    def complete(self, endpoint: Endpoint) -> Endpoint:
        """Add what the connector says of it, such as fixed columns, or refuse it. Reaches no server."""

    async def test(self, endpoint: Endpoint, connection: Connection | None) -> str:
        """Says what worked, or refuses. Changes nothing."""

    def feed(
        self,
        endpoint: Endpoint,
        connection: Connection | None,
        share: Share,
        positions: Mapping[str, JsonValue],
    ) -> AbstractAsyncContextManager[Feed]:
        """`positions` are those of all tasks at the last checkpoint."""

    def sink(
        self, endpoint: Endpoint, connection: Connection | None, share: Share, tokens: Sequence[Token]
    ) -> AbstractAsyncContextManager[Sink[int]]:
        """Commit `tokens` again, those of all tasks at the last checkpoint, and discard what came after.

        The sink gets the endpoint's columns and then the stream's hidden ones. It prepares with an epoch.
        """


@runtime_checkable
class Profiled(Protocol):
    """What a table connector with a `profile` can do without a table."""

    async def test_profile(self, connection: Connection) -> str:
        """Says what worked, or refuses. Changes nothing."""

    async def suggestions(self, connection: Connection) -> dict[str, list[str]]:
        """What a table could name, such as `{"topics": [...]}`."""


@runtime_checkable
class Lodging(Protocol):
    """A table connector that keeps something in the other system for as long as the pipeline exists."""

    async def vacate(self, endpoint: Endpoint, connection: Connection | None, share: Share) -> None:
        """The pipeline is being deleted: remove it. Comes for each table, and is safe to repeat."""


@runtime_checkable
class Gathering(Protocol):
    """A sink that writes rows later than it gets them."""

    async def flush(self) -> Written:
        """Write what it has gathered, and tell what was rejected. Comes just before `prepare`."""


@runtime_checkable
class Lingering(Protocol):
    """A sink that may keep rows out of sight across checkpoints."""

    def conclude(self) -> None:
        """The next checkpoint is the last: hold nothing back."""


@runtime_checkable
class Describing(Protocol):
    """A source whose columns and key the other system knows."""

    async def describe(self, endpoint: Endpoint, connection: Connection | None) -> Endpoint:
        """Add the columns or the key that it lacks. Follows `complete`, as a pipeline is created."""


@runtime_checkable
class Joining(Protocol):
    """A source with one task, whose tables of one origin share a feed."""

    def origin(self, connection: Connection | None) -> Hashable: ...

    def joint_feed(
        self, members: Sequence[Member], connection: Connection | None, positions: Mapping[str, JsonValue]
    ) -> AbstractAsyncContextManager[JointFeed]: ...
