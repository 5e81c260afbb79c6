"""What faults strike: a stack, its own servers, each on a disk of its own, and a proxy on each link."""

import threading
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager

import psutil

from headrace_cli.servers import MariaDBServer, MySQLServer, PostgresServer
from tests.faults import signals
from tests.support.clusters import Cluster
from tests.support.databases import MySQLDatabase, PostgresDatabase
from tests.support.disks import Disk
from tests.support.proxy import Proxy
from tests.support.servers import MYSQL_VERSION, POSTGRES_VERSION
from tests.support.stacks import HASH_KEY, Stack

LEASE_SECONDS = 3
CHUNK_ROWS = 25

# The machine stays up, so what a server has written survives without being synced.
_POSTGRES = {"fsync": "off", "max_wal_size": "128MB"}
_MYSQL = {"innodb-flush-method": "nosync", "default-time-zone": "+05:30"}
_FRUGAL = {"innodb-log-writer-threads": "OFF", "innodb-redo-log-capacity": "32M"}
_SERVERS = {
    "store": (PostgresServer, POSTGRES_VERSION, _POSTGRES),
    "postgres": (PostgresServer, POSTGRES_VERSION, _POSTGRES | {"wal_level": "logical"}),
    "mysql": (MySQLServer, MYSQL_VERSION, _MYSQL | _FRUGAL),
    "mariadb": (MariaDBServer, "10.11", _MYSQL | {"log-bin": "binlog", "binlog-format": "ROW"}),
}


class Gate:
    """Keeps the test's own writers off a server that is struck, so that they know what they have done."""

    def __init__(self):
        self._state, self._within, self._is_shut = threading.Condition(), 0, False
        self.shuttings = 0

    @contextmanager
    def passing(self):
        with self._state:
            self._state.wait_for(lambda: not self._is_shut)
            self._within += 1
        try:
            yield
        finally:
            with self._state:
                self._within -= 1
                self._state.notify_all()

    @contextmanager
    def shut(self):
        try:
            with self._state:
                self._is_shut = True
                assert self._state.wait_for(lambda: not self._within, 120), "The source's users are blocked"
                self.shuttings += 1
            yield
        finally:
            with self._state:
                self._is_shut = False
                self._state.notify_all()


class Host:
    """A server and its disk."""

    def __init__(self, server, disk):
        self.server, self.disk, self.gate = server, disk, Gate()

    @property
    def processes(self):
        process = psutil.Process(self.server.child.pid)
        return [process, *process.children(recursive=True)]

    def kill(self):
        unread = signals.kill(processes := self.processes)
        self.server.child.wait_or_kill(5)
        psutil.wait_procs(processes, timeout=5)
        return unread


class Site(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self.hosts, self.links = folder, {}, defaultdict(list)

    def open(self, nodes):
        self.files = self.enter_context(Disk(256))
        nats = self._start_nats(nodes)
        store = self.host("store").server
        self.store = PostgresDatabase("postgres", store, "postgres", store.user, store.password)
        self.callback(self.store.close)
        settings = {
            "DATABASE_URL": self.link("store", store).url,
            "FILE_ROOTS": self.files.path,
            "SECRET_HASH_KEY": HASH_KEY,
            "CHUNK_ROWS": CHUNK_ROWS,
            "LANES": 2,
            "LEASE_SECONDS": LEASE_SECONDS,
            # Killed tasks count as failures, and chance may deal many with little time between them.
            "MAX_RETRIES": 20,
        }
        env = nats | {f"HEADRACE_{name}": value for name, value in settings.items()}
        self.stack = self.enter_context(Stack(self._folder, **env))
        return self

    def _start_nats(self, nodes):
        """Returns the settings by which it is reached."""
        home, *disks = (self.enter_context(Disk(1536)) for _ in range(nodes + 1))
        for number, disk in enumerate(disks, 1):
            (folder := disk.path / f"nats-{number}").mkdir()
            (home.path / folder.name).symlink_to(folder)
        self.cluster = Cluster(home.path, nodes)
        links = [self.link("NATS", node) for node in self.cluster.nodes]
        for node, link in zip(self.cluster.nodes, links, strict=True):
            self._keep_log(node)
            # Or clients would learn of a way round the proxy.
            node.child.command += ["--client_advertise", f"{link.host}:{link.port}"]
        self.nats = [Host(self.enter_context(n), d) for n, d in zip(self.cluster.nodes, disks, strict=True)]
        self.cluster.wait_until_ready()
        return self.cluster.env | {"HEADRACE_NATS_URL": self.cluster.url("headrace", links)}

    def host(self, name):
        """It starts on first use."""
        if name not in self.hosts:
            kind, version, settings = _SERVERS[name]
            disk = self.enter_context(Disk(768))
            server = kind(disk.path / name, version, settings)
            self._keep_log(server)
            self.hosts[name] = Host(self.enter_context(server), disk)
        return self.hosts[name]

    def _keep_log(self, server):
        """Away from its disk, so that it can tell when that is full."""
        server.child.log = self._folder.with_name(server.child.log.name)

    def database(self, engine):
        kind = PostgresDatabase if engine == "postgres" else MySQLDatabase
        return self.enter_context(closing(kind.create(engine, self.host(engine).server)))

    def link(self, name, end, pace=0):
        """A server or database as Headrace is to reach it."""
        self.links[name].append(self.enter_context(closing(Proxy(end, pace))))
        return self.links[name][-1].database
