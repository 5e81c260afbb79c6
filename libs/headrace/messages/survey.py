"""What a load found in its sources. Stored once for each lineage."""

from typing import Literal

from headrace.messages.plan import Selection
from headrace.tables import Column, Definition, Model, Note, Table

Key = tuple[str, ...]  # A value of a primary key, each column as text.


class Extract(Model):
    """The rows of one table or query."""

    label: str  # What users call it: `table`, `schema.table` or `alias.table`.
    table: Table  # Narrowed to the selected columns.
    selection: Selection = Selection()
    conditions: tuple[str, ...] = ()  # The selection's filters, in the source's SQL.
    key: tuple[Column, ...] = ()  # The source's primary key, selected or not.
    query: str | None = None
    chunked: bool = False  # Whether it is read by key ranges.
    bounds: tuple[Key, ...] = ()  # The first key of every chunk but the first.

    @property
    def chunks(self) -> int:
        return len(self.bounds) + 1


class SourceSurvey(Model):
    alias: str
    database: str = ""  # Equal for the same database, however it was reached.
    namespace: str  # The one that native SQL leaves unqualified.
    default_namespace: str  # The one whose tables keep their bare names in a target.
    extracts: tuple[Extract, ...]
    definitions: tuple[Definition, ...] = ()  # Each after those that it needs.
    notes: tuple[Note, ...] = ()


class Survey(Model):
    """Everywhere else a table is its number in `extracts()`."""

    version: Literal[1] = 1
    sources: tuple[SourceSurvey, ...]

    def extracts(self) -> list[Extract]:
        return [extract for source in self.sources for extract in source.extracts]

    def source_numbers(self) -> list[int]:
        """For each table, the number of its source."""
        return [number for number, source in enumerate(self.sources) for _ in source.extracts]
