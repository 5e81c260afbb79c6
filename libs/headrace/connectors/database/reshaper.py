"""What an engine supplies to have a table altered that has rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from headrace.connectors.database.catalog import Path
from headrace.connectors.database.fitting import misfit
from headrace.connectors.database.sites import Site
from headrace.messages.layout import Adjustment, Placement, Statement
from headrace.messages.survey import Reshaping
from headrace.tables import Check, Column, Expression, ForeignKey, Index, Table
from headrace.tables.widening import covers


@dataclass(eq=False)
class Refit:
    """A target table that stays, and takes the new form of its site's extract."""

    site: Site
    change: Reshaping
    placement: Placement  # As it was.
    now: Table
    emptied: bool = False
    # What is left to do about its columns, by the target's names.
    dropped: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)
    added: list[Column] = field(default_factory=list)
    retyped: list[tuple[Column, Column, Column]] = field(default_factory=list)  # See `Reshaper.retype`.
    order: list[str] = field(default_factory=list)  # Its columns after the steps that are planned so far.

    def target_of(self, column: Column) -> Column | None:
        """The target's column, as it is now, for one of the site's."""
        name = self.site.columns[column.name]
        name = next((old for old, new in self.renamed.items() if new == name), name)
        return None if column in self.added else next((c for c in self.now.columns if c.name == name), None)

    def origin_of(self, column: Column) -> Column | None:
        name = self.change.origins.get(column.name)
        return next((each for each in self.change.before.columns if each.name == name), None)

    def step(
        self,
        subject: str,
        sql: Iterable[str],
        *,
        has: Iterable[str] = (),
        lacks: Iterable[str] = (),
        required: bool = True,
    ) -> Adjustment:
        has, lacks = tuple(has), tuple(lacks)
        return Adjustment(
            sql=tuple(sql),
            table=self.site.extract.label,
            subject=subject,
            path=self.site.path if has or lacks else None,
            has=has,
            lacks=lacks,
            required=required,
        )


class Reshaper(ABC):
    """Columns go by the names that the target's have once the steps before are done."""

    enforces_links: bool  # Whether foreign keys hold for our own writes.

    @abstractmethod
    async def may_alter(self, table: Table) -> bool: ...

    @abstractmethod
    async def rename_table(self, old: Path, new: Path) -> list[str]: ...

    @abstractmethod
    def drop(self, path: Path, table: Table, rule: Index | Check | ForeignKey) -> str:
        """`table` is at `path` by then."""

    @abstractmethod
    def link(self, label: str, path: Path, key: ForeignKey) -> Statement:
        """Puts back a key of the target's own."""

    async def begin(self, refit: Refit, dropped: Sequence[Index | Check]) -> list[Adjustment]:
        """The steps that come before those of the table's columns, and after the rules are `dropped`."""
        return []

    @abstractmethod
    def rename_columns(self, refit: Refit) -> list[str]: ...

    @abstractmethod
    def add_column(self, refit: Refit, column: Column, fill: str | None) -> list[str]:
        """With `fill` for its default. It also goes into `refit.order`."""

    @abstractmethod
    async def retype(self, refit: Refit, old: Column, new: Column, target: Column) -> list[Adjustment]:
        """`old` and `new` are the source's."""

    @abstractmethod
    def breaks_links(self, old: Column, new: Column) -> bool:
        """Whether the column's foreign keys must be out of the way for `retype`."""

    async def widen_partner(
        self, table: Table, path: Path, name: str, like: tuple[Refit, Column]
    ) -> list[str]:
        """Where both ends of a foreign key must have one type, give the other end the new one."""
        return []

    @abstractmethod
    def allow_null(self, refit: Refit, name: str) -> str: ...

    @abstractmethod
    def stop_computing(self, refit: Refit, name: str) -> str: ...

    @abstractmethod
    def set_default(self, refit: Refit, column: Column) -> list[str]:
        """Give the target's column the default of the source's, or none."""

    @abstractmethod
    def constant(self, site: Site, column: Column, fill: Expression) -> str | None: ...

    def reorder(self, refit: Refit) -> list[str]:
        """Put the columns in the source's order, if the engine can."""
        return []


def must_retype(old: Column, new: Column, target: Column, *, kin: bool) -> bool:
    """A column is never narrowed: the target may have rows that the source has not."""
    narrowed = new.type.kind is old.type.kind and not covers(new.type, old.type)
    if kin and target.native_type == old.native_type != new.native_type and not narrowed:
        return True
    return misfit(new, target) or not covers(target.type, new.type)


def renamed_key(key: ForeignKey, own: Mapping[str, str], parent: Path, its: Mapping[str, str]) -> ForeignKey:
    return key.but(
        columns=tuple(own.get(name, name) for name in key.columns),
        parent_namespace=parent.namespace,
        parent=parent.name,
        parent_columns=tuple(its.get(name, name) for name in key.parent_columns),
    )
