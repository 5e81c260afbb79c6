"""Reading a database's structure into the neutral model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from headrace.connectors.contract import Namespace
from headrace.tables import Definition, Note, Table, View

PROGRESS_TABLE = "_headrace_progress"


class Path(NamedTuple):
    namespace: str
    name: str


RelationKind = Literal["table", "partition", "view"]


class Catalog(ABC):
    @abstractmethod
    async def databases(self) -> list[Namespace]: ...

    @abstractmethod
    async def namespaces(self) -> list[Namespace]: ...

    @abstractmethod
    async def enter(self, namespace: str | None) -> str:
        """Choose the namespace that SQL leaves unqualified, and return its name."""

    @abstractmethod
    async def relations(self) -> dict[Path, RelationKind]:
        """Everything in the open database that has rows, the system's own included."""

    @abstractmethod
    async def tables(self, paths: Sequence[Path]) -> dict[Path, Table]:
        """Those of `paths` that exist."""

    @abstractmethod
    async def view(self, path: Path) -> View: ...

    @abstractmethod
    async def result_of(self, name: str, query: str) -> Table:
        """The columns of a query's result, without running it."""

    @abstractmethod
    async def definitions(self, tables: Sequence[Table], *, whole: str | None) -> list[Definition]:
        """What `tables` need, and what else the namespace `whole` defines."""

    @abstractmethod
    async def leftovers(self, namespace: str) -> list[Note]:
        """What else than tables, views and definitions the namespace holds."""

    @abstractmethod
    async def children(self, parents: Collection[Path]) -> list[tuple[Path, Path]]:
        """Each (child, parent) that a foreign key joins. A partition counts as its root."""

    def identity_now(self, table: Table) -> str:
        """That of a table which was described earlier, perhaps before the server was restarted."""
        return table.identity

    async def paths_of(self, identities: Collection[str]) -> list[Path]:
        """Where those tables are now, in an engine whose tables keep their identity when renamed."""
        return []

    async def heirs(self, tables: Collection[Path]) -> dict[Path, list[Path]]:
        """For each of `tables` that has some, the other tables whose rows a plain SELECT of it shows."""
        return {}


def path_of(table: Table) -> Path:
    return Path(table.namespace, table.name)
