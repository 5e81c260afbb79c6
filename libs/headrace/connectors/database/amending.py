"""Brings a layout to its survey's next revision. Changes nothing."""

from collections.abc import Sequence

from headrace.connectors.database.adjustments import fact
from headrace.connectors.database.architect import Architect
from headrace.connectors.database.catalog import Catalog, Path, path_of
from headrace.connectors.database.definitions import for_refits
from headrace.connectors.database.refitting import Refitter
from headrace.connectors.database.relinking import Relinker
from headrace.connectors.database.session import Session
from headrace.connectors.database.succession import Succession, placed
from headrace.messages.layout import Adjustment, Layout, Placement, Statement
from headrace.messages.survey import Survey


class Amender:
    def __init__(
        self, session: Session, catalog: Catalog, architect: Architect, survey: Survey, layout: Layout
    ) -> None:
        self._sql, self._catalog, self._architect = session, catalog, architect
        self._layout, self._extracts, self._old = layout, survey.extracts(), layout.placements
        self._changed = {change.table for change in survey.reshaped}
        self._reshaper = architect.reshaper()
        self._succession = found = Succession(
            session, catalog, architect.plan, self._reshaper, survey, layout
        )
        self._sites, self._new, self._refits = found.sites, found.new, found.refits
        self._mover, self._kept = found.mover, found.kept

    async def amend(self) -> Layout:
        home, mover = self._layout.namespace, self._mover
        await self._catalog.enter(home)
        await self._succession.settle()
        links = self._standing_links()
        moves = await mover.steps(self._reshaper)
        if self._sites and not any(site.create for site in self._sites):
            source = for_refits(self._sites[0].source, self._refits)
            for site in self._sites:
                site.source = source
        owed = [s for n, p in enumerate(self._old) if not self._extracts[n].retired for s in p.completion]
        self._architect.promised = {each.makes for each in (*owed, *links) if each.makes}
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
            vacant=(),
            links=tuple(dict.fromkeys([*links, *relinker.links])),
            notes=(*notes, *self._architect.notes),
            adjustments=(*relinker.first, *steps, *relinker.last),
        )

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
            astray={
                (
                    path_of(s.existing) if s.existing else s.path,
                    tuple(s.columns[name] for name in key.columns),
                )
                for s in self._sites
                for key in s.relinked
            },
        )
        await relinker.plan(self._catalog, [link for link in self._layout.links if link.restores])
        return relinker

    def _standing_links(self) -> list[Statement]:
        """The keys that are yet to be built. Those to a parent that has changed are designed anew."""
        retiring = {n for n, p in enumerate(self._old) if self._extracts[n].retired and not p.retired}
        ended = {self._old[n].label for n in retiring if self._old[n].created or n in self._kept.values()}
        links = [link for link in self._layout.links if link.table not in ended and not link.restores]
        changed = {path_of(self._extracts[number].table) for number in (*retiring, *self._changed)}
        vanished = {path_of(site.table) for site in self._succession.vanished}
        added = {path_of(site.table) for site in self._new if site.extract.replaces is None}
        for site in self._sites:
            if site not in self._new:
                # A table of ours went without its keys to parents that were not followed.
                parents = vanished | added if self._old[site.number].created else vanished
                keys = site.table.foreign_keys
                site.relinked = tuple(
                    key for key in keys if Path(key.parent_namespace, key.parent) in parents
                )
            if site not in self._new and self._old[site.number].created:
                label = self._old[site.number].label
                for key in site.table.foreign_keys:
                    own = [x for x in links if (x.table, x.subject) == (label, f"foreign key {key.name}")]
                    if own and (Path(key.parent_namespace, key.parent) in changed or site.reshaped):
                        links = [link for link in links if link not in own]
                        site.relinked = tuple(dict.fromkeys([*site.relinked, key]))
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
        placements = [p.but(completion=tuple(map(self._architect.rerouted, p.completion))) for p in self._old]
        for number, placement in enumerate(placements):
            if self._extracts[number].retired:
                is_kept = self._kept.get(placed(placement)) == number
                aside = self._mover.aside.get(placed(placement)) if is_kept else None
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
                began_empty=refit.emptied or refit.placement.began_empty,
                order=tuple(refit.order),
            )
        return placements
