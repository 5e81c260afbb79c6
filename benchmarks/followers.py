"""The tools that follow a source into PostgreSQL, and the servers and options that their benchmarks share."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

import typer

from benchmarks import cache, databases, lineitem, ours, report
from benchmarks.databases import Database
from benchmarks.lineitem import DEFINITION, TABLE
from benchmarks.method import OURS, PeerFailed
from headrace_cli.copy.urls import both_ends
from headrace_cli.errors import CommandError
from headrace_cli.sync.request import SyncRequest

SUBSCRIPTION = "subscription"

_PATIENCE_SECONDS = 600


class Engine(StrEnum):
    POSTGRES = "postgres"
    MYSQL = "mysql"


Sources = Annotated[list[Engine] | None, typer.Option("--source", help="Repeatable.", show_default="both")]
Runs = Annotated[int, typer.Option(min=1, help="Runs of each tool from each source.")]


@dataclass(frozen=True)
class Rig:
    """One source's server, the targets' server and our stack."""

    engine: Engine
    home: Database
    target_home: Database
    headrace: ours.Headrace

    @property
    def servers(self) -> dict[str, int]:
        return {"source": self.home.server.child.pid, "target": self.target_home.server.child.pid}

    @contextmanager
    def configuration(self, source: Database, target: Database) -> Iterator[str]:
        """Yield the ID of a CDC configuration that has copied the table and stopped."""
        config_id = self.headrace.configure(SyncRequest(*both_ends(source.url, target.url), tables=(TABLE,)))
        self.headrace.run_to_end(config_id, untilCaughtUp=True)
        yield config_id
        self.headrace.api.delete(f"/stream-configs/{config_id}")


@contextmanager
def rigs(name: str, engines: list[Engine] | None) -> Iterator[list[Rig]]:
    """Start what a benchmark needs, and print its heading."""
    with cache.claimed(), ExitStack() as running:
        homes = {engine: running.enter_context(databases.running(engine)) for engine in engines or Engine}
        # Within one server, each run would have to read past the log that the earlier targets have written.
        target_home = running.enter_context(databases.throwaway_postgres())
        headrace = running.enter_context(ours.running())
        report.print_heading(name, {**{str(e): home for e, home in homes.items()}, "target": target_home})
        yield [Rig(engine, home, target_home, headrace) for engine, home in homes.items()]


class Subscription:
    """PostgreSQL's own logical replication, with its defaults. It has copied the table, and is disabled."""

    def __init__(self, source: Database, target: Database) -> None:
        self._target = target
        source.run(f"CREATE PUBLICATION {target.name} FOR TABLE {TABLE}")
        target.run(f"CREATE TABLE {TABLE} ({DEFINITION}, PRIMARY KEY (id))")
        target.run(f"CREATE SUBSCRIPTION {target.name} CONNECTION '{source.url}' PUBLICATION {target.name}")
        wait_for(target, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        self.disable()

    def enable(self) -> None:
        self._target.run(f"ALTER SUBSCRIPTION {self._target.name} ENABLE")

    def wait_until_running(self) -> None:
        wait_for(self._target, f"SELECT received_lsn IS NOT NULL {self._worker}")

    def disable(self) -> None:
        self._target.run(f"ALTER SUBSCRIPTION {self._target.name} DISABLE")
        wait_for(self._target, f"SELECT bool_and(pid IS NULL) {self._worker}")

    def close(self) -> None:
        self._target.run(f"DROP SUBSCRIPTION {self._target.name}")

    @property
    def _worker(self) -> str:
        return f"FROM pg_stat_subscription WHERE subname = '{self._target.name}'"


def wait_for(database: Database, condition: str) -> None:
    """Wait until a query about a peer gives true."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with database.connect() as cursor:
        while time.monotonic() < deadline:
            cursor.execute(condition)
            if cursor.fetchall()[0][0]:
                return
            time.sleep(0.02)
    raise PeerFailed(f"it has not got there in {_PATIENCE_SECONDS} s: {condition}")


def check(
    name: str, target: Database, expected: tuple[int, int], found: tuple[int, int] | None = None
) -> None:
    """Insist that the target has the source's values and its primary key."""
    if (found or lineitem.fingerprint(target)) != expected or not target.has_primary_key(TABLE):
        if name == OURS:
            raise CommandError("Headrace's target differs from the source.")
        raise PeerFailed("its target differs from the source.")
