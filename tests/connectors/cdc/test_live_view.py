"""Tables of another database stay equal to their queries' answers, whatever happens meanwhile."""

import os
import re
import signal
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from tests.connectors.cdc.shop import Shop
from tests.connectors.cdc.views import cdc, lodged, options
from tests.connectors.contract.pipelined import kill_tasks
from tests.faults.signals import freeze, kill_parts
from tests.support.commands import finish, headrace, start_headrace
from tests.support.pipelines import Pipelines
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

EXAMPLE = Path(__file__).parents[3] / "examples/live_view.sql"
SEED = int(os.environ.get("HEADRACE_TEST_SEED", "1"))
REVENUE = re.search(r"SELECT .*", EXAMPLE.read_text(), re.DOTALL)[0].strip("; \n")
# Each with its key. The source's own server is the judge.
VIEWS = {
    "joined": (
        "id BIGINT PRIMARY KEY, country TEXT, total DECIMAL(10, 2)",
        "SELECT o.id, c.country, o.total FROM orders o JOIN customers c ON c.id = o.customer_id",
    ),
    "buyers": (
        "id INT PRIMARY KEY, orders BIGINT, kinds BIGINT, lowest DECIMAL(10, 2)",
        "SELECT c.id, count(o.id), count(DISTINCT o.status), min(o.total)"
        " FROM customers c LEFT JOIN orders o ON o.customer_id = c.id GROUP BY c.id",
    ),
    "books": (
        "id BIGINT PRIMARY KEY, balance DECIMAL(20, 2)",
        "SELECT 1, sum(x) FROM (SELECT total AS x FROM orders UNION ALL SELECT -owes FROM customers) AS b",
    ),
}


def example(source, target, *, secrets=False):
    """As a user would put in the servers."""
    script = EXAMPLE.read_text().replace("database_type = 'mysql'", f"database_type = '{source.engine}'")
    script = script.replace("connector = 'postgres'", f"connector = '{target.engine}'")
    for secret, database in ("SHOP", source), ("REPORTS", target):
        login = database.login | ({"password": f"{{{{ {secret} }}}}"} if secrets else {})
        script, count = re.subn(rf"host = .* '{{{{ {secret} }}}}'", options(login), script)
        assert count
    return script


def is_equal(source, target, table, query):
    return Counter(target.rows(f"SELECT * FROM {table}")) == Counter(source.rows(query))


def has_table(database, name):
    where = "table_name = %s AND %s IN (table_catalog, table_schema)"
    return database.rows(f"SELECT 1 FROM information_schema.tables WHERE {where}", [name, database.name])


class Views:
    """The example, and further views of its tables."""

    def __init__(self, pipelines, source, target):
        print(f"HEADRACE_TEST_SEED={SEED}")
        self._source, self._target, self.random = source, target, Random(SEED)
        self.shop = Shop(source, Random(SEED))
        self.shop.change(40)
        script = example(source, target).replace("country TEXT)", "country TEXT, owes DECIMAL(12, 2))")
        for name, (columns, query) in VIEWS.items():
            sink = options({"connector": target.engine, "table": name} | target.login)
            script += f"CREATE TABLE {name} ({columns}) WITH ({sink}); INSERT INTO {name} {query};"
        self.pipeline = pipelines.create(script, checkpoint_interval_micros=1_000_000)

    def go_on(self, after=0):
        """Until a run after that one has committed a change. The books never show half a transaction."""

        def seen():
            assert self._target.column("SELECT balance FROM books") in ([], [0])
            return Counter(self._target.rows("SELECT * FROM joined"))

        wait_until(lambda: self.pipeline.wait("Running")["run_id"] > after, 120)
        before = seen()
        wait_until(lambda: seen() != before, 120)
        return self.pipeline.wait("Running")["run_id"]

    def assert_equal(self):
        for table, query in [("revenue", REVENUE), *((name, view[1]) for name, view in VIEWS.items())]:
            assert self._source.rows(query)
            wait_until(lambda: is_equal(self._source, self._target, table, query), 120)  # noqa: B023


@pytest.mark.routine("postgres-mysql")
@pytest.mark.parametrize("route", ["postgres-mysql", "mysql-postgres", "postgres-postgres", "mysql-mysql"])
def test_views_stay_equal_through_random_changes_and_kills_and_leave_nothing(pipelines, new_database, route):
    source, target = map(new_database, route.split("-"))
    views = Views(pipelines, source, target)
    with views.shop.busy():
        run = views.go_on()
        kill_tasks(pipelines.stack, views.random.choice(["reader", "writer"]))
        views.go_on(run)
    views.assert_equal()
    assert lodged(source) == ((1, 1) if source.engine == "postgres" else (0, 0))

    views.pipeline.stop()
    assert pipelines.stack.http.delete(views.pipeline.path).status_code == 200
    assert lodged(source) == (0, 0)


