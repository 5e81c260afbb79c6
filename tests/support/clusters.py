"""Real NATS servers that run the configuration in deploy/nats."""

import secrets
import shutil
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from headrace_cli.ports import free_port
from headrace_cli.servers import NatsServer
from tests.support.certificates import CA, SERVER
from tests.support.waiting import wait_until

SHIPPED = Path(__file__).parents[2] / "deploy" / "nats"


class Node(NatsServer):
    """`start()` brings it back on the same ports, with the same data."""

    def __init__(self, folder, configuration, variables):
        self._configuration, self._variables, self.monitor_port = configuration, variables, free_port()
        super().__init__(folder)
        self.name = folder.name

    def _command(self):
        return [self.programs.path("nats-server"), "--config", self._home / self._configuration]

    def _environment(self):
        own = {
            "NATS_NAME": self.folder.name,
            "NATS_LISTEN": f"{self.host}:{self.port}",
            "NATS_MONITOR": f"{self.host}:{self.monitor_port}",
            "NATS_DATA": str(self._home / "data"),
        }
        own |= {f"NATS_{name.upper()}": str(self._home / f"{name}.pem") for name in ("ca", "cert", "key")}
        return self.tuning | own | self._variables

    def _prepare(self):
        for file in SHIPPED.iterdir():
            self._write(file.name, file.read_text())
        for name, text in {"ca": CA.pem, "cert": SERVER.pem, "key": SERVER.key_pem}.items():
            self._write(f"{name}.pem", text)

    def monitor(self, page):
        return httpx.get(f"http://{self.host}:{self.monitor_port}/{page}", trust_env=False).json()

    def accounts(self, name):
        return [a for a in self.monitor("jsz?streams=true").get("account_details", ()) if a["name"] == name]

    def signal(self, number):
        self.child._process.send_signal(number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.child.stop()

    def wipe(self):
        """Lose its data. It must not be running."""
        shutil.rmtree(self.folder / "data")


class Cluster:
    """`env` and `subscriber_env` are the settings of a service and of a subscriber."""

    def __init__(self, folder, size):
        self.passwords = {user: f"p{secrets.token_hex(12)}" for user in ("headrace", "subscriber", "route")}
        shared = {
            "NATS_SERVICE_PASSWORD": self.passwords["headrace"],
            "NATS_SUBSCRIBER_PASSWORD": self.passwords["subscriber"],
            "NATS_ROUTE_PASSWORD": self.passwords["route"],
        }
        routes = [f"127.0.0.1:{free_port()}" for _ in range(size)]
        shared["NATS_ROUTES"] = str([f"nats://route:{self.passwords['route']}@{to}" for to in routes])
        configuration = "cluster.conf" if size > 1 else "single.conf"
        self.nodes = [
            Node(folder / f"nats-{number}", configuration, shared | {"NATS_CLUSTER_LISTEN": route})
            for number, route in enumerate(routes, 1)
        ]
        (folder / "ca.pem").write_text(CA.pem)
        tls = {"HEADRACE_NATS_CA": str(folder / "ca.pem")} if size > 1 else {}
        self.env = tls | {"HEADRACE_NATS_URL": self.url("headrace"), "HEADRACE_NATS_REPLICAS": str(size)}
        self.subscriber_env = tls | {"HEADRACE_NATS_URL": self.url("subscriber")}

    def url(self, user, nodes=None):
        addresses = ",".join(f"{node.host}:{node.port}" for node in nodes or self.nodes)
        return f"nats://{user}:{self.passwords[user]}@{addresses}"

    @property
    def living(self):
        return [node for node in self.nodes if node.child.running]

    def leaders(self):
        """The node that leads each stream, or holds it alone, by the stream's name."""
        return {
            stream["name"]: node
            for node in self.living
            for account in node.accounts("HEADRACE")
            for stream in account.get("stream_detail", ())
            if stream.get("cluster", {}).get("leader") == node.name
        }

    def wait_until_ready(self):
        def faults():
            return {
                node.name: error for node in self.living if (error := node.monitor("healthz").get("error"))
            }

        try:
            wait_until(lambda: not faults())
        except AssertionError:
            raise AssertionError(f"The cluster is not ready: {faults()}") from None


@contextmanager
def running_cluster(size=3):
    """Three nodes with TLS, or one without."""
    with tempfile.TemporaryDirectory(prefix="headrace-test-") as folder, ExitStack() as nodes:
        Path(folder).chmod(0o711)
        cluster = Cluster(Path(folder), size)
        for node in cluster.nodes:
            nodes.enter_context(node)
        cluster.wait_until_ready()
        yield cluster


@pytest.fixture
def nats_cluster():
    """For `new_stack(**nats_cluster.env)`. Name it before `new_stack`, so that it outlasts the stack."""
    with running_cluster() as cluster:
        yield cluster
