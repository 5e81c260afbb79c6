"""Whatever happens to a job, its output equals DuckDB's answer, with each row once."""

import httpx
import pytest

from tests.faults.counting import Counting
from tests.faults.signals import kill_parts
from tests.support.waiting import wait_until


def strike(stack, parts):
    def ready():
        try:
            return stack.http.get("/ready").is_success
        except httpx.TransportError:
            return False

    kill_parts(stack, *parts)
    wait_until(ready)


@pytest.mark.exhaustive
def test_kills_a_stop_and_a_rescaling_from_two_to_three_change_nothing(fragile_stack, pipelines, tmp_path):
    counting = Counting(pipelines, tmp_path, 2)
    pipeline = counting.pipeline
    counting.goes_on()

    for victims in [("writer", "scheduler"), ("reader", "nats", "postgres", "gateway", "stats")]:
        run = pipeline.job["run_id"]
        strike(fragile_stack, victims)
        counting.goes_on(run)
    assert {error["level"] for error in pipeline.errors} == {"Error"}

    before = pipeline.job
    pipeline.patch(parallelism=3)
    counting.goes_on(before["run_id"])
    assert pipeline.job["id"] == before["id"]
    assert pipeline.job["tasks"] > before["tasks"]

    pipeline.stop("checkpoint").patch(stop="none")
    counting.goes_on()
    counting.assert_ends_exact()


@pytest.mark.exhaustive
def test_neither_does_any_stop_mode_restart_or_change_of_parallelism(pipelines, tmp_path):
    counting = Counting(pipelines, tmp_path, 3)
    pipeline = counting.pipeline
    for mode, parallelism in [("graceful", 1), ("immediate", 4), ("force", 2)]:
        counting.goes_on()
        pipeline.stop(mode).patch(stop="none", parallelism=parallelism)
    for force in (False, True):
        counting.goes_on()
        pipeline.restart(force=force)
    counting.goes_on()
    counting.assert_ends_exact()
    assert [job["state"] for job in pipeline.jobs] == ["Stopped"] * 6


def test_a_subscriber_who_stays_through_a_recovery_gets_each_row_once(fragile_stack, pipelines):
    pipeline = pipelines.create(
        "CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 100, message_count = 300);"
        "SELECT counter FROM pulses; SELECT counter % 2 AS k, count(*) AS n FROM pulses GROUP BY 1"
    )
    numbers, table = [], set()
    for row in pipeline.follow():
        if "counter" in row:
            numbers.append(int(row["counter"]))
            continue
        if not table and pipeline.job["run_id"] == 1:
            worker, *family = fragile_stack.family("writer")
            for process in set(family) - set(worker.children()):
                process.kill()
            wait_until(lambda: pipeline.job["run_id"] > 1)
        if row["before"]:
            table.remove(row["before"])
        if row["after"]:
            table.add(row["after"])

    assert (numbers, table) == (list(range(300)), {'{"k":0,"n":150}', '{"k":1,"n":150}'})
    assert pipeline.job["run_id"] == 2


def test_state_over_its_cap_fails_the_job_and_names_the_operator(pipelines):
    pipeline = pipelines.create(
        "CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 1000000);"
        "CREATE TABLE nowhere WITH (connector = 'blackhole');"
        "INSERT INTO nowhere SELECT count(*) FROM pulses GROUP BY lpad(CAST(counter AS TEXT), 500, 'x')"
    )

    why = pipeline.failure()

    [error] = pipeline.errors
    nodes = {f"operator_{node['node_id']}": node for node in pipeline.created["graph"]["nodes"]}
    assert "aggregate" in nodes[error["operator_id"]]["operator"].lower()
    assert f"The state of {error['operator_id']} ({nodes[error['operator_id']]['description']})" in why
    assert "the cap is 16 MB. Raise HEADRACE_STATE_MB" in why


@pytest.mark.exhaustive
def test_full_lanes_between_many_tasks_slow_the_sources_and_never_deadlock(pipelines):
    pipeline = pipelines.create(
        "CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 1e12);"
        "CREATE TABLE nowhere WITH (connector = 'blackhole');"
        "CREATE VIEW wide AS SELECT counter % 5000 AS k, lpad(counter::TEXT, 300) AS t FROM pulses;"
        "INSERT INTO nowhere SELECT n, count(*) FROM (SELECT count(t) AS n FROM wide GROUP BY k) GROUP BY 1;"
        "INSERT INTO nowhere SELECT k % 100, count(t) FROM wide GROUP BY 1",
        parallelism=6,
        checkpoint_interval_micros=1_000_000,
    ).running()

    def backpressure():
        groups = [group for node in pipeline.metrics[:1] for group in node["metric_groups"]]
        tasks = [task for group in groups if group["name"] == "backpressure" for task in group["subtasks"]]
        return max((sample["value"] for task in tasks for sample in task["metrics"]), default=0)

    wait_until(lambda: 0.2 < backpressure() <= 1)
    for _ in range(3):
        pipeline.next_checkpoint()
    pipeline.stop("graceful")


@pytest.mark.exhaustive
def test_a_task_that_stays_frozen_under_a_living_worker_is_replaced(fragile_stack, pipelines, tmp_path):
    counting = Counting(pipelines, tmp_path, 1)
    counting.goes_on()
    worker, *family = fragile_stack.family("writer")
    for process in set(family) - set(worker.children()):
        if any(str(tmp_path) in file.path for file in process.open_files()):
            process.suspend()

    counting.goes_on(after_run=1)

    assert "has been silent" in counting.pipeline.errors[-1]["message"]
    counting.assert_ends_exact()
