"""Metrics in Prometheus's text format."""

from collections.abc import Iterator
from dataclasses import dataclass

import prometheus_client
from prometheus_client.registry import Collector
from starlette.responses import Response

from headrace.telemetry.metrics import Point, by_metric


@dataclass
class _Points(Collector):
    points: list[Point]

    def collect(self) -> Iterator[prometheus_client.Metric]:
        for metric, points in by_metric(self.points).items():
            kind = "counter" if metric.is_counter else "gauge"
            family = prometheus_client.Metric(metric.name.removesuffix("_total"), metric.help, kind)
            for point in points:
                family.add_sample(metric.name, dict(point.labels), point.value)
            yield family


def exposed(points: list[Point]) -> Response:
    text = prometheus_client.generate_latest(_Points(points))
    return Response(text, media_type="text/plain; version=0.0.4")
