"""The installation's metrics. They go by configuration and pipeline, so runs add no series."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, get_args

from sqlalchemy import Float, Row, case, func, select, true

from headrace.lanes.names import STREAM_BYTES
from headrace.messages.jobs import Sample
from headrace.messages.runs import ACTIVE, FLOWING, Role, Status, Step
from headrace.settings import Settings
from headrace.store import Transaction, services, totals
from headrace.store.scheduling import since
from headrace.store.schema import (
    configs,
    epochs,
    jobs,
    lineages,
    pieces,
    pipelines,
    readings,
    runs,
    samples,
    tasks,
)
from headrace.store.schema import totals as counted
from headrace.store.stats import lag_of
from headrace.telemetry import metrics
from headrace.telemetry.metrics import Metric, Point

Record = Row[*tuple[Any, ...]]

_SHOWN_FOR = timedelta(days=1)  # After the last run has ended.
_COUNTERS = {
    "rows_read": metrics.ROWS_READ,
    "rows_written": metrics.ROWS_WRITTEN,
    "bytes_written": metrics.BYTES_WRITTEN,
    "dropped_rows": metrics.ROWS_DROPPED,
    "late_rows": metrics.ROWS_LATE,
    "retries": metrics.RETRIES,
    "failures": metrics.FAILURES,
}

_IS_ACTIVE = runs.c.status.in_(ACTIVE)
_HOLDS_LOG = lineages.c.start.is_not(None) & ~lineages.c.closed
# The source keeps its log for a lineage even if all its runs have been deleted.
_OWNER = func.coalesce(totals.OWNER, case((_HOLDS_LOG, lineages.c.config_id)))
_BEGUN = func.coalesce(runs.c.created, lineages.c.created)
_NEWEST = (
    select(runs.c.id, lineages.c.id.label("lineage_id"), _OWNER.label("owner_id"))
    .outerjoin_from(lineages, runs, runs.c.lineage_id == lineages.c.id)
    .where(_IS_ACTIVE | (runs.c.ended > func.now() - _SHOWN_FOR) | _HOLDS_LOG)
    .add_columns(func.row_number().over(partition_by=_OWNER, order_by=_BEGUN.desc()).label("place"))
    .subquery()
)
_UNDER_WAY = totals.COMMITTED.where(pieces.c.run_id == runs.c.id, _IS_ACTIVE).correlate(runs).lateral()
_EPOCH = (
    select(epochs.c.created, epochs.c.finished)
    .where(epochs.c.lineage_id == lineages.c.id, epochs.c.finished.is_not(None))
    .order_by(epochs.c.epoch.desc())
    .limit(1)
    .lateral()
)
_CHECKPOINTED = func.coalesce(lineages.c.applied_at, _EPOCH.c.finished, jobs.c.started)
# One statement, so that a run that ends meanwhile counts neither twice nor not at all.
_OWNERS = (
    select(
        _NEWEST.c.owner_id,
        lineages.c.config_id,
        *runs.c["id", "status"],
        func.coalesce(configs.c.name, pipelines.c.name).label("name"),
        func.coalesce(configs.c.created, pipelines.c.created).label("created"),
        *(
            (func.coalesce(counted.c[name], 0) + _UNDER_WAY.c.get(name, 0)).label(name)  # type: ignore[call-overload]
            for name in totals.NAMES
        ),
        _HOLDS_LOG.label("holds_log"),
        *readings.c["lag_seconds", "retained_bytes"],
        since(readings.c.reported).label("reading_age"),
        case((runs.c.step.in_((Step.COPY, Step.FOLLOW)), readings.c.lane_bytes), else_=0).label("lane_bytes"),
        since(_CHECKPOINTED).label("checkpoint_age"),
        func.coalesce(
            lineages.c.checkpoint_seconds,
            func.extract("epoch", _EPOCH.c.finished - _EPOCH.c.created).cast(Float),
        ).label("checkpoint_seconds"),
        pipelines.c.checkpoint_interval_micros,
    )
    .join_from(_NEWEST, lineages, lineages.c.id == _NEWEST.c.lineage_id)
    .outerjoin(runs, runs.c.id == _NEWEST.c.id)
    .outerjoin(configs, configs.c.id == lineages.c.config_id)
    .outerjoin(jobs, jobs.c.run_id == runs.c.id)
    .outerjoin(pipelines, pipelines.c.id == jobs.c.pipeline_id)
    .outerjoin(counted, counted.c.owner_id == _NEWEST.c.owner_id)
    .outerjoin(readings, readings.c.run_id == runs.c.id)
    .outerjoin(_EPOCH, true())
    .join(_UNDER_WAY, true())
    .where(_NEWEST.c.place == 1, _NEWEST.c.owner_id.is_not(None))
)
_SAMPLE = (
    select(samples.c.nodes)
    .filter_by(run_id=tasks.c.run_id, task_id=tasks.c.id)
    .order_by(samples.c.taken.desc())
    .limit(1)
)
_TASKS = select(*tasks.c["run_id", "role", "step", "lanes", "worker"], _SAMPLE.label("nodes")).where(
    tasks.c.ended.is_(None)
)


async def measure(tx: Transaction, settings: Settings) -> list[Point]:
    alive, held = await services.alive(tx), (await tx.execute(_TASKS)).all()
    points = [Point(metrics.SERVICES, alive.get(role, 0), {"role": role}) for role in services.ROLES]
    for role in get_args(Role):
        claimed = [task.worker is not None for task in held if task.role == role]
        for state, count in {"running": claimed.count(True), "waiting": claimed.count(False)}.items():
            points.append(Point(metrics.TASKS, count, {"role": role, "state": state}))
    lanes = sum(len(task.lanes) for task in held if task.role == "writer" and task.step in FLOWING)
    points.append(Point(metrics.LANE_MEMORY, lanes * STREAM_BYTES))
    points.append(Point(metrics.LANE_MEMORY_LIMIT, settings.lane_memory_mb << 20))

    sampled: dict[str, list[Sample]] = {}
    for task in held:
        sampled.setdefault(task.run_id, []).extend(map(Sample.model_validate, (task.nodes or {}).values()))
    for owner in await tx.execute(_OWNERS):
        points += _of_owner(owner, sampled.get(owner.id, []))
    return points


def _of_owner(owner: Record, nodes: list[Sample]) -> Iterator[Point]:
    labels = {"kind": "stream" if owner.config_id else "pipeline", "id": owner.owner_id, "name": owner.name}
    if owner.status:
        yield Point(metrics.STATUS, 1, labels | {"status": owner.status})
    for name, metric in _COUNTERS.items():
        yield Point(metric, getattr(owner, name), labels, owner.created.timestamp())
    levels = _of_stream(owner) if owner.config_id else _of_pipeline(owner, nodes)
    levels[metrics.CHECKPOINT_DURATION] = owner.checkpoint_seconds
    if owner.status in ACTIVE or owner.holds_log:
        levels[metrics.CHECKPOINT_AGE] = owner.checkpoint_age
    yield from (Point(metric, value, labels) for metric, value in levels.items() if value is not None)


def _of_stream(run: Record) -> dict[Metric, float | None]:
    return {
        metrics.LAG: lag_of(run) if run.status in ACTIVE else None,
        metrics.RETAINED_LOG: (run.retained_bytes or 0) if run.holds_log else None,
        metrics.LANE_DEPTH: (run.lane_bytes or 0) if run.status == Status.RUNNING else None,
    }


def _of_pipeline(job: Record, nodes: list[Sample]) -> dict[Metric, float | None]:
    def known(name: str) -> list[float]:
        return [value for node in nodes if (value := getattr(node, name)) is not None]

    return {
        metrics.LAG: max(known("lag_seconds"), default=None),
        metrics.WATERMARK_DELAY: max(known("watermark_delay"), default=None),
        metrics.RETAINED_LOG: max(known("retained_bytes"), default=None),
        metrics.LANE_DEPTH: sum(known("lane_bytes")) if nodes else None,
        metrics.STATE: sum(known("state_bytes")) if nodes else None,
        metrics.CHECKPOINT_INTERVAL: job.checkpoint_interval_micros / 1e6,
    }
