"""What users can ask of a CDC stream through the API, and what it tells them."""

import time

import pytest

from tests.support.oracle import assert_same_values, table_names
from tests.support.streams import following, wait_for, wait_until_same
from tests.support.tables import numbered
from tests.support.waiting import wait_until

CONFIRM = {"X-Confirm-Delete": "true"}
SOURCES = ("postgres", "mysql")


@pytest.fixture
def ends(new_database):
    """Call with the source's engine. Its table `t` has the rows 1 to 3."""

    def make(engine):
        source = new_database(engine)
        numbered(source, "t", 3)
        return source, new_database("postgres")

    return make


def ids(database):
    return database.column("SELECT id FROM t ORDER BY id")


def edit(streams, config_id, change):
    body = streams.stack.http.get(path := f"/stream-configs/{config_id}").json()
    change(body)
    assert streams.stack.http.put(path, json=body).status_code == 200


def kept(source):
    """The slots and the publications of a PostgreSQL database."""
    return (
        source.column("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"),
        source.column("SELECT pubname FROM pg_publication"),
    )


@pytest.mark.routine("postgres")
@pytest.mark.parametrize("engine", SOURCES)
def test_a_stream_tells_its_true_lag_and_goes_on_after_a_pause_and_a_stop(streams, ends, engine):
    source, target = ends(engine)
    run = streams.follow(source, target)
    stats = run.stats
    assert stats["bootstrap"]["engine"] == {"postgres": "postgresql"}.get(engine, engine)
    assert ("/" if engine == "postgres" else ":") in stats["bootstrap"]["handoffPosition"]
    assert (stats["snapshotCopy"]["mode"], stats["snapshotCopy"]["status"]) == ("cdc_bootstrap", "completed")
    assert (stats["status"], stats["reliability"]["resumed"]) == ("RUNNING", False)

    def lag():
        return run.stats["reliability"]["lagSeconds"] or 0

    with target.connect() as blocker, blocker.transaction():
        blocker.execute("LOCK TABLE t")
        before = time.time()
        source.execute("INSERT INTO t VALUES (4, 'held up')")
        wait_for(run, lambda: lag() > 1.5)
        # MySQL's and MariaDB's events may bear whole seconds.
        assert lag() < time.time() - before + 1
    wait_for(run, lambda: run.table("t")["changes"] == 1 and lag() < 1)
    reliability = run.stats["reliability"]
    assert reliability["checkpoint"] != stats["bootstrap"]["handoffPosition"]
    assert reliability["checkpointAt"]
    assert reliability["retainedLogBytes"] >= 0
    assert "warning" not in reliability

    run.post("pause")
    wait_until(lambda: run.status == "PAUSED")
    source.execute("DELETE FROM t WHERE id = 1")
    assert ids(target) == [1, 2, 3, 4]
    assert "not reading" in run.stats["reliability"]["warning"]
    run.post("resume")
    wait_for(run, lambda: run.table("t")["changes"] == 2)
    assert run.stats["nodes"][1]["stat"]["counter"] == 3 + 2
    run.post("stop")
    assert run.wait().status == "STOPPED"

    source.execute("UPDATE t SET id = 5 WHERE id = 2")
    second = streams.catch_up(run.config_id)
    assert_same_values(source, target)
    stats = second.stats
    assert (stats["reliability"]["resumed"], stats["nodes"][1]["stat"]["counter"]) == (True, 1)
    assert (stats["tables"][0]["rows"], stats["tables"][0]["changes"]) == (3, 3)


@pytest.mark.routine("mysql")
@pytest.mark.parametrize("engine", SOURCES)
def test_operations_and_limits_may_change_between_the_runs_of_one_checkpoint(streams, ends, engine):
    source, target = ends(engine)
    config_id = streams.configure(source, target, options={"operations": ["INSERT", "delete"]})
    streams.catch_up(config_id)
    for change in (
        "UPDATE t SET body = 'unwanted' WHERE id = 1",
        "BEGIN; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, ''), (5, ''); COMMIT",
        "INSERT INTO t VALUES (6, '')",
        "UPDATE t SET body = 'wanted' WHERE id = 3",
    ):
        source.execute(change)

    edit(streams, config_id, lambda body: body.update(limits={"numberOfEvents": 2}))
    run = streams.start(config_id).wait()
    assert (run.status, run.stats["nodes"][1]["stat"]["counter"]) == ("EVENT_LIMIT_REACHED", 3)
    assert ids(target) == [1, 3, 4, 5]

    edit(
        streams, config_id, lambda body: body.update(limits={}) or body["source"]["options"].pop("operations")
    )
    streams.catch_up(config_id)
    assert ids(target) == [1, 3, 4, 5, 6]
    assert target.column("SELECT body FROM t WHERE body LIKE '%wanted'") == ["wanted"]

    edit(streams, config_id, lambda body: body.update(limits={"elapsedTime": 1}))
    run = streams.start(config_id).wait()
    assert run.status == "TIME_LIMIT_REACHED"
    assert run.stats["nodes"][1]["stat"]["duration"] >= 10**9


@pytest.mark.routine("mysql")
@pytest.mark.parametrize("engine", ["mysql", "mariadb"])
def test_a_binlog_position_is_where_changes_begin_until_there_is_a_checkpoint(streams, ends, engine):
    source, target = ends(engine)
    numbered(target, "t", 0)
    status = "SHOW BINARY LOG STATUS" if engine == "mysql" else "SHOW MASTER STATUS"
    [(file, offset, *_)] = source.admin.rows(status)
    source.execute("INSERT INTO t VALUES (4, 'after the position')")
    config_id = streams.configure(
        source, target, snapshot=False, options={"binlogPosition": f"{file}:{offset}"}
    )

    stats = streams.catch_up(config_id).stats
    assert ids(target) == [4]
    assert not {"bootstrap", "snapshotCopy"} & set(stats)

    target.execute("DELETE FROM t")
    streams.catch_up(config_id)
    assert ids(target) == []


