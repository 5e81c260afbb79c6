"""Renames tables in the target: after their sources, or to make room for others."""

from collections.abc import Mapping, Sequence

from headrace.connectors.database.adjustments import fact
from headrace.connectors.database.catalog import Catalog, Path, path_of
from headrace.connectors.database.reshaper import Reshaper
from headrace.connectors.database.session import Session
from headrace.connectors.database.sites import Names, Site
from headrace.errors import Refused
from headrace.messages.layout import Adjustment
from headrace.tables import Note, Table


class Mover:
    def __init__(self, session: Session, catalog: Catalog) -> None:
        self._sql, self._catalog = session, catalog
        self._names: Names | None = None
        self.aside: dict[Path, Path] = {}
        self.moves: dict[Path, Path] = {}  # Those too.
        self.notes: list[Note] = []

    async def _free(self, path: Path, suffix: str, sites: Sequence[Site] = ()) -> Path:
        if self._names is None:
            taken = [*await self._catalog.relations(), *(site.path for site in sites)]
            self._names = Names(self._sql, (each.name for each in taken))
        return path._replace(name=self._names.claim(f"{path.name}_{suffix}"))

    async def set_aside(self, table: Table, label: str, sites: Sequence[Site]) -> None:
        for path in map(path_of, table.family()):
            self.moves[path] = self.aside[path] = await self._free(path, "kept", sites)
        name = self.aside[path_of(table)].name
        message = (
            f"{label} begins anew. The target table that had its name is kept as {name}: drop it if you"
            " do not need its rows."
        )
        self.notes.append(Note(kind="warning", table=label, subject=f"table {name}", message=message))

    async def move(self, origins: Mapping[Site, Path]) -> dict[Site, Table]:
        """Each site's table as it is now, if it is there. It may have been renamed by hand."""
        tables = await self._catalog.tables(list({*origins.values(), *(site.path for site in origins)}))
        tables = {path: table for path, table in tables.items() if path not in self.aside}
        moving = {site: old for site, old in origins.items() if old != site.path}
        before, after = set(moving.values()), {site.path for site in moving}
        all_done = before != after == tables.keys() & (before | after)
        found = {}
        for site, old in origins.items():
            is_there = old == site.path or all_done or (old not in tables and site.path not in before)
            if not is_there and site.path in tables and site.path not in before:
                raise Refused(
                    f"The source has renamed {old.name} to {site.table.name}, and the target has both.",
                    remedy="Drop or rename the one that is not its copy, and start again to resume.",
                )
            if table := tables.get(site.path if is_there else old):
                found[site] = table
                self.moves |= {} if is_there else {old: site.path}
        return found

    async def steps(self, reshaper: Reshaper) -> list[Adjustment]:
        first, then = [], []
        for old, new in self.moves.items():
            if new in self.moves and new not in self.aside:  # Its place is not free yet.
                between = await self._free(old, "headrace")
                first.append((old, between))
                then.append((between, new))
            else:
                first.append((old, new))
        return [
            Adjustment(
                sql=tuple(await reshaper.rename_table(old, new)),
                table=old.name,
                subject="new name",
                path=new,
                has=(fact("table"),),
            )
            for old, new in (*first, *then)
        ]
