"""A run's figures, added up from its pieces and its reader's newest report."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from sqlalchemy import ARRAY, BigInteger, Executable, Row, Text, any_, bindparam, case, func, select
from sqlalchemy.dialects.postgresql import insert

from headrace.messages.reports import ReadingReport
from headrace.messages.runs import ACTIVE, Stage, Status, Step
from headrace.messages.stats import (
    Bootstrap,
    Node,
    NodeStat,
    PendingTable,
    Reliability,
    SnapshotCopy,
    Stats,
    TableStats,
    retention_warning,
)
from headrace.store import Transaction
from headrace.store.schema import CHANGES, lineage_tables, lineages, pieces, progress_events, readings, runs

Record = Row[*tuple[Any, ...]]

NODE_IDS = {"source": "reader-1", "target": "writer-1"}

_COUNTS = ("rows", "bytes", "skipped_rows", "nulled_values", "zero_dates")
_TICKING = func.extract("epoch", func.clock_timestamp() - runs.c.clock_since)
ELAPSED = runs.c.elapsed_seconds + func.coalesce(_TICKING, 0)
READING_AGE = func.extract("epoch", func.clock_timestamp() - readings.c.reported)
_CURRENT = (readings.c.attempt == lineages.c.attempt) & (runs.c.status == Status.RUNNING)
FRESH_SECONDS = 3  # After that, a reader's silence counts as lag.
_AT_REST = (
    "This stream is not reading, and needs the source's log from its checkpoint on. That may fill the"
    " source's disk or be purged. Let the stream go on, or reset its configuration."
)
_RUNS = (
    select(
        *runs.c["id", "config_id", "lineage_id", "resumed", "status", "error", "step", "created"],
        ELAPSED.label("elapsed"),
        runs.c.plan["reporting_interval"].as_integer().label("reporting_interval"),
        runs.c.plan["structure_only"].as_boolean().label("structure_only"),
        lineages.c.attempt,
        runs.c.plan["sources"][0]["log"].label("log"),
        *lineages.c["engine", "start", "stage", "applied", "applied_at", "closed", "completed", "requests"],
        case((_CURRENT, readings.c.rows)).label("rows_read"),
        case((_CURRENT, readings.c.bytes)).label("bytes_read"),
        *readings.c["lag_seconds", "retained_bytes"],
        READING_AGE.label("reading_age"),
        *progress_events.c["source_bytes", "target_bytes"],
    )
    .join_from(runs, lineages, runs.c.lineage_id == lineages.c.id)
    .outerjoin(readings, readings.c.run_id == runs.c.id)
    .outerjoin(progress_events, progress_events.c.run_id == runs.c.id)
    .where(runs.c.config_id.is_not(None))
    .order_by(runs.c.created.desc())
)
_RUN = _RUNS.where(runs.c.id == bindparam("run"))
_THEIRS = any_(bindparam("lineages", type_=ARRAY(Text)))
_GROUPS = pieces.c["lineage_id", "table_number", "run_id", "attempt"]
_TOTALS = (
    select(
        *_GROUPS,
        func.count().filter(pieces.c.complete).label("chunks"),
        func.coalesce(func.sum(pieces.c.rows).filter(pieces.c.chunk == CHANGES), 0)
        .cast(BigInteger)
        .label("changes"),
        *(func.sum(pieces.c[name]).cast(BigInteger).label(name) for name in _COUNTS),
    )
    .where(pieces.c.lineage_id == _THEIRS)
    .group_by(*_GROUPS)
)
_TABLES = (
    select(lineage_tables)
    .where(lineage_tables.c.lineage_id == _THEIRS, ~lineage_tables.c.retired)
    .order_by(lineage_tables.c.table_number)
)


async def of_run(tx: Transaction, run_id: str) -> Stats | None:
    found = (await tx.execute(_RUN, {"run": run_id})).all()
    return (await _with_progress(tx, found))[0] if found else None


async def of_runs(
    tx: Transaction, *, config_id: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Stats]:
    """Newest first."""
    query = _RUNS if config_id is None else _RUNS.where(runs.c.config_id == config_id)
    return await _with_progress(tx, (await tx.execute(query.limit(limit).offset(offset))).all())


async def tables_written(tx: Transaction, run_id: str) -> set[int]:
    """The numbers of the tables of which this run has committed a piece."""
    return set(await tx.scalars(select(pieces.c.table_number).where(pieces.c.run_id == run_id).distinct()))


async def save_reading(tx: Transaction, report: ReadingReport) -> None:
    """Keep the report unless its run is forgotten, or a later one has overtaken it."""
    await tx.execute(
        _saving_a_reading(), {f"new_{name}": value for name, value in report.model_dump().items()}
    )


@cache
def _saving_a_reading() -> Executable:
    names = ("run_id", "attempt", "rows", "bytes", "lag_seconds", "retained_bytes", "lane_bytes")
    run_id, *told = (bindparam(f"new_{name}", type_=readings.c[name].type) for name in names)
    values = select(runs.c.id, *told, func.clock_timestamp()).where(runs.c.id == run_id)
    row = insert(readings).from_select(
        [*names, "reported"], values.with_for_update(read=True, key_share=True)
    )
    new = row.excluded
    later = (readings.c.attempt < new.attempt) | (
        (readings.c.attempt == new.attempt) & (readings.c.bytes <= new.bytes)
    )
    changes = {name: new[name] for name in (*names[1:], "reported")}
    return row.on_conflict_do_update(index_elements=["run_id"], set_=changes, where=later)


async def _with_progress(tx: Transaction, found: Sequence[Record]) -> list[Stats]:
    # Read after the runs, so that an ended run is never shown without its last pieces.
    theirs = {"lineages": list({run.lineage_id for run in found})}
    done, tables = defaultdict(list), defaultdict(list)
    for total in await tx.execute(_TOTALS, theirs):
        done[total.lineage_id].append(total)
    for table in await tx.execute(_TABLES, theirs):
        tables[table.lineage_id].append(table)
    return [_stats(run, tables[run.lineage_id], done[run.lineage_id]) for run in found]


def _stats(run: Record, tables: list[Record], done: list[Record]) -> Stats:
    own = [total for total in done if total.run_id == run.id]
    current = [total for total in own if total.attempt == run.attempt]
    # A report may be older than the newest commit, and then nothing is known to be on its way.
    ahead = defaultdict(int, {int(number): rows for number, rows in (run.rows_read or {}).items()})
    for total in current:
        ahead[total.table_number] = max(0, ahead[total.table_number] - total.rows - total.skipped_rows)
    bytes_ahead = max(0, (run.bytes_read or 0) - _sum(current, "bytes"))

    by_table = defaultdict(list)
    for total in done:
        by_table[total.table_number].append(total)
    figures = [
        _table(run, table, by_table[table.table_number], ahead[table.table_number]) for table in tables
    ]

    rows, skipped, size = _sum(own, "rows"), _sum(own, "skipped_rows"), _sum(own, "bytes")
    source = _node(run, "source", rows + skipped + sum(ahead.values()), 0, size + bytes_ahead)
    return Stats(
        config_id=run.config_id,
        stream_id=run.id,
        status=run.status,
        phase=run.step,
        resumed=run.resumed,
        error=run.error if run.status == Status.FAILED else None,
        nodes=(source, _node(run, "target", rows, skipped, size)),
        snapshot_copy=_snapshot_copy(run, [f for f, t in zip(figures, tables, strict=True) if t.chunked]),
        bootstrap=_bootstrap(run) if run.log and run.log["snapshot"] and run.engine else None,
        reliability=_reliability(run) if run.log else None,
        tables=tuple(figures),
        pending_tables=tuple(PendingTable(name=r["table"], action=r["action"]) for r in run.requests)
        if run.requests and not run.closed
        else None,
    )


def _table(run: Record, table: Record, done: list[Record], rows_ahead: int) -> TableStats:
    names = ("chunks_completed", "changes", *_COUNTS)
    columns = list(zip(*done, strict=True))[len(_GROUPS) :] or [()] * len(names)
    counts: dict[str, Any] = dict(zip(names, map(sum, columns), strict=True))
    counts["rows"] -= counts["changes"]
    return TableStats(
        name=table.label,
        target=table.target,
        rows_read=counts["rows"] + counts["skipped_rows"] + rows_ahead,
        estimated_rows=table.estimated_rows,
        chunks_planned=table.chunks,
        state=_state(run, table) if run.log else None,
        **counts,
    )


def _state(run: Record, table: Record) -> Literal["copying", "catching_up", "following"]:
    if table.table_number < run.completed:
        return "following"
    return "copying" if run.stage == Stage.COPYING else "catching_up"


def _node(run: Record, end: Literal["source", "target"], rows: int, skipped: int, size: int) -> Node:
    elapsed = float(run.elapsed)
    stat = NodeStat(
        counter=rows,
        failed_counter=skipped,
        sum_data_size=size,
        prev_data_size=getattr(run, f"{end}_bytes") or 0,
        avg_rate=round(size / elapsed) if elapsed > 0 else 0,
        start=run.created,
        duration=round(elapsed * 1e9),
        reporting_interval=run.reporting_interval,
        status=run.status,
    )
    return Node(id=NODE_IDS[end], type=end, stat=stat)


def _snapshot_copy(run: Record, tables: list[TableStats]) -> SnapshotCopy | None:
    if not tables or run.structure_only:
        return None
    status: Literal["pending", "copying", "completed", "failed"]
    if all(table.complete for table in tables):
        status = "completed"
    elif run.status == Status.FAILED:
        status = "failed"
    elif run.step == Step.COPY or any(table.chunks_completed or table.rows for table in tables):
        status = "copying"
    else:
        status = "pending"
    return SnapshotCopy(
        status=status,
        mode="cdc_bootstrap" if run.log else "load",
        tables_planned=len(tables),
        tables_completed=sum(table.complete for table in tables),
        chunks_planned=sum(table.chunks_planned for table in tables),
        chunks_completed=sum(table.chunks_completed for table in tables),
    )


def _bootstrap(run: Record) -> Bootstrap:
    phase = "catching_up" if run.stage == Stage.PASSED else run.stage
    if run.status == Status.FAILED and run.stage != Stage.COMPLETED:
        phase = "failed"
    elif not run.start:
        phase = "pending"
    return Bootstrap(engine=run.engine, phase=phase, handoff_position=run.start and run.start["text"])


def lag_of(run: Record) -> float | None:
    lag: float | None = run.lag_seconds
    if lag is not None and run.status in ACTIVE and run.reading_age > FRESH_SECONDS:
        lag += float(run.reading_age)
    return lag and round(lag, 3)


def _reliability(run: Record) -> Reliability:
    position = run.applied["position"] if run.applied else run.start
    rests = run.start and not run.closed and run.status not in (Status.READY, Status.RUNNING)
    return Reliability(
        checkpoint=position and position["text"],
        checkpoint_at=run.applied_at,
        resumed=run.resumed,
        lag_seconds=lag_of(run),
        retained_log_bytes=run.retained_bytes,
        warning=_AT_REST if rests else retention_warning(run.retained_bytes),
    )


def _sum(totals: list[Record], name: str) -> int:
    return sum(getattr(total, name) for total in totals)
