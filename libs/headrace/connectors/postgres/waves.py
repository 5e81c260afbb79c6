"""Loading into tables whose foreign keys are enforced, which only a superuser can switch off.

Parents load before their children. A key that closes a cycle is dropped, and added again after the rows.
"""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from headrace.connectors.database.catalog import Path, path_of
from headrace.connectors.database.sites import Site
from headrace.connectors.postgres.session import PostgresSession
from headrace.messages.layout import Statement
from headrace.tables import ForeignKey, Note, Table


def add_foreign_key(label: str, key: ForeignKey, sql: str) -> Statement:
    """Rows without a parent are the source's business: they stay, and the key guards new rows."""
    subject = f"foreign key {key.name}"
    unchecked = Statement(sql=f"{sql} NOT VALID", table=label, subject=subject)
    if not key.validated:
        return unchecked
    caveat = f"Some rows of {label} have no parent in {key.parent}, so the {subject} is NOT VALID."
    return unchecked.but(sql=sql, otherwise=(unchecked.but(caveat=caveat),))


def restoring(sql: PostgresSession, table: Path, key: ForeignKey) -> str:
    """The statement that puts back a key of the target's own."""
    return (
        f"ALTER TABLE {sql.path(*table)} ADD CONSTRAINT {sql.quote(key.name)}"
        f" FOREIGN KEY ({sql.names(key.columns)})"
        f" REFERENCES {sql.path(key.parent_namespace, key.parent)} ({sql.names(key.parent_columns)})"
        f" {key.native_options}"
    ).rstrip()


async def is_owner(session: PostgresSession, table: Table) -> bool:
    query = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::text::regclass"
    [(is_ours,)] = await session.fetch(query, session.path(table.namespace, table.name))
    return bool(is_ours)


class Waves:
    def __init__(self, session: PostgresSession) -> None:
        self._sql = session
        self.of: dict[Path, int] = {}
        self.drops: list[str] = []
        self.links: list[Statement] = []

    async def plan(self, kept: Sequence[Site]) -> None:
        parts = [(site, part) for site in kept if site.existing for part in site.existing.family()]
        roots = {path_of(part): site.path for site, part in parts}
        keys: dict[tuple[Path, Path], list[tuple[Site, Table, ForeignKey]]] = {}
        for site, part in parts:
            for key in part.foreign_keys:
                if parent := roots.get(Path(key.parent_namespace, key.parent)):
                    keys.setdefault((site.path, parent), []).append((site, part, key))

        while True:
            sorter = TopologicalSorter[Path]()
            for child, parent in keys:
                sorter.add(child, parent)
            try:
                sorter.prepare()
                break
            except CycleError as cycle:
                parent, child, *_ = cycle.args[1]
                for each in keys.pop((child, parent)):
                    await self._set_aside(*each)
        wave = 0
        while ready := sorter.get_ready():
            self.of |= dict.fromkeys(ready, wave)
            sorter.done(*ready)
            wave += 1

    async def _set_aside(self, site: Site, table: Table, key: ForeignKey) -> None:
        sql = self._sql
        name = sql.path(table.namespace, table.name)
        message = f"The foreign key {key.name} of the target table {table.name} is part of a cycle"
        if await is_owner(sql, table):
            add = restoring(sql, path_of(table), key)
            self.drops.append(f"ALTER TABLE {name} DROP CONSTRAINT {sql.quote(key.name)}")
            self.links.append(
                add_foreign_key(site.extract.label, key, add).but(restores=(path_of(table), key))
            )
            message += f", so it is dropped until the load finishes. If you give the load up, run: {add}"
        else:
            message += (
                ". Only the table's owner can set it aside, so a row that precedes its parent will fail."
            )
        site.notes.append(Note(kind="warning", table=site.extract.label, subject=key.name, message=message))
