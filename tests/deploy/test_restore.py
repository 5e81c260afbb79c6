"""What runs do when the store is put back from a backup, by the commands in docs/operating.md."""

import subprocess

import pytest

from tests.deploy.shop import Shop
from tests.support.pipelines import Pipelines
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(900)]


class Backups:
    """A stack with a store of its own, which can go back. It stands where the other tests have a `Stack`."""

    def __init__(self, store, new_stack, file):
        self._store, self._new_stack, self._file = store, new_stack, file
        self._stack = new_stack(HEADRACE_DATABASE_URL=store.url)

    @property
    def http(self):
        return self._stack.http

    def take(self):
        self._run("pg_dump", "--format=custom", "--schema=headrace", f"--file={self._file}")

    def restore(self):
        self._stack.stop()
        self._store.execute("DROP SCHEMA headrace CASCADE")
        self._run("pg_restore", "--no-owner", "--single-transaction", self._file)
        self._stack = self._new_stack(self._stack.dir, HEADRACE_DATABASE_URL=self._store.url)

    def _run(self, program, *arguments):
        subprocess.run(
            [self._store.server.programs.path(program), f"--dbname={self._store.url}", *arguments], check=True
        )


@pytest.fixture
def backups(new_database, new_stack, tmp_path):
    return Backups(new_database("postgres"), new_stack, tmp_path / "headrace.dump")


@pytest.mark.parametrize("route", ["mysql-postgres", "postgres-mysql"])
def test_a_stream_into_a_database_goes_on_from_where_its_target_is(backups, new_database, route):
    with Shop(*map(new_database, route.split("-"))) as shop:
        shop.follow(backups)
        backups.take()
        for _ in range(2):  # The target comes to know attempts that the backup does not.
            shop.run.post("pause")
            wait_until(lambda: shop.run.status == "PAUSED")
            shop.run.post("resume")
            wait_until(lambda: shop.run.status == "RUNNING")
            shop.wait_until_it_flows()

        backups.restore()

        shop.wait_until_it_flows()
        shop.close_and_compare()


def test_a_pipeline_whose_table_is_ahead_of_the_store_fails_and_repeats_no_row(backups, new_database):
    target = new_database("postgres")
    login = ", ".join(f"{name} = '{value}'" for name, value in target.login.items())
    pipeline = Pipelines(backups).create(
        f"""CREATE TABLE numbers WITH (connector = 'impulse', event_rate = 100);
        CREATE TABLE result WITH (connector = 'postgres', table = 'result', {login});
        INSERT INTO result SELECT counter FROM numbers""",
        checkpoint_interval_micros=1_000_000,
    )
    for _ in range(2):
        pipeline.running().next_checkpoint()
    backups.take()
    for _ in range(3):
        pipeline.next_checkpoint()

    backups.restore()

    repeated = "SELECT count(*) - count(DISTINCT counter) FROM result"
    wait_until(lambda: pipeline.job["state"] == "Failed" or target.value(repeated), 300)
    assert target.value(repeated) == 0
    assert "store may have been restored" in pipeline.failure()
