"""An OTLP/HTTP receiver on loopback, which decodes the real protobuf."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import wait_until


@dataclass
class Span:
    service: str
    name: str
    trace_id: str
    id: str
    parent_id: str
    attributes: dict
    error: str


@dataclass
class Sample:
    name: str
    labels: dict
    value: float


def scraped(response):
    assert response.status_code == 200, response.text
    families = text_string_to_metric_families(response.text)
    return [Sample(each.name, each.labels, each.value) for family in families for each in family.samples]


def values(samples, **labels):
    """By name, without the prefix, of those that have the labels."""
    chosen = [each for each in samples if labels.items() <= each.labels.items()]
    return {each.name.removeprefix("headrace_"): each.value for each in chosen}


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector(ThreadingHTTPServer):
    """While `answering` is clear, it leaves its clients waiting."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.bodies = {"/v1/traces": [], "/v1/metrics": []}
        self.spans, self.metrics = [], {}  # The newest samples of each service.name.
        self.answering = threading.Event()
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()

    def take(self, path, body):
        self.bodies[path].append(body)
        if path == "/v1/traces":
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                service = _plain(group.resource.attributes)["service.name"]
                for span in (span for scope in group.scope_spans for span in scope.spans):
                    ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                    self.spans.append(
                        Span(service, span.name, *ids, _plain(span.attributes), span.status.message)
                    )
            return
        for group in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            self.metrics[_plain(group.resource.attributes)["service.name"]] = [
                Sample(metric.name, _plain(point.attributes), getattr(point, point.WhichOneof("value")))
                for scope in group.scope_metrics
                for metric in scope.metrics
                for point in getattr(metric, metric.WhichOneof("data")).data_points
            ]

    def named(self, name, run_id):
        """Waits for at least one."""
        return wait_until(
            lambda: [s for s in self.spans if (s.name, s.attributes.get("headrace.run_id")) == (name, run_id)]
        )

    def ancestry(self, span, root):
        """The service and name of each span from below `root`, an ID, down to this one. Waits for them."""
        line = [f"{span.service.removeprefix('headrace-')}: {span.name}"]
        if span.parent_id == root:
            return line
        [parent] = wait_until(
            lambda: [s for s in self.spans if (s.trace_id, s.id) == (span.trace_id, span.parent_id)]
        )
        return self.ancestry(parent, root) + line

    def close(self):
        self.answering.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.take(self.path, self.rfile.read(int(self.headers["Content-Length"])))
        self.server.answering.wait()
        with suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass
