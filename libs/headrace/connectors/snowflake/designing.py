"""Gives every table a place, holds it against the policies, and says what to create. Changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from headrace.connectors.database import policy
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.problems import Problems
from headrace.connectors.database.sites import Site, shortened
from headrace.connectors.snowflake import catalog, merging, tasks
from headrace.connectors.snowflake.intake import ADDED
from headrace.connectors.snowflake.names import DEFAULT_NAMESPACE, Address, literal, quote
from headrace.connectors.snowflake.session import Row, Session, explained
from headrace.connectors.snowflake.types import column_for, definition, for_changes
from headrace.formats import change_rows
from headrace.formats.spellings import refuse_doubts
from headrace.messages.layout import Placement
from headrace.messages.plan import TargetPlan
from headrace.messages.survey import Survey
from headrace.tables import Column, Note, Table

_LONGEST_NAME = 230  # Of 255, which the name of the pipe into its changes must fit too.


def name_for(name: str) -> str:
    """In upper case, so that it needs no quotes unless its characters do."""
    return shortened(name.upper(), lambda each: len(each) <= _LONGEST_NAME).upper()


def sites_of(survey: Survey, home: str) -> list[Site]:
    """Those of the extracts that have not retired."""
    sites, problems, numbers = [], Problems(), count()
    owners: dict[Path, str] = {}
    for source in survey.sources:
        for extract, number in zip(source.extracts, numbers, strict=False):
            if extract.retired:
                continue
            table, label = extract.table, extract.label
            chosen = home != DEFAULT_NAMESPACE and table.namespace == source.namespace
            at_home = chosen or extract.query or table.namespace == source.default_namespace
            name = name_for(f"{source.alias}_{table.name}" if source.alias else table.name)
            path = Path(home if at_home else name_for(table.namespace), name)
            columns = {column.name: name_for(column.name) for column in table.columns}
            sites.append(Site(number, source, extract, path, columns))
            for taken in (path, Path(path.namespace, Address("", *path).changes.name))[: 1 + source.followed]:
                if owners.setdefault(taken, label) != label:
                    problems.add(
                        f"Both {owners[taken]} and {label} would go to the table {taken.name}.",
                        "Select only one of them.",
                    )
            if len(set(columns.values())) < len(columns):
                problems.add(
                    f"{label} has columns whose names differ only in letter case.",
                    "Leave one of them out with selectedColumns.",
                )
            if source.followed:
                change_rows.columns_of(extract)
                if not table.key:
                    problems.add(
                        f"{label} has no primary key, which CDC into Snowflake merges by.",
                        "Give it one, or leave the table out.",
                    )
                elif not extract.identity and _is_deferrable(table):
                    problems.add(
                        f"The primary key of {label} is deferrable, so two rows may share it in the log,"
                        " and CDC into Snowflake would merge them.",
                        "Make it NOT DEFERRABLE, set REPLICA IDENTITY USING INDEX, or leave the table out.",
                    )
    problems.refuse()
    return sites


def _is_deferrable(table: Table) -> bool:
    return bool(table.primary_key and "DEFERRABLE" in table.primary_key.native.rpartition(")")[2])


def new_columns(site: Site) -> list[Column]:
    """Only the key is NOT NULL, so that the rules for bad values never have to alter a table."""
    return [
        column_for(column, site.columns[column.name]).but(nullable=column.name not in site.table.key)
        for column in site.table.columns
    ]


def table_definition(site: Site) -> str:
    parts = [
        definition(c) + (f" COMMENT {literal(c.comment)}" if c.comment else "") for c in new_columns(site)
    ]
    if site.table.key:
        parts.append(f"PRIMARY KEY ({', '.join(quote(site.columns[name]) for name in site.table.key)})")
    comment = f" COMMENT = {literal(site.table.comment)}" if site.table.comment else ""
    return f"({', '.join(parts)}){comment}"


def upsert_key(site: Site, found: Table) -> tuple[str, ...]:
    """Snowflake enforces no key, so many tables there declare none."""
    return found.key or tuple(site.columns[name] for name in site.table.key)


async def has_rows(session: Session, address: Address) -> bool:
    with explained(f"The target table {address.name} cannot be read", "Grant the role SELECT on it."):
        return bool(await session.run(f"SELECT 1 AS one FROM {address} LIMIT 1"))


def check_changes(targets: Sequence[Column], found: Table, problems: Problems) -> None:
    have = {column.name: column.native_type for column in found.columns}
    for column in map(for_changes, (*targets, *ADDED)):
        if have.get(column.name) != column.native_type:
            problems.add(
                f"The target's {found.name} has no column {column.name} of the type {column.native_type}.",
                "Alter it to fit, or use the schemaPolicy drop_and_recreate.",
            )


@dataclass
class Design:
    placements: dict[int, Placement] = field(default_factory=dict)
    additions: list[str] = field(default_factory=list)  # These touch nothing that is there, so they go first.
    changes: list[str] = field(default_factory=list)
    undo: list[str] = field(default_factory=list)
    vacant: list[tuple[str, str]] = field(default_factory=list)


class Designer:
    def __init__(self, session: Session, plan: TargetPlan, *, structure_only: bool = False) -> None:
        self._session, self._plan, self._structure_only = session, plan, structure_only
        self._policy = plan.schema_policy if plan.structure.tables else "validate_existing"
        self._problems, self._design = Problems(), Design()

    async def design(self, sites: Sequence[Site], vacated: Sequence[Address] = ()) -> Design:
        """The tables at `vacated` are to be renamed first."""
        addresses = [Address(self._session.database, *site.path) for site in sites]
        followed = addresses if sites and sites[0].source.followed else []
        wanted = [a for a in addresses if a not in vacated] + [
            a.changes for a in followed if a not in vacated
        ]
        found = await catalog.tables_at(self._session, wanted)
        streams = await tasks.shown(self._session, "STREAMS", followed)
        for site, address in zip(sites, addresses, strict=True):
            site.existing = found.get(address)
            targets = await self._place(site, address)
            if site.source.followed and not self._problems:
                self._follow(site, address, targets, found.get(address.changes), streams.get(address.stream))
        self._problems.refuse()
        return self._design

    async def _place(self, site: Site, address: Address) -> list[Column]:
        found, name, problems = site.existing, address.name, self._problems
        began_empty = False
        if found is None and self._policy == "validate_existing":
            problems.add(f"The target has no table {name}.", "Create it, or use create_missing_only.")
        elif found and self._policy == "fail_if_exists":
            problems.add(
                f"The target table {name} already exists.",
                "Choose the schemaPolicy drop_and_recreate, create_missing_only or validate_existing.",
            )
        elif found and found.is_view:
            problems.add(f"In the target, {name} is a view.", "Drop or rename it.")
        elif found is None or self._policy == "drop_and_recreate":
            self._create(site, address)
        else:
            # The key is judged here, by what Snowflake needs.
            policy.match_columns(site, found, self._plan.but(write_mode="append"), problems)
            if site.source.followed:
                began_empty = not await has_rows(self._session, address)
            elif not self._structure_only:
                await self._apply_write_mode(site, address, found)
        self._design.placements[site.number] = Placement(
            label=site.extract.label,
            **site.path._asdict(),
            columns=tuple(site.columns.values()),
            created=site.create,
            began_empty=began_empty,
        )
        if site.create or problems or not found:
            return new_columns(site)
        return [found.column(name) for name in site.columns.values()]

    def _create(self, site: Site, address: Address) -> None:
        site.create, table = True, site.table
        if self._plan.write_mode == "upsert" and not table.key:
            self._problems.add(
                f"{site.extract.label} has no primary key to upsert by.", "Use another writeMode."
            )
        refuse_doubts(table)
        self._add(address, table_definition(site), replace=site.existing is not None)

    def _add(self, address: Address, columns: str, *, replace: bool) -> None:
        if replace:
            self._design.changes.append(f"CREATE OR REPLACE TABLE {address} {columns}")
        else:
            self._design.additions.append(f"CREATE TABLE IF NOT EXISTS {address} {columns}")
            self._design.undo.append(f"DROP TABLE IF EXISTS {address}")
            self._design.vacant.append((address.namespace, address.name))

    async def _apply_write_mode(self, site: Site, address: Address, found: Table) -> None:
        mode, key = self._plan.write_mode, upsert_key(site, found)
        if mode == "truncate_and_load":
            self._design.changes.append(f"TRUNCATE TABLE {address}")
        elif mode == "fail_if_not_empty" and await has_rows(self._session, address):
            self._problems.add(
                f"The target table {address.name} is not empty.",
                "Choose the writeMode truncate_and_load, append or upsert.",
            )
        elif mode == "upsert" and not (key and set(key) <= set(site.columns.values())):
            self._problems.add(
                f"The selected columns of {site.extract.label} hold no primary key to upsert by.",
                f"Select the key's columns, give {address.name} a key, or use another writeMode.",
            )
        elif mode == "upsert" and not (
            site.table.key and {site.columns[n] for n in site.table.key} <= set(key)
        ):
            message = f"Rows of {site.extract.label} that share a value of the target's key will become one."
            site.notes.append(Note(kind="warning", table=site.extract.label, subject="key", message=message))

    def _follow(
        self, site: Site, address: Address, targets: list[Column], changes: Table | None, stream: Row | None
    ) -> None:
        design, merge = self._design, merging.current_state(address, site.extract, targets)
        design.placements[site.number] = design.placements[site.number].but(merge=merge)
        anew = changes is None or self._policy == "drop_and_recreate"
        if site.create or anew:  # An earlier stream's task would bring back its changes.
            design.changes.insert(0, f"DROP TASK IF EXISTS {address.task}")
        if anew:
            columns = ", ".join(definition(for_changes(column)) for column in (*targets, *ADDED))
            self._add(address.changes, f"({columns})", replace=changes is not None)
        elif changes:
            check_changes(targets, changes, self._problems)
        if stream and not (site.create or anew) and not tasks.is_stale(stream):
            design.changes.append(
                merge
            )  # Its positions may be of another log, so they must not mix with ours.
        design.changes.append(tasks.stream_creation(address))
        if not stream:
            design.undo.insert(0, f"DROP STREAM IF EXISTS {address.stream}")
