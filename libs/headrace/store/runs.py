"""What users do to streams' runs: start, steer, reset and forget them."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, exists, func, insert, select, update

from headrace.messages.layout import Layout
from headrace.messages.plan import Plan, SourcePlan, TargetPlan
from headrace.messages.runs import ACTIVE, Status, Wanted
from headrace.store import Transaction, holding
from headrace.store.ids import new_id
from headrace.store.schema import lineages, runs, transitions
from headrace.telemetry import tracing

_START_LOCK = 0x4852_0010
_SUMMARY = select(runs.c.id, runs.c.config_id, runs.c.lineage_id, runs.c.status, runs.c.wanted).where(
    runs.c.config_id.is_not(None)
)


@dataclass(frozen=True)
class Run:
    id: str
    config_id: str
    lineage_id: str
    status: str
    wanted: str


@dataclass(frozen=True)
class Abandoned:
    """A lineage that was closed unfinished, and may have left its progress in the target."""

    lineage_id: str
    attempt: int
    target: TargetPlan


@dataclass(frozen=True)
class Followed:
    """An open CDC lineage that has come far enough to have a checkpoint, or a slot in its source."""

    config_id: str
    lineage_id: str
    attempt: int
    fingerprint: str
    source: SourcePlan
    owned: tuple[str, ...]


async def find(tx: Transaction, run_id: str, *, lock: bool = False) -> Run | None:
    query = _SUMMARY.where(runs.c.id == run_id)
    row = (await tx.execute(query.with_for_update(key_share=True) if lock else query)).first()
    return Run(*row) if row else None


async def latest(tx: Transaction, config_id: str | None = None) -> Run | None:
    query = _SUMMARY if config_id is None else _SUMMARY.where(runs.c.config_id == config_id)
    row = (await tx.execute(query.order_by(runs.c.created.desc()).limit(1))).first()
    return Run(*row) if row else None


async def was_reset(tx: Transaction, run: Run) -> bool:
    """Also true of a load that has finished."""
    return bool(await tx.scalar(select(lineages.c.closed).where(lineages.c.id == run.lineage_id)))


async def active(tx: Transaction, config_id: str | None = None) -> list[Run]:
    query = _SUMMARY.where(runs.c.status.in_(ACTIVE)).order_by(runs.c.created)
    if config_id is not None:
        query = query.where(runs.c.config_id == config_id)
    return [Run(*row) for row in await tx.execute(query)]


async def lock_starts(tx: Transaction) -> None:
    """Keep every gateway from starting a run until this transaction ends."""
    await tx.execute(select(func.pg_advisory_xact_lock(_START_LOCK)))


async def start(tx: Transaction, config_id: str, plan: Plan, fingerprint: str) -> str:
    """Add a READY run to the configuration's open lineage with that fingerprint, or to a new one."""
    same = select(lineages.c.id, lineages.c.layout.is_not(None)).where(
        _open(config_id), lineages.c.fingerprint == fingerprint
    )
    if found := (await tx.execute(same)).first():
        lineage_id, resumed = found
    else:
        lineage_id, resumed = new_id("lineage"), False
        target = plan.target.model_dump(mode="json")
        await tx.execute(
            insert(lineages).values(
                id=lineage_id, config_id=config_id, fingerprint=fingerprint, target=target
            )
        )
    run_id, document = new_id("stream"), plan.model_dump(mode="json")
    await tx.execute(
        insert(runs).values(
            id=run_id, config_id=config_id, lineage_id=lineage_id, plan=document, resumed=resumed
        )
    )
    await tx.execute(insert(transitions).values(run_id=run_id, status=Status.READY))
    return run_id


async def want(tx: Transaction, run_id: str, wanted: Wanted) -> None:
    await tx.execute(
        update(runs).where(runs.c.id == run_id).values(wanted=wanted, trace=tracing.traceparent())
    )


async def followed(tx: Transaction, config_id: str | None = None) -> list[Followed]:
    """Of one configuration, which has one at most, or of all."""
    owned = lineages.c.survey["sources", 0, "owned"].label("owned")
    query = select(*lineages.c["config_id", "id", "attempt", "fingerprint", "source"], owned).where(
        ~lineages.c.closed if config_id is None else _open(config_id),
        lineages.c.source.is_not(None),
        lineages.c.layout.is_not(None) | lineages.c.start.is_not(None),
    )
    return [
        Followed(
            row.config_id,
            row.id,
            row.attempt,
            row.fingerprint,
            SourcePlan.model_validate(row.source),
            tuple(row.owned or ()),
        )
        for row in await tx.execute(query)
    ]


async def close_lineage(tx: Transaction, config_id: str, *, unless: str = "") -> Abandoned | None:
    """Close the configuration's open lineage, `unless` it has that fingerprint."""
    closing = update(lineages).where(_open(config_id), lineages.c.fingerprint != unless).values(closed=True)
    laid_out = lineages.c.layout.is_not(None).label("laid_out")
    answer = closing.returning(lineages.c.id, lineages.c.attempt, lineages.c.target, laid_out)
    row = (await tx.execute(answer)).first()
    if row:
        await holding.keep_only(tx, row.id)
    await _prune_lineages(tx, config_id)
    if row is None or not row.laid_out:
        return None
    return Abandoned(row.id, row.attempt, TargetPlan.model_validate(row.target))


async def newest_layout(tx: Transaction, config_id: str) -> tuple[TargetPlan, Layout] | None:
    query = select(lineages.c.target, lineages.c.layout).where(
        lineages.c.config_id == config_id, lineages.c.layout.is_not(None)
    )
    row = (await tx.execute(query.order_by(lineages.c.created.desc()).limit(1))).first()
    return (TargetPlan.model_validate(row.target), Layout.model_validate(row.layout)) if row else None


async def forget(tx: Transaction, config_id: str, run_id: str | None = None) -> None:
    """Delete one ended run of the configuration, or all. An open lineage keeps its progress."""
    ended = delete(runs).where(runs.c.config_id == config_id, runs.c.status.not_in(ACTIVE))
    await tx.execute(ended if run_id is None else ended.where(runs.c.id == run_id))
    await _prune_lineages(tx, config_id)


async def _prune_lineages(tx: Transaction, config_id: str) -> None:
    unused = ~exists().where(runs.c.lineage_id == lineages.c.id)
    await tx.execute(delete(lineages).where(lineages.c.config_id == config_id, lineages.c.closed, unused))


def _open(config_id: str) -> ColumnElement[bool]:
    return (lineages.c.config_id == config_id) & ~lineages.c.closed
