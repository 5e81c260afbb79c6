"""Brings a layout to its survey's next revision. Changes nothing.

The changes that wait in a table's stream have its old shape, so they are merged before it is altered.
"""

from itertools import count

from headrace.connectors.database.sites import Site
from headrace.connectors.snowflake import catalog, merging, tasks
from headrace.connectors.snowflake.designing import (
    Designer,
    has_rows,
    new_columns,
    sites_of,
    table_definition,
)
from headrace.connectors.snowflake.names import Address
from headrace.connectors.snowflake.refitting import Refit, Succession, wanted_for
from headrace.connectors.snowflake.session import Session
from headrace.connectors.snowflake.stage import RESET
from headrace.connectors.snowflake.types import for_changes
from headrace.errors import Refused
from headrace.messages.layout import Adjustment, Layout, Placement
from headrace.messages.plan import TargetPlan
from headrace.messages.survey import Survey
from headrace.tables import Note, Table


class Amender:
    def __init__(self, session: Session, plan: TargetPlan, survey: Survey, layout: Layout) -> None:
        self._session, self._plan, self._survey, self._layout = session, plan, survey, layout
        self._extracts, self._old = survey.extracts(), layout.placements
        self._reshaped = {change.table: change for change in survey.reshaped}
        self._placements = dict(enumerate(self._old))
        self._found: dict[Address, Table] = {}
        self._steps: list[Adjustment] = []
        self._notes: list[Note] = []

    async def amend(self) -> Layout:
        sites = sites_of(self._survey, self._layout.namespace)
        sites = [site for site in sites if site.number >= len(self._old) or site.number in self._reshaped]
        # The number under which each of them has had its table.
        heirs = {s: s.number if s.number < len(self._old) else s.extract.replaces for s in sites}
        earlier = {site: number for site, number in heirs.items() if number is not None}
        looked_at = {*map(self._address, sites), *map(self._address, self._old)}
        self._found = await catalog.tables_at(self._session, [*looked_at, *(a.changes for a in looked_at)])

        for number, placement in enumerate(self._old):
            if not placement.retired and (self._extracts[number].retired or number in self._reshaped):
                await self._drain(placement)
                self._placements[number] = placement.but(retired=True, merge="")
        moves = {self._address(self._old[n]): self._address(site) for site, n in earlier.items()}
        await self._clear_the_way(sites, moves)
        await self._create_namespaces(sites)
        self._move({old: new for old, new in moves.items() if old != new})
        for site, number in earlier.items():
            await self._refit(site, number)
        await self._create([site for site in sites if site not in earlier], vacated=list(moves))

        unborn = Placement(label="", namespace="", name="", columns=(), retired=True)
        placements = (self._placements.get(number, unborn) for number in range(len(self._extracts)))
        return self._layout.but(
            placements=tuple(placements),
            creation=(),
            undo=(),
            vacant=(),
            notes=(*self._notes, *(note for site in sites for note in site.notes)),
            revision=self._survey.revision,
            adjustments=tuple(self._steps),
        )

    def _address(self, of: Site | Placement) -> Address:
        return Address(
            self._session.database, *(of.path if isinstance(of, Site) else (of.namespace, of.name))
        )

    def _step(self, sql: str, table: str, subject: str, *, required: bool = False) -> None:
        """Only what is `required` waits for the user's leave, if `onSchemaChange` is stop."""
        self._steps.append(Adjustment(sql=(sql,), table=table, subject=subject, required=required))

    async def _drain(self, placement: Placement) -> None:
        address, subject = self._address(placement), "changes before the schema change"
        self._step(f"DROP TASK IF EXISTS {address.task}", placement.label, subject)
        if await tasks.has_pending(self._session, address):
            self._step(placement.merge, placement.label, subject)
        self._step(f"DROP STREAM IF EXISTS {address.stream}", placement.label, subject)

    async def _clear_the_way(self, sites: list[Site], moves: dict[Address, Address]) -> None:
        """The rows of a table that the source has dropped are never overwritten."""
        dropped = {self._address(p): n for n, p in self._placements.items() if p.retired}
        for site in sites:
            address = self._address(site)
            if address in moves or address not in self._found:
                continue
            number = dropped.get(address)
            arrives = any(new == address and old in self._found for old, new in moves.items())
            if number is not None and self._old[number].created:
                moves[address] = aside = await self._free_name(address)
                self._placements[number] = self._placements[number].but(name=aside.name)
                message = f"The dropped table {address.name} is kept as {aside.name}."
                self._notes.append(Note(kind="changed", table=self._old[number].label, message=message))
            elif arrives or (number is not None and await has_rows(self._session, address)):
                raise Refused(
                    f"The target table {address.name} is in the way of {site.extract.label}.",
                    remedy=f"Rename or drop it and {address.changes.name}, and start again to resume.",
                )

    async def _free_name(self, address: Address) -> Address:
        taken = {table.name for table in await catalog.tables_in(self._session, address.namespace)}
        names = (address.named(f"{address.name}_KEPT{f'_{n}' if n > 1 else ''}") for n in count(1))
        return next(each for each in names if not {each.name, each.changes.name} & taken)

    async def _create_namespaces(self, sites: list[Site]) -> None:
        for sql in await catalog.namespace_creation(self._session, [site.path.namespace for site in sites]):
            self._step(sql, sites[0].extract.label, "schema", required=True)

    def _move(self, moves: dict[Address, Address]) -> None:
        moves |= {old.changes: new.changes for old, new in moves.items()}
        moves = {old: new for old, new in moves.items() if old in self._found}  # Or it was done by hand.
        for place, old in enumerate([old for old in moves if old in moves.values()]):
            scratch = old.named(f"_HEADRACE_{self._survey.revision}_{place}_{old.name}"[:255])
            self._rename(old, scratch)
            moves[scratch] = moves.pop(old)
        for old, new in moves.items():
            self._rename(old, new)

    def _rename(self, old: Address, new: Address) -> None:
        self._found[new] = self._found.pop(old)
        sql = f"ALTER TABLE {old} RENAME TO {new}"
        self._steps.append(
            Adjustment(sql=(sql,), table=new.name, subject="name", path=old[1:], lacks=("table",))
        )

    async def _refit(self, site: Site, number: int) -> None:
        address, label, old = self._address(site), site.extract.label, self._old[number]
        change, renewed = self._succession(site, number), site.number != number
        if address.changes not in self._found or not (address in self._found or renewed):
            raise Refused(f"The target has lost {address.name} or {address.changes.name}.", remedy=RESET)
        site.columns |= {new: change.names[was] for new, was in change.origins.items() if new == was}
        before = {new: change.before.column(was) for new, was in change.origins.items()}
        now = self._found.get(address)
        if renewed and now:
            await self._require_nothing_of_its_own(site, number, change, now)
        if not now or (renewed and old.created):
            self._step(
                f"CREATE OR REPLACE TABLE {address} {table_definition(site)}",
                label,
                "new copy",
                required=True,
            )
            targets, old = new_columns(site), old.but(created=True)
        else:
            if renewed:
                self._step(f"TRUNCATE TABLE {address}", label, "new copy", required=True)
            refit = Refit(address, now, label, self._survey.revision)
            refit.rearrange(site, change)
            for column in site.table.columns:
                name, was = site.columns[column.name], before.get(column.name)
                by_hand = was is None and name in refit.columns
                refit.fit(column, was, wanted_for(column, was, refit.columns.get(name), name))
                if was and column.nullable and not was.nullable:
                    refit.allow_null(name)
                if not renewed and (fill := change.fills.get(column.name)):
                    refit.fill(column, name, fill, by_hand=by_hand)
            self._steps += refit.steps
            targets = [refit.columns[name] for name in site.columns.values()]

        history = Refit(address.changes, self._found[address.changes], label, self._survey.revision)
        history.rearrange(site, change)
        for column, target in zip(site.table.columns, targets, strict=True):
            history.fit(column, before.get(column.name), for_changes(target), keep_aside=True)
        self._steps += (step.but(required=False) for step in history.steps)
        self._step(tasks.stream_creation(address), label, "stream")
        self._placements[site.number] = old.but(
            label=label,
            **site.path._asdict(),
            columns=tuple(site.columns.values()),
            began_empty=old.began_empty or renewed,
            retired=False,
            merge=merging.current_state(address, site.extract, targets),
        )

    def _succession(self, site: Site, number: int) -> Succession:
        change = self._reshaped.get(number)
        before = change.before if change else self._extracts[number].table
        names = dict(zip((column.name for column in before.columns), self._old[number].columns, strict=True))
        origins = change.origins if change else {name: name for name in names}
        origins = {new: old for new, old in origins.items() if new in site.columns and old in names}
        return Succession(before, names, origins, change.fills if change else {})

    async def _require_nothing_of_its_own(
        self, site: Site, number: int, change: Succession, now: Table
    ) -> None:
        old = self._old[number]
        own = {column.name for column in now.columns} - {*change.names.values(), *site.columns.values()}
        keeps_more = site.source.selective or site.extract.shape.soft_delete
        may_differ = own or keeps_more or not (old.created or old.began_empty)
        if (
            may_differ
            and not site.extract.forced
            and await has_rows(self._session, Address(self._session.database, now.namespace, now.name))
        ):
            raise Refused(
                f"{site.extract.label} must be copied again,"
                f" and {now.name} may hold what the source does not.",
                remedy="Rename, drop or empty that table, and start again to resume.",
            )

    async def _create(self, sites: list[Site], vacated: list[Address]) -> None:
        plan = self._plan.but(schema_policy="create_missing_only")
        design = await Designer(self._session, plan).design(sites, vacated)
        self._placements |= design.placements
        labels = ", ".join(site.extract.label for site in sites[:5])
        for sql in (*design.additions, *design.changes):
            self._step(sql, labels, "creation", required=sql in design.additions)
