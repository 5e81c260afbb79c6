"""Whatever ends, freezes or is cut off, a stream goes on by itself, and applies each change once."""

import signal
from contextlib import closing

import psutil
import pytest

from tests.faults.followed import take_turn
from tests.support.catalogs import indexes
from tests.support.oracle import assert_same_values
from tests.support.streams import ROUTES, following
from tests.support.tables import connections_of
from tests.support.waiting import wait_until

ROWS = 3000
on_every_route = pytest.mark.parametrize("route", ROUTES)


def hold_in_mid_copy(stream):
    stream.target_proxy.hold_after(ROWS * 50)
    stream.start().wait_for(lambda: stream.target_proxy.is_holding and stream.run.table("a")["rows"])


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@on_every_route
@pytest.mark.routine("mysql-postgres")
def test_changes_between_and_after_two_snapshots_arrive_once(followed, route):
    stream = followed(route, rows=ROWS)
    source = stream.source

    def change_every_chunk(number):
        source.execute(f"""
            UPDATE a SET n = n + 1 WHERE id > 1;
            DELETE FROM a WHERE MOD(id, 100) = {number + 10};
            UPDATE a SET id = {ROWS} + id WHERE MOD(id, 100) = {number + 20} AND id < {ROWS};
            INSERT INTO a VALUES (-{number}, 'new', 0);
            INSERT INTO keyless VALUES (1, NULL), (1, NULL);
            DELETE FROM keyless WHERE MOD(id, 100) = {number + 30}
        """)

    hold_in_mid_copy(stream)
    change_every_chunk(1)
    with closing(source.connect()) as connection, connection.cursor() as late:
        late.execute("BEGIN")
        late.execute("INSERT INTO keyless VALUES (2, 'late')")
        late.execute("UPDATE a SET body = 'late' WHERE id = 1")
        stream.target_proxy.cut()
        stream.wait_for(lambda: stream.run.retries)
        stream.target_proxy.release()
        stream.wait_for(lambda: stream.run.table("keyless")["rows"])
        late.execute("COMMIT")
    change_every_chunk(2)

    stream.assert_keeps_up()


@pytest.mark.exhaustive
@on_every_route
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_workers_may_end_in_a_copy_an_index_build_a_transaction_and_an_idle_stream(
    fragile_stack, streams, followed, route, number
):
    stream = followed(route, rows=ROWS)

    def end_workers():
        families, stuck = [fragile_stack.family(part) for part in ("reader", "writer")], stream.waiting()
        for worker, *_ in families:
            worker.send_signal(number)
        wait_until(lambda: all(has_ended(process) for family in families for process in family))
        stream.wait_for(lambda: not stuck & stream.waiting())

    hold_in_mid_copy(stream)
    # Neither lock is in the way of rows.
    postgres = stream.target.engine == "postgres"
    with stream.locking("LOCK a IN ROW EXCLUSIVE MODE" if postgres else "SELECT 1 FROM a LIMIT 1"):
        end_workers()
        stream.target_proxy.release()
        stream.wait_for(stream.waiting)
        end_workers()
    following(stream.run)
    with stream.half_applied():
        end_workers()
    stream.assert_keeps_up()
    end_workers()
    stream.assert_keeps_up()

    assert [stream.run.table(name)["rows"] for name in ("a", "keyless")] == [ROWS, ROWS]
    assert stream.run.table("keyless")["changes"] == 6
    assert indexes(stream.target) == indexes(stream.source)
    stream.run.post("stop")
    assert stream.run.wait().status == "STOPPED"
    streams.catch_up(stream.run.config_id)  # The source is idle.
    assert_same_values(stream.source, stream.target)
    wait_until(lambda: connections_of(stream.source) == connections_of(stream.target) == 0)


@on_every_route
@pytest.mark.parametrize("part", ["reader", "writer"])
@pytest.mark.exhaustive
def test_a_frozen_worker_is_fenced_out_and_does_no_harm_when_it_wakes(
    fragile_stack, followed, start_service, route, part
):
    stream = followed(route).follow()
    frozen = fragile_stack.family(part)
    try:
        with stream.half_applied():
            for process in frozen:
                process.suspend()
        start_service(part, until=1)
        stream.assert_keeps_up()
    finally:
        for process in frozen:
            process.resume()

    stream.assert_keeps_up()
    assert stream.run.table("keyless")["changes"] == 6


@on_every_route
@pytest.mark.exhaustive
def test_a_cut_at_either_end_heals(followed, route):
    stream = followed(route).follow()

    for proxy in (stream.source_proxy, stream.target_proxy):
        with stream.half_applied():
            proxy.cut()
        stream.assert_keeps_up()

    assert len(stream.wait_for(lambda: stream.run.retries[1:] and stream.run.retries)) == 2


@on_every_route
@pytest.mark.routine("postgres-mysql")
def test_a_target_that_is_restored_to_an_earlier_state_stops_the_stream(streams, followed, route):
    stream = followed(route).follow()
    run, target, tables = stream.run, stream.target, ("a", "keyless", "_headrace_progress")
    stream.assert_keeps_up()
    for table in tables:
        target.execute(f"CREATE TABLE _headrace_saved_{table} AS SELECT * FROM {table}")
    stream.assert_keeps_up()
    run.post("pause")
    wait_until(lambda: run.status == "PAUSED")
    for table in tables:
        target.execute(f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM _headrace_saved_{table}")
    take_turn(stream.source)

    run.post("resume")

    assert "restored" in run.failure()
    assert "restored" in streams.start(run.config_id).failure()
    assert target.value("SELECT n FROM a WHERE id = 1") == 1
