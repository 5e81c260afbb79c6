"""The overview, and the other routes that the console needs beyond those of one stream's present state."""

import pytest

from tests.gateway.bodies import ok
from tests.support.streams import wait_for
from tests.support.waiting import wait_until


def line(http, kind, own_id):
    return next((each for each in ok(http.get("/overview"))[kind] if each["id"] == own_id), None)


def test_a_configuration_shows_before_its_first_stream_and_the_services_beside_it(http, config):
    config_id = ok(http.post("/stream-configs", json=config | {"mode": "convert"}))["id"]

    shown, overview = line(http, "configs", config_id), ok(http.get("/overview"))
    assert (shown["name"], shown["mode"], shown["stream"]) == (config["name"], "load", None)
    assert shown["target"] == ok(http.get(f"/connections/{config['target']['id']}"))["name"]
    assert (overview["nats"], overview["processes"]) == (True, ok(http.get("/services/status"))["processes"])
    assert ok(http.get(f"/stream-configs/{config_id}/verifications")) == []


@pytest.mark.exhaustive
def test_the_latest_stream_shows_with_its_figures_or_its_error(http, streams, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    source.execute("INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1)")
    failed = streams.run(source, target, ["a", "b", "c"])
    error = {"level": "error", "message": failed.failure(), "timestamp": None}
    assert line(http, "configs", failed.config_id)["stream"]["lastError"] == error

    source.execute("CREATE TABLE c (id int PRIMARY KEY)")
    run = streams.start(failed.config_id)
    wait_for(run, lambda: run.stats["phase"] == "follow")
    source.execute("INSERT INTO c VALUES (1)")
    wait_for(run, lambda: run.table("c")["changes"] and run.stats["reliability"]["lagSeconds"] is not None)

    shown = line(http, "configs", run.config_id)["stream"]
    assert (shown["id"], shown["status"], shown["rows"], shown["tables"]) == (run.id, "RUNNING", 4, 3)
    assert shown["chunksCompleted"] == shown["chunksPlanned"] == 3
    assert (shown["lagSeconds"] >= 0, shown["lastError"]) == (True, None)
    points = wait_for(run, lambda: (found := run.get("trend")["points"]) and found[-1]["rows"] == 4 and found)
    assert [point["seconds"] for point in points] == sorted({point["seconds"] for point in points})
    assert 0 < points[-1]["seconds"] <= line(http, "configs", run.config_id)["stream"]["seconds"]
    first, second = streams.verify(run.config_id), streams.verify(run.config_id)
    assert ok(http.get(f"/stream-configs/{run.config_id}/verifications")) == [second, first]
    assert line(http, "configs", run.config_id)["stream"]["id"] == run.id


@pytest.mark.exhaustive
def test_a_pipeline_shows_what_its_sources_send_until_it_stops(http):
    query = """
        CREATE TABLE ticks WITH (connector = 'impulse', event_rate = '100');
        CREATE TABLE nowhere (n BIGINT) WITH (connector = 'blackhole');
        INSERT INTO nowhere SELECT count(*) FROM ticks GROUP BY tumble(interval '1 hour');
    """
    body = {"name": "ticks", "query": query, "parallelism": 1, "checkpoint_interval_micros": 1_000_000}
    own_id = ok(http.post("/pipelines", json=body))["id"]

    def is_measured():
        shown = line(http, "pipelines", own_id)
        return 50 < (shown["rowsPerSecond"] or 0) < 150 and shown["checkpointAgeSeconds"] is not None

    try:
        wait_until(is_measured, 120)
    finally:
        ok(http.patch(f"/pipelines/{own_id}", json={"stop": "immediate"}))
    wait_until(lambda: line(http, "pipelines", own_id)["state"] == "Stopped", 120)
    assert line(http, "pipelines", own_id)["rowsPerSecond"] is None
