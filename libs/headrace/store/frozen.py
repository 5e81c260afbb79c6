"""Frees the store's locks from a process that froze in the middle of a statement.

PostgreSQL's own timeout runs only between statements, and not once one is prepared or its answer has begun.
"""

from datetime import timedelta

from sqlalchemy import text

from headrace.store import Transaction

_END = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE (datname, usename, application_name)
        = (current_database(), current_user, current_setting('application_name'))
      AND wait_event IN ('ClientRead', 'ClientWrite') AND state = 'active'
      AND state_change < now() - CAST(:lease AS interval)
      AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock')
""")


async def end_sessions(tx: Transaction, lease_seconds: float) -> None:
    """Those of ours that have waited for their client for longer than a lease, and are in another's way."""
    await tx.execute(_END, {"lease": timedelta(seconds=lease_seconds)})
