"""Verifications: runs of one task, which belong to a configuration but are none of its streams."""

import re
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import BigInteger, ColumnElement, delete, exists, func, insert, select, update

from headrace.messages.layout import Layout
from headrace.messages.plan import Plan
from headrace.messages.runs import ACTIVE, Stage, Status, Wanted
from headrace.messages.survey import Survey
from headrace.messages.verification import Origin, Report
from headrace.store import Transaction, scheduling
from headrace.store.ids import new_id
from headrace.store.scheduling import Scheduled
from headrace.store.schema import CHANGES, configs, lineage_tables, lineages, pieces, runs, verifications
from headrace.tables import Model

_KEPT = 20  # Of each configuration.
_STARTED = "<[0-9.]+>"  # The part of a PostgreSQL database's identity that changes when its server restarts.

_ALL = select(
    *runs.c["id", "plan", "status", "error", "created", "elapsed_seconds"],
    *verifications.c["repair", "report"],
    lineages.c.config_id,
).select_from(verifications.join(runs).join(lineages))


class Saved(Model):
    id: str
    config_id: str
    plan: Plan
    repair: bool
    status: Status
    error: str | None
    created: datetime
    elapsed_seconds: float  # Once it has ended.
    report: Report


class Due(Scheduled):
    wanted: Wanted
    backing_off: bool | None


class Feeder(Model):
    """A CDC lineage that writes to tables under verification."""

    id: str
    config_id: str
    status: Status | None  # Of its active run.
    settled: bool  # All its tables stand at `order`.
    revision: int
    order: int
    changes: int


async def start(tx: Transaction, config_id: str, plan: Plan, *, repair: bool) -> str:
    theirs = select(runs.c.lineage_id).select_from(verifications.join(runs).join(lineages))
    old = theirs.where(lineages.c.config_id == config_id).order_by(runs.c.created.desc()).offset(_KEPT - 1)
    await tx.execute(delete(lineages).where(lineages.c.id.in_(list(await tx.scalars(old)))))
    lineage_id, run_id = new_id("lineage"), new_id("verification")
    await tx.execute(insert(lineages).values(id=lineage_id, config_id=config_id, fingerprint="", closed=True))
    await tx.execute(insert(runs).values(id=run_id, lineage_id=lineage_id, plan=plan.model_dump(mode="json")))
    report = Report(activity="Waiting for a reader").model_dump(mode="json")
    await tx.execute(insert(verifications).values(run_id=run_id, repair=repair, report=report))
    return run_id


async def find(tx: Transaction, run_id: str) -> Saved | None:
    row = (await tx.execute(_ALL.where(runs.c.id == run_id))).first()
    return Saved.model_validate(row._asdict()) if row else None


async def listed(tx: Transaction, config_id: str, limit: int | None) -> list[Saved]:
    """Newest first."""
    query = _ALL.where(lineages.c.config_id == config_id).order_by(runs.c.created.desc()).limit(limit)
    return [Saved.model_validate(row._asdict()) for row in await tx.execute(query)]


async def is_active(tx: Transaction, run_id: str) -> bool:
    return bool(await tx.scalar(select(exists().where(runs.c.id == run_id, runs.c.status.in_(ACTIVE)))))


async def active(tx: Transaction, config_id: str) -> Saved | None:
    query = _ALL.where(lineages.c.config_id == config_id, runs.c.status.in_(ACTIVE))
    row = (await tx.execute(query)).first()
    return Saved.model_validate(row._asdict()) if row else None


_DUE = (
    select(
        *runs.c["id", "lineage_id", "wanted", "step", "outcome", "error", "failures", "setbacks", "trace"],
        lineages.c.attempt,
        (runs.c.not_before > func.clock_timestamp()).label("backing_off"),
    )
    .select_from(verifications.join(runs).join(lineages))
    .where(runs.c.status.in_(ACTIVE))
    .with_for_update(key_share=True, of=runs)
)


async def due(tx: Transaction) -> list[Due]:
    return [Due.model_validate(row._asdict() | {"draining_seconds": None}) for row in await tx.execute(_DUE)]


async def end(tx: Transaction, run: Due, status: Status, error: str | None) -> None:
    elapsed = func.extract("epoch", func.clock_timestamp() - runs.c.created)
    times = {"elapsed_seconds": elapsed, "ended": func.clock_timestamp()}
    await tx.execute(update(runs).filter_by(id=run.id).values(status=status, error=error, **times))
    scheduling.tell(run, status, error)


async def save_report(tx: Transaction, run_id: str, report: Report) -> None:
    await tx.execute(
        update(verifications).filter_by(run_id=run_id).values(report=report.model_dump(mode="json"))
    )


