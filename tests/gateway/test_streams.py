"""The life of a stream, on the whole stack."""

import json
import re
from dataclasses import dataclass
from datetime import datetime

import nats
import pytest

from tests.gateway.bodies import CONFIRM, ok, refusal
from tests.support import Database, wait_until

TABLES = "CREATE TABLE free (id int PRIMARY KEY, note text); CREATE TABLE gated (id int PRIMARY KEY);"
ROWS = """
    INSERT INTO free SELECT n, 'note ' || n FROM generate_series(1, 30) n;
    INSERT INTO gated SELECT generate_series(1, 20)
"""
GATE = """
    CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NEW; END';
    CREATE TRIGGER gate BEFORE INSERT ON gated FOR EACH ROW EXECUTE FUNCTION gate();
    SELECT pg_advisory_lock(7)
"""


@dataclass
class Gated:
    """A load whose table `free` arrives, while `gated` waits for `open`."""

    loads: object
    source: Database
    target: Database

    def start(self, **options):
        config_id = self.loads.configure(self.source, self.target, db={"writeMode": "append"}, **options)
        run = self.loads.start(config_id)
        wait_until(lambda: [table["rows"] for table in run.stats["tables"]] == [30, 0] or run.error)
        assert run.status == "RUNNING", run.error
        return run

    def open(self):
        self.target.execute("SELECT pg_advisory_unlock(7)")

    def counts(self):
        return [self.target.value(f"SELECT count(*) FROM {table}") for table in ("free", "gated")]

    def has_progress(self):
        return self.target.value("SELECT to_regclass('_headrace_progress') IS NOT NULL")


@pytest.fixture
def source(new_database):
    database = new_database("postgres")
    database.execute(TABLES + ROWS)
    return database


@pytest.fixture
def gated(loads, source, new_database):
    target = new_database("postgres")
    target.execute(TABLES + GATE)
    return Gated(loads, source, target)


def target_stat(run):
    return run.stats["nodes"][1]["stat"]


def test_a_finished_load_shows_in_stats_history_and_logs(http, loads, source, new_database):
    run = loads.run(source, new_database("postgres")).finished()

    stats, entries = run.stats, run.get("logs")
    assert re.fullmatch("stream_[0-9A-Za-z]{27}", run.id)
    assert (stats["configID"], stats["streamID"], stats["resumed"]) == (run.config_id, run.id, False)
    assert "error" not in stats
    nodes = [(node["id"], node["type"], node["stat"]["counter"]) for node in stats["nodes"]]
    assert nodes == [("reader-1", "source", 50), ("writer-1", "target", 50)]
    stat = stats["nodes"][1]["stat"]
    assert stat["avgRate"] == pytest.approx(stat["sumDataSize"] / stat["duration"] * 1e9, abs=1)
    assert stat["duration"] == target_stat(run)["duration"] > 0
    assert (stats["snapshotCopy"]["status"], stats["snapshotCopy"]["tablesCompleted"]) == ("completed", 2)
    assert [(table["name"], table["rows"]) for table in run.report["tables"]] == [("free", 30), ("gated", 20)]
    assert run.id in [each["streamID"] for each in ok(http.get("/streams"))]

    [past] = ok(http.get(f"/stream-configs/{run.config_id}/history"))
    assert (past["id"], past["status"], past["rowsInserted"], past["rowsSkipped"]) == (
        run.id,
        "FINISHED",
        50,
        0,
    )
    assert past["timestamp"] == int(datetime.fromisoformat(stat["start"]).timestamp())
    assert re.fullmatch(r"[\d.]+ K?B", past["dataSize"])

    assert {e["table"]: e["events"] for e in entries if e["category"] == "stat"} == {
        "free": 30,
        "gated": 20,
        "": 50,
    }
    wait_until(lambda: {"progress", "table_metadata"} <= {entry["category"] for entry in run.get("logs")})
    assert ok(http.get(f"/streams/{run.id}/logs", params={"level": "error"})) == []
    assert len(ok(http.get(f"/streams/{run.id}/logs", params={"limit": 2}))) == 2


def test_a_failure_is_told_in_stats_history_and_logs(http, loads, source, new_database):
    run = loads.run(source, new_database("postgres"), ["absent"])

    error = run.failure()

    assert "absent" in error
    assert ok(http.get(f"/stream-configs/{run.config_id}/history"))[0]["errorMessage"] == error
    assert error in ok(http.get(f"/streams/{run.id}/logs", params={"level": "ERROR"}))[-1]["message"]
    for action in ("pause", "resume"):
        assert refusal(http.post(f"/streams/{run.id}/{action}"))[0] == "stream_state"
    run.post("stop")
    assert run.status == "FAILED"


def test_runs_are_forgotten_singly_or_together(http, config):
    path = f"/stream-configs/{ok(http.post('/stream-configs', json=config))['id']}"

    def ended_run():
        stream_id = ok(http.post(f"{path}/start"))["id"]
        wait_until(lambda: ok(http.get(f"/streams/{stream_id}/stats"))["status"] == "FAILED")
        return stream_id

    first, second = ended_run(), ended_run()

    assert http.delete(f"{path}/runs/{first}").status_code == 204
    refusal(http.get(f"/streams/{first}/logs"), 404)
    assert [past["id"] for past in ok(http.get(f"{path}/history"))] == [second]
    assert http.delete(f"{path}/runs").status_code == 204
    assert ok(http.get(f"{path}/history")) == []


