"""The store's tables. A change here needs a migration."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    func,
    text,
)

from headrace.telemetry.tracing import traceparent

# A schema of our own, so that the store can share a database. Documents are `json`: `jsonb` refuses NUL.
metadata = MetaData(schema="headrace")


def _created() -> Column[datetime]:
    return Column("created", DateTime(timezone=True), nullable=False, server_default=func.clock_timestamp())


def _serial() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _count(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _part_of(name: str, parent: str, **options: Any) -> Column[str]:
    return Column(name, Text, ForeignKey(f"headrace.{parent}.id", ondelete="CASCADE"), **options)


connections = Table(
    "connections",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("body", JSON, nullable=False),
    Column("secrets", LargeBinary, nullable=False),
    _part_of("pipeline_id", "pipelines", index=True),  # Set if it was taken out of that pipeline's SQL.
    _created(),
)

configs = Table(
    "configs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("body", JSON, nullable=False),
    _created(),
)

config_connections = Table(
    "config_connections",
    metadata,
    _part_of("config_id", "configs", primary_key=True),
    Column("connection_id", Text, ForeignKey("headrace.connections.id"), primary_key=True, index=True),
)

lineages = Table(
    "lineages",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("config_id", "configs", index=True),  # One of these two is set.
    _part_of("pipeline_id", "pipelines", index=True),
    Column("fingerprint", Text, nullable=False),  # Of what is read and where it goes.
    Column("target", JSON(none_as_null=True)),  # The TargetPlan: where progress lies once the runs are gone.
    Column("source", JSON(none_as_null=True)),  # In CDC, the SourcePlan: where our slot lies.
    Column("closed", Boolean, nullable=False, server_default=false()),  # No later run continues it.
    Column("attempt", Integer, nullable=False, server_default="0"),
    Column("survey", JSON(none_as_null=True)),
    Column("layout", JSON(none_as_null=True)),
    Column("routes", JSON(none_as_null=True)),
    Column("engine", Text),  # Of the source. It and the next six are for CDC.
    Column("start", JSON(none_as_null=True)),  # The Position from which the source keeps its log.
    Column("attached", Boolean, nullable=False, server_default=false()),  # For the survey as it is now.
    Column("stage", Text, nullable=False, server_default="copying"),
    _count("completed"),  # How many tables, from the first, have been handed over to the log.
    Column("applied", JSON(none_as_null=True)),  # The last Applied.
    Column("applied_at", DateTime(timezone=True)),
    Column("checkpoint_seconds", Float),  # How long a recent one took, in a stream.
    Column("requests", JSON(none_as_null=True)),  # Each Request that the survey lacks, oldest first.
    _created(),
)

# The survey and the layout in brief, so that stats need not open either.
lineage_tables = Table(
    "lineage_tables",
    metadata,
    _part_of("lineage_id", "lineages", primary_key=True),
    Column("table_number", Integer, primary_key=True),
    Column("label", Text, nullable=False),
    Column("target", Text),  # Its name in the target, once laid out.
    Column("target_identity", Text, index=True),  # No two active runs may share one.
    Column("chunked", Boolean, nullable=False),
    Column("retired", Boolean, nullable=False, server_default=false()),
    _count("chunks"),
    _count("estimated_rows"),
)

CHANGES = -1  # The chunk of the piece that adds up what an attempt has applied from the log.

pieces = Table(
    "pieces",
    metadata,
    _part_of("lineage_id", "lineages", primary_key=True),
    Column("table_number", Integer, primary_key=True),
    Column("chunk", Integer, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),  # Progress outlives a forgotten run.
    Column("complete", Boolean, nullable=False),
    Column("rest", JSON(none_as_null=True)),
    Column("moment", JSON(none_as_null=True)),
    _count("rows"),
    _count("bytes"),
    _count("skipped_rows"),
    _count("nulled_values"),
    _count("zero_dates"),
    Index("ix_pieces_changes", "lineage_id", "table_number", "run_id", postgresql_where=text("chunk = -1")),
)

# Written before their chunk commits. A reject counts only if a piece has its table, chunk and attempt,
# and, if it is a change, once the lineage has applied its serial.
rejects = Table(
    "rejects",
    metadata,
    _serial(),
    _part_of("lineage_id", "lineages", nullable=False, index=True),
    Column("table_number", Integer, nullable=False),
    Column("chunk", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    _count("serial"),
    Column("body", JSON, nullable=False),
    _created(),
    Index("ix_rejects_created", "created"),
)

# Stretches of a log, as a lane would carry them, that wait for their tables' copy.
held_changes = Table(
    "held_changes",
    metadata,
    _part_of("lineage_id", "lineages", primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("frame", LargeBinary, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    _serial(),
    _part_of("lineage_id", "lineages", nullable=False, index=True),
    Column("node", Integer, nullable=False),  # Of a pipeline's graph. 0 in a stream.
    _count("epoch"),  # In a pipeline, it counts once this checkpoint is complete.
    Column("body", JSON, nullable=False),
)

notes = Table(
    "notes",
    metadata,
    _serial(),
    _part_of("lineage_id", "lineages", nullable=False),
    Column("digest", Text, nullable=False),
    Column("body", JSON, nullable=False),
    Index("ix_notes_once", "lineage_id", "digest", unique=True),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _part_of("config_id", "configs", index=True),  # NULL for a pipeline's job.
    _part_of("lineage_id", "lineages", nullable=False, index=True),
    Column("plan", JSON, nullable=False),
    Column("resumed", Boolean, nullable=False, server_default=false()),  # It continues an earlier run.
    Column("caught_up", Boolean, nullable=False, server_default=false()),  # Where the plan waits for that.
    Column("wanted", Text, nullable=False, server_default="run"),  # The one column that the gateway changes.
    Column("status", Text, nullable=False, server_default="READY"),
    Column("error", Text),
    Column("step", Text),  # NULL between attempts.
    Column("step_since", DateTime(timezone=True)),
    Column("draining_since", DateTime(timezone=True)),
    Column("outcome", Text),  # The status that follows the release step; NULL to try again.
    _count("failures"),  # Those that count against the run's retries.
    _count("setbacks"),  # All failures since the last progress; sets the back-off.
    Column("trace", Text, default=traceparent),  # Of the request that started it, or last steered it.
    Column("not_before", DateTime(timezone=True)),
    Column("elapsed_seconds", Float, nullable=False, server_default="0"),  # Up to `clock_since`.
    Column("clock_since", DateTime(timezone=True), server_default=func.clock_timestamp()),  # NULL if halted.
    _created(),
    Column("ended", DateTime(timezone=True)),
    Index("ix_runs_ended", "ended"),
    Index("ix_runs_active", "created", postgresql_where=text("status IN ('READY', 'RUNNING', 'PAUSED')")),
)

# The tasks of each run's present step. A task whose row is gone has lost its lease.
tasks = Table(
    "tasks",
    metadata,
    _serial(),
    _part_of("run_id", "runs", nullable=False, index=True),
    Column("lineage_id", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("step", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("lanes", JSON, nullable=False),
    Column("worker", Text),
    Column("lease_until", DateTime(timezone=True)),
    Column("leaving", Boolean, nullable=False, server_default=false()),  # Its worker is shutting down.
    Column("trace", Text),
    Column("orders", JSON, nullable=False, server_default="{}"),
    Column("ended", DateTime(timezone=True)),
    Column("error", Text),
    Column("retry", Text),
    _count("index"),
    Column("phase", Text),  # These two are for pipelines.
    Column("node", Integer),  # Where it failed.
)

# Every service process renews its row while it lives.
services = Table(
    "services",
    metadata,
    Column("id", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("alive_until", DateTime(timezone=True), nullable=False),
)

# Written with each change of a run's status, and deleted by the stats service once published.
transitions = Table(
    "transitions",
    metadata,
    _serial(),
    _part_of("run_id", "runs", nullable=False),
    Column("status", Text, nullable=False),  # Of a job, its state.
    Column("error", Text),
    _created(),
)

# The newest ReadingReport of each run.
readings = Table(
    "readings",
    metadata,
    _part_of("run_id", "runs", primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("rows", JSON, nullable=False),
    _count("bytes"),
    Column("lag_seconds", Float),
    Column("retained_bytes", BigInteger),
    _count("lane_bytes"),
    Column("reported", DateTime(timezone=True), nullable=False),
)

logs = Table(
    "logs",
    metadata,
    _serial(),
    _part_of("run_id", "runs", nullable=False),
    Column("key", Text, nullable=False),  # The same for an entry that is delivered or worked out again.
    Column("logged", DateTime(timezone=True), nullable=False),
    Column("severity", Integer, nullable=False),
    Column("body", JSON, nullable=False),
    Column("published", Boolean, nullable=False, server_default=false()),
    Index("ix_logs_once", "run_id", "key", unique=True),
    Index("ix_logs_logged", "logged"),
    Index("ix_logs_unpublished", "run_id", postgresql_where=text("NOT published")),
)

# What each run's newest public progress event said.
progress_events = Table(
    "progress_events",
    metadata,
    _part_of("run_id", "runs", primary_key=True),
    Column("published", DateTime(timezone=True), nullable=False),
    _count("source_bytes"),
    _count("target_bytes"),
)

pipelines = Table(
    "pipelines",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("query", Text, nullable=False),  # With its secrets masked.
    Column("graph", JSON, nullable=False),
    Column("parallelism", Integer, nullable=False),
    Column("checkpoint_interval_micros", BigInteger, nullable=False),
    Column("preview", Boolean, nullable=False),
    _created(),
)

pipeline_connections = Table(
    "pipeline_connections",
    metadata,
    _part_of("pipeline_id", "pipelines", primary_key=True),
    _part_of("connection_id", "connections", primary_key=True, index=True),
)

connection_tables = Table(
    "connection_tables",
    metadata,
    Column("id", Text, primary_key=True),
    Column("number", BigInteger, Identity(), nullable=False, unique=True),
    Column("name", Text, nullable=False, unique=True),
    Column("connection_id", Text, ForeignKey("headrace.connections.id"), index=True),
    Column("body", JSON, nullable=False),  # As it is shown.
    Column("endpoint", JSON, nullable=False),
    Column("secrets", LargeBinary),
    _created(),
)

consumers = Table(
    "consumers",
    metadata,
    _part_of("pipeline_id", "pipelines", primary_key=True),
    _part_of("table_id", "connection_tables", primary_key=True, index=True),
)

# What a pipeline's run has beyond a stream's.
jobs = Table(
    "jobs",
    metadata,
    _serial(),
    _part_of("run_id", "runs", nullable=False, unique=True),
    _part_of("pipeline_id", "pipelines", nullable=False, index=True),
    Column("number", Integer, nullable=False),  # Counts the pipeline's starts, recoveries and rescalings.
    Column("stop", Text, nullable=False, server_default="none"),  # The gateway changes these two.
    Column("restarting", Boolean, nullable=False, server_default=false()),  # It stops for a newer job.
    Column("state", Text, nullable=False, server_default="Created"),
    Column("subtasks", Integer, nullable=False),
    Column("started", DateTime(timezone=True)),
    Column("running_since", DateTime(timezone=True)),  # Of the present attempt.
    Column("finished", DateTime(timezone=True)),
    _count("dropped_rows"),
    _count("late_rows"),
)

# A pipeline's checkpoints. Only the newest can be unfinished.
epochs = Table(
    "epochs",
    metadata,
    _part_of("lineage_id", "lineages", primary_key=True),
    Column("epoch", BigInteger, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    _created(),
    Column("finished", DateTime(timezone=True)),
)

epoch_subtasks = Table(
    "epoch_subtasks",
    metadata,
    _part_of("lineage_id", "lineages", primary_key=True),
    Column("epoch", BigInteger, primary_key=True),
    Column("node", Integer, primary_key=True),
    Column("index", Integer, primary_key=True),
    Column("watermark", BigInteger, nullable=False),
    Column("spans", JSON, nullable=False),
    _count("bytes"),
    _count("dropped_rows"),  # These five since the checkpoint before.
    _count("late_rows"),
    _count("rows_read"),
    _count("rows_written"),
    _count("bytes_written"),
)

# Operators' state and sources' positions. A part replaces the older ones of its name as its epoch finishes.
state_parts = Table(
    "state_parts",
    metadata,
    _part_of("lineage_id", "lineages", primary_key=True),
    Column("node", Integer, primary_key=True),
    Column("key_group", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("epoch", BigInteger, primary_key=True),
    Column("data", LargeBinary),  # NULL if the part is gone.
    Index("ix_state_parts_epoch", "lineage_id", "epoch"),
)

# The MetricsReports of the last minutes.
samples = Table(
    "samples",
    metadata,
    _part_of("run_id", "runs", primary_key=True),
    Column("taken", DateTime(timezone=True), primary_key=True),
    Column("task_id", BigInteger, primary_key=True),
    Column("index", Integer, nullable=False),
    Column("nodes", JSON, nullable=False),
)

# What preview sinks were given.
outputs = Table(
    "outputs",
    metadata,
    _serial(),
    _part_of("run_id", "runs", nullable=False, index=True),
    Column("node", Integer, nullable=False),
    Column("column_names", JSON, nullable=False),
    Column("data", JSON, nullable=False),
    _count("rows"),
    _created(),
)

# What a node keeps here until it has handed it on.
spool = Table(
    "spool",
    metadata,
    _serial(),
    _part_of("lineage_id", "lineages", nullable=False),
    Column("node", Integer, nullable=False),
    Column("subtask", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("ix_spool_owner", "lineage_id", "node", "subtask", "id"),
)

# What a node's tasks have settled among themselves, outside checkpoints.
agreements = Table(
    "agreements",
    metadata,
    _part_of("lineage_id", "lineages", primary_key=True),
    Column("node", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("turn", Integer, nullable=False),
    Column("body", JSON, nullable=False),
)

# What a verification's run has beyond a stream's. Its lineage is closed from the start.
verifications = Table(
    "verifications",
    metadata,
    _part_of("run_id", "runs", primary_key=True),
    Column("repair", Boolean, nullable=False),
    Column("report", JSON, nullable=False),
)

# Only the scheduler adds to these. A foreign key would lock the owner after its run, and deadlock.
totals = Table(
    "totals",
    metadata,
    Column("owner_id", Text, primary_key=True),  # A configuration or a pipeline.
    *map(_count, ("rows_read", "rows_written", "bytes_written", "dropped_rows", "late_rows")),
    *map(_count, ("retries", "failures")),
)
