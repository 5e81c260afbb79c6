"""Two of each service, on three NATS nodes that run the shipped configuration."""

import psutil
import psycopg

from headrace_cli.child import Child
from headrace_cli.services import HEADRACE_COMMAND, SERVICES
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