@pytest.mark.exhaustive
@pytest.mark.timeout(1500)
@pytest.mark.parametrize("route", ["postgres-mysql", "mysql-postgres"])
def test_so_they_do_through_a_rescaling_and_a_kill_and_a_freeze_of_every_process(
    new_stack, new_database, route
):
    stack = new_stack(HEADRACE_LEASE_SECONDS=4)
    views = Views(Pipelines(stack), *map(new_database, route.split("-")))
    with views.shop.busy():
        run = views.go_on()
        views.pipeline.patch(parallelism=2)
        views.go_on(run)
        for part in views.random.sample(list(stack.pids), len(stack.pids)):
            kill_parts(stack, part)
            views.go_on()
            freeze(stack.family(part), views.random.choice([1, 6]))
            views.go_on()
    views.assert_equal()


@pytest.mark.exhaustive
def test_a_view_joins_two_busy_databases_each_at_a_commit_of_its_own(pipelines, new_database):
    one, other, target = map(new_database, ("postgres", "mysql", "postgres"))
    shops = [Shop(each, Random(SEED + number)) for number, each in enumerate((one, other))]
    sink = options({"connector": "postgres", "table": "pairs"} | target.login)
    script = f"""{cdc(one, "orders")} {cdc(other, "customers")}
        CREATE TABLE pairs ({VIEWS["joined"][0]}) WITH ({sink}); INSERT INTO pairs {VIEWS["joined"][1]}"""
    pipeline = pipelines.create(script, 2, checkpoint_interval_micros=1_000_000).running()
    with shops[0].busy(), shops[1].busy():
        for _ in range(4):
            pipeline.next_checkpoint()
        kill_tasks(pipelines.stack, "reader")
        pipeline.next_checkpoint()

    countries = dict(other.rows("SELECT id, country FROM customers"))
    orders = one.rows("SELECT id, customer_id, total FROM orders")
    answer = {(key, countries[owner], total) for key, owner, total in orders if owner in countries}
    assert answer
    wait_until(lambda: set(target.rows("SELECT * FROM pairs")) == answer)


@pytest.mark.exhaustive
def test_the_example_runs_as_a_command_and_again_after_the_source_has_changed(new_database, tmp_path):
    source, target = new_database("mysql"), new_database("postgres")
    shop = Shop(source, Random(SEED))
    (file := tmp_path / "live_view.sql").write_text(example(source, target, secrets=True))
    env = {"HEADRACE_SECRET_SHOP": source.password, "HEADRACE_SECRET_REPORTS": target.password}
    for _ in range(2):
        shop.change(40)
        process = start_headrace("sql", file, "--checkpoint-seconds", 1, "--dir", tmp_path / "stack", env=env)
        try:
            wait_until(lambda: has_table(target, "revenue"), 180)
            for _ in range(3):
                wait_until(lambda: is_equal(source, target, "revenue", REVENUE), 25)  # Not the usual 30.
                shop.change(5)
        finally:
            process.send_signal(signal.SIGINT)
            done = finish(process)
        assert "Stopped after" in done.stderr
        assert source.password not in done.stdout + done.stderr


@pytest.mark.exhaustive
def test_the_command_tells_of_a_slot_that_it_cannot_drop_and_the_next_drops_it(stack, new_source, tmp_path):
    source, file = new_source("postgres", "CREATE TABLE t (id int PRIMARY KEY)"), tmp_path / "script.sql"
    with closing(Proxy(source)) as proxy:
        file.write_text(cdc(proxy.database, "t") + "SELECT * FROM t")
        process = start_headrace("sql", file, "--dir", stack.dir)
        wait_until(lambda: lodged(source) == (1, 1))
        with proxy.down():
            assert process.stderr.readline().startswith("Warning")
            process.send_signal(signal.SIGINT)
            next(line for line in process.stderr if "Stopping with a checkpoint" in line)
            process.send_signal(signal.SIGINT)
            assert "pg_drop_replication_slot" in process.stderr.read()
            finish(process)

        assert headrace("sql", EXAMPLE.with_name("totals.sql"), "--dir", stack.dir).returncode == 0
    assert lodged(source) == (0, 0)
