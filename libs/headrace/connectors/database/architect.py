"""Turns sites into DDL. What is here is the same for every engine."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from headrace.connectors.contract import Notify
from headrace.connectors.database import portable
from headrace.connectors.database.catalog import Path, path_of
from headrace.connectors.database.reshaper import Reshaper
from headrace.connectors.database.session import Fault, ServerRefused, Session
from headrace.connectors.database.sites import Site
from headrace.errors import Complain
from headrace.messages.layout import Adjustment, Layout, Placement, Statement
from headrace.messages.plan import TargetPlan
from headrace.tables import Check, Column, Expression, ForeignKey, Index, Note, Table, Term

NO_COUNTERPART = "the target has nothing that is sure to mean the same"
UNREADABLE_SEQUENCE = "the source's user may not read it, so the target's only moves past the rows"
CALLS_A_FUNCTION = "it needs a function or sequence that is not copied"


class Architect(ABC):
    progress_options = ""  # What follows the columns of the progress table.
    holds_zero_dates = False

    def __init__(self, session: Session, plan: TargetPlan) -> None:
        self._sql, self.plan = session, plan
        self.notes: list[Note] = []
        self.preparations: list[Adjustment] = []  # What must be committed before an amendment's creation.
        self.promised: set[str] = set()  # The names that an earlier design's statements are yet to take.
        # The design's creation as a check shows it: by table, and without its rehearsals.
        self.prerequisites: list[str] = []
        self.creations: dict[Site, list[str]] = {}

    @abstractmethod
    async def design(self, sites: Sequence[Site], home: str, *, amending: bool = False) -> Layout:
        """The statements that make the sites so. Changes nothing.

        When `amending`, the target's types are in use: they may grow, and are never replaced.
        """

    @abstractmethod
    async def check(
        self, sites: Sequence[Site], layout: Layout | None, progress: Path | None, complain: Complain
    ) -> None:
        """Complain of what keeps us from making the layout, and the `progress` table. Follows `design`."""

    @abstractmethod
    def type_given(self, site: Site, column: Column) -> str:
        """The type that `design` gave a column of a new table."""

    @abstractmethod
    def caveats(self, column: Column, native_type: str) -> Iterator[str]:
        """What to know of another dialect's column that lands in that type."""

    def rerouted(self, statement: Statement) -> Statement:
        """An earlier design's statement, under another name if a new table has taken its own."""
        return statement

    def shown(self, statements: Sequence[str]) -> tuple[str, ...]:
        """The statements for a person to read."""
        return tuple(statements)

    @abstractmethod
    def reshaper(self) -> Reshaper:
        """It can define columns once `design` has seen their sites."""

    @abstractmethod
    async def sequence_moves(self, sites: Sequence[Site], home: str) -> list[Statement]:
        """What brings the sequences that stand alone up to the source's."""

    @abstractmethod
    def exclusively(self) -> AbstractAsyncContextManager[None]:
        """Keep other loads from creating or dropping the progress table meanwhile."""

    def may_have_to_settle(self, source: Table) -> bool:
        """For a table that a load has made. A small one takes longer to look up than to copy."""
        return True

    @abstractmethod
    async def settle(
        self, label: str, source: Table, placement: Placement, now: Table, notify: Notify
    ) -> None:
        """Do what depends on a table's rows, such as moving its sequences past them."""

    @abstractmethod
    def spell(self, site: Site, term: Term, args: list[str]) -> str | None:
        """See `portable.render`."""

    def sends_verbatim(self, source: Table, pairs: Sequence[tuple[Column, Column]]) -> bool:
        """Whether rows can stay in the engine's wire format on their way into a table that we made."""
        return False

    def is_native(self, site: Site) -> bool:
        return site.table.dialect == self._sql.dialect

    def keeps_partitions(self, site: Site) -> bool:
        return self.is_native(site)

    def expression(self, site: Site, subject: str, expression: Expression | None) -> str | None:
        """The expression in the target's SQL; failing that, a note."""
        if expression is None or (expression.of_domain and self.is_native(site)):
            return None
        if self.is_native(site) and expression.self_contained:
            return expression.text
        if expression.portable:
            return portable.render(expression.portable, lambda term, args: self.spell(site, term, args))
        why = NO_COUNTERPART if expression.self_contained else CALLS_A_FUNCTION
        site.leave_out(subject, f"it is {expression.text}, and {why}")
        return None

    def condition(self, site: Site, bound: Expression) -> str | None:
        """SQL for the rows within a partition's bound. None unless it is sure to find the same rows."""
        same_names = all(old == new for old, new in site.columns.items())
        names_an_oid = "satisfies_hash_partition(" in bound.text
        if not set(bound.columns) <= set(site.columns) or names_an_oid:
            return None
        if self.is_native(site) and bound.self_contained and same_names:
            return bound.text
        term = bound.portable and portable.as_filter(bound.portable, {c.name: c for c in site.table.columns})
        return portable.render(term, lambda term, args: self.spell(site, term, args)) if term else None

    def formula(self, site: Site, column: Column) -> str | None:
        """Where the target might compute other values, the column becomes a plain one with the source's."""
        formula = column.generated
        if formula and formula.portable and not self.is_native(site):
            columns = {each.name: each for each in site.table.columns}
            if not portable.computes_alike(formula.portable, column.type, columns):
                formula = formula.but(portable=None)
        return self.expression(site, f"formula of column {column.name}", formula)

    def indexes(self, site: Site, table: Table) -> Iterator[Index]:
        """Those to build. Between engines, these are plain B-trees on whole columns."""
        for index in table.indexes if self.plan.structure.indexes else ():
            if self.is_native(site) and index.native:
                yield index
            elif self.is_native(site):
                site.leave_out(f"index {index.name}", CALLS_A_FUNCTION)
            elif index.method not in ("btree", "hash"):
                site.leave_out(f"index {index.name}", f"the target has no {index.method} index like it")
            elif index.partial or len(index.columns) < len(index.parts):
                site.leave_out(
                    f"index {index.name}", f"it has an expression or a condition, and {NO_COUNTERPART}"
                )
            else:
                yield index

    def checks(self, site: Site, table: Table) -> Iterator[tuple[Check, str]]:
        for check in table.checks if self.plan.structure.checks else ():
            if site.source.followed and not self.is_native(site) and _is_lenient(site, check):
                site.leave_out(
                    f"check {check.name}", "it could refuse text that the source's collation takes"
                )
            elif condition := self.expression(site, f"check {check.name}", check.condition):
                yield check, condition

    def links(
        self, sites: Sequence[Site], *, every: bool = False
    ) -> Iterator[tuple[Site, Table, ForeignKey, Site]]:
        """Each foreign key to create, with its site, its table or partition, and its parent's site.

        With `every`, also those of the tables that are there already.
        """
        by_origin = {(id(s.source), path_of(s.table)): s for s in sites if not s.extract.query}
        for site in sites if self.plan.structure.foreign_keys else ():
            for table in self.family(site):
                for key in (
                    key for key in table.foreign_keys if site.create or every or key in site.relinked
                ):
                    parent = by_origin.get((id(site.source), Path(key.parent_namespace, key.parent)))
                    if parent and set(key.parent_columns) <= set(parent.columns) and not key.left_out:
                        yield site, table, key, parent
                    elif not every:
                        why = key.left_out or f"its parent {key.parent} is not selected"
                        site.leave_out(f"foreign key {key.name}", why)

    def family(self, site: Site) -> list[Table]:
        """The table and those of its partitions that become tables in the target."""
        return list(site.table.family()) if self.is_native(site) else [site.table]

    def reference(self, site: Site, key: ForeignKey, parent: Site) -> str:
        sql = self._sql
        return (
            f"FOREIGN KEY ({sql.names(site.columns[name] for name in key.columns)})"
            f" REFERENCES {sql.path(*parent.path)}"
            f" ({sql.names(parent.columns[n] for n in key.parent_columns)})"
        )

    def note_the_rest(self, site: Site) -> None:
        """Report what no new table gets."""
        for table in site.table.family():
            site.notes += (note.but(table=site.extract.label) for note in table.notes)
            for trigger in table.triggers:
                site.leave_out(f"trigger {trigger}", "triggers are not copied")
        if site.table.partition_by and not self.keeps_partitions(site):
            site.leave_out("partitioning", "all its rows go into one plain table")
            for partition in list(site.table.family())[1:]:
                own = (*partition.indexes, *partition.foreign_keys, *partition.checks, partition.primary_key)
                for name in (part.name for part in own if part):
                    site.leave_out(f"index or constraint {name}", f"it belongs to partition {partition.name}")

    def note_definitions(self, sites: Sequence[Site]) -> None:
        """For a target that takes none: columns stand in for those that are used."""
        for source in {id(site.source): site.source for site in sites if site.create}.values():
            for each in source.definitions:
                if not each.used:
                    self.notes.append(Note.left_out("", f"{each.kind} {each.name}", "no table uses it"))