async def followed(tx: Transaction, config_id: str) -> tuple[Survey, Layout] | None:
    """The tables as the configuration's CDC checkpoint has them."""
    query = select(lineages.c.survey, lineages.c.layout).where(
        lineages.c.config_id == config_id, ~lineages.c.closed, lineages.c.start.is_not(None)
    )
    row = (await tx.execute(query)).first()
    return (Survey.model_validate(row.survey), Layout.model_validate(row.layout)) if row else None


def _lasting(identity: str) -> str:
    return re.sub(_STARTED, "", identity, count=1)


def _stored_lasting(identity: ColumnElement[str]) -> ColumnElement[str]:
    return func.regexp_replace(identity, _STARTED, "")


async def feeding(tx: Transaction, source: str, tables: Sequence[str]) -> list[str]:
    """The configurations that follow that database into any of the `tables`, given by their identities."""
    writes = exists().where(
        lineage_tables.c.lineage_id == lineages.c.id,
        _stored_lasting(lineage_tables.c.target_identity).in_(list(map(_lasting, tables))),
        ~lineage_tables.c.retired,
    )
    query = select(lineages.c.config_id).where(~lineages.c.closed, lineages.c.source.is_not(None), writes)
    database = _stored_lasting(lineages.c.survey["sources", 0, "database"].as_string())
    return list(await tx.scalars(query.where(database == _lasting(source))))


async def loading(tx: Transaction, tables: Sequence[str]) -> str | None:
    """An active load into any of the `tables`."""
    query = select(runs.c.id).select_from(runs.join(lineages).join(lineage_tables))
    writes = lineage_tables.c.target_identity.in_(tables)
    found: str | None = await tx.scalar(
        query.where(writes, lineages.c.source.is_(None), runs.c.status.in_(ACTIVE))
    )
    return found


async def origins(tx: Transaction, tables: Sequence[str]) -> dict[str, Origin]:
    """Of those of the `tables` that this stack has written."""
    ours, asked = lineage_tables.c, {_lasting(each): each for each in tables}
    identity = _stored_lasting(ours.target_identity).label("identity")
    wrote = exists().where(pieces.c.lineage_id == ours.lineage_id, pieces.c.table_number == ours.table_number)
    query = (
        select(identity, ours.lineage_id, ours.table_number, configs.c.name)
        .select_from(lineage_tables.join(lineages).join(configs))
        .where(identity.in_(list(asked)), ~ours.retired, wrote)
        .distinct(identity)
        .order_by(identity, lineages.c.created.desc())
    )
    found = (await tx.execute(query)).all()
    latest = (
        select(*lineages.c["id", "survey", "layout"], runs.c.plan)
        .select_from(lineages.join(runs))
        .where(lineages.c.id.in_({row.lineage_id for row in found}))
        .distinct(lineages.c.id)
        .order_by(lineages.c.id, runs.c.created.desc())
    )
    result: dict[str, Origin] = {}
    for row in await tx.execute(latest):
        plan, extracts = Plan.model_validate(row.plan), Survey.model_validate(row.survey).extracts()
        placements = Layout.model_validate(row.layout).placements
        result |= {
            asked[table]: Origin(
                stream=name, plan=plan, extract=extracts[number], placement=placements[number]
            )
            for table, lineage, number, name in found
            if lineage == row.id
        }
    return result


async def feeders(tx: Transaction, config_ids: Sequence[str]) -> list[Feeder]:
    """One statement, so that each position goes with its count."""
    applied = select(func.coalesce(func.sum(pieces.c.rows + pieces.c.skipped_rows), 0)).where(
        pieces.c.lineage_id == lineages.c.id, pieces.c.chunk == CHANGES
    )
    status = select(runs.c.status).where(runs.c.lineage_id == lineages.c.id, runs.c.status.in_(ACTIVE))
    order = func.coalesce(
        lineages.c.applied["position", "order"].as_string(), lineages.c.start["order"].as_string()
    )
    query = select(
        *lineages.c["id", "config_id"],
        status.scalar_subquery().label("status"),
        ((lineages.c.stage == Stage.COMPLETED) & lineages.c.attached).label("settled"),
        func.coalesce(lineages.c.survey["revision"].as_integer(), 0).label("revision"),
        func.coalesce(order.cast(BigInteger), 0).label("order"),
        applied.scalar_subquery().label("changes"),
    ).where(lineages.c.config_id.in_(config_ids), ~lineages.c.closed)
    return [Feeder.model_validate(row._asdict()) for row in await tx.execute(query.order_by(lineages.c.id))]
