"""The `tables` benchmark: thousands of small tables, where the cost of each table is all that counts."""

import shlex
import sys
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated

import typer

from benchmarks import cache, databases, lineitem, ours, report
from benchmarks.databases import Database
from benchmarks.followers import Engine, Runs, Sources
from benchmarks.lineitem import COLUMNS, DEFINITION
from benchmarks.meter import Meter
from benchmarks.method import OURS, PeerFailed, Run, alternate
from benchmarks.peers import Peer, shell_peer

_PEER = "pg_dump"
_ROWS = 100
_TABLES_PER_QUERY = 50


def tables(
    sources: Sources = None,
    runs: Runs = 5,
    count: Annotated[int, typer.Option("--tables", min=1, help=f"Each has {_ROWS} rows.")] = 2000,
) -> None:
    """Copy many small tables from each engine into PostgreSQL, against pg_dump piped to psql."""
    with cache.claimed(), ExitStack() as running:
        engines = sources or list(Engine)
        homes = {str(e): running.enter_context(databases.running(e)) for e in {Engine.POSTGRES, *engines}}
        headrace = running.enter_context(ours.running())
        report.print_heading("tables", homes)
        names = [f"t{number}" for number in range(count)]
        dumped = _Work(_source(homes[Engine.POSTGRES], names), homes[Engine.POSTGRES], names)
        for engine in engines:
            work = _Work(_source(homes[engine], names), homes[Engine.POSTGRES], names)
            print(f"\n## {engine} to postgres: {count:,} tables, runs of each tool: {runs}", flush=True)
            # From MySQL there is no such peer, so the yardstick is the same tables out of PostgreSQL.
            contenders = {OURS: partial(work.by_headrace, headrace), _PEER: partial(dumped.by_peer)}
            report.print_results(alternate(contenders, runs), count, "Tables")


def _source(home: Database, names: list[str]) -> Database:
    """Return the database with `lineitem` dealt out over these tables, filling it on first use."""
    database = home.sibling(f"tables_{len(names)}")
    filled = cache.FOLDER / f"{home.server.name}.{database.name}.filled"
    if not filled.exists():
        print(f"Filling {home.server.name} with {len(names):,} tables", file=sys.stderr)
        home.drop(database.name)
        home.run(f"CREATE DATABASE {database.name}")
        lineitem.load_first(database, "samples", len(names) * _ROWS)
        with database.connect() as cursor:
            for number, name in enumerate(names):
                its = f"id BETWEEN {number * _ROWS + 1} AND {(number + 1) * _ROWS}"
                cursor.execute(f"CREATE TABLE {name} ({DEFINITION}, PRIMARY KEY (id))")
                cursor.execute(f"INSERT INTO {name} SELECT * FROM samples WHERE {its}")
            cursor.execute("DROP TABLE samples")
            if home.server.name == Engine.POSTGRES:
                cursor.execute("VACUUM ANALYZE")  # Or the server would, during someone's run.
        filled.touch()
    return database


@dataclass(frozen=True)
class _Work:
    source: Database
    target_home: Database
    names: list[str]

    @cached_property
    def expected(self) -> list[tuple[int, int]]:
        return self._fingerprints(self.source)

    def by_headrace(self, headrace: ours.Headrace) -> Run:
        assert self.expected  # Reading it brings the source into memory.
        return headrace.timed_copy(self.source, self.target_home, self._servers, self._arrived)

    def by_peer(self) -> Run:
        assert self.expected
        with self.target_home.scratch("target") as target, _dump_pipe(self.source, target) as peer:
            with Meter({_PEER: peer.pid} | self._servers) as meter:
                peer.work()
            if not self._arrived(target):
                raise PeerFailed("its copy differs from the source.")
        return Run(meter.seconds, meter.usage)

    @property
    def _servers(self) -> dict[str, int]:
        return {end.server.name: end.server.child.pid for end in (self.source, self.target_home)}

    def _arrived(self, target: Database) -> bool:
        [(keys,)] = target.run(
            "SELECT count(*) FROM pg_constraint WHERE contype = 'p' AND connamespace = 'public'::regnamespace"
        )
        return keys == len(self.names) and self._fingerprints(target) == self.expected

    def _fingerprints(self, database: Database) -> list[tuple[int, int]]:
        found = []
        for start in range(0, len(self.names), _TABLES_PER_QUERY):
            some = self.names[start : start + _TABLES_PER_QUERY]
            rows = " UNION ALL ".join(f"SELECT '{name}' AS name, {name}.* FROM {name}" for name in some)
            found.append(database.fingerprint(f"({rows}) AS tables", ["name", *COLUMNS]))
        return found


def _dump_pipe(source: Database, target: Database) -> AbstractContextManager[Peer]:
    server = source.server
    psql = server.programs.path("psql")
    return shell_peer(
        f"{shlex.quote(str(psql.with_name('pg_dump')))} {source.name} | "
        f"{shlex.quote(str(psql))} --no-psqlrc --quiet --set=ON_ERROR_STOP=1 {target.name} >/dev/null",
        {
            "PGHOST": server.host,
            "PGPORT": str(server.port),
            "PGUSER": server.user,
            "PGPASSWORD": server.password,
        },
    )
