"""A gateway process by itself: how it starts and ends, and what it leaves in the store."""

import json
from concurrent.futures import ThreadPoolExecutor

import nats
import pytest

from headrace.messages.events import LogEvent
from tests.gateway.bodies import CONFIRM, NO_NATS, changed, config_body, connection_body, ok, refusal


def new_config(http):
    ends = (ok(http.post("/connections", json=connection_body()))["id"] for _ in range(2))
    return ok(http.post("/stream-configs", json=config_body(*ends)))


@pytest.mark.parametrize("variable", ["HEADRACE_API_KEY", "HEADRACE_ENCRYPTION_KEY"])
def test_it_does_not_start_without_its_keys(new_gateway, store_url, variable):
    child = new_gateway(store_url, NO_NATS, **{variable: ""}).child

    child.wait_until(lambda: not child.running)

    assert child.exit_status == 1
    assert f"{variable} is not set" in child.log.read_text()
    assert "Traceback" not in child.log.read_text()


def test_of_many_starts_at_once_one_wins_and_holds_its_configuration(new_gateway, store_url):
    http = new_gateway(store_url, NO_NATS).once("/health").http
    configs = [new_config(http), new_config(http)]

    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(lambda config: http.post(f"/stream-configs/{config['id']}/start"), configs * 4)
        )

    [winner] = [answer for answer in answers if answer.is_success]
    for answer in answers:
        if answer is not winner:
            busy = "Cannot start new stream: found active streams that need attention"
            assert refusal(answer) == ("stream_state", busy)
            assert "HEADRACE_MAX_ACTIVE_STREAMS" in answer.json()["details"]["hint"]
    stats = ok(http.get("/streams/current/stats"))
    assert (stats["streamID"], stats["status"], stats["tables"]) == (winner.json()["id"], "READY", [])
    assert ok(http.get("/streams")) != []
    config = ok(http.get(path := f"/stream-configs/{stats['configID']}"))
    refusal(http.put(path, json=config), 409)
    refusal(http.post(f"{path}/reset"), 409)
    target = f"/connections/{config['target']['id']}"
    refusal(http.put(target, json=connection_body(port=2)), 409)
    ok(http.put(target, json=connection_body(password="new")))


def test_a_start_continues_the_lineage_only_while_the_same_rows_go_to_the_same_place(
    new_gateway, new_database
):
    store = new_database("postgres")
    http = new_gateway(store.url, NO_NATS).once("/health").http
    config = new_config(http)
    path, source = f"/stream-configs/{config['id']}", config["source"]["connections"][0]["connectionId"]

    def resumes(**params):
        stream_id = ok(http.post(f"{path}/start", params=params))["id"]
        store.execute(
            "UPDATE headrace.runs SET status = 'STOPPED'; UPDATE headrace.lineages SET layout = '{}'"
        )
        store.execute("DELETE FROM headrace.transitions")
        return ok(http.get(f"/streams/{stream_id}/stats"))["resumed"]

    assert [resumes(), resumes()] == [False, True]
    ok(http.put(path, json=config | {"name": "other", "onBadValue": "skip", "limits": {"elapsedTime": 5}}))
    ok(http.put(f"/connections/{source}", json=connection_body(username="you") | {"name": "other"}))
    assert http.delete(f"{path}/runs").status_code == 204
    assert resumes()
    ok(http.put(f"/connections/{source}", json=connection_body(port=2)))
    assert [resumes(), resumes()] == [False, True]
    ok(http.put(path, json=changed(config, "target.spec.db.writeMode", "append")))
    assert [resumes(), resumes()] == [False, True]
    assert http.post(f"{path}/reset").status_code == 204
    assert [resumes(), resumes(structureOnly=True)] == [False, False]
    assert store.value("SELECT count(*) FROM headrace.lineages WHERE NOT closed") == 1
    policies = "SELECT plan->'target'->>'schema_policy' FROM headrace.runs ORDER BY created"
    assert store.column(policies) == ["fail_if_exists"] * 3 + ["create_missing_only"] * 4
    assert http.delete(path, headers=CONFIRM).status_code == 204


def test_outages_of_the_store_and_of_nats_are_503(new_gateway, new_database):
    store = new_database("postgres")
    http = new_gateway(store.url, NO_NATS).once("/health").http
    assert "NATS" in refusal(http.get("/ready"), 503)[1]

    store.admin.execute(f"ALTER ROLE {store.user} NOLOGIN")
    others = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s"
    store.admin.execute(others, [store.user])
    assert "HEADRACE_DATABASE_URL" in refusal(http.get("/connections"), 503)[1]
    ok(http.get("/health"))

    store.admin.execute(f"ALTER ROLE {store.user} LOGIN")
    assert ok(http.get("/connections")) == {"items": [], "total": 0, "filtered": 0}


async def test_the_event_stream_carries_any_services_entries_and_ends_cleanly_on_sigterm(
    new_gateway, store_url, nats_server
):
    gateway = new_gateway(store_url, nats_server.url).once("/ready")
    event = LogEvent(
        level="info", timestamp="2026-01-02T03:04:05Z", message="Two\nlines", type="api", stage=1
    )

    with gateway.http.stream("GET", "/logs/stream") as response:
        client = await nats.connect(nats_server.url)
        await client.publish("headrace.stats.stream_x.log", event.model_dump_json().encode())
        await client.drain()
        lines = (line for line in response.iter_lines() if line and not line.startswith(":"))
        name, data = next(lines), next(lines)
        gateway.child.ask_to_stop()
        assert list(lines) == []

    assert response.headers["content-type"].startswith("text/event-stream")
    assert (name, json.loads(data.removeprefix("data: "))) == ("event: log", event.model_dump(mode="json"))
    gateway.child.wait_until(lambda: not gateway.child.running)
    assert (gateway.child.exit_status, gateway.child.log.read_text()) == (0, "")
