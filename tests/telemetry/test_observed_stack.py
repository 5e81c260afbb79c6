"""One stack with all its telemetry on, and its output at debug level."""

import asyncio
import json
import random
import secrets
import socket
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import httpx
import psutil
import psycopg
import pytest

from headrace_cli.ports import is_free
from headrace_cli.services import SERVICES
from tests.support.receivers import Receiver
from tests.support.stacks import Stack
from tests.support.streams import following, wait_for
from tests.support.subjects import overheard
from tests.support.waiting import wait_until
from tests.telemetry import shipped
from tests.telemetry.collector import Collector, scraped, values
from tests.telemetry.planting import CORE, DECOY, PASSWORD, Planter, options, set_password, sightings

CALLER = "00f067aa0ba902b7"
START = "gateway: POST /api/v1/stream-configs/{config_id}/start"


@pytest.fixture(scope="module")
def collector():
    with closing(Collector()) as made:
        yield made


@pytest.fixture(scope="module")
def monitors():
    """Each service's URL. The ports are below those that the system hands out."""
    firsts = random.sample(range(20_000, 30_000), 100)
    first = next(port for port in firsts if all(is_free(port + n) for n in range(len(SERVICES))))
    return {role: httpx.URL(f"http://127.0.0.1:{first + n}") for n, role in enumerate(SERVICES)}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, collector, monitors):
    env = {
        "HEADRACE_MONITOR_PORT": monitors["gateway"].port,
        "HEADRACE_LOG_FORMAT": "json",
        "HEADRACE_LOG_LEVEL": "debug",
        "HEADRACE_CHUNK_ROWS": 100,
        "HEADRACE_SECRET_PLANTED": PASSWORD,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={CORE}",
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_BSP_SCHEDULE_DELAY": 200,
        "OTEL_METRIC_EXPORT_INTERVAL": 2000,
    }
    with Stack(tmp_path_factory.mktemp(DECOY), **env) as own:
        yield own


@contextmanager
def in_a_trace(stack, flags="01"):
    trace_id = secrets.token_hex(16)
    stack.http.headers["traceparent"] = f"00-{trace_id}-{CALLER}-{flags}"
    try:
        yield trace_id
    finally:
        del stack.http.headers["traceparent"]


def measured(stack):
    return scraped(stack.http.get(stack.http.base_url.join("/metrics")))


def entries(stack, run_id):
    lines = [json.loads(line) for line in stack.output.splitlines(True) if line[0] + line[-1] == "{\n"]
    return [entry for entry in lines if entry.get("run_id") == run_id]


@pytest.fixture
def pair(new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 300)")
    return source, target


def test_every_service_tells_its_health_and_its_own_metrics_without_a_key(stack, monitors, collector):
    for role, url in monitors.items():
        wait_until(lambda url=url: stack.http.get(url.join("/health"), headers={"X-API-Key": ""}).is_success)
        samples = scraped(stack.http.get(url.join("/metrics"), headers={"X-API-Key": ""}))

        assert values(samples, role=role)["healthy"] == 1
        assert ("services" in values(samples)) == (role == "stats")
        wait_until(lambda role=role: values(collector.metrics.get(f"headrace-{role}", [])).get("healthy"))
    assert stack.http.get(stack.http.base_url.join("/metrics"), headers={"X-API-Key": ""}).status_code == 401


