"""Spans, logs and their export, within one process."""

import base64
import json
import logging
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

import pytest

from headrace.messages.runs import Outcome, Step, Task
from headrace.telemetry import logs, tracing
from headrace.telemetry.metrics import HEALTHY, Point
from headrace.telemetry.otlp import exporting
from headrace.telemetry.switches import exports
from headrace.telemetry.tracing import Context
from headrace.worker import task_span
from headrace_cli.services import SERVICES
from tests.support.waiting import wait_until_async
from tests.telemetry.collector import Collector
from tests.telemetry.planting import CORE, PASSWORD, sightings

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{SPAN}-01"


@pytest.fixture
def spans():
    finished = []
    with tracing.recording(finished.append):
        yield finished


@pytest.fixture
def collector(monkeypatch):
    with closing(Collector()) as made:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", made.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "100")
        yield made


async def healthy():
    return [Point(HEALTHY, 1)]


def one_span(name="work", caller=None):
    with tracing.within(tracing.admit(Context.parse(caller))), tracing.span(name):
        pass


@pytest.mark.parametrize(
    ("header", "sampled"),
    [
        (TRACEPARENT, True),
        (f"00-{TRACE}-{SPAN}-02", False),
        (f"01-{TRACE}-{SPAN}-03-later", True),
        (f"{TRACEPARENT}-later", None),
        (f"ff-{TRACE}-{SPAN}-01", None),
        (f"00-{'0' * 32}-{SPAN}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
        (TRACEPARENT.upper(), None),
        (TRACEPARENT[:-1], None),
    ],
)
def test_a_traceparent_counts_only_if_it_is_valid(header, sampled):
    assert Context.parse(header) == (None if sampled is None else (TRACE, SPAN, sampled))


def test_a_span_names_an_exception_without_its_text(spans):
    with pytest.raises(ExceptionGroup), tracing.within(None), tracing.span("work"):
        raise ExceptionGroup("tasks", [OSError(PASSWORD)])

    assert [span.error for span in spans] == ["OSError"]


@pytest.mark.parametrize(("step", "slices"), [(Step.FOLLOW, 3), (Step.FLOW, 3), (Step.COPY, 1)])
def test_an_endless_task_goes_on_in_traces_that_link_to_the_first(spans, monkeypatch, step, slices):
    task = Task(id=1, run_id="run", lineage_id="l", attempt=1, step=step, role="reader", trace=TRACEPARENT)
    span = task_span.TaskSpan(task)
    assert span.traceparent == span.renewed()

    monkeypatch.setattr(task_span, "_SLICE_SECONDS", 0)
    span.renewed()
    present = span.renewed()
    span.end(Outcome())

    assert len({each.parent.trace_id for each in spans}) == slices
    assert [each.link for each in spans] == [None, *[(TRACE, SPAN, True)] * (slices - 1)]
    assert (spans[0].parent.traceparent, spans[-1].context.traceparent) == (TRACEPARENT, present)


def test_an_entry_is_one_line_with_its_run_and_trace_in_either_format():
    record = logging.LogRecord("headrace", logging.INFO, "", 0, "Table %s", ("é\n\x1b[2J",), None)
    with tracing.within(Context.parse(TRACEPARENT), "stream_1"):
        text, entry = logs._Text().format(record), json.loads(logs._Json("reader").format(record))

    assert text == f"Table é\\n\\x1b[2J run_id=stream_1 trace_id={TRACE}"
    assert entry.pop("time").endswith("+00:00")
    assert entry == {
        "level": "info",
        "service": "reader",
        "logger": "headrace",
        "message": "Table é\n\x1b[2J",
    } | {
        "run_id": "stream_1",
        "trace_id": TRACE,
        "span_id": SPAN,
    }


async def test_a_collector_that_never_answers_holds_up_neither_work_nor_the_end(collector):
    collector.answering.clear()

    async with exporting("reader", "1", healthy, healthy):
        one_span()
        await wait_until_async(lambda: collector.spans and collector.metrics)
        for _ in range(3000):  # More than the queue holds.
            one_span()

    # Had anything waited, its request would have timed out and been sent again.
    assert [len(bodies) for bodies in collector.bodies.values()] == [1, 1]


async def test_the_standard_sampler_decides_unless_the_caller_has(collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic a+b/c==, x-team = a%2Cb,")

    async with exporting("gateway", "1", healthy, healthy):
        one_span("ours")
        one_span("theirs", TRACEPARENT)
        await wait_until_async(lambda: collector.spans)

    assert [(span.name, span.trace_id, span.parent_id) for span in collector.spans] == [
        ("theirs", TRACE, SPAN)
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PROTOCOL", "grpc"),
        ("ENDPOINT", "{address}"),
        ("ENDPOINT", f"http://me:{CORE}@{{address}}"),
        ("HEADERS", f"Authorization: Bearer {CORE}"),
        ("HEADERS", f"Authorization: Basic {CORE}=="),
        ("HEADERS", f'team=a,key="{CORE}"'),
        ("TRACES_HEADERS", f"key={CORE}%0Amore"),
    ],
)
async def test_a_mistake_in_the_variables_is_named_and_stops_nothing(
    collector, monkeypatch, caplog, name, value
):
    monkeypatch.setenv(
        f"OTEL_EXPORTER_OTLP_{name}", value.format(address=collector.url.removeprefix("http://"))
    )

    async with exporting("reader", "1", healthy, healthy):
        assert not tracing.records(Context.new())

    assert f"OTEL_EXPORTER_OTLP_{name} must be" in caplog.text
    assert CORE not in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "left"),
    [
        ("EXPORTER_OTLP_ENDPOINT", "", []),
        ("SDK_DISABLED", "TRUE", []),
        ("TRACES_EXPORTER", "none", ["METRICS"]),
    ],
)
def test_the_standard_variables_switch_signals_off(monkeypatch, name, value, left):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv(f"OTEL_{name}", value)

    assert [signal for signal in ("TRACES", "METRICS") if exports(signal)] == left


@pytest.mark.exhaustive
def test_no_service_or_task_imports_the_sdk_by_itself():
    modules = [*(f"headrace_{name}.main" for name in SERVICES), "headrace.worker.child"]
    script = (
        f"import sys, headrace_reader.steps, headrace_writer.steps, {', '.join(modules)}; print(*sys.modules)"
    )

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert "headrace.telemetry.tracing" in loaded
    heavy = ("opentelemetry.sdk", "opentelemetry.exporter", "prometheus_client")
    assert [name for name in loaded.split() if name.startswith(heavy)] == []


@pytest.mark.parametrize("before", ["", "a", "u:", "me:"])
def test_the_search_for_the_planted_password_knows_its_spellings(before):
    data = f"{before}{PASSWORD}".encode()
    places = {
        "url": quote(data).encode(),
        "base64": base64.b64encode(data),
        "hex": data.hex().encode(),
        "half": data[:-8],
    }

    assert sightings(CORE, places | {"masked": b"me:********"}).keys() == places.keys()
