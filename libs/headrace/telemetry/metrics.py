"""Every metric. Values are looked up when they are asked for, so no process keeps a series."""

from collections.abc import Mapping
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


# Of one process.
HEALTHY = Metric("headrace_healthy", "1 if this process reaches the store and NATS, else 0.")
CPU = Metric("headrace_cpu_seconds_total", "CPU time of this process.")
MEMORY = Metric("headrace_memory_bytes", "Resident memory of this process and of its tasks.")


def by_metric(points: list[Point]) -> dict[Metric, list[Point]]:
    grouped: dict[Metric, list[Point]] = {}
    for point in points:
        grouped.setdefault(point.metric, []).append(point)
    return grouped
