"""Holds every site against the schema policy and the write mode, before anything is changed."""

import re
from collections.abc import Collection, Sequence

from headrace.connectors.database import following, retyping
from headrace.connectors.database.catalog import Catalog, Path
from headrace.connectors.database.fitting import misfit
from headrace.connectors.database.problems import Problems
from headrace.connectors.database.session import Session, explained
from headrace.connectors.database.sites import Site
from headrace.errors import Refused, gathering
from headrace.messages.plan import TargetPlan
from headrace.tables import FILES, Kind, Note, Table


def appeared(name: str) -> Refused:
    return Refused(
        f"The target table {name} already exists, though it did not when this run was planned.",
        remedy="Start again, and the schemaPolicy decides what becomes of it.",
    )


async def decide(
    sites: Sequence[Site],
    plan: TargetPlan,
    session: Session,
    catalog: Catalog,
    *,
    structure_only: bool,
    vacated: Collection[Path] = (),
) -> None:
    """Set what happens at each site, or refuse. The tables at `vacated` are to be renamed first."""
    policy = plan.schema_policy if plan.structure.tables else "validate_existing"
    existing = await catalog.tables([site.path for site in sites if site.path not in vacated])
    sources = {site.table.identity for site in sites}
    problems = Problems()
    if any(site.source.followed for site in sites):
        with gathering(problems.add):
            await following.require_staging(session)
    for site in sites:
        site.existing = found = existing.get(site.path)
        name = site.path.name
        if found is None and policy == "validate_existing":
            problems.add(f"The target has no table {name}.", "Create it, or use create_missing_only.")
        elif found and found.identity in sources:
            problems.add(f"The target table {name} is a source of this load.", "Choose another target.")
        elif found and policy == "fail_if_exists":
            problems.add(
                f"The target table {name} already exists.",
                "Choose the schemaPolicy drop_and_recreate, create_missing_only or validate_existing.",
            )
        elif found and found.is_view:
            problems.add(f"In the target, {name} is a view.", "Drop or rename it.")
        elif found is None or policy == "drop_and_recreate":
            site.create = True
            for column in site.table.columns:
                if column.spelling and (doubt := column.spelling.as_inferred):
                    problems.add(doubt.problem, doubt.remedy)
            if site.source.followed:
                with gathering(problems.add):
                    await following.require_changeable(site, None, session)
            elif plan.write_mode == "upsert" and not site.table.key:
                problems.add(
                    f"{site.extract.label} has no primary key to upsert by.", "Use another writeMode."
                )
        else:
            match_columns(site, found, plan, problems)
            with gathering(problems.add):
                if site.source.followed:
                    await following.take_existing(site, found, session, problems)
                elif not structure_only:
                    await _apply_write_mode(site, found, plan, session, problems)

    cleared = {site.path for site in sites if site.existing and (site.create or site.empty)}
    indirect = [site for site in sites if site.extract.query or site.table.is_view]
    for site in sites:
        if site.path in cleared and await _may_be_read(site.path, indirect, session, catalog):
            problems.add(
                f"The target table {site.path.name} may be what a query or view of this load reads.",
                "Give the query another name, or choose another target.",
            )
    for child, parent in await catalog.children(cleared):
        if child not in cleared:
            problems.add(
                f"The target table {parent.name} cannot be emptied or dropped: {child.name} refers to it.",
                "Load the referring table too, drop its foreign key, or use the writeMode upsert.",
            )
    problems.refuse()


async def _may_be_read(path: Path, sites: Sequence[Site], session: Session, catalog: Catalog) -> bool:
    """Whether a query or view of the target's own database names the table, directly or through views."""
    here = [site.extract for site in sites if site.source.database == session.identity]
    texts = [extract.query or extract.table.name for extract in here]
    views = [view for view, kind in (await catalog.relations()).items() if kind == "view"] if texts else []

    def names(text: str, name: str) -> bool:
        return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE) is not None

    for text in texts:  # It grows as views are found.
        for view in [view for view in views if names(text, view.name)]:
            views.remove(view)
            texts.append((await catalog.view(view)).definition)
    return any(names(text, path.name) for text in texts)


def match_columns(site: Site, found: Table, plan: TargetPlan, problems: Problems) -> None:
    if site.table.dialect == FILES and (names := _for_headings(site.table, found)):
        site.columns |= {old: new for old, new in zip(site.columns, names, strict=True) if old != new}
    site.columns = {
        old: column.name if (column := found.find_column(new)) else new for old, new in site.columns.items()
    }
    check_fit(site, found, plan, problems)
    _note_caveats(site, found)
    if site.source.followed:
        return
    unique = [site.table.key, *(i.columns for i in site.table.indexes if i.unique and not i.partial)]
    if plan.write_mode == "upsert" and not any(
        key and {site.columns[name] for name in key} <= set(found.key) for key in unique
    ):
        message = f"Rows of {site.extract.label} that share a value of the target's key will become one."
        site.notes.append(Note(kind="warning", table=site.extract.label, subject="key", message=message))


