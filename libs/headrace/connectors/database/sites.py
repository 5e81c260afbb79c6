"""Gives every extract, and each of its columns, a name in the target."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count

from headrace.connectors.database.catalog import PROGRESS_TABLE, Path
from headrace.connectors.database.session import Session
from headrace.errors import Refused
from headrace.messages.layout import Layout
from headrace.messages.survey import Extract, SourceSurvey, Survey
from headrace.tables import ForeignKey, Note, Table


@dataclass(eq=False)
class Site:
    """An extract's place in the target, and what is to happen there."""

    number: int
    source: SourceSurvey
    extract: Extract
    path: Path
    columns: dict[str, str]  # The target's name for each of the source's.
    existing: Table | None = None
    create: bool = False
    loads_existing: bool = False  # Rows go into a table that is already there.
    empty: bool = False
    has_rows: bool = True  # Known only in CDC.
    reshaped: bool = False  # The table is there, and gets other columns.
    relinked: tuple[ForeignKey, ...] = ()  # Keys to create although the table is there.
    notes: list[Note] = field(default_factory=list)

    @property
    def table(self) -> Table:
        return self.extract.table

    def leave_out(self, subject: str, why: str) -> None:
        self.notes.append(Note.left_out(self.extract.label, subject, why))

    def change(self, subject: str, how: str) -> None:
        label = self.extract.label
        message = f"The {subject} of {label} {how}."
        self.notes.append(Note(kind="changed", table=label, subject=subject, message=message))


def shortened(name: str, fits: Callable[[str], bool]) -> str:
    """A hash of the whole name keeps apart those that differ only in what is cut."""
    if fits(name):
        return name
    suffix = "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
    name = name[:64]
    while not fits(name + suffix):
        name = name[:-1]
    return name + suffix


class Names:
    """Hands out names that are free in one scope."""

    def __init__(self, session: Session, taken: Iterable[str] = (), *, keep_case: bool = False) -> None:
        """With `keep_case`, names that differ only in letter case are two."""
        self._session = session
        self._fold: Callable[[str], str] = str if keep_case else str.lower
        self._taken = set(map(self._fold, taken))

    def claim(self, name: str, owner: str = "") -> str:
        """`name` if it is free, else with `owner` before it, else numbered as well."""
        free = shortened(name, self._session.name_fits)
        longer, number = f"{owner}_{name}" if owner else name, 1
        while self._fold(free) in self._taken:
            free = shortened(f"{longer}_{number}" if number > 1 else longer, self._session.name_fits)
            number += 1
        self._taken.add(self._fold(free))
        return free


def namespace_for(source: SourceSurvey, namespace: str, session: Session, home: str) -> str:
    """Where a source's namespace goes, in a target that has namespaces. `home` is the plan's choice."""
    chosen = home != session.default_namespace and namespace == source.namespace
    return home if chosen or namespace == source.default_namespace else namespace


def path_for(source: SourceSurvey, table: Path, session: Session, home: str) -> Path:
    name = table.name
    if session.has_namespaces:
        home = namespace_for(source, table.namespace, session, home)
    elif table.namespace != source.default_namespace:
        name = f"{table.namespace}__{name}"
    name = f"{source.alias}_{name}" if source.alias else name
    return Path(home, session.fold(shortened(name, session.name_fits)))


def sites_of(survey: Survey, session: Session, home: str) -> list[Site]:
    """Those of the extracts that have not retired."""
    session.require_fitting_name(home)
    sites: list[Site] = []
    owners = {Path(home, PROGRESS_TABLE): "Headrace's own progress"}
    numbers = count()
    for source in survey.sources:
        for extract, number in zip(source.extracts, numbers, strict=False):
            if extract.retired:
                continue
            table = extract.table
            origin = Path(source.default_namespace if extract.query else table.namespace, table.name)
            columns = {column.name: shortened(column.name, session.name_fits) for column in table.columns}
            site = Site(number, source, extract, path_for(source, origin, session, home), columns)
            if site.path in owners:
                raise Refused(
                    f"Both {owners[site.path]} and {extract.label} would go to the table {site.path.name}.",
                    remedy="Select only one of them, or copy one through a query of another name.",
                )
            owners[site.path] = extract.label
            if not site.path.name.lower().endswith(table.name.lower()):
                site.change("name", f"does not fit the target, and becomes {site.path.name}")
            for old, new in columns.items():
                if old != new:
                    site.change(
                        f"column {old}", f"has a name that does not fit the target, and becomes {new}"
                    )
            sites.append(site)
    return sites


def sites_in(survey: Survey, layout: Layout) -> dict[int, Site]:
    """Where the layout has put the extracts that have not retired, by their numbers."""
    sites = {}
    each = zip(survey.source_numbers(), survey.extracts(), layout.placements, strict=True)
    for number, (source, extract, placement) in enumerate(each):
        if not extract.retired:
            columns = dict(zip((c.name for c in extract.table.columns), placement.columns, strict=True))
            path = Path(placement.namespace, placement.name)
            sites[number] = Site(number, survey.sources[source], extract, path, columns)
    return sites