def test_a_stream_is_traced_measured_and_logged_through_a_killed_task(stack, streams, pair, collector):
    source, target = pair
    config = streams.configure(source, target)
    with in_a_trace(stack) as trace_id:
        run = streams.start(config)
    following(run)

    written = wait_until(lambda: len(found := collector.named("write chunk", run.id)) == 3 and found)
    assert [(s.trace_id, s.attributes["headrace.rows"]) for s in written] == [(trace_id, 100)] * 3
    way = [
        START,
        "scheduler: schedule copy",
        "reader: reader copy",
        "reader: read chunk",
        "writer: write chunk",
    ]
    assert collector.ancestry(written[0], CALLER) == way

    forked = [
        task for server in psutil.Process(stack.pids["writer"]).children() for task in server.children()
    ]
    for task in forked:
        with suppress(psutil.NoSuchProcess):
            task.kill()
    for number in range(301, 341):
        source.execute(f"INSERT INTO t VALUES ({number})")
    wait_for(run, lambda: values(measured(stack), id=config)["written_rows_total"] == 340)
    own = wait_for(run, lambda: "lag_seconds" in (found := values(measured(stack), id=config)) and found)
    assert (own["read_rows_total"], own["retries_total"]) == (340, len(run.retries))
    assert min(own["retries_total"], own["written_bytes_total"], own["checkpoint_duration_seconds"]) > 0
    assert own.keys() >= {"retained_log_bytes", "lane_depth_bytes", "checkpoint_age_seconds"}
    wait_until(lambda: values(collector.metrics["headrace"], id=config).get("written_rows_total") == 340)
    wait_until(lambda: any("process died" in s.error for s in collector.named("writer follow", run.id)))
    [*_, again] = wait_until(lambda: collector.named("schedule prepare", run.id)[1:])
    assert (again.trace_id, again.attributes["headrace.attempt"] > 1) == (trace_id, True)

    logged = entries(stack, run.id)
    assert {(e["service"], e["trace_id"]) for e in logged} == {
        (role, trace_id) for role in ("scheduler", "reader", "writer")
    }
    assert any(e["level"] == "warning" and "process died" in e["message"] for e in logged)

    with in_a_trace(stack) as stopping:
        run.post("stop")
    assert [span.trace_id for span in collector.named("run stopped", run.id)] == [stopping]
    at_rest = values(measured(stack), id=config)
    assert (at_rest["written_rows_total"], "lag_seconds" in at_rest) == (340, False)
    assert values(measured(stack), id=config, status="STOPPED") == {"status": 1}


@pytest.mark.exhaustive
def test_a_pipeline_is_too_and_all_that_the_dashboard_and_the_rules_name_exists(
    stack, pipelines, pair, collector, monitors
):
    source, _ = pair
    source.let_replicate()
    query = f"""
        CREATE TABLE t WITH (connector = 'cdc', database_type = 'postgres', table = 't',
                             {options(source.login)});
        CREATE TABLE sink (rest int, n bigint) WITH (connector = 'blackhole');
        INSERT INTO sink SELECT id % 3, count(*) FROM t GROUP BY 1;
        CREATE TABLE ticks WITH (connector = 'impulse', event_rate = '1');
        CREATE TABLE nowhere (n bigint) WITH (connector = 'blackhole');
        INSERT INTO nowhere SELECT count(*) FROM ticks GROUP BY tumble(interval '1 hour')
    """
    with in_a_trace(stack) as trace_id:
        pipeline = pipelines.create(query, name='a "view"\\', checkpoint_interval_micros=1_000_000)
    pipeline.running()

    def of_stats():
        return scraped(stack.http.get(monitors["stats"].join("/metrics")))

    def is_complete():
        own = values(of_stats(), kind="pipeline", id=pipeline.id, name='a "view"\\')
        return (
            own.keys() >= {"lag_seconds", "watermark_delay_seconds"}
            and own["written_rows_total"] >= 3
            and own
        )

    own = wait_until(is_complete)
    assert 300 <= own["read_rows_total"] < 600  # The table once, and some ticks.
    assert own["checkpoint_interval_seconds"] == 1
    assert min(own["state_bytes"], own["checkpoint_duration_seconds"]) > 0
    assert shipped.metrics_named() == {sample.name for sample in of_stats()}

    pipeline.stop()
    [job_id] = {s.attributes.get("headrace.run_id") for s in collector.spans if s.trace_id == trace_id} - {
        None
    }
    [span, *_] = wait_until(
        lambda: [s for s in collector.named("checkpoint", job_id) if "writer" in s.service]
    )
    way = [
        "gateway: POST /api/v1/pipelines",
        "scheduler: schedule flow",
        "writer: writer flow",
        "writer: checkpoint",
    ]
    assert collector.ancestry(span, CALLER) == way
    assert stack.http.delete(pipeline.path).is_success
    assert values(measured(stack), id=pipeline.id) == {}