def _for_headings(source: Table, found: Table) -> list[str] | None:
    """People write `Order date` for order_date. And a CSV without a header has only positions to go by."""
    ours = [column.name for column in source.columns]
    theirs = [column.name for column in found.columns if not column.generated]
    if all(name == f"column{n}" and not found.find_column(name) for n, name in enumerate(ours, 1)):
        return theirs if len(theirs) == len(ours) else None
    joined = [re.sub(r"[ -]+", "_", name) for name in ours]
    return [
        new if found.find_column(new) and not found.find_column(old) and not source.find_column(new) else old
        for old, new in zip(ours, joined, strict=True)
    ]


async def _apply_write_mode(
    site: Site, found: Table, plan: TargetPlan, session: Session, problems: Problems
) -> None:
    name = site.path.name
    site.loads_existing = True
    site.empty = plan.write_mode == "truncate_and_load"
    grants = (
        "SELECT, INSERT"
        + ", UPDATE" * (plan.write_mode == "upsert")
        + f", {session.may_truncate}" * site.empty
    )
    with explained(
        f"The target table {name} cannot be loaded",
        remedy="Check its definition.",
        if_denied=f"Run GRANT {grants} ON {session.path(*site.path)} TO {session.user}.",
    ):
        await session.require_writable(found, update=plan.write_mode == "upsert", empty=site.empty)
        has_rows = await session.fetch(f"SELECT 1 FROM {session.rows_of(found)} LIMIT 1")
    if has_rows and plan.write_mode == "fail_if_not_empty":
        problems.add(
            f"The target table {name} is not empty.",
            "Choose the writeMode truncate_and_load, append or upsert.",
        )


def check_fit(site: Site, target: Table, plan: TargetPlan, problems: Problems) -> None:
    source, names = site.table, list(site.columns.values())
    where = f"the target table {target.name}"
    remedy = "Alter the table to fit, select other columns, or use the schemaPolicy drop_and_recreate."
    if site.source.followed and site.existing is None:
        remedy = (
            "Undo what was changed there. The stream repeats the source's changes as its log comes to them."
        )
    columns = {column.name: column for column in target.columns}
    if not target.transactional:
        problems.add(f"After a crash, {where} could not be trusted.", "Make it an InnoDB or a logged table.")
    for column, name in zip(source.columns, names, strict=True):
        if name not in columns or names.count(name) > 1:
            problems.add(f"There is no column {column.name} in {where}.", remedy)
        elif columns[name].generated and not column.generated:
            problems.add(f"Column {name} of {where} is generated, and takes no values.", remedy)
        elif doubt := retyping.doubt(column, columns[name]):
            problems.add(doubt.problem, doubt.remedy)
        elif misfit(retyping.read_as(source, column, columns[name]), columns[name]):
            found = columns[name].native_type
            problems.add(
                f"Column {name} of {where} is {found}, which cannot hold {column.native_type}.", remedy
            )
    for column in target.columns:
        filled = column.nullable or column.default or column.generated or column.sequence
        if column.name not in names and not filled:
            problems.add(f"Column {column.name} of {where} needs a value, and the source has none.", remedy)
    if plan.write_mode == "upsert" and site.source.followed:
        following.check_identity(site, target, problems)
    elif plan.write_mode == "upsert" and not (target.key and set(target.key) <= set(names)):
        problems.add(f"The selected columns hold no primary key of {where} to upsert by.", remedy)


def _note_caveats(site: Site, found: Table) -> None:
    for trigger in found.triggers:
        message = (
            f"The trigger {trigger} of the target table {found.name} may change or add rows as they load."
        )
        site.notes.append(Note(kind="warning", table=site.extract.label, subject=trigger, message=message))
    for column in site.table.columns:
        if target := found.find_column(site.columns[column.name]):
            subject, ours, theirs = f"column {column.name}", column.type, target.type
            if (ours.kind, theirs.kind) == (Kind.TIMESTAMP, Kind.INSTANT):
                site.change(subject, "has no time zone, and its target has: its values are taken as UTC")
            if column.generated and target.generated and column.generated.text != target.generated.text:
                site.change(subject, f"is computed by the target's own formula, {target.generated.text}")
            if ours.verbatim and theirs.kind is Kind.JSON and not theirs.verbatim:
                site.change(subject, "goes to a JSON type that drops spacing, key order and repeated keys")
