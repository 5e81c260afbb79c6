"""Runs a layout's adjustments, each once.

MySQL's DDL commits by itself, so a crash may leave a step done and not recorded. And a user may run a step
that we were refused. Either shows in the catalog. The progress item is `adjusted <revision> <number>`.
"""

import json

from headrace.connectors.contract import Notify
from headrace.connectors.database.catalog import Catalog, Path
from headrace.connectors.database.progress import Progress
from headrace.connectors.database.session import Fault, ServerRefused, Session
from headrace.errors import Refused
from headrace.messages.layout import Adjustment, Layout
from headrace.tables import Check, Column, ForeignKey, Index, Note, Table


def fact(*words: object) -> str:
    return json.dumps(words)


def type_fact(name: str, column: Column) -> str:
    return fact("type", name, column.native_type, column.collation)


def facts_of(table: Table | None) -> set[str]:
    if table is None:
        return set()
    rules: tuple[Index | Check | ForeignKey, ...] = (*table.indexes, *table.checks, *table.foreign_keys)
    facts = {fact("table"), *(fact(type(rule).__name__, rule.name) for rule in rules)}
    for place, column in enumerate(table.columns):
        name = column.name
        facts |= {fact("column", name), fact("place", name, place), type_fact(name, column)}
        facts |= {fact("label", name, label) for label in (column.type.element or column.type).labels}
        facts |= set() if column.nullable else {fact("required", name)}
        facts |= {fact("computed", name)} if column.generated else set()
    return facts


class Adjuster:
    def __init__(self, session: Session, catalog: Catalog, progress: Progress, home: str) -> None:
        self._session, self._catalog, self._progress, self._home = session, catalog, progress, home

    async def run(self, layout: Layout, notify: Notify) -> bool:
        """Tells whether anything was left to do."""
        done = await self._progress.adjusted(layout.revision)
        for number, step in enumerate(layout.adjustments[done:], done):
            try:
                await self._commit(layout, number, () if await self._is_done(step) else step.sql)
            except ServerRefused as refusal:
                if step.required:
                    raise self._refusal(step, refusal) from refusal
                why = f"the target answered: {refusal.message}. The statement is {'; '.join(step.sql)}"
                await notify(Note.left_out(step.table, step.subject, why))
                await self._commit(layout, number, ())
        return done < len(layout.adjustments)

    async def _is_done(self, step: Adjustment) -> bool:
        await self._catalog.enter(self._home)
        if step.path is None:
            return False
        facts = facts_of((await self._catalog.tables([Path(*step.path)])).get(Path(*step.path)))
        return facts.issuperset(step.has) and facts.isdisjoint(step.lacks)

    async def _commit(self, layout: Layout, number: int, statements: tuple[str, ...]) -> None:
        async with self._session.transaction():
            await self._progress.hold()
            for sql in statements:
                await self._session.execute(sql)
            await self._progress.record_adjustment(layout.revision, number)

    def _refusal(self, step: Adjustment, refusal: ServerRefused) -> Refused:
        first = f"Let {self._session.user} do that" if refusal.fault is Fault.DENIED else "Correct that"
        script = "; ".join(step.sql)
        by_hand = f", or run this there yourself: {script}; Then" if step.path else ", and"
        return Refused(
            f"The target cannot follow the {step.subject} of {step.table}: {refusal.message}.",
            remedy=f"{first} in the target{by_hand} start again to resume.",
        )
