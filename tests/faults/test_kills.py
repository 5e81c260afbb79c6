"""Whatever dies or freezes in mid-load, the run ends exact by itself."""

import os
import signal

import psutil
import pytest

from tests.support.waiting import wait_until


@pytest.mark.parametrize("route", ["mysql-postgres", "postgres-mysql"])
@pytest.mark.parametrize("part", ["reader", "writer", "scheduler", "nats"])
@pytest.mark.exhaustive
def test_a_killed_part_costs_no_row_and_no_finished_chunk(fragile_stack, hold, part, route):
    held, pid = hold(route), fragile_stack.pids[part]

    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: fragile_stack.pids[part] != pid)
    held.proxy.release()

    held.assert_ends_exact()


@pytest.mark.exhaustive
def test_a_killed_store_costs_nothing_either(fragile_stack, hold):
    held, pid = hold("postgres-postgres"), fragile_stack.pids["postgres"]

    os.kill(pid, signal.SIGKILL)
    held.proxy.release()  # The chunks under way commit in the target, and the store does not hear of it.
    wait_until(lambda: fragile_stack.pids["postgres"] != pid and fragile_stack.http.get("/ready").is_success)

    held.assert_ends_exact()


def test_killed_task_processes_are_replaced_and_the_later_snapshot_is_reported(fragile_stack, hold):
    held = hold("mariadb-mariadb")

    for process in fragile_stack.family("writer")[1:]:
        process.kill()
    wait_until(lambda: held.run.retries)
    held.proxy.release()

    held.assert_ends_exact()
    assert any("later snapshot" in note for note in held.run.notes("warning"))


@pytest.mark.parametrize("route", ["postgres-postgres", "mysql-mysql"])
@pytest.mark.exhaustive
def test_a_frozen_writer_is_replaced_and_does_no_harm_when_it_wakes(
    fragile_stack, hold, start_service, route
):
    held, frozen = hold(route), fragile_stack.family("writer")
    for process in frozen:
        process.suspend()
    try:
        held.proxy.release()
        start_service("writer", until=1)
        held.run.finished()
    finally:
        for process in frozen:
            process.resume()

    held.assert_ends_exact()


@pytest.mark.exhaustive
def test_two_writers_and_two_schedulers_share_a_load(hold, start_service):
    extra = start_service("writer", until=2)
    start_service("scheduler", until=2)
    held = hold("postgres-postgres")
    children = psutil.Process(extra.pid).children(recursive=True)
    ports = {link.raddr.port for child in children for link in child.net_connections()}
    assert held.proxy.database.port in ports
    held.proxy.release()

    held.assert_ends_exact()
    assert not held.run.retries
