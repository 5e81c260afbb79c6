"""The overview's figures. The database adds them up, so that their cost here does not grow with tables."""

from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, case, func, select, true
from sqlalchemy.dialects.postgresql import distinct_on

from headrace.messages.jobs import JobState
from headrace.messages.overview import ConfigSummary, LatestStream, PipelineSummary, Trouble
from headrace.messages.runs import Status
from headrace.store import Transaction, metrics
from headrace.store.logs import SEVERITY
from headrace.store.schema import (
    configs,
    connections,
    epochs,
    jobs,
    lineage_tables,
    logs,
    pieces,
    pipelines,
    readings,
    runs,
)
from headrace.store.stats import ELAPSED, READING_AGE, Record, lag_of


def _total(figure: ColumnElement[Any], *conditions: ColumnElement[bool]) -> ScalarSelect[Any]:
    return select(func.coalesce(figure, 0)).where(*conditions).correlate(runs).scalar_subquery()


_LAST_WARNING = (
    select(logs.c.body)
    .where(logs.c.run_id == runs.c.id, logs.c.severity >= SEVERITY["warn"])
    .order_by(logs.c.logged.desc(), logs.c.id.desc())
    .limit(1)
    .scalar_subquery()
    .label("warning")
)
_ITS_TABLES = (lineage_tables.c.lineage_id == runs.c.lineage_id) & ~lineage_tables.c.retired
_ITS_PIECES = (pieces.c.lineage_id == runs.c.lineage_id) & (
    pieces.c.table_number == lineage_tables.c.table_number
)
_LATEST = (
    select(runs.c.id)
    .where(runs.c.config_id.is_not(None))
    .ext(distinct_on(runs.c.config_id))
    .order_by(runs.c.config_id, runs.c.created.desc())
)
_STREAMS = (
    select(
        *runs.c["id", "config_id", "status", "error"],
        runs.c.step.label("phase"),
        ELAPSED.label("seconds"),
        readings.c.lag_seconds,
        READING_AGE.label("reading_age"),
        _total(func.sum(pieces.c.rows), pieces.c.run_id == runs.c.id).label("rows"),
        _total(func.count(), _ITS_TABLES).label("tables"),
        _total(func.sum(lineage_tables.c.chunks), _ITS_TABLES).label("chunks_planned"),
        _total(func.count(), _ITS_TABLES, _ITS_PIECES, pieces.c.complete).label("chunks_completed"),
        _LAST_WARNING,
    )
    .outerjoin(readings, readings.c.run_id == runs.c.id)
    .where(runs.c.id.in_(_LATEST.correlate(None)))
)
_JOB = select(jobs).where(jobs.c.pipeline_id == pipelines.c.id).order_by(jobs.c.id.desc()).limit(1).lateral()
_CHECKPOINTED = select(func.max(epochs.c.finished)).where(epochs.c.run_id == runs.c.id).scalar_subquery()
_PIPELINES = (
    select(
        *pipelines.c["id", "name"],
        *_JOB.c["run_id", "state"],
        *runs.c["status", "error"],
        case((_JOB.c.state == JobState.RUNNING, pipelines.c.graph)).label("graph"),
        func.extract("epoch", func.clock_timestamp() - _CHECKPOINTED).label("checkpoint_age"),
        _LAST_WARNING,
    )
    .select_from(pipelines.join(_JOB, true()).join(runs, runs.c.id == _JOB.c.run_id))
    .where(~pipelines.c.preview)
    .order_by(pipelines.c.created.desc())
)


async def of_configs(tx: Transaction) -> list[ConfigSummary]:
    """Newest first."""
    found = (await tx.execute(select(configs).order_by(configs.c.created.desc()))).all()
    names = {row.id: row.name for row in await tx.execute(select(*connections.c["id", "name"]))}
    streams = {run.config_id: _stream(run) for run in await tx.execute(_STREAMS)}
    return [
        ConfigSummary(
            id=config.id,
            name=config.name,
            mode="cdc" if config.body["mode"] == "cdc" else "load",
            sources=[names.get(each["connectionId"], "") for each in config.body["source"]["connections"]],
            target=names.get(config.body["target"]["id"], ""),
            stream=streams.get(config.id),
        )
        for config in found
    ]


async def of_pipelines(tx: Transaction) -> list[PipelineSummary]:
    """Newest first, without previews."""
    return [
        PipelineSummary(
            id=job.id,
            name=job.name,
            state=job.state,
            rows_per_second=await _rate(tx, job) if job.graph else None,
            checkpoint_age_seconds=job.checkpoint_age,
            last_error=_trouble(job),
        )
        for job in (await tx.execute(_PIPELINES)).all()
    ]


def _stream(run: Record) -> LatestStream:
    figures = {name: getattr(run, name, None) for name in LatestStream.model_fields}
    return LatestStream.model_validate(figures | {"lag_seconds": lag_of(run), "last_error": _trouble(run)})


async def _rate(tx: Transaction, job: Record) -> float | None:
    samples = await metrics.newest(tx, job.run_id)
    sources = [number for number, node in enumerate(job.graph["nodes"]) if not node.get("inputs")]
    sent = [sample.messages_sent for number in sources for sample in samples.get(number, ())]
    return sum(sent) if sent else None


def _trouble(run: Record) -> Trouble | None:
    if run.status == Status.FAILED and run.error:
        return Trouble(level="error", message=run.error, timestamp=None)
    return run.warning and Trouble.model_validate({name: run.warning[name] for name in Trouble.model_fields})
