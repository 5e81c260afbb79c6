"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "configs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column(
            "created", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_table(
        "connections",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("secrets", sa.LargeBinary(), nullable=False),
        sa.Column(
            "created", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_table(
        "services",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("alive_until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_table(
        "config_connections",
        sa.Column("config_id", sa.Text(), nullable=False),
        sa.Column("connection_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["config_id"], ["headrace.configs.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(
            ["connection_id"],
            ["headrace.connections.id"],
        ),
        sa.PrimaryKeyConstraint("config_id", "connection_id"),
        schema="headrace",
    )
    op.create_index(
        op.f("ix_headrace_config_connections_connection_id"),
        "config_connections",
        ["connection_id"],
        unique=False,
        schema="headrace",
    )
    op.create_table(
        "lineages",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("config_id", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("target", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("source", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("closed", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("attempt", sa.Integer(), server_default="0", nullable=False),
        sa.Column("survey", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("layout", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("routes", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("engine", sa.Text(), nullable=True),
        sa.Column("start", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("attached", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("stage", sa.Text(), server_default="copying", nullable=False),
        sa.Column("completed", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("applied", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("applied_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column(
            "created", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.ForeignKeyConstraint(["config_id"], ["headrace.configs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_index(
        op.f("ix_headrace_lineages_config_id"), "lineages", ["config_id"], unique=False, schema="headrace"
    )
    op.create_table(
        "lineage_tables",
        sa.Column("lineage_id", sa.Text(), nullable=False),
        sa.Column("table_number", sa.Integer(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("target", sa.Text(), nullable=True),
        sa.Column("target_identity", sa.Text(), nullable=True),
        sa.Column("chunked", sa.Boolean(), nullable=False),
        sa.Column("retired", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("chunks", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("estimated_rows", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["lineage_id"], ["headrace.lineages.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("lineage_id", "table_number"),
        schema="headrace",
    )
    op.create_index(
        op.f("ix_headrace_lineage_tables_target_identity"),
        "lineage_tables",
        ["target_identity"],
        unique=False,
        schema="headrace",
    )
    op.create_table(
        "notes",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("lineage_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["lineage_id"], ["headrace.lineages.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_index("ix_notes_once", "notes", ["lineage_id", "digest"], unique=True, schema="headrace")
    op.create_table(
        "pieces",
        sa.Column("lineage_id", sa.Text(), nullable=False),
        sa.Column("table_number", sa.Integer(), nullable=False),
        sa.Column("chunk", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("complete", sa.Boolean(), nullable=False),
        sa.Column("rest", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("moment", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("rows", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("skipped_rows", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("nulled_values", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("zero_dates", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["lineage_id"], ["headrace.lineages.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("lineage_id", "table_number", "chunk", "attempt"),
        schema="headrace",
    )
    op.create_index(op.f("ix_headrace_pieces_run_id"), "pieces", ["run_id"], unique=False, schema="headrace")
    op.create_table(
        "rejects",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("lineage_id", sa.Text(), nullable=False),
        sa.Column("table_number", sa.Integer(), nullable=False),
        sa.Column("chunk", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("serial", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["lineage_id"], ["headrace.lineages.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_index(
        op.f("ix_headrace_rejects_lineage_id"), "rejects", ["lineage_id"], unique=False, schema="headrace"
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("config_id", sa.Text(), nullable=False),
        sa.Column("lineage_id", sa.Text(), nullable=False),
        sa.Column("plan", sa.JSON(), nullable=False),
        sa.Column("resumed", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("caught_up", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("wanted", sa.Text(), server_default="run", nullable=False),
        sa.Column("status", sa.Text(), server_default="READY", nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("step", sa.Text(), nullable=True),
        sa.Column("step_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("draining_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("failures", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("setbacks", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("not_before", sa.DateTime(timezone=True), nullable=True),
        sa.Column("elapsed_seconds", sa.Float(), server_default="0", nullable=False),
        sa.Column(
            "clock_since",
            sa.DateTime(timezone=True),
            server_default=sa.text("clock_timestamp()"),
            nullable=True,
        ),
        sa.Column(
            "created", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.ForeignKeyConstraint(["config_id"], ["headrace.configs.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["lineage_id"], ["headrace.lineages.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_index(
        op.f("ix_headrace_runs_config_id"), "runs", ["config_id"], unique=False, schema="headrace"
    )
    op.create_index(
        op.f("ix_headrace_runs_lineage_id"), "runs", ["lineage_id"], unique=False, schema="headrace"
    )
    op.create_index(
        "ix_runs_active",
        "runs",
        ["created"],
        unique=False,
        schema="headrace",
        postgresql_where=sa.text("status IN ('READY', 'RUNNING', 'PAUSED')"),
    )
    op.create_table(
        "logs",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("logged", sa.DateTime(timezone=True), nullable=False),
        sa.Column("severity", sa.Integer(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("published", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["headrace.runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_index("ix_logs_once", "logs", ["run_id", "key"], unique=True, schema="headrace")
    op.create_index(
        "ix_logs_unpublished",
        "logs",
        ["run_id"],
        unique=False,
        schema="headrace",
        postgresql_where=sa.text("NOT published"),
    )
    op.create_table(
        "progress_events",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("published", sa.DateTime(timezone=True), nullable=False),
        sa.Column("source_bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("target_bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["headrace.runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id"),
        schema="headrace",
    )
    op.create_table(
        "readings",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("rows", sa.JSON(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("lag_seconds", sa.Float(), nullable=True),
        sa.Column("retained_bytes", sa.BigInteger(), nullable=True),
        sa.Column("reported", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["headrace.runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id"),
        schema="headrace",
    )
    op.create_table(
        "tasks",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("lineage_id", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("lanes", sa.JSON(), nullable=False),
        sa.Column("worker", sa.Text(), nullable=True),
        sa.Column("lease_until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("drain", sa.Boolean(), server_default=sa.text("false"), nullable=False),
        sa.Column("ended", sa.DateTime(timezone=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("retry", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["headrace.runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
    op.create_index(op.f("ix_headrace_tasks_run_id"), "tasks", ["run_id"], unique=False, schema="headrace")
    op.create_table(
        "transitions",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column(
            "created", sa.DateTime(timezone=True), server_default=sa.text("clock_timestamp()"), nullable=False
        ),
        sa.ForeignKeyConstraint(["run_id"], ["headrace.runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        schema="headrace",
    )
