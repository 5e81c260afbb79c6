"""Internal messages on NATS. The store holds the truth, so losing one costs only time or detail."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from headrace.messages.jobs import Sample
from headrace.tables import Model

SCHEDULER_SUBJECT = "headrace.control.scheduler"  # A Nudge: a run or a task has changed.
STATS_SUBJECT = "headrace.control.stats"  # A Nudge: there are new transitions.
READING_SUBJECT = "headrace.reports.reading"
METRICS_SUBJECT = "headrace.reports.metrics"
LOG_SUBJECT = "headrace.reports.log"
REPORTS_STREAM = "headrace-reports"  # Holds `headrace.reports.*` until the stats service has taken them.

Level = Literal["debug", "info", "warn", "error"]


def tasks_subject(role: str) -> str:
    """Carries a Nudge: tasks of this role have changed."""
    return f"headrace.tasks.{role}"


class Nudge(Model):
    """Look at the store now, without waiting for the next poll."""

    version: Literal[1] = 1


class ReadingReport(Model):
    """What the reader has sent in this attempt, committed or not, by table number."""

    version: Literal[1] = 1
    run_id: str
    attempt: int
    rows: dict[int, int]
    bytes: int
    lag_seconds: float | None = None  # These two while it follows a log.
    retained_bytes: int | None = None
    lane_bytes: int = 0  # Sent, and not yet consumed.


class MetricsReport(Model):
    """One sample of each node that a pipeline's task holds."""

    version: Literal[1] = 1
    run_id: str
    task_id: int
    index: int
    nodes: dict[int, Sample]
    taken: datetime


class LogReport(Model):
    version: Literal[1] = 1
    run_id: str | None
    level: Level
    type: Literal["api", "source", "target"]
    message: str
    category: str = "general"
    extra: dict[str, Any] = Field(default_factory=dict)  # The category's own fields, as the API names them.
    timestamp: datetime = Field(default_factory=lambda: datetime.now(UTC))