@pytest.mark.exhaustive
def test_a_trace_that_its_caller_does_not_sample_is_only_logged(stack, loads, pair, collector):
    config = loads.configure(*pair)
    with in_a_trace(stack, flags="00") as trace_id:
        unsampled = loads.start(config)
    unsampled.finished()
    later = loads.start(config).wait()
    collector.named("writer prepare", later.id)

    assert {entry["trace_id"] for entry in entries(stack, unsampled.id)} == {trace_id}
    assert not [span for span in collector.spans if span.trace_id == trace_id]


@contextmanager
def answers_of(stack):
    answers = []

    def keep(answer):
        answers.append(b"%r %r\n%s" % (answer.request.url.path.encode(), answer.headers.raw, answer.read()))

    stack.http.event_hooks["response"].append(keep)
    try:
        yield answers
    finally:
        stack.http.event_hooks["response"].remove(keep)


def stored_rows(stack):
    with psycopg.connect(stack.store_url) as store:
        tables = store.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'headrace'").fetchall()
        rows = [store.execute(f'SELECT r::text FROM headrace."{name}" r').fetchall() for (name,) in tables]
    return str(rows).encode()


def command_lines(stack):
    lines = []
    for process in (up := psutil.Process(stack.child.pid), *up.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            lines.append(process.cmdline())
    return str(lines).encode()


@pytest.mark.parametrize("route", ["mysql-postgres", "postgres-mysql"])
@pytest.mark.routine("mysql-postgres")
async def test_a_planted_password_shows_nowhere(
    stack, streams, pipelines, new_database, collector, monitors, route
):
    source, target = map(new_database, route.split("-"))
    source.execute(
        f"CREATE TABLE {DECOY} (id int PRIMARY KEY, mail text); INSERT INTO {DECOY} VALUES (1, 'ann')"
    )
    for database in (source, target):
        set_password(database)

    def plant():
        with socket.socket() as closed, closing(Receiver()) as hook:
            closed.bind(("127.0.0.1", 0))
            planter = Planter(streams, pipelines, source, target, closed.getsockname()[1], hook)
            planter.connections()
            planter.documents()
            planter.stream_runs()
            planter.profiles()
            planter.pipeline_jobs()
            planter.scripts()
            planter.read_back()
        wait_until(lambda: any("401" in span.error for span in collector.spans if span.name == "run failed"))
        return planter.surprises

    async with overheard(stack) as messages:
        with answers_of(stack) as answers:
            surprises = await asyncio.to_thread(plant)

    places = {
        "answers": b"\n".join(answers),
        "messages": b"\n".join(str((each.subject, each.headers)).encode() + each.data for each in messages),
        "output": b"".join(path.read_bytes() for path in stack.dir.rglob("*.log")),
        "spans": b"".join(collector.bodies["/v1/traces"]),
        "sent metrics": b"".join(collector.bodies["/v1/metrics"]),
        "scraped metrics": b"".join(
            stack.http.get(url.join("/metrics")).content for url in monitors.values()
        ),
        "process list": command_lines(stack),
        "stored rows": stored_rows(stack),
        "rows since changed or deleted": b"".join(path.read_bytes() for path in stack.dir.rglob("pg_wal/0*")),
    }
    assert (sightings(CORE, places), surprises) == ({}, [])
    assert sightings(DECOY, places).keys() == places.keys()
    environment = psutil.Process(stack.pids["gateway"]).environ()
    ours = [urlsplit(url).password for url in (stack.store_url, stack.nats_url)]
    for secret in (*ours, stack.api_key, environment["HEADRACE_ENCRYPTION_KEY"]):
        assert sightings(secret, places) == {}
