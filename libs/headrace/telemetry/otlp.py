"""Sends spans and metrics to a collector. Threads do that, and nothing waits for them."""

import asyncio
import logging
import os
import re
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from importlib.metadata import version
from urllib.parse import unquote, urlsplit

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from headrace.telemetry import tracing
from headrace.telemetry.metrics import Measure, Metric, Point, by_metric
from headrace.telemetry.switches import exports
from headrace.telemetry.tracing import Context, Seldom, Span

log = logging.getLogger(__name__)

_SCOPE = InstrumentationScope("headrace", version("headrace"))
_FLUSH_SECONDS = 1  # How long the last spans may hold up a service's end.
_COMPLAINT_SECONDS = 60
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+ *=(?:(?![\";\\])[ -~])*", re.ASCII)


@asynccontextmanager
async def exporting(role: str, instance: str, own: Measure, shared: Measure) -> AsyncIterator[None]:
    """A mistake in the variables costs the telemetry, never the service: a platform may have set them."""
    # The variables are the only detector. Others would call out, or tell the command line.
    given = OTELResourceDetector().detect().attributes
    common = {"service.namespace": "headrace", "service.version": _SCOPE.version or "", **given}
    names = {"service.name": f"headrace-{role}", "service.instance.id": instance}
    process = Resource({"host.name": socket.gethostname()} | common | names)
    # It names no process, so that its series go on when another takes over.
    installation = Resource(common | {"service.name": "headrace"})
    async with AsyncExitStack() as stack:
        try:
            _require_http()
            _require_pairs()
            if exports("TRACES"):
                stack.enter_context(_sending_spans(process))
            if exports("METRICS"):
                seconds = int(os.environ.get("OTEL_METRIC_EXPORT_INTERVAL") or 60_000) / 1000
                sending = _send_metrics(OTLPMetricExporter(), seconds, {process: own, installation: shared})
                stack.callback(asyncio.create_task(sending).cancel)
        except (ValueError, OSError) as error:
            log.error("OTLP cannot be sent: %s. Correct the OTEL_* variables.", str(error).rstrip("."))
        for exporter in (OTLPSpanExporter, OTLPMetricExporter):  # They tell of every retry.
            seldom = Seldom(_COMPLAINT_SECONDS)
            logging.getLogger(exporter.__module__).addFilter(lambda _, seldom=seldom: seldom.is_due())  # type: ignore[misc]
        yield


def _require_http() -> None:
    if (os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") or "http/protobuf") != "http/protobuf":
        raise ValueError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, which is usually on port 4318")
    try:
        url = urlsplit(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"])
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in url.netloc
    except ValueError:
        sound = False
    if not sound:
        raise ValueError(
            "OTEL_EXPORTER_OTLP_ENDPOINT must be like http://host:4318, and a login belongs in"
            " OTEL_EXPORTER_OTLP_HEADERS"
        )


def _require_pairs() -> None:
    """The exporter would log a header that it cannot parse, and most are logins."""
    for name in (f"OTEL_EXPORTER_OTLP_{signal}HEADERS" for signal in ("", "TRACES_", "METRICS_")):
        headers = filter(None, map(str.strip, os.environ.get(name, "").split(",")))
        if not all(_HEADER.fullmatch(each) and unquote(each).isprintable() for each in headers):
            raise ValueError(f'{name} must be like name=value,name=value, with , ; " and \\ percent-encoded')


@contextmanager
def _sending_spans(resource: Resource) -> Iterator[None]:
    sampler = TracerProvider(resource=resource, shutdown_on_exit=False).sampler
    batches = BatchSpanProcessor(OTLPSpanExporter())

    def is_sampled(context: Context) -> bool:
        caller = trace.set_span_in_context(trace.NonRecordingSpan(_converted(context)))
        return (
            sampler.should_sample(caller, int(context.trace_id, 16), "").decision
            is Decision.RECORD_AND_SAMPLE
        )

    try:
        with tracing.recording(lambda span: batches.on_end(_readable(span, resource)), is_sampled):
            yield
    finally:
        flushing = threading.Thread(target=batches.shutdown, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


def _converted(context: Context) -> trace.SpanContext:
    flags = trace.TraceFlags(context.sampled)
    return trace.SpanContext(int(context.trace_id, 16), int(context.span_id or "0", 16), True, flags)


def _readable(span: Span, resource: Resource) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        context=_converted(span.context),
        parent=_converted(span.parent) if span.parent.span_id else None,
        resource=resource,
        attributes=span.attributes,
        links=[trace.Link(_converted(span.link))] if span.link else [],
        kind=trace.SpanKind[span.kind.upper()],
        status=trace.Status(trace.StatusCode.ERROR, span.error) if span.error else trace.Status(),
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=_SCOPE,
    )


async def _send_metrics(exporter: OTLPMetricExporter, seconds: float, of: dict[Resource, Measure]) -> None:
    sending = threading.Thread()
    while True:
        await asyncio.sleep(max(seconds, 0.1))
        if sending.is_alive():  # Counters are cumulative, so the next round makes up for this one.
            continue
        try:
            measured = {resource: await measure() for resource, measure in of.items()}
        except Exception:
            log.exception("The metrics could not be measured")
            continue
        data = export.MetricsData([_of(resource, points) for resource, points in measured.items() if points])
        sending = threading.Thread(target=exporter.export, args=(data,), daemon=True)
        sending.start()


def _of(resource: Resource, points: list[Point]) -> export.ResourceMetrics:
    metrics = [_metric(metric, its) for metric, its in by_metric(points).items()]
    return export.ResourceMetrics(resource, [export.ScopeMetrics(_SCOPE, metrics, "")], "")


def _metric(metric: Metric, points: list[Point]) -> export.Metric:
    now = time.time_ns()
    values = [export.NumberDataPoint(each.labels, int(each.since * 1e9), now, each.value) for each in points]
    total = export.Sum(values, export.AggregationTemporality.CUMULATIVE, is_monotonic=True)
    return export.Metric(metric.name, metric.help, "", total if metric.is_counter else export.Gauge(values))
