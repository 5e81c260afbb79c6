"""CDC configurations: what they may say, how they are planned, and what keeps their checkpoint."""

import json

import pytest

from headrace.messages.plan import LogPlan, Plan
from tests.gateway.bodies import CONFIRM, NO_NATS, changed, config_body, connection_body, ok, refusal

ENTRY = "source.connections[0]"
OPTIONS = "source.options"
DROP = "SELECT pg_drop_replication_slot('mine')"


def test_what_cdc_cannot_do_is_refused_by_its_field(http, config):
    config = changed(config, f"{OPTIONS}.initialSnapshot.enabled", True) | {"mode": "cdc"}
    for path, value, words in [
        ("source.connections", config["source"]["connections"] * 2, "one source"),
        (f"{ENTRY}.queries", [{"name": "q", "query": "SELECT 1"}], "cannot follow a query"),
        (f"{ENTRY}.tables[0].selection.sorts", [{"column": "id"}], "no sorts"),
        (f"{ENTRY}.tables[0].selection.limit", 5, "no limit"),
        (f"{OPTIONS}.replicationSlot", "My slot", "lower-case"),
        (f"{OPTIONS}.publicationName", "é" * 32, "63 bytes"),
        (f"{OPTIONS}.binlogPosition", "157", "file:offset"),
        (f"{OPTIONS}.binlogPosition", "binlog.000001:3", "file:offset"),
        (f"{OPTIONS}.binlogPosition", f"binlog.000001:{2**32}", "file:offset"),
        (f"{OPTIONS}.binlogPosition", "binlog.000001:157", "initial snapshot"),
        (f"{OPTIONS}.initialSnapshot.restartPolicy", "reload", "fail_until_reset"),
        ("target.spec.db.writeMode", "append", "upsert"),
        ("onSchemaChange", "ignore", "'follow'"),
    ]:
        field, text = refusal(http.post("/stream-configs", json=changed(config, path, value)))

        assert field == path
        assert words in text


class Desk:
    """A CDC configuration in a gateway whose streams get no further than the test writes into the store."""

    def __init__(self, http, store):
        self.http, self.store = http, store
        ends = (ok(http.post("/connections", json=connection_body()))["id"] for _ in range(2))
        self.config = ok(http.post("/stream-configs", json=config_body(*ends) | {"mode": "cdc"}))
        self.path = f"/stream-configs/{self.config['id']}"

    def edit(self, path, value):
        answer = self.http.put(self.path, json=changed(self.config, path, value))
        if answer.is_success:
            self.config = answer.json()
        return answer

    def run(self, **params):
        """Return the plan and the lineage of a stream that ends at once."""
        stream_id = ok(self.http.post(f"{self.path}/start", params=params))["id"]
        self.store.execute("UPDATE headrace.runs SET status = 'STOPPED'; DELETE FROM headrace.transitions")
        where = f"FROM headrace.runs WHERE id = '{stream_id}'"
        plan = Plan.model_validate_json(self.store.value(f"SELECT plan::text {where}"))
        return plan, self.store.value(f"SELECT lineage_id {where}")

    def attach(self, *owned):
        survey = json.dumps({"sources": [{"owned": owned}]})
        source = "SELECT plan->'sources'->0 FROM headrace.runs ORDER BY created DESC LIMIT 1"
        self.store.execute(
            f"UPDATE headrace.lineages SET layout = '{{}}', survey = $${survey}$$, source = ({source})"
        )


@pytest.fixture
def desk(new_gateway, new_database):
    store = new_database("postgres")
    return Desk(new_gateway(store.url, NO_NATS).once("/health").http, store)


def test_the_plan_follows_the_options_and_only_a_reset_gives_up_a_checkpoint(desk):
    http, name = desk.http, f"headrace_{desk.config['id'].removeprefix('config_').lower()}"
    plan, _ = desk.run()
    assert (plan.mode, plan.until_caught_up, plan.sources[0].log) == ("cdc", False, LogPlan(name=name))
    assert (plan.target.write_mode, plan.target.schema_policy) == ("upsert", "validate_existing")
    plan, _ = desk.run(structureOnly=True)
    assert (plan.mode, plan.sources[0].log, plan.target.schema_policy) == (
        "load",
        None,
        "create_missing_only",
    )
    both = {"structureOnly": True, "untilCaughtUp": True}
    assert refusal(http.post(f"{desk.path}/start", params=both))[0] == "untilCaughtUp"

    ok(desk.edit(OPTIONS, {"initialSnapshot": {"enabled": True}, "replicationSlot": "mine"}))
    plan, lineage = desk.run()
    assert plan.target.schema_policy == "create_missing_only"
    desk.attach(DROP)
    for path, value in [
        ("name", "other"),
        ("limits.numberOfEvents", 5),
        (f"{OPTIONS}.operations", ["DELETE", "insert", "Insert"]),
        ("onSchemaChange", "stop"),
        ("onBadValue", "skip"),
        ("target.spec.db.schemaPolicy", "drop_and_recreate"),
    ]:
        ok(desk.edit(path, value))
    for path, value in [
        ("mode", "load"),
        (f"{ENTRY}.tables", []),
        (f"{OPTIONS}.replicationSlot", "other"),
        (f"{OPTIONS}.initialSnapshot", None),
        ("target.spec.db.database", "other"),
    ]:
        assert "reset it first" in refusal(desk.edit(path, value), 409)[1]
    refusal(http.post(f"{desk.path}/start", params={"structureOnly": True}), 409)
    refusal(http.put(f"/connections/{desk.config['target']['id']}", json=connection_body(port=2)), 409)
    clone = ok(http.put(f"{desk.path}/clone"))
    assert "slot mine" in refusal(http.post(f"/stream-configs/{clone['id']}/start"), 409)[1]
    assert http.delete(f"{desk.path}/runs").status_code == 204

    # The source's port is closed.
    assert DROP in refusal(http.post(f"{desk.path}/reset"), 503)[1]
    assert DROP in refusal(http.delete(desk.path, headers=CONFIRM), 503)[1]
    plan, continued = desk.run(untilCaughtUp=True)
    assert (continued, plan.until_caught_up, plan.max_rows) == (lineage, True, 5)
    assert plan.sources[0].log == LogPlan(
        name=name, snapshot=True, operations=("insert", "delete"), on_schema_change="stop", slot="mine"
    )

    assert http.post(f"{desk.path}/reset", params={"force": True}).status_code == 204
    assert desk.run()[1] != lineage
    desk.attach()
    assert http.delete(desk.path, headers=CONFIRM).status_code == 204
