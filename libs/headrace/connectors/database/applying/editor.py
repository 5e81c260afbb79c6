"""What an engine supplies to change rows in sets. In its SQL, `t` is a table and `s` a scratch table."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from headrace.connectors.database.catalog import Path
from headrace.connectors.database.session import ServerRefused
from headrace.tables import Column, ForeignKey, Table

PART = "_headrace_part"  # Every scratch table has these two columns.
ABSENT = "_headrace_absent"


class Edit(NamedTuple):
    sql: str
    weight: int = 0  # What each of its rows counts towards the changes that found their place.


class Enforced(NamedTuple):
    """A foreign key that the target checks and acts on. It goes by the target's names."""

    child: Path  # These two are never partitions.
    parent: Path
    holder: Path  # The child, or its partition that has the key.
    key: ForeignKey


class Editor(ABC):
    begin = "BEGIN"
    insert_option = ""  # What lets an INSERT give every column its value.

    @abstractmethod
    async def open(self, home: str) -> None:
        """Set the connection up."""

    @abstractmethod
    def scratch_path(self, table: Table, name: str) -> Path: ...

    @abstractmethod
    async def make_scratch(self, path: Path, table: Table, columns: Mapping[str, Column]) -> None:
        """Make a temporary table, unless it is there. Its `columns` hold what the table's do, or NULL."""

    @abstractmethod
    async def clear(self, path: Path, rows: int) -> None:
        """Empty a scratch table, which is about to get that many rows."""

    @abstractmethod
    def update(self, table: Table, scratch: Path, where: str, values: Mapping[str, str]) -> str:
        """Give some columns `values`, and leave the others as they are."""

    @abstractmethod
    def delete(self, table: Table, scratch: Path, where: str) -> str: ...

    @abstractmethod
    def delete_copies(self, table: Table, columns: Sequence[Column], staged: str, held: Path) -> list[Edit]:
        """For each row of the query `staged`, delete one that has exactly its values.

        `columns` are nullable if those rows have a NULL in them. `held` is an empty scratch table with the
        columns that the table takes.
        """

    @abstractmethod
    def differs(self, left: str, right: str) -> str:
        """A comparison in which NULL is a value."""

    def same_key(self, source: Column, target: Column, left: str, right: str) -> str:
        """A comparison that tells apart all that the source does."""
        return f"{left} = {right}"

    def can_update(self, column: Column) -> bool:
        return True

    async def enforced(self, tables: Sequence[Table]) -> list[Enforced]:
        """Those from and to `tables` that are in force on this connection. The rest is only for these."""
        return []

    async def together(self, edits: Sequence[str], watched: Sequence[Path]) -> tuple[list[int], bool]:
        """Run statements in order, with foreign keys checked after the last.

        Gives the rows of each, and whether the keys' actions changed more rows of `watched`.
        """
        raise NotImplementedError

    async def check_deferred(self, tables: Collection[Path], *, whole: bool) -> None:
        """Refuse now what the tables' constraints would at the commit, when nothing else could be tried.

        Unless the changes are `whole` transactions, that goes only for the keys that `suspend` can help with.
        """
        return

    def breaks_key(self, refusal: ServerRefused) -> bool:
        return False

    async def suspend(self, keys: Sequence[Enforced]) -> bool:
        """Put the keys out of force until `restore`. False if we may not."""
        raise NotImplementedError

    async def restore(self) -> list[Enforced]:
        """Gives those that some rows now break. They go on guarding new rows."""
        return []
