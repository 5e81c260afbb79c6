"""What a lineage found in its sources. A load stores it once; CDC amends it."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pydantic import Field

from headrace.messages.plan import Selection
from headrace.messages.shaping import Style, TableShape
from headrace.tables import Column, Definition, Expression, ForeignKey, Model, Note, Table
from headrace.tables.pooling import Pooled
from headrace.tables.structure import Columns, Event
from headrace.tables.widening import converts_alike, crosses_exactly

Key = tuple[str, ...]  # A value of a primary key, each column as text.

_SMALL_BYTES = 1 << 20


class Extract(Model):
    """The rows of one table or query."""

    label: str  # What users call it: `table`, `schema.table` or `alias.table`.
    table: Table  # Narrowed to the selected columns.
    selection: Selection = Selection()
    conditions: tuple[str, ...] = ()  # The selection's filters, in the source's SQL.
    key: Columns = ()  # The source's primary key, selected or not.
    query: str | None = None
    chunked: bool = False  # Whether it is read by key ranges.
    bounds: tuple[Key, ...] = ()  # The first key of every chunk but the first.
    inventory: str = ""  # Of a table in files: the connector's list of them.
    in_paths: tuple[str, ...] = ()  # The columns whose values are in the names of those files' folders.
    # What the rules make of it. It has only the columns that they change, by the source's exact names.
    shape: TableShape = Field(default_factory=TableShape)

    # The rest is for CDC.
    copied: bool = True  # False if only its changes are wanted.
    retired: bool = False  # The source has dropped it, or a later extract has taken its place.
    replaces: int | None = None  # The retired extract whose rows in the target give way to this one's.
    forced: bool = False  # They do so even if the target has more than a new copy brings back.
    identity: tuple[str, ...] = ()  # The columns by which the log names a row. Empty if that takes all.
    watched: tuple[str, ...] = ()  # The identity, and the columns whose change sets off an unlogged cascade.
    filtering: tuple[Column, ...] = ()  # Those that its filters need and that are not selected.
    whole: Literal["", "moved", "all"] = ""  # The updates that need all their values, whatever the log has.
    log_state: str = ""  # The connector's own notes.

    @property
    def chunks(self) -> int:
        return len(self.bounds) + 1 if self.copied and not self.retired else 0

    @property
    def is_small(self) -> bool:
        """Whether a commit of its own would cost more than its rows."""
        return self.table.estimated_bytes <= _SMALL_BYTES

    @property
    def logged(self) -> tuple[Column, ...]:
        return (*self.table.columns, *self.filtering)


class Reshaping(Model):
    """How a table came by the form that its extract has. Columns go by their present names."""

    table: int
    before: Table
    origins: dict[str, str]  # The earlier name of every column that is not new.
    # The constant that the old rows hold in a new column, unless NULL.
    fills: dict[str, Expression] = Field(default_factory=dict)
    shape: TableShape = TableShape()  # That of `before`.

    def is_repeatable(self, after: Table, dialect: str) -> bool:
        """Whether a target of `dialect`, altered likewise, is sure to end up with the source's values."""
        old, same_engine = {column.name: column for column in self.before.columns}, after.dialect == dialect
        for column in after.columns:
            origin, fill = old.get(self.origins.get(column.name, "")), self.fills.get(column.name)
            if origin:
                exact = converts_alike(origin.type, column.type) and bool(
                    origin.generated or not column.generated
                )
            elif column.generated:
                exact = same_engine and column.generated.self_contained
            else:
                exact = not column.sequence and (
                    same_engine or not fill or crosses_exactly(fill, column.type)
                )
            if not exact:
                return False
        return tuple(self.origins.get(name) for name in after.key) == self.before.key


class Cascade(NamedTuple):
    parent: int
    child: int
    key: ForeignKey


class SourceSurvey(Model):
    alias: str
    database: str = ""  # Equal for the same database, however it was reached.
    namespace: str  # The one that native SQL leaves unqualified.
    default_namespace: str  # The one whose tables keep their bare names in a target.
    extracts: tuple[Extract, ...]
    definitions: tuple[Definition, ...] = ()  # Each after those that it needs.
    notes: tuple[Note, ...] = ()
    followed: bool = False  # Whether it is for CDC.
    appended: bool = False  # As `LogPlan` has it.
    selective: bool = False  # Whether some operations are left out, so that the target may differ by design.
    owned: tuple[str, ...] = ()  # What we make in the source to keep its log, and remove at a reset.
    unlogged_cascades: bool = False  # Whether its log may lack what foreign keys do to other rows.
    log_state: str = ""  # The connector's own notes.
    names: Style = "keep"  # For its partitions, which have no shapes.
    key_check: str = ""  # If it has hashes, shows whether their key is still the same.

    def successors(self) -> set[int]:
        """The tables that take over the rows or the name of a retired one."""
        names = {extract.label: number for number, extract in reversed(list(enumerate(self.extracts)))}
        return {n for n, e in enumerate(self.extracts) if e.replaces is not None or names[e.label] < n}

    def cascades(self) -> Iterator[Cascade]:
        """The foreign keys whose actions the log may leave out."""
        live = {n: extract.table for n, extract in enumerate(self.extracts) if not extract.retired}
        numbers = {(table.namespace, table.name): number for number, table in live.items()}
        for child, table in live.items() if self.unlogged_cascades else ():
            for key in table.foreign_keys:
                parent = numbers.get((key.parent_namespace, key.parent))
                if parent is not None and (key.acts_on("delete") or key.acts_on("update")):
                    yield Cascade(parent, child, key)

    def below(self, tables: Iterable[int], event: Event | None = None) -> set[int]:
        """The tables that such actions may reach, directly or not, after an `event` in one of `tables`."""
        cascades, start = list(self.cascades()), set(tables)
        found = {c.child for c in cascades if c.parent in start and (not event or c.key.acts_on(event))}
        while more := {each.child for each in cascades if each.parent in found} - found:
            found |= more
        return found


class Survey(Pooled):
    """Everywhere else a table is its number in `extracts()`."""

    version: Literal[1] = 1
    sources: tuple[SourceSurvey, ...]
    revision: int = 0  # Counts the amendments. The layout catches up with each before the next is made.
    reshaped: tuple[Reshaping, ...] = ()  # By the last of them. Its new tables come after all others.
    causes: tuple[str, ...] = ()  # Of the last of them.

    def extracts(self) -> list[Extract]:
        return [extract for source in self.sources for extract in source.extracts]

    def source_numbers(self) -> list[int]:
        """For each table, the number of its source."""
        return [number for number, source in enumerate(self.sources) for _ in source.extracts]
