"""The times by which rows expire, and tasks whose worker is shutting down."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    time, now = sa.DateTime(timezone=True), sa.text("clock_timestamp()")
    op.add_column("runs", sa.Column("ended", time), schema="headrace")
    op.execute("UPDATE headrace.runs SET ended = now() WHERE status NOT IN ('READY', 'RUNNING', 'PAUSED')")
    op.add_column(
        "rejects", sa.Column("created", time, nullable=False, server_default=now), schema="headrace"
    )
    leaving: sa.Column[bool] = sa.Column("leaving", sa.Boolean(), nullable=False, server_default=sa.false())
    op.add_column("tasks", leaving, schema="headrace")
    for table, column in (("runs", "ended"), ("rejects", "created"), ("logs", "logged")):
        op.create_index(f"ix_{table}_{column}", table, [column], schema="headrace")
    op.create_index(
        "ix_pieces_changes",
        "pieces",
        ["lineage_id", "table_number", "run_id"],
        postgresql_where=sa.text("chunk = -1"),
        schema="headrace",
    )
