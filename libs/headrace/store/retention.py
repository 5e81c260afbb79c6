"""Removes what is older than the retention settings allow, and nothing that a lineage needs to go on."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import (
    ColumnElement,
    Delete,
    Executable,
    Table,
    case,
    delete,
    exists,
    func,
    literal,
    literal_column,
    select,
    tuple_,
)
from sqlalchemy.dialects.postgresql import insert

from headrace.messages.log import Counts
from headrace.settings import Settings
from headrace.store import Transaction
from headrace.store.schema import (
    CHANGES,
    epoch_subtasks,
    epochs,
    jobs,
    lineages,
    logs,
    outputs,
    pieces,
    rejects,
    runs,
    services,
    transitions,
)

BATCH = 1000
_LOCK = 0x4852_0012
_FEW = 20  # For a batch of rows that take others with them.


def statements(settings: Settings) -> Iterator[Executable]:
    """Each takes one batch. Repeat each until it takes nothing, before the next."""
    if days := settings.log_retention_days:
        # By these entries we know which tables of a run have been logged as complete.
        active = exists().where(runs.c.id == logs.c.run_id, runs.c.ended.is_(None))
        yield _some(logs, logs.c.logged < _ago(days), ~(logs.c.key.startswith("table-") & active))
    if days := settings.history_retention_days:
        yield _some(rejects, rejects.c.created < _ago(days))
        yield from _runs(_ago(days))
        yield from _lineages()
    yield from _checkpoints()
    yield _folding()
    yield _some(services, services.c.alive_until < _ago(1))


async def expire(tx: Transaction, statement: Executable) -> bool:
    """Tells whether it took anything. Several services take turns."""
    await tx.execute(select(func.pg_advisory_xact_lock(_LOCK)))
    return (await tx.execute(statement, execution_options={"preserve_rowcount": True})).rowcount > 0


def _ago(days: float) -> ColumnElement[datetime]:
    return func.now() - timedelta(days=days)


def _some(table: Table, *such: ColumnElement[bool], most: int = BATCH) -> Delete:
    """Passes over rows that others have locked."""
    key = table.primary_key.columns
    found = select(*key).where(*such).limit(most).with_for_update(of=table, skip_locked=True).correlate(None)
    return delete(table).where(tuple_(*key).in_(found))


def _runs(before: ColumnElement[datetime]) -> Iterator[Executable]:
    """The newest of a configuration or a pipeline stays, since it says how that stands."""
    old, newer, later = runs.alias(), runs.alias(), jobs.alias()
    superseded = exists().where(newer.c.config_id == old.c.config_id, newer.c.created > old.c.created)
    newest_job = exists().where(
        jobs.c.run_id == old.c.id,
        ~exists().where(later.c.pipeline_id == jobs.c.pipeline_id, later.c.id > jobs.c.id),
    )
    expired = select(old.c.id).where(
        old.c.ended < before,
        superseded | (old.c.config_id.is_(None) & ~newest_job),
        ~exists().where(transitions.c.run_id == old.c.id),
    )
    for table in (logs, outputs):
        yield _some(table, table.c.run_id.in_(expired))
    yield _some(runs, runs.c.id.in_(expired), most=_FEW)


def _lineages() -> Iterator[Executable]:
    """Closed ones whose runs are gone. A configuration's newest layout stays for its verifications."""
    old, newer = lineages.alias(), lineages.alias()
    replaced = exists().where(
        newer.c.config_id == old.c.config_id, newer.c.created > old.c.created, newer.c.layout.is_not(None)
    )
    unused = select(old.c.id).where(
        old.c.closed, ~exists().where(runs.c.lineage_id == old.c.id), old.c.layout.is_(None) | replaced
    )
    for table in (pieces, rejects):
        yield _some(table, table.c.lineage_id.in_(unused))
    yield _some(lineages, lineages.c.id.in_(unused), most=_FEW)


def _checkpoints() -> Iterator[Executable]:
    """Those of jobs that are gone, but for the one from which the pipeline goes on."""
    old, newer = epochs.alias(), epochs.alias()
    stale = select(old.c.lineage_id, old.c.epoch).where(
        ~exists().where(runs.c.id == old.c.run_id),
        exists().where(
            newer.c.lineage_id == old.c.lineage_id, newer.c.epoch > old.c.epoch, newer.c.finished.is_not(None)
        ),
    )
    for table in (epoch_subtasks, epochs):
        yield _some(table, tuple_(table.c.lineage_id, table.c.epoch).in_(stale))


def _folding() -> Executable:
    """Every attempt counts its changes in new pieces. Those of past attempts are added up.

    A run keeps one for each table, and all runs that are gone share that of attempt 0.
    """
    its_run = exists().where(runs.c.id == pieces.c.run_id)
    first, place = pieces.alias(), ("lineage_id", "table_number", "chunk")
    earliest = select(func.min(first.c.attempt)).where(
        first.c.chunk == literal_column(str(CHANGES)),  # Not a parameter, so that it matches the index.
        *(first.c[name] == pieces.c[name] for name in ("lineage_id", "table_number", "run_id")),
    )
    heir = case((its_run, earliest.scalar_subquery()), else_=0)
    folded = (
        _some(
            pieces,
            pieces.c.chunk == literal_column(str(CHANGES)),
            pieces.c.attempt > heir,
            exists().where(lineages.c.id == pieces.c.lineage_id, lineages.c.attempt > pieces.c.attempt),
            # A reject counts only while its piece is there.
            ~exists().where(*(rejects.c[name] == pieces.c[name] for name in (*place, "attempt"))),
        )
        .returning(*pieces.c[(*place, *Counts.model_fields)], heir.label("attempt"))
        .cte()
    )
    groups = folded.c[(*place, "attempt")]
    sums = select(*groups, literal(""), literal(False), *(func.sum(folded.c[n]) for n in Counts.model_fields))
    new = insert(pieces).from_select(
        [*place, "attempt", "run_id", "complete", *Counts.model_fields], sums.group_by(*groups)
    )
    added = {name: pieces.c[name] + new.excluded[name] for name in Counts.model_fields}
    return new.on_conflict_do_update(constraint=pieces.primary_key, set_=added)
