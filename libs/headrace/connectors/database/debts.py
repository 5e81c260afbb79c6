"""The DDL that a table is owed until its load completes, kept in the target so that it outlives the lineage.

Without it, a load that is given up would leave tables without their keys, and the next would take them as
they are. The rows are those of `_headrace_progress` with the lineage `owed`; each body is a `Debt` as JSON.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from headrace.connectors.database.catalog import Path
from headrace.connectors.database.progress import Progress
from headrace.connectors.database.session import Session
from headrace.connectors.database.sites import Site
from headrace.messages.layout import Layout, Statement
from headrace.tables import Model, Note

_OWED = "owed"
_ROWS_PER_INSERT = 200


class Debt(Model):
    is_link: bool
    statement: Statement


def _key(path: Path) -> str:
    return hashlib.sha256(repr(tuple(path)).encode()).hexdigest()[:40]


class Debts:
    def __init__(self, session: Session, progress: Progress) -> None:
        self._session, self._progress = session, progress

    async def take_over(self, sites: Sequence[Site], layout: Layout) -> Layout:
        """Add to the layout what earlier loads still owe the tables that it keeps."""
        owed = defaultdict(list)
        query = f"SELECT item, body FROM {self._progress.table} WHERE lineage = '{_OWED}' ORDER BY item"
        for item, body in await self._session.fetch(query):
            owed[item.split()[0]].append(Debt.model_validate_json(body))
        placements, links = list(layout.placements), list(layout.links)
        for at, site in enumerate(sites):
            if not site.create and (debts := owed[_key(site.path)]):
                label, placement = site.extract.label, placements[at]
                own = [debt.statement.but(table=label) for debt in debts if not debt.is_link]
                links += [debt.statement.but(table=label) for debt in debts if debt.is_link]
                placements[at] = placement.but(completion=(*placement.completion, *own))
                message = f"An unfinished load left {site.path.name} without some keys; this one builds them."
                site.notes.append(Note(kind="hint", table=label, subject="keys", message=message))
        return layout.but(placements=tuple(placements), links=tuple(links))

    async def record(self, layout: Layout) -> None:
        await self.cancel(layout)
        links = defaultdict(list)
        for link in layout.links:
            links[link.table].append(Debt(is_link=True, statement=link))
        rows = [
            (_OWED, f"{_key(Path(each.namespace, each.name))} {number:05}", debt.model_dump_json())
            for each in layout.placements
            if not each.retired
            for number, debt in enumerate(
                [*(Debt(is_link=False, statement=own) for own in each.completion), *links[each.label]]
            )
        ]
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            await self._progress.insert(rows[start : start + _ROWS_PER_INSERT])

    async def cancel(self, layout: Layout) -> None:
        keys = ", ".join(f"'{_key(Path(each.namespace, each.name))}'" for each in layout.placements)
        await self._session.execute(
            f"DELETE FROM {self._progress.table} WHERE lineage = '{_OWED}' AND left(item, 40) IN ({keys})"
        )
