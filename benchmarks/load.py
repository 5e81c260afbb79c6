"""The `load` benchmark: one large table, from each engine into each."""

import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from typing import Annotated

import typer

from benchmarks import cache, databases, lineitem, ours, report
from benchmarks.databases import Database
from benchmarks.lineitem import TABLE
from benchmarks.meter import Meter
from benchmarks.method import OURS, PeerFailed, Run, alternate
from benchmarks.peers import Peer, python_peer, shell_peer
from headrace_cli.copy.request import CopyRequest
from headrace_cli.copy.urls import DatabaseUrl
from headrace_cli.errors import CommandError


class Route(StrEnum):
    MYSQL_POSTGRES = "mysql-postgres"
    POSTGRES_POSTGRES = "postgres-postgres"
    POSTGRES_MYSQL = "postgres-mysql"
    MYSQL_MYSQL = "mysql-mysql"


class PeerName(StrEnum):
    APITAP = "apitap"
    COPY_PIPE = "copy-pipe"
    NONE = "none"


def load(
    routes: Annotated[
        list[Route] | None, typer.Option("--route", help="Repeatable.", show_default="all")
    ] = None,
    peers: Annotated[
        list[PeerName] | None, typer.Option("--peer", help="Repeatable.", show_default="all")
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="Runs of each tool on each route.")] = 5,
    scale: Annotated[float, typer.Option(min=0.001, help="TPC-H scale; 1 is six million rows.")] = 0.33,
) -> None:
    """Copy TPC-H's lineitem between MySQL and PostgreSQL, each into each."""
    routes, peers = routes or list(Route), peers or list(PeerName)
    with cache.claimed(), ExitStack() as running:
        engines = sorted({engine for route in routes for engine in route.split("-")})
        homes = {engine: running.enter_context(databases.running(engine)) for engine in engines}
        sources = {route: lineitem.source(homes[route.split("-")[0]], scale) for route in routes}
        headrace = running.enter_context(ours.running())

        print(f"# load\n\n{report.hardware()}")
        for engine, home in homes.items():
            print(f"{engine}: {home.run('SELECT version()')[0][0]}")
        for route in routes:
            work = _Work(sources[route], homes[route.split("-")[1]])
            rows, _ = work.expected
            print(f"\n## {route.replace('-', ' to ')}: {rows:,} rows, runs of each tool: {runs}", flush=True)
            contenders = {OURS: partial(work.by_headrace, headrace)}
            if PeerName.APITAP in peers:
                contenders[PeerName.APITAP] = partial(work.by_peer, PeerName.APITAP, _apitap)
            if PeerName.COPY_PIPE in peers and route is Route.POSTGRES_POSTGRES:
                contenders[PeerName.COPY_PIPE] = partial(work.by_peer, PeerName.COPY_PIPE, _copy_pipe)
            report.print_results(alternate(contenders, runs), rows)


@dataclass(frozen=True)
class _Work:
    """One route's copy, which must end with the source's values and its primary key."""

    source: Database
    target_home: Database

    @cached_property
    def expected(self) -> tuple[int, int]:
        # Reading it also brings the source into memory before the first run.
        return lineitem.fingerprint(self.source)

    def by_headrace(self, headrace: ours.Headrace) -> Run:
        with self._empty_target() as target:
            request = CopyRequest(
                DatabaseUrl.parse(self.source.url, "source"), DatabaseUrl.parse(target.url, "target")
            )
            ends = (request.source.connection("source"), request.target.connection("target"))
            source_id, target_id = (headrace.api.post("/connections", end)["id"] for end in ends)
            config = headrace.api.post("/stream-configs", request.configuration(source_id, target_id))
            with Meter(headrace.pids | self._servers) as meter:
                headrace.run_to_end(config["id"])
            if not self._arrived(target):
                raise CommandError("Headrace's copy differs from the source.")
        return Run(meter.seconds, meter.usage)

    def by_peer(self, name: str, start: Callable[[Database, Database], AbstractContextManager[Peer]]) -> Run:
        parts = {}
        with self._empty_target() as target, start(self.source, target) as peer:
            with Meter({name: peer.pid} | self._servers) as meter:
                peer.work()
                copied = time.perf_counter()
                if not target.has_primary_key(TABLE):
                    target.run(f"ALTER TABLE {TABLE} ADD PRIMARY KEY (id)")
                    parts["adding the key"] = time.perf_counter() - copied
            # A peer that builds its own key does not pay for our look at it.
            seconds = meter.seconds if parts else copied - meter.started
            if not self._arrived(target):
                raise PeerFailed("its copy differs from the source.")
        return Run(seconds, meter.usage, parts)

    @property
    def _servers(self) -> dict[str, int]:
        return {end.server.name: end.server.child.pid for end in (self.source, self.target_home)}

    @contextmanager
    def _empty_target(self) -> Iterator[Database]:
        self.target_home.drop("target")
        self.target_home.run("CREATE DATABASE target")
        yield self.target_home.sibling("target")
        self.target_home.drop("target")

    def _arrived(self, target: Database) -> bool:
        return target.has_primary_key(TABLE) and lineitem.fingerprint(target) == self.expected


def _apitap(source: Database, target: Database) -> AbstractContextManager[Peer]:
    return python_peer(
        "import os, apitap",
        f"apitap.transfer(os.environ['SOURCE'], os.environ['TARGET'], table={TABLE!r})",
        {"SOURCE": _without_tls(source), "TARGET": _without_tls(target)},
    )


def _without_tls(database: Database) -> str:
    # Headrace runs without it, and MySQL offers it unasked.
    return database.url + ("?ssl-mode=disabled" if database.server.name == "mysql" else "")


def _copy_pipe(source: Database, target: Database) -> AbstractContextManager[Peer]:
    server = source.server
    psql = f"{shlex.quote(str(server.programs.path('psql')))} --no-psqlrc --quiet --set=ON_ERROR_STOP=1"
    return shell_peer(
        f"{psql} {source.name} -c 'COPY {TABLE} TO STDOUT (FORMAT binary)' | "
        f"{psql} {target.name} -c 'CREATE TABLE {TABLE} ({lineitem.DEFINITION})' "
        f"-c 'COPY {TABLE} FROM STDIN (FORMAT binary)'",
        {
            "PGHOST": server.host,
            "PGPORT": str(server.port),
            "PGUSER": server.user,
            "PGPASSWORD": server.password,
        },
    )
