"""The `cdc` benchmark: the time to catch up with a backlog of small transactions."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, partial
from typing import Annotated

import typer

from benchmarks import followers, lineitem, report, trading
from benchmarks.databases import Database
from benchmarks.followers import Engine, Rig, Runs, Sources, Subscription
from benchmarks.lineitem import TABLE
from benchmarks.meter import Meter
from benchmarks.method import OURS, PeerFailed, Run, alternate
from benchmarks.peers import apitap

CatchUp = Callable[[], Meter]


class PeerName(StrEnum):
    APITAP = "apitap"
    SUBSCRIPTION = followers.SUBSCRIPTION
    NONE = "none"


def cdc(
    sources: Sources = None,
    peers: Annotated[
        list[PeerName] | None, typer.Option("--peer", help="Repeatable.", show_default="all")
    ] = None,
    runs: Runs = 5,
    transactions: Annotated[
        int, typer.Option(min=1, help="In the backlog. The table starts with four rows for each.")
    ] = 50_000,
) -> None:
    """Catch up with transactions of 5 inserts, 4 updates and 1 delete, from each engine into PostgreSQL."""
    peers, changes = peers or list(PeerName), transactions * trading.CHANGES
    with followers.rigs("cdc", sources) as rigs:
        for rig in rigs:
            print(
                f"\n## {rig.engine} to postgres: {changes:,} changes, runs of each tool: {runs}", flush=True
            )
            with trading.source(rig.home, transactions) as source, ExitStack() as cleanup:
                work = _Work(rig, source, transactions, cleanup)
                work.prepare(OURS, work.for_headrace, runs)
                if PeerName.APITAP in peers:
                    work.prepare(PeerName.APITAP, work.for_apitap, runs)
                if PeerName.SUBSCRIPTION in peers and rig.engine is Engine.POSTGRES:
                    work.prepare(PeerName.SUBSCRIPTION, work.for_subscription, runs)
                print("  Making the backlog", file=sys.stderr)
                source.call_often("trade", transactions)
                results = alternate({name: partial(work.catch_up, name) for name in work.waiting}, runs)
                report.print_results(results, changes, "Changes")


@dataclass
class _Work:
    """Every run has a target and a place in the log of its own, and all read the same backlog."""

    rig: Rig
    source: Database
    transactions: int
    cleanup: ExitStack
    waiting: dict[str, list[tuple[Database, CatchUp]]] = field(default_factory=dict)

    @cached_property
    def expected(self) -> tuple[int, int]:
        return lineitem.fingerprint(self.source)

    def prepare(self, name: str, copy_into: Callable[[Database], CatchUp], runs: int) -> None:
        print(f"  Copying the table for {name}", file=sys.stderr)
        scratch = self.rig.target_home.scratch
        targets = [self.cleanup.enter_context(scratch(f"{name}_{number}")) for number in range(runs)]
        try:
            self.waiting[name] = [(target, copy_into(target)) for target in targets]
        except PeerFailed as failure:
            print(f"  {name} is left out: {failure}")

    def catch_up(self, name: str) -> Run:
        target, work = self.waiting[name].pop()
        # Alike for all: the table is in memory and has statistics, and no other run's writes are pending.
        target.run(f"VACUUM (ANALYZE, DISABLE_PAGE_SKIPPING) {TABLE}")
        target.run("CHECKPOINT")
        meter = work()
        followers.check(name, target, self.expected)
        target.run(f"ALTER TABLE {TABLE} SET (autovacuum_enabled = false)")
        return Run(meter.seconds, meter.usage)

    def for_headrace(self, target: Database) -> CatchUp:
        headrace = self.rig.headrace
        config_id = self.cleanup.enter_context(self.rig.configuration(self.source, target))

        def work() -> Meter:
            with Meter(headrace.pids | self.rig.servers) as meter:
                headrace.run_to_end(config_id, untilCaughtUp=True)
            return meter

        return work

    def for_apitap(self, target: Database) -> CatchUp:
        def work() -> Meter:
            with (
                apitap(self.source, target, TABLE, "log_based") as peer,
                Meter({PeerName.APITAP: peer.pid} | self.rig.servers) as meter,
            ):
                peer.work()
            return meter

        work()
        return work

    def for_subscription(self, target: Database) -> CatchUp:
        subscription = self.cleanup.enter_context(closing(Subscription(self.source, target)))
        last_key = trading.last_key(self.transactions, self.transactions)

        def work() -> Meter:
            with Meter(self.rig.servers) as meter:
                subscription.enable()
                followers.wait_for(target, f"SELECT max(id) = {last_key} FROM {TABLE}")
            subscription.disable()
            return meter

        return work
