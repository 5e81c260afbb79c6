"""Brings a layout to its survey's next revision. Changes nothing."""

from collections.abc import Iterable, Sequence

from headrace.connectors.database import following, policy
from headrace.connectors.database.adjustments import fact
from headrace.connectors.database.architect import Architect
from headrace.connectors.database.catalog import Catalog, Path, path_of
from headrace.connectors.database.definitions import for_refits
from headrace.connectors.database.moving import Mover
from headrace.connectors.database.refitting import Refitter, match_columns
from headrace.connectors.database.relinking import Relinker
from headrace.connectors.database.reshaper import Refit
from headrace.connectors.database.session import Session
from headrace.connectors.database.sites import Site, sites_of
from headrace.errors import Refused
from headrace.messages.layout import Adjustment, Layout, Placement, Statement
from headrace.messages.survey import Reshaping, Survey
from headrace.tables import Table


class Amender:
    def __init__(
        self, session: Session, catalog: Catalog, architect: Architect, survey: Survey, layout: Layout
    ) -> None:
        self._sql, self._catalog, self._architect = session, catalog, architect
        self._layout, self._extracts, self._old = layout, survey.extracts(), layout.placements
        self._changes = {change.table: change for change in survey.reshaped}
        self._sites = sites_of(survey, session, layout.namespace)
        self._new = [site for site in self._sites if site.number >= len(self._old)]
        self._refits: list[Refit] = []
        self._mover = Mover(session, catalog)
        self._reshaper = architect.reshaper()
        taken_over = {extract.replaces for extract in self._extracts}
        # The tables that stay behind, now or since an earlier revision.
        self._kept = {
            _path(placement): number
            for number, placement in enumerate(self._old)
            if self._extracts[number].retired and number not in taken_over
        }
        for number, placement in enumerate(self._old):
            if not placement.retired and self._kept.get(_path(placement)) != number:
                self._kept.pop(_path(placement), None)

    async def amend(self) -> Layout:
        home, mover = self._layout.namespace, self._mover
        await self._catalog.enter(home)
        await self._find_tables()
        links = self._standing_links()
        moves = await mover.steps(self._reshaper)
        if self._sites and not any(site.create for site in self._sites):
            source = for_refits(self._sites[0].source, self._refits)
            for site in self._sites:
                site.source = source
        design = await self._architect.design(self._sites, home, amending=True)

        creation = [
            self._creation(group, alone=len(design.creation) == 1) for group in design.creation if group
        ]
        steps = [*moves, *self._architect.preparations, *creation]
        for refit in self._refits:
            steps += [step async for step in Refitter(self._sql, self._reshaper, refit).steps()]
        relinker = await self._relink()
        if self._new or any(site.relinked for site in self._sites):
            links += design.links
        told = [*self._new, *(refit.site for refit in self._refits)]
        notes = [*mover.notes, *relinker.notes, *(note for site in told for note in site.notes)]
        return self._layout.but(
            placements=tuple(self._placements(design)),
            creation=(),
            undo=(),
            links=tuple(dict.fromkeys([*links, *relinker.links])),
            notes=(*notes, *self._architect.notes),
            adjustments=(*relinker.first, *steps, *relinker.last),
        )

    async def _find_tables(self) -> None:
        """Settle which table of the target each site gets, and what becomes of it."""
        earlier: dict[Site, int] = {}
        for site in self._sites:
            number = site.extract.replaces if site in self._new else site.number
            if number is not None and (site in self._new or number in self._changes):
                earlier[site] = number
            elif number is not None:
                site.path = _path(self._old[number])
                site.columns = dict(zip(site.columns, self._old[number].columns, strict=True))
        await self._make_room([*earlier, *(site for site in self._new if site not in earlier)], earlier)
        found = await self._mover.move({site: _path(self._old[number]) for site, number in earlier.items()})

        for site, number in earlier.items():
            if site in self._new and (self._old[number].created or site not in found):
                site.create, site.existing = True, found.get(site)
                await following.require_changeable(site, None, self._sql)
            elif site in found:
                self._refit(site, number, found[site])
            else:
                raise Refused(
                    f"The target table {self._old[number].name} has gone.",
                    remedy="Bring it back, or reset the configuration to load afresh.",
                )
        fresh = [site for site in self._new if site not in earlier]
        if fresh:
            plan = self._architect.plan.but(schema_policy="create_missing_only")
            await policy.decide(
                fresh, plan, self._sql, self._catalog, structure_only=False, vacated=self._mover.moves.keys()
            )
        for site in fresh:  # Its foreign keys wait for the log, so its rows need not wait for their parents.
            if site.existing and await self._reshaper.may_alter(site.existing):
                site.loads_existing = False

    async def _make_room(self, sites: Iterable[Site], earlier: dict[Site, int]) -> None:
        """A table that stayed behind is never overwritten."""
        for site in sites:
            if (number := self._kept.get(site.path)) is None:
                continue
            found = await self._catalog.tables([site.path, _path(self._old[earlier.get(site, number)])])
            if site.path not in found or (site in earlier and len(found) == 1):  # Seen to by hand.
                continue
            if self._old[number].created or site in earlier:
                await self._mover.set_aside(found[site.path], self._old[number].label, self._sites)
            elif await self._sql.fetch(f"SELECT 1 FROM {self._sql.rows_of(found[site.path])} LIMIT 1"):
                raise Refused(
                    f"{site.extract.label} is to be copied anew, and the target table {site.path.name} has"
                    " rows that the source may no longer have.",
                    remedy="Rename, drop or empty that table, and start again to resume.",
                )
            else:
                earlier[site] = number
                del self._kept[site.path]

    def _refit(self, site: Site, number: int, now: Table) -> None:
        change = self._changes.get(number)
        if change is None:
            before = self._extracts[number].table
            change = Reshaping(table=number, before=before, origins={c.name: c.name for c in before.columns})
        emptied = site in self._new
        refit = Refit(site, change.but(fills={}) if emptied else change, self._old[number], now, emptied)
        match_columns(refit)
        site.existing, site.reshaped = now, True
        self._refits.append(refit)

    async def _relink(self) -> Relinker:
        await self._catalog.enter(self._layout.namespace)
        labels = {
            path_of(s.existing) if s.existing else s.path: s.extract.label
            for s in self._sites
            if s.existing or not s.create
        }
        relinker = Relinker(
            self._reshaper,
            self._refits,
            labels,
            self._mover.moves,
            replaced=[path_of(site.existing) for site in self._new if site.create and site.existing],
            abandoned=[
                path for path, n in self._kept.items() if not self._old[n].retired and path not in labels
            ],
            joining=[s.path for s in self._new if s.existing and not (s.create or s.reshaped)],
        )
        await relinker.plan(self._catalog, [link for link in self._layout.links if link.restores])
        return relinker

    def _standing_links(self) -> list[Statement]:
        """The keys that are yet to be built. Those to a parent that has changed are designed anew."""
        retiring = {n for n, p in enumerate(self._old) if self._extracts[n].retired and not p.retired}
        ended = {self._old[n].label for n in retiring if self._old[n].created or n in self._kept.values()}
        links = [link for link in self._layout.links if link.table not in ended and not link.restores]
        changed = {path_of(self._extracts[number].table) for number in (*retiring, *self._changes)}
        for site in self._sites:
            if site not in self._new and self._old[site.number].created:
                label = self._old[site.number].label
                for key in site.table.foreign_keys:
                    own = [x for x in links if (x.table, x.subject) == (label, f"foreign key {key.name}")]
                    if own and (Path(key.parent_namespace, key.parent) in changed or site.reshaped):
                        links = [link for link in links if link not in own]
                        site.relinked += (key,)
        return links

    def _creation(self, group: Sequence[str], *, alone: bool) -> Adjustment:
        made = (
            [site for site in self._new if site.create]
            or [refit.site for refit in self._refits]
            or self._sites
        )
        label = ", ".join(site.extract.label for site in made[:5])
        step = Adjustment(sql=tuple(group), table=label, subject="new form")
        if alone and len(made) == 1 and made[0].create and not made[0].existing:
            return step.but(subject="creation", path=made[0].path, has=(fact("table"),))
        return step

    def _placements(self, design: Layout) -> list[Placement]:
        placements = list(self._old)
        for number, placement in enumerate(placements):
            if self._extracts[number].retired:
                is_kept = self._kept.get(_path(placement)) == number
                aside = self._mover.aside.get(_path(placement)) if is_kept else None
                placements[number] = placement.but(
                    retired=True, completion=(), name=(aside or placement).name
                )
        placements += (p for site, p in zip(self._sites, design.placements, strict=True) if site in self._new)
        for refit in self._refits:
            site = refit.site
            placements[site.number] = refit.placement.but(
                label=site.extract.label,
                **site.path._asdict(),
                columns=tuple(site.columns.values()),
                retired=False,
                order=tuple(refit.order),
            )
        return placements


def _path(placement: Placement) -> Path:
    return Path(placement.namespace, placement.name)
