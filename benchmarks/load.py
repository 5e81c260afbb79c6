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
from benchmarks.peers import Peer, apitap, shell_peer


class Route(StrEnum):
    MYSQL_POSTGRES = "mysql-postgres"
    POSTGRES_POSTGRES = "postgres-postgres"
    POSTGRES_MYSQL = "postgres-mysql"
    MYSQL_MYSQL = "mysql-mysql"


class PeerName(StrEnum):
    APITAP = "apitap"
    COPY_PIPE = "copy-pipe"
    NONE = "none"


@contextmanager
def serving(
    routes: list[Route], scale: float
) -> Iterator[tuple[dict[str, Database], dict[Route, Database], ours.Headrace]]:
    """Run each engine's server, fill each route's source, and start a stack."""
    with cache.claimed(), ExitStack() as running:
        engines = sorted({engine for route in routes for engine in route.split("-")})
        homes = {engine: running.enter_context(databases.running(engine)) for engine in engines}
        sources = {route: lineitem.source(homes[route.split("-")[0]], scale) for route in routes}
        yield homes, sources, running.enter_context(ours.running())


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
    with serving(routes, scale) as (homes, sources, headrace):
        report.print_heading("load", homes)
        for route in routes:
            work = _Work(sources[route], homes[route.split("-")[1]])
            rows, _ = work.expected
            print(f"\n## {route.replace('-', ' to ')}: {rows:,} rows, runs of each tool: {runs}", flush=True)
            contenders = {OURS: partial(work.by_headrace, headrace)}
            if PeerName.APITAP in peers:
                contenders[PeerName.APITAP] = partial(
                    work.by_peer, PeerName.APITAP, partial(apitap, table=TABLE)
                )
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
        return headrace.timed_copy(self.source, self.target_home, self._servers, self._arrived)

    def by_peer(self, name: str, start: Callable[[Database, Database], AbstractContextManager[Peer]]) -> Run:
        parts = {}
        with self.target_home.scratch("target") as target, start(self.source, target) as peer:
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

    def _arrived(self, target: Database) -> bool:
        return target.has_primary_key(TABLE) and lineitem.fingerprint(target) == self.expected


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
