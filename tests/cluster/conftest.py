"""Two of each service, on three NATS nodes that run the shipped configuration."""

from contextlib import ExitStack

import psutil
import psycopg
import pytest

from headrace_cli.child import Child
from headrace_cli.services import HEADRACE_COMMAND, SERVICES
from tests.support.clusters import running_cluster
from tests.support.pipelines import Pipelines
from tests.support.stacks import Stack
from tests.support.streams import Streams
from tests.support.waiting import wait_until


class Fleet:
    """A stack, whose supervisor replaces what ends, and a second process of some services beside it."""

    def __init__(self, cluster, stack, doubled):
        self.cluster, self.stack = cluster, stack
        env = psutil.Process(stack.pids["gateway"]).environ() | {"HEADRACE_PORT": "0"}
        self.seconds = {
            role: Child(role, [*HEADRACE_COMMAND, "serve", role], env, log=stack.log) for role in doubled
        }

    def fill(self):
        """Start the processes that are missing, and wait until all are counted."""
        for child in self.seconds.values():
            if not child.running:
                child.start()
        wanted = {role: 1 + (role in self.seconds) for role in SERVICES}
        wait_until(lambda: self.stack.http.get("/services/status").json()["processes"] == wanted, 180)

    def stop(self):
        for child in self.seconds.values():
            child.ask_to_stop()
        for child in self.seconds.values():
            child.stop()

    def ask_store(self, query, *parameters):
        with psycopg.connect(self.stack.store_url) as store:
            return store.execute(query, parameters).fetchall()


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
