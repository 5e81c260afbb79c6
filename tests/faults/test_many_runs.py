"""A thousand short runs of every kind, which end in every way, leave nothing behind."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from tests.connectors.cdc.views import cdc
from tests.faults.census import holdings, leftovers
from tests.support.loads import Loads
from tests.support.pipelines import Pipelines
from tests.support.streams import Streams, following
from tests.support.tables import numbered
from tests.support.waiting import wait_until

RUNS, WARM_UP, ROWS = 1000, 200, 20
PULSES = "CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 1000{});"
FEW, ENDLESS = PULSES.format(f", message_count = {ROWS}"), PULSES.format("")
NOWHERE = "CREATE TABLE nowhere WITH (connector = 'blackhole'); INSERT INTO nowhere "
REPLACE = {"schemaPolicy": "drop_and_recreate"}


class User:
    """Makes one run after another, and deletes each."""

    def __init__(self, stack, source, target):
        self._http, self.source, self.target = stack.http, source, target
        self._loads, self._streams, self._pipelines = Loads(stack), Streams(stack), Pipelines(stack)
        self._random = Random(source.engine + target.engine)
        numbered(source, "t", ROWS)
        numbered(source, "misfit", ROWS)
        target.execute("CREATE TABLE misfit (id int PRIMARY KEY, body varchar(5))")

    def run_once(self):
        kinds = [
            *[self._load] * 3,
            self._load_that_fails,
            self._load_that_is_stopped,
            self._stream_that_catches_up,
            self._stream_that_is_stopped,
            self._pipeline,
            self._pipeline_that_fails,
            self._pipeline_that_is_stopped,
            self._preview,
            self._preview_of_a_database,
        ]
        answer = self._http.delete(self._random.choice(kinds)(), headers={"X-Confirm-Delete": "true"})
        assert answer.is_success, answer.text

    def _start(self, runs, **params):
        return runs.start(runs.configure(self.source, self.target, ["t"], db=REPLACE), **params)

    def _load(self):
        run = self._start(self._loads).finished()
        assert self.target.value("SELECT count(*) FROM t") == ROWS
        return f"/stream-configs/{run.config_id}"

    def _load_that_fails(self):
        run = self._loads.run(self.source, self.target, ["misfit"], db={"writeMode": "append"})
        assert "body" in run.failure()
        return f"/stream-configs/{run.config_id}"

    def _load_that_is_stopped(self):
        run, phase = self._start(self._loads), self._random.choice(["survey", "prepare", "copy"])
        wait_until(lambda: (stats := run.stats).get("phase") == phase or stats["status"] == "FINISHED")
        self._http.post(f"/streams/{run.id}/stop", params={"force": self._random.random() < 0.5})
        assert run.wait().status in ("STOPPED", "FINISHED")
        return f"/stream-configs/{run.config_id}"

    def _stream_that_catches_up(self):
        return f"/stream-configs/{self._start(self._streams, untilCaughtUp=True).finished().config_id}"

    def _stream_that_is_stopped(self):
        run = following(self._start(self._streams))
        run.post("stop", force=self._random.random() < 0.5)
        assert run.wait().status == "STOPPED"
        return f"/stream-configs/{run.config_id}"

    def _pipeline(self):
        return self._pipelines.run(
            f"{FEW} {NOWHERE} SELECT counter % 2, count(*) FROM pulses GROUP BY 1"
        ).path

    def _pipeline_that_fails(self):
        pipeline = self._pipelines.create(f"{FEW} {NOWHERE} SELECT 1 / (counter - counter) FROM pulses")
        assert "zero" in pipeline.failure()
        return pipeline.path

    def _pipeline_that_is_stopped(self):
        pipeline = self._pipelines.create(f"{ENDLESS} {NOWHERE} SELECT counter FROM pulses").running()
        return pipeline.stop(self._random.choice(["checkpoint", "graceful", "immediate", "force"])).path

    def _preview(self):
        pipeline = self._pipelines.preview(f"{FEW} SELECT counter FROM pulses")
        assert len(pipeline.output()) == ROWS
        return pipeline.finished().path

    def _preview_of_a_database(self):
        self.source.let_replicate()
        pipeline = self._pipelines.preview(f"{cdc(self.source, 't')} SELECT id FROM t")
        assert next(pipeline.follow())
        return pipeline.stop().path


@pytest.mark.exhaustive
@pytest.mark.timeout(3 * 3600)
def test_a_thousand_short_runs_leave_nothing_behind(new_stack, new_database):
    stack = new_stack()
    routes = [("postgres", "mysql"), ("mysql", "postgres"), ("postgres", "postgres"), ("mysql", "mysql")]
    users = [User(stack, *map(new_database, route)) for route in routes]
    databases = [end for user in users for end in (user.source, user.target)]

    def held_after(runs):
        with ThreadPoolExecutor(len(users)) as threads:
            for _ in range(runs // len(users)):
                list(threads.map(User.run_once, users))
        try:
            wait_until(lambda: not leftovers(stack, databases), 180, interval=1)
        finally:
            assert leftovers(stack, databases) == {}
        return holdings(stack)

    warm, last = held_after(WARM_UP), held_after(RUNS - WARM_UP)

    print(f"\n| Held while idle | After {WARM_UP} runs | After {RUNS} |\n|---|---|---|")
    print(*(f"| {name} | {warm[name]} | {last[name]} |" for name in warm), sep="\n")
    assert "deadlock" not in (stack.dir / "postgres.log").read_text()
    assert last["JetStream streams"] == warm["JetStream streams"]
    # Pools and caches may still fill. One descriptor or 50 kB for each run would be far more.
    for name, count in last.items():
        assert count <= warm[name] + (24 if name.startswith("MB") else 8), name
