"""Loads, streams and pipelines on the fleet. No failure may count, and no lease ever runs out."""

import signal
from contextlib import ExitStack

import psutil
import pytest

from headrace_cli.services import SERVICES
from tests.cluster.fleet import Fleet
from tests.faults.counting import Counting
from tests.faults.followed import Followed, take_turn
from tests.faults.test_stream_faults import has_ended
from tests.support.clusters import running_cluster
from tests.support.oracle import assert_same_values
from tests.support.pipelines import Pipelines
from tests.support.stacks import Stack
from tests.support.streams import Streams
from tests.support.tables import numbered
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    # A hand-over that waited for this lease would outlast every test.
    settings = {"LEASE_SECONDS": 600, "MAX_RETRIES": 0, "MAX_JOB_RESTARTS": 0, "CHUNK_ROWS": 250, "LANES": 2}
    settings["FILE_ROOTS"] = tmp_path_factory.getbasetemp()
    with running_cluster() as cluster, ExitStack() as cleanup:
        env = cluster.env | {f"HEADRACE_{name}": value for name, value in settings.items()}
        made = Fleet(cluster, cleanup.enter_context(Stack(tmp_path_factory.mktemp("stack"), **env)), SERVICES)
        cleanup.callback(made.stop)
        made.fill()
        yield made
        assert "Traceback" not in made.stack.log.read_text()


@pytest.fixture
def streams(fleet, new_database):
    made = Streams(fleet.stack)
    yield made
    made.stop_all()


@pytest.fixture
def pipelines(fleet):
    made = Pipelines(fleet.stack)
    yield made
    made.stop_all()


@pytest.fixture
def stream(streams, new_database):
    with ExitStack() as cleanup:
        yield Followed(streams, new_database("mysql"), new_database("postgres"), cleanup, rows=3000)


def test_a_load_is_shared_by_both_writers_and_ends_exact(fleet, streams, new_database):
    source, target = new_database("postgres"), new_database("mysql")
    numbered(source, "a", 5000)
    config = streams.store(target, mode="load", source={"connections": [streams.entry(source)]})

    assert streams.start(config).finished().retries == []

    assert_same_values(source, target)
    wait_until(lambda: fleet.cluster.leaders().keys() == {"headrace-stats", "headrace-reports"})
    for node in fleet.cluster.nodes:
        clients, [account] = node.monitor("connz")["connections"], node.accounts("HEADRACE")
        assert all(client["tls_version"] == "1.3" for client in clients)
        assert {each["name"] for each in account["stream_detail"]} == {"headrace-stats", "headrace-reports"}


def hand_over(fleet, role, *, whole_family=False):
    """SIGTERM for each worker of the role in turn, so also for those that hold tasks."""
    for pid in (fleet.stack.pids[role], fleet.seconds[role].pid):
        held = "SELECT DISTINCT worker FROM headrace.tasks WHERE role = %s AND worker IS NOT NULL"
        wait_until(lambda held=held: fleet.ask_store(held, role))
        worker = psutil.Process(pid)
        family = [worker, *worker.children(recursive=True)]
        for process in family if whole_family else [worker]:
            process.send_signal(signal.SIGTERM)
        wait_until(lambda family=family: all(map(has_ended, family)))
        fleet.fill()
        yield


@pytest.mark.parametrize("role", ["reader", "writer"])
def test_sigterm_hands_a_stream_and_a_job_over_without_a_failure(fleet, stream, pipelines, tmp_path, role):
    stream.follow()
    counting = Counting(pipelines, tmp_path, 2)
    counting.pipeline.patch(checkpoint_interval_micros=3_600_000_000)
    attempts = "SELECT attempt FROM headrace.tasks WHERE run_id = %s"
    first, last_epoch = fleet.ask_store(attempts, stream.run.id)[0], 0

    for _ in hand_over(fleet, role, whole_family=role == "writer"):
        take_turn(stream.source)
        stream.assert_keeps_up()
        counting.pipeline.running()

    assert fleet.ask_store(attempts, stream.run.id)[0] > first
    assert stream.run.retries == []
    assert counting.pipeline.errors == []
    assert counting.pipeline.job["run_id"] > 1
    assert counting.pipeline.checkpoints[-1]["epoch"] > last_epoch
    counting.assert_ends_exact()


def test_the_chunks_under_way_commit_before_a_writer_leaves(fleet, streams, stream):
    config = streams.store(
        stream.target_proxy.database, mode="load", source={"connections": [streams.entry(stream.source)]}
    )
    stream.target_proxy.hold_after(100_000)
    run = streams.start(config)
    wait_until(lambda: stream.target_proxy.is_holding)
    pieces = "SELECT count(*) FROM headrace.pieces WHERE run_id = %s AND attempt = 1"
    before = fleet.ask_store(pieces, run.id)

    psutil.Process(fleet.stack.pids["writer"]).terminate()
    fleet.seconds["writer"].ask_to_stop()
    draining = "SELECT 1 FROM headrace.runs WHERE id = %s AND draining_since IS NOT NULL"
    wait_until(lambda: fleet.ask_store(draining, run.id), interval=0.01)
    stream.target_proxy.release()

    assert run.finished().retries == []
    assert fleet.ask_store(pieces, run.id) > before
    assert_same_values(stream.source, stream.target)
    assert wait_until(lambda: fleet.seconds["writer"].exit_status == 0)
    fleet.fill()


def test_a_stream_and_a_job_outlive_the_loss_of_any_node(fleet, stream, pipelines, tmp_path):
    cluster = fleet.cluster
    stream.follow()
    counting = Counting(pipelines, tmp_path, 2)

    def holder(part):
        return next((node for name, node in cluster.leaders().items() if part in name), None)

    def chief():
        return next(
            (n for n in cluster.living if n.monitor("jsz")["meta_cluster"].get("leader") == n.name), None
        )

    def lane():
        [(attempt,)] = fleet.ask_store(
            "SELECT max(attempt) FROM headrace.tasks WHERE run_id = %s", stream.run.id
        )
        return holder(f"{stream.run.id}-{attempt}-")

    for find in (lane, lambda: holder("headrace-stats"), lambda: holder("headrace-reports"), chief):
        lost = wait_until(find)
        lost.kill()
        stream.assert_keeps_up()
        counting.goes_on()
        stream.run.post("pause")
        wait_until(lambda: not fleet.ask_store("SELECT 1 FROM headrace.transitions"))
        stream.run.post("resume")
        stream.assert_keeps_up()
        lost.start()
        cluster.wait_until_ready()

    counting.assert_ends_exact()
    stream.run.post("stop")
    wait_until(lambda: cluster.leaders().keys() == {"headrace-stats", "headrace-reports"}, 150)