@pytest.mark.parametrize(("db", "params"), [({"skipData": True}, {}), ({}, {"structureOnly": True})])
def test_the_structure_can_go_without_the_rows(loads, source, new_database, db, params):
    target = new_database("postgres")

    run = loads.start(loads.configure(source, target, db=db), **params).finished()

    assert target.value("SELECT count(*) FROM free") == 0
    assert "snapshotCopy" not in run.stats


def test_a_paused_stream_holds_its_clock_and_its_configuration_until_resumed(http, gated):
    run = gated.start()
    path = f"/stream-configs/{run.config_id}"

    run.post("pause")
    assert run.status == "PAUSED"
    paused = target_stat(run)
    run.post("pause")
    assert refusal(http.post(f"{path}/start"))[0] == "stream_state"
    for held in (path, f"{path}/runs", f"{path}/runs/{run.id}"):
        refusal(http.delete(held, headers=CONFIRM), 409)
    assert target_stat(run)["duration"] == paused["duration"]

    gated.open()
    run.post("resume")
    assert run.status != "PAUSED"
    assert target_stat(run.finished())["counter"] == 50
    assert gated.counts() == [30, 20]


def test_a_stopped_load_resumes_at_the_next_start(loads, gated):
    first = gated.start()
    first.post("stop")
    assert first.status == "STOPPED"
    gated.open()

    second = loads.start(first.config_id).finished()

    assert (second.stats["resumed"], target_stat(second)["counter"], second.table("free")["rows"]) == (
        True,
        20,
        30,
    )
    assert gated.counts() == [30, 20]


def test_a_reset_drops_the_progress_in_the_target_too(http, loads, gated):
    first = gated.start()
    first.post("stop", force=True)
    assert (first.status, gated.has_progress()) == ("STOPPED", True)

    assert http.post(f"/stream-configs/{first.config_id}/reset").status_code == 204

    assert not gated.has_progress()
    gated.open()
    gated.target.execute("TRUNCATE free")
    second = loads.start(first.config_id).finished()
    assert (second.stats["resumed"], gated.counts()) == (False, [30, 20])
    history = ok(http.get(f"/stream-configs/{first.config_id}/history"))
    assert [(past["id"], past["rowsInserted"]) for past in history] == [(second.id, 50), (first.id, 30)]


def test_a_row_limit_is_exact(loads, source, new_database):
    target = new_database("postgres")

    run = loads.run(source, target, limits={"numberOfEvents": 37})

    assert (run.status, target_stat(run)["counter"]) == ("EVENT_LIMIT_REACHED", 37)
    assert target.value("SELECT (SELECT count(*) FROM free) + (SELECT count(*) FROM gated)") == 37


def test_a_time_limit_ends_a_load_that_cannot_finish(loads, gated):
    run = loads.run(gated.source, gated.target, db={"writeMode": "append"}, limits={"elapsedTime": 1})

    assert run.status == "TIME_LIMIT_REACHED"
    assert target_stat(run)["duration"] >= 1e9


def test_skipped_rows_are_counted_and_listed(http, loads, new_database):
    source, target = new_database("postgres"), new_database("mysql")
    source.execute(
        "CREATE TABLE t (id int PRIMARY KEY, x float8); INSERT INTO t VALUES (1, 'NaN'), (2, 2), (3, 'NaN')"
    )

    run = loads.run(source, target, onBadValue="skip").finished()

    page = ok(http.get(f"/streams/{run.id}/rejects", params={"limit": 1, "offset": 1}))
    assert (page["total"], [(item["key"], item["column"]) for item in page["items"]]) == (
        2,
        [({"id": "3"}, "x")],
    )
    assert [(node["stat"]["counter"], node["stat"]["failedCounter"]) for node in run.stats["nodes"]] == [
        (3, 0),
        (1, 2),
    ]
    assert ok(http.get(f"/stream-configs/{run.config_id}/history"))[0]["rowsSkipped"] == 2


async def test_a_load_is_followed_live_over_http_and_replayed_later_from_nats(http, stack, gated):
    with http.stream("GET", "/logs/stream") as response:
        run = gated.start(reportingInterval=1)
        entries = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))
        counted = (
            entry for entry in entries if entry.get("streamId") == run.id and entry["category"] == "stat"
        )
        assert next(counted)["table"] == "free"
        wait_until(lambda: target_stat(run)["prevDataSize"] > 0)
        gated.open()
        assert [next(counted)["table"], next(counted)["table"]] == ["gated", ""]

    client, events = await nats.connect(stack.nats_url), []
    replay = await client.jetstream().subscribe(f"headrace.stats.{run.id}.*", ordered_consumer=True)
    while not events or (events[-1][0], events[-1][1].get("status")) != ("state", "FINISHED"):
        message = await replay.next_msg(timeout=60)
        events.append((message.subject.rpartition(".")[2], json.loads(message.data)))
    await client.close()

    assert [event["status"] for kind, event in events if kind == "state"] == ["READY", "RUNNING", "FINISHED"]
    counters = [event["nodes"][1]["stat"]["counter"] for kind, event in events if kind == "progress"]
    assert counters == sorted(counters)
    assert counters[-1] == 50
    assert 30 in counters
