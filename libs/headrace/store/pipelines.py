"""What users do to pipelines. A pipeline has one lineage, and at least one job."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from sqlalchemy import delete, exists, func, insert, select, true, tuple_, update

from headrace.messages.connections import Connection
from headrace.messages.graph import Graph, Read, Write
from headrace.messages.jobs import TERMINAL, JobState, PipelinePlan, StopMode
from headrace.messages.placement import place
from headrace.settings import Settings
from headrace.store import Transaction, connections, totals
from headrace.store.ids import new_id
from headrace.store.schema import (
    consumers,
    jobs,
    lineages,
    pipeline_connections,
    pipelines,
    runs,
    transitions,
)
from headrace.tables import Model
from headrace.telemetry import tracing

_PREVIEWS_KEPT = timedelta(days=1)
_PREVIEWS_LOCK = 0x4852_0040
_NEWEST = (
    select(jobs.c.stop, jobs.c.state)
    .where(jobs.c.pipeline_id == pipelines.c.id)
    .order_by(jobs.c.id.desc())
    .limit(1)
    .lateral()
)
_PIPELINES = select(pipelines, _NEWEST).join_from(pipelines, _NEWEST, true())


class Pipeline(Model):
    id: str
    name: str
    query: str
    graph: Graph
    parallelism: int
    checkpoint_interval_micros: int
    preview: bool
    created: datetime
    stop: StopMode  # These two are those of its newest job.
    state: JobState

    @property
    def plan(self) -> PipelinePlan:
        return PipelinePlan(graph=self.graph, parallelism=self.parallelism, preview=self.preview)


async def find(tx: Transaction, pipeline_id: str, *, lock: bool = False) -> Pipeline | None:
    """With `lock`, neither a user nor the scheduler changes it or its jobs until the transaction ends."""
    if lock:
        await tx.execute(select(pipelines.c.id).filter_by(id=pipeline_id).with_for_update(key_share=True))
    row = (await tx.execute(_PIPELINES.where(pipelines.c.id == pipeline_id))).first()
    return Pipeline.model_validate(row._asdict()) if row else None


async def listed(tx: Transaction, limit: int, after: Pipeline | None = None) -> list[Pipeline]:
    """Newest first, without previews."""
    query = _PIPELINES.where(~pipelines.c.preview).order_by(pipelines.c.created.desc(), pipelines.c.id.desc())
    if after:
        query = query.where(tuple_(pipelines.c.created, pipelines.c.id) < (after.created, after.id))
    return [Pipeline.model_validate(row._asdict()) for row in await tx.execute(query.limit(limit))]


async def plan_of(tx: Transaction, run_id: str) -> PipelinePlan:
    return PipelinePlan.model_validate(await tx.scalar(select(runs.c.plan).filter_by(id=run_id)))


async def lineage_of(tx: Transaction, pipeline_id: str) -> tuple[str, int]:
    """Its ID, and its last attempt."""
    row = (await tx.execute(select(*lineages.c["id", "attempt"]).filter_by(pipeline_id=pipeline_id))).one()
    return row.id, row.attempt


async def using(tx: Transaction, connection_id: str) -> list[str]:
    """The names of the pipelines, other than previews, that need the connection."""
    users = select(pipelines.c.name).join(pipeline_connections).filter_by(connection_id=connection_id)
    return list(await tx.scalars(users.where(~pipelines.c.preview).order_by(pipelines.c.created)))


async def create(
    tx: Transaction,
    settings: Settings,
    *,
    name: str,
    query: str,
    graph: Graph,
    parallelism: int = 1,
    checkpoint_interval_micros: int = 30_000_000,
    preview: bool = False,
    table_ids: Collection[str] = (),
    hidden: Mapping[str, Connection] | None = None,
) -> Pipeline:
    """Add it with its first job. `hidden` are the connections in its SQL, by the IDs that the graph uses."""
    pipeline_id = new_id("pl")
    await tx.execute(
        insert(pipelines).values(
            id=pipeline_id,
            name=name,
            query=query,
            graph=graph.model_dump(mode="json"),
            parallelism=parallelism,
            checkpoint_interval_micros=checkpoint_interval_micros,
            preview=preview,
        )
    )
    for connection_id, connection in (hidden or {}).items():
        await connections.add_hidden(tx, connection_id, connection, pipeline_id, settings)
    used = {node.work.endpoint.connection_id for node in graph.nodes if isinstance(node.work, Read | Write)}
    for each in filter(None, used):
        await tx.execute(insert(pipeline_connections).values(pipeline_id=pipeline_id, connection_id=each))
    for each in set(() if preview else table_ids):
        await tx.execute(insert(consumers).values(pipeline_id=pipeline_id, table_id=each))
    await tx.execute(insert(lineages).values(id=new_id("lineage"), pipeline_id=pipeline_id, fingerprint=""))
    await _add_job(tx, pipeline_id, PipelinePlan(graph=graph, parallelism=parallelism, preview=preview))
    return await _again(tx, pipeline_id)


async def patch(
    tx: Transaction,
    locked: Pipeline,
    *,
    parallelism: int | None = None,
    checkpoint_interval_micros: int | None = None,
    stop: StopMode | None = None,
) -> Pipeline:
    """Change what is given. The stop mode `none` gives a new job to one that has stopped, or is about to."""
    changes = {
        "parallelism": parallelism or locked.parallelism,
        "checkpoint_interval_micros": checkpoint_interval_micros or locked.checkpoint_interval_micros,
    }
    await tx.execute(update(pipelines).filter_by(id=locked.id).values(changes))
    unfinished = select(jobs.c.run_id).filter_by(pipeline_id=locked.id, finished=None)
    await tx.execute(update(runs).where(runs.c.id.in_(unfinished)).values(trace=tracing.traceparent()))
    halts = locked.state in TERMINAL or locked.stop != "none"
    if stop == "none" and halts and locked.state is not JobState.FINISHED:
        await _add_job(tx, locked.id, locked.plan.but(parallelism=changes["parallelism"]))
    elif stop:
        newest = jobs.c.id == select(func.max(jobs.c.id)).filter_by(pipeline_id=locked.id).scalar_subquery()
        # An older job that is still on its way out is only ever hurried.
        older = jobs.c.finished.is_(None) & (jobs.c.pipeline_id == locked.id)
        hurries = stop in ("immediate", "force")
        await tx.execute(update(jobs).where(newest | older if hurries else newest).values(stop=stop))
    return await _again(tx, locked.id)


async def restart(tx: Transaction, locked: Pipeline, *, force: bool) -> Pipeline:
    """Add a job, which begins once the older ones have stopped."""
    active = update(jobs).filter_by(pipeline_id=locked.id, finished=None).values(restarting=True)
    await tx.execute(
        active.values(stop="force") if force else active.filter_by(stop="none").values(stop="checkpoint")
    )
    await _add_job(tx, locked.id, locked.plan)
    return await _again(tx, locked.id)


async def is_active(tx: Transaction, pipeline_id: str) -> bool:
    return bool(
        await tx.scalar(select(select(jobs).filter_by(pipeline_id=pipeline_id, finished=None).exists()))
    )


async def running_previews(tx: Transaction) -> int:
    """Those that nobody has stopped. No other transaction counts them until this one ends."""
    await tx.execute(select(func.pg_advisory_xact_lock(_PREVIEWS_LOCK)))
    running = select(func.count()).join_from(pipelines, jobs).filter_by(finished=None, stop="none")
    return (await tx.execute(running.where(pipelines.c.preview))).scalar_one()


async def remove(tx: Transaction, pipeline_id: str) -> None:
    """Its jobs, checkpoints and hidden connections go with it."""
    await tx.execute(delete(pipelines).filter_by(id=pipeline_id))
    await totals.remove(tx, pipeline_id)


async def prune(tx: Transaction) -> None:
    """Nobody lists previews, so nobody would delete them."""
    lately = jobs.c.finished.is_(None) | (jobs.c.finished > func.now() - _PREVIEWS_KEPT)
    wanted = exists().where(jobs.c.pipeline_id == pipelines.c.id, lately)
    await tx.execute(delete(pipelines).where(pipelines.c.preview, ~wanted))


async def _again(tx: Transaction, pipeline_id: str) -> Pipeline:
    found = await find(tx, pipeline_id)
    assert found
    return found


async def _add_job(tx: Transaction, pipeline_id: str, plan: PipelinePlan) -> None:
    run_id = new_id("job")
    lineage_id = select(lineages.c.id).filter_by(pipeline_id=pipeline_id).scalar_subquery()
    number = select(func.coalesce(func.max(jobs.c.number), 0) + 1).filter_by(pipeline_id=pipeline_id)
    await tx.execute(insert(runs).values(id=run_id, lineage_id=lineage_id, plan=plan.model_dump(mode="json")))
    await tx.execute(
        insert(jobs).values(
            run_id=run_id,
            pipeline_id=pipeline_id,
            number=number.scalar_subquery(),
            subtasks=sum(place(plan.graph, plan.parallelism).widths),
        )
    )
    await tx.execute(insert(transitions).values(run_id=run_id, status=JobState.CREATED))
