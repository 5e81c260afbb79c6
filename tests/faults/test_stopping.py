"""Stopping, limits, and what a later run makes of them."""

import pytest

from tests.support.oracle import assert_same_values
from tests.support.tables import connections_of, numbered
from tests.support.waiting import wait_until


@pytest.mark.parametrize(("route", "force"), [("mysql-postgres", False), ("postgres-mysql", True)])
@pytest.mark.routine("mysql-postgres-False")
def test_a_stop_ends_every_connection_though_the_target_is_stuck_and_the_next_start_resumes(
    loads, hold, route, force
):
    held = hold(route)

    held.run.post("stop", force=force)

    assert held.run.wait().status == "STOPPED"
    held.assert_no_connections()
    assert held.run.table("a")["rows"] == held.target.value("SELECT count(*) FROM a")
    held.proxy.release()
    held.assert_ends_exact(loads.start(held.run.config_id))


@pytest.mark.parametrize(("engine", "query"), [("postgres", "pg_sleep(600)::text"), ("mysql", "SLEEP(600)")])
def test_a_stop_ends_a_query_that_the_source_is_still_working_on(loads, new_database, engine, query):
    source, target = new_database(engine), new_database("postgres")
    queries = [{"name": "slow", "query": f"SELECT {query} AS nap"}]
    asleep = {
        "postgres": "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND usename = user",
        "mysql": "SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'",
    }[engine]
    run = loads.start(loads.configure(source, target, entry={"queries": queries}))
    wait_until(lambda: source.rows(asleep))

    run.post("stop")

    assert run.wait().status == "STOPPED"
    assert source.rows(asleep) == []
    wait_until(lambda: connections_of(source) == 0)


def test_a_target_that_lost_committed_rows_stops_the_next_run(loads, hold):
    held = hold("postgres-postgres")
    held.run.post("stop", force=True)
    held.run.wait()
    held.proxy.release()
    held.target.execute("TRUNCATE a, _headrace_progress")

    assert "may have been restored" in loads.start(held.run.config_id).failure()
    assert held.target.value("SELECT count(*) FROM a") == 0


def test_two_runs_never_write_one_table(loads, hold):
    held = hold("postgres-postgres")

    error = loads.run(held.source, held.target, ["keyless"], db={"writeMode": "append"}).failure()

    assert f"keyless is being written by {held.run.id}" in error


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
@pytest.mark.routine("mysql")
def test_a_row_limit_cuts_within_a_chunk_and_each_start_carries_on_from_there(loads, new_database, engine):
    source, target = new_database(engine), new_database("postgres")
    numbered(source, "t", 800)
    config = loads.configure(source, target, limits={"numberOfEvents": 300})

    for total in (300, 600):
        assert loads.start(config).wait().status == "EVENT_LIMIT_REACHED"
        assert target.column("SELECT id FROM t ORDER BY id") == list(range(1, total + 1))
    loads.start(config).finished()

    assert_same_values(source, target)


def test_autovacuum_leaves_a_large_table_alone_only_until_its_load_is_complete(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("""
        CREATE TABLE plain (id int PRIMARY KEY) WITH (fillfactor = 90);
        CREATE TABLE tuned (id int PRIMARY KEY) WITH (autovacuum_analyze_threshold = 7);
        CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF whole DEFAULT
    """)
    for table in ("plain", "tuned", "whole"):
        source.execute(f"INSERT INTO {table} SELECT generate_series(1, 300); ANALYZE {table}")
    options = (
        "SELECT relname, reloptions FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"
    )

    run = loads.run(source, target, limits={"numberOfEvents": 800})

    spared = [name for name, its in target.rows(options) if f"threshold={2**31 - 1}" in str(its)]
    assert (run.status, spared) == ("EVENT_LIMIT_REACHED", ["part", "plain"])
    loads.start(run.config_id).finished()
    assert target.rows(options) == source.rows(options)


def test_a_keyless_table_that_a_limit_has_cut_is_not_loaded_twice(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    numbered(source, "t", 10, key=False)
    run = loads.run(source, target, limits={"numberOfEvents": 4})
    assert run.status == "EVENT_LIMIT_REACHED"

    assert "Reset the configuration" in loads.start(run.config_id).failure()
    assert target.value("SELECT count(*) FROM t") == 4


def test_a_table_that_was_emptied_between_two_runs_stops_the_second(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    numbered(source, "t", 10)
    run = loads.run(source, target, limits={"numberOfEvents": 6})
    target.execute("TRUNCATE t")

    assert "has 0 rows, where this load left 6" in loads.start(run.config_id).failure()
