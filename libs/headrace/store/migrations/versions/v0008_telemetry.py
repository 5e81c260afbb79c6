"""The trace of each run and task, and what the metrics need."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_FLOW = ("rows_read", "rows_written", "bytes_written")


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def upgrade() -> None:
    for table in ("runs", "tasks"):
        op.add_column(table, sa.Column("trace", sa.Text()), schema="headrace")
    op.add_column("lineages", sa.Column("checkpoint_seconds", sa.Float()), schema="headrace")
    op.add_column("readings", _count("lane_bytes"), schema="headrace")
    for name in _FLOW:
        op.add_column("epoch_subtasks", _count(name), schema="headrace")
    op.create_table(
        "totals",
        sa.Column("owner_id", sa.Text(), nullable=False),
        *map(_count, (*_FLOW, "dropped_rows", "late_rows", "retries", "failures")),
        sa.PrimaryKeyConstraint("owner_id"),
        schema="headrace",
    )
