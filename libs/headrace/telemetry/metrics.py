"""Every metric. Values are looked up when they are asked for, so no process keeps a series."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Metric:
    name: str  # As Prometheus has it. That of a counter ends in `_total`.
    help: str

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_total")


@dataclass(frozen=True)
class Point:
    metric: Metric
    value: float
    labels: Mapping[str, str] = field(default_factory=dict)
    since: float = 0  # The Unix time from which a counter counts.


Measure = Callable[[], Awaitable[list[Point]]]

# Of one process.
HEALTHY = Metric("headrace_healthy", "1 if this process reaches the store and NATS, else 0.")
CPU = Metric("headrace_cpu_seconds_total", "CPU time of this process.")
MEMORY = Metric("headrace_memory_bytes", "Resident memory of this process and of its tasks.")

# Of the installation.
SERVICES = Metric("headrace_services", "Processes of each service that are alive.")
TASKS = Metric("headrace_tasks", "Tasks that run, and tasks that wait for a worker.")
LANE_MEMORY = Metric("headrace_lane_memory_bytes", "JetStream memory that lanes have reserved.")
LANE_MEMORY_LIMIT = Metric("headrace_lane_memory_limit_bytes", "What HEADRACE_LANE_MEMORY_MB allows.")

# Of a stream's configuration, or a pipeline.
STATUS = Metric("headrace_status", "1, with the status of the newest run.")
ROWS_READ = Metric("headrace_read_rows_total", "Rows and changes taken from the sources.")
ROWS_WRITTEN = Metric("headrace_written_rows_total", "Rows and changes committed to the targets.")
BYTES_WRITTEN = Metric("headrace_written_bytes_total", "The size in memory of what was committed.")
ROWS_DROPPED = Metric("headrace_dropped_rows_total", "Rows left out for a bad value.")
ROWS_LATE = Metric("headrace_late_rows_total", "Rows that came after their window had closed.")
RETRIES = Metric("headrace_retries_total", "Attempts that broke off and were begun again.")
FAILURES = Metric("headrace_failures_total", "Runs that failed.")
LAG = Metric("headrace_lag_seconds", "How far it is behind the source's log.")
WATERMARK_DELAY = Metric("headrace_watermark_delay_seconds", "How far event time is behind the clock.")
RETAINED_LOG = Metric("headrace_retained_log_bytes", "Log that the source must keep, as last seen.")
LANE_DEPTH = Metric("headrace_lane_depth_bytes", "Sent into lanes and not yet consumed.")
STATE = Metric("headrace_state_bytes", "State that the operators hold.")
CHECKPOINT_DURATION = Metric("headrace_checkpoint_duration_seconds", "How long a recent checkpoint took.")
CHECKPOINT_AGE = Metric("headrace_checkpoint_age_seconds", "Time since the last checkpoint.")
CHECKPOINT_INTERVAL = Metric("headrace_checkpoint_interval_seconds", "How often a pipeline should take one.")


def by_metric(points: list[Point]) -> dict[Metric, list[Point]]:
    grouped: dict[Metric, list[Point]] = {}
    for point in points:
        grouped.setdefault(point.metric, []).append(point)
    return grouped