def _is_lenient(site: Site, check: Check) -> bool:
    """Whether it compares text without regard to letter case, or the like."""
    ops = {term.op for term in check.condition.portable.walk()} if check.condition.portable else set()
    columns = [column for column in site.table.columns if column.name in check.condition.columns]
    return "text" in ops and any(column.collation.endswith("_ci") for column in columns)


def statement(site: Site, subject: str, sql: str, *, required: bool = False, makes: str = "") -> Statement:
    return Statement(sql=sql, table=site.extract.label, subject=subject, required=required, makes=makes)


def placement(site: Site, completion: Sequence[Statement] = (), wave: int = 0) -> Placement:
    order = (
        [c.name for c in site.existing.columns]
        if site.existing and not site.create
        else site.columns.values()
    )
    return Placement(
        label=site.extract.label,
        namespace=site.path.namespace,
        name=site.path.name,
        columns=tuple(site.columns.values()),
        created=site.create,
        began_empty=not site.has_rows,
        wave=wave,
        completion=tuple(completion),
        order=tuple(order) if site.source.followed else (),
    )


@asynccontextmanager
async def unless_denied(table: str, subject: str, notify: Notify) -> AsyncIterator[None]:
    """For what a user who may only write rows can do without."""
    try:
        yield
    except ServerRefused as refusal:
        if refusal.fault is not Fault.DENIED:
            raise
        await notify(Note.left_out(table, subject, f"the target answered: {refusal.message}"))