def test_a_reset_and_a_delete_remove_the_slot_the_publication_and_the_progress(streams, ends):
    source, target = ends("postgres")
    http, names = streams.stack.http, {"replicationSlot": source.name, "publicationName": 'My "own"'}
    config_id = streams.configure(source, target, options=names)
    streams.catch_up(config_id)
    assert kept(source) == ([source.name], ['My "own"'])

    assert http.post(f"/stream-configs/{config_id}/reset").status_code == 204
    assert kept(source) == ([], [])
    assert target.value("SELECT to_regclass('_headrace_progress')") is None

    source.execute("INSERT INTO t VALUES (4, 'copied anew')")
    edit(streams, config_id, lambda body: body["source"]["options"].update(dict.fromkeys(names)))
    run = following(streams.start(config_id))
    assert (run.stats["resumed"], ids(target)) == (False, [1, 2, 3, 4])
    ours = f"headrace_{config_id.removeprefix('config_').lower()}"
    assert kept(source) == ([ours], [ours])

    assert http.delete(f"/stream-configs/{config_id}", headers=CONFIRM).status_code == 409
    run.post("stop", force=True)
    run.wait()
    assert http.delete(f"/stream-configs/{config_id}", headers=CONFIRM).status_code == 204
    assert kept(source) == ([], [])
    assert table_names(target) == ["t"]


@pytest.mark.exhaustive
def test_a_slot_and_a_publication_that_the_user_made_are_followed_and_stay(streams, ends):
    source, target = ends("postgres")
    numbered(target, "t", 3)
    source.execute("CREATE PUBLICATION theirs FOR TABLE t")
    source.admin.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [source.name])
    source.execute("DELETE FROM t WHERE id = 2")
    names = {"replicationSlot": source.name, "publicationName": "theirs"}

    run = streams.follow(source, target, snapshot=False, options=names)
    wait_until_same(run, source, target)
    run.post("stop")
    run.wait()

    assert streams.stack.http.post(f"/stream-configs/{run.config_id}/reset").status_code == 204
    assert kept(source) == ([source.name], ["theirs"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", SOURCES)
def test_the_structure_alone_prepares_a_target_for_changes_without_a_snapshot(streams, ends, engine):
    source, target = ends(engine)
    config_id = streams.configure(source, target, snapshot=False)
    assert "t" in streams.start(config_id).failure()

    streams.start(config_id, structureOnly=True).finished()
    streams.catch_up(config_id)
    source.execute("INSERT INTO t VALUES (4, 'new')")
    streams.catch_up(config_id)

    assert ids(target) == [4]


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", SOURCES)
def test_a_limit_counts_across_a_pause_in_mid_batch_and_a_schema_change(streams, ends, engine):
    source, target = ends(engine)
    run = streams.follow(source, target, limits={"numberOfEvents": 4})

    with target.connect() as blocker, blocker.transaction():
        blocker.execute("LOCK TABLE t IN EXCLUSIVE MODE")
        source.execute("INSERT INTO t VALUES (4, ''), (5, '')")
        wait_for(
            run, lambda: target.rows("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 't'::regclass")
        )
        run.post("pause")
        run.post("resume")
    source.execute("ALTER TABLE t ADD n int")
    for number in (6, 7, 8):
        source.execute(f"INSERT INTO t VALUES ({number}, '', 1)")

    assert run.wait().status == "EVENT_LIMIT_REACHED"
    assert ids(target) == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", SOURCES)
def test_without_deletes_the_target_keeps_every_row_through_moves_and_cascades(streams, new_database, engine):
    source, target = new_database(engine), new_database("postgres")
    source.execute("""
        CREATE TABLE p (id int PRIMARY KEY, n int);
        CREATE TABLE c (id int PRIMARY KEY, pid int,
            FOREIGN KEY (pid) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE);
        INSERT INTO p VALUES (1, 0), (2, 0); INSERT INTO c VALUES (1, 1), (2, 2)
    """)
    config = streams.configure(source, target, options={"operations": ["insert", "update"]})
    streams.catch_up(config)

    source.execute(
        "DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (1, 7); UPDATE p SET id = 3 WHERE id = 2"
    )
    streams.catch_up(config)

    assert target.rows("SELECT * FROM p ORDER BY id") == [(1, 7), (3, 0)]
    assert target.rows("SELECT * FROM c ORDER BY id") == [(1, 1), (2, 3)]


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", SOURCES)
def test_hundreds_of_tables_change_in_one_transaction(streams, new_database, engine):
    source, target, tables = new_database(engine), new_database("postgres"), [f"t{n}" for n in range(300)]
    source.execute(
        ";".join(
            f"CREATE TABLE {t} (id int PRIMARY KEY, v text); INSERT INTO {t} VALUES (1, 'a')" for t in tables
        )
    )
    config = streams.configure(source, target)
    streams.catch_up(config)

    updates = ";".join(f"UPDATE {table} SET v = 'b'" for table in tables)
    source.execute(f"BEGIN; {updates}; COMMIT")
    streams.catch_up(config)

    assert target.column(" UNION ALL ".join(f"SELECT v FROM {table}" for table in tables)) == ["b"] * 300
