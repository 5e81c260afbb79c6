"""The `lag` benchmark: how long a change takes from its commit to being visible in the target."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from statistics import median, quantiles
from typing import Annotated

import typer

from benchmarks import followers, lineitem, report, trading
from benchmarks.databases import Database
from benchmarks.followers import Engine, Rig, Runs, Sources, Subscription
from benchmarks.lineitem import TABLE
from benchmarks.meter import Meter
from benchmarks.method import OURS, Run, alternate
from headrace_cli.errors import CommandError

_LOOK_SECONDS = 0.002
_PATIENCE_SECONDS = 120

# Follows from a source to a target, and gives its own processes.
Follow = Callable[[Rig, Database, Database], AbstractContextManager[Mapping[str, int]]]


class PeerName(StrEnum):
    SUBSCRIPTION = followers.SUBSCRIPTION
    NONE = "none"


@dataclass(frozen=True, kw_only=True)
class _Run(Run):
    delays: Sequence[float]
    rate: float


def lag(
    sources: Sources = None,
    peer: PeerName = PeerName.SUBSCRIPTION,
    runs: Runs = 1,
    seconds: Annotated[int, typer.Option(min=1, help="The length of a run.")] = 60,
    rate: Annotated[int, typer.Option(min=20, help="Changes a second, ten to a transaction.")] = 2000,
) -> None:
    """Follow a steady flow of changes, from each engine into PostgreSQL, and time every transaction."""
    with followers.rigs("lag", sources) as rigs:
        for rig in rigs:
            print(f"\n## {rig.engine} to postgres: {seconds} s, runs of each tool: {runs}", flush=True)
            tools: dict[str, Follow] = {OURS: _by_headrace}
            if peer is PeerName.SUBSCRIPTION and rig.engine is Engine.POSTGRES:
                tools[peer] = _by_subscription
            contenders = {name: partial(_run, rig, name, tools[name], seconds, rate) for name in tools}
            results = alternate(contenders, runs)
            report.print_table(
                ["Tool", "Median", "99th percentile", "Worst", "Changes a second"],
                ([name, *_figures(its_runs)] for name, its_runs in results.items()),
            )
            report.print_usage(results)


def _figures(runs: Sequence[_Run]) -> list[str]:
    delays = [delay for run in runs for delay in run.delays]
    marks = (median(delays), quantiles(delays, n=100, method="inclusive")[98], max(delays))
    return [*(f"{1000 * mark:,.1f} ms" for mark in marks), f"{median(run.rate for run in runs):,.0f}"]


def _run(rig: Rig, name: str, follow: Follow, seconds: int, rate: int) -> _Run:
    transactions = seconds * rate // trading.CHANGES
    with trading.source(rig.home, transactions) as source, rig.target_home.scratch(name) as target:
        with (
            follow(rig, source, target) as pids,
            Meter({**pids, **rig.servers}) as meter,
            ThreadPoolExecutor(1) as pool,
        ):
            trade = pool.submit(_trade, source, transactions, trading.CHANGES / rate)
            seen = _watch(target, transactions, trade)
        followers.check(name, target, lineitem.fingerprint(source))
    commits = trade.result()
    # A change may show in the target before the news of its commit has reached us.
    delays = [max(0, visible - commit) for commit, visible in zip(commits, seen, strict=True)]
    reached = (transactions - 1) * trading.CHANGES / (commits[-1] - commits[0])
    return _Run(meter.seconds, meter.usage, delays=delays, rate=reached)


def _trade(source: Database, transactions: int, interval: float) -> list[float]:
    """Return when each commit was confirmed."""
    commits = []
    with source.connect() as cursor:
        started = time.perf_counter()
        for number in range(1, transactions + 1):
            time.sleep(max(0, started + number * interval - time.perf_counter()))
            cursor.execute(f"CALL trade({number})")
            commits.append(time.perf_counter())
    return commits


def _watch(target: Database, transactions: int, trade: Future[list[float]]) -> list[float]:
    """Return when each transaction was first seen."""
    seen: list[float] = []
    with target.connect() as cursor:
        while len(seen) < transactions:
            cursor.execute(f"SELECT max(id) FROM {TABLE}")
            [(key,)], now = cursor.fetchall(), time.perf_counter()
            while key >= trading.last_key(transactions, len(seen) + 1):
                seen.append(now)
            if trade.done() and now - trade.result()[-1] > _PATIENCE_SECONDS:
                raise CommandError(f"Only {len(seen):,} of {transactions:,} transactions have arrived.")
            time.sleep(_LOOK_SECONDS)
    return seen


@contextmanager
def _by_headrace(rig: Rig, source: Database, target: Database) -> Iterator[Mapping[str, int]]:
    with rig.configuration(source, target) as config_id, rig.headrace.following(config_id):
        yield rig.headrace.pids


@contextmanager
def _by_subscription(rig: Rig, source: Database, target: Database) -> Iterator[Mapping[str, int]]:
    with closing(Subscription(source, target)) as subscription:
        subscription.enable()
        subscription.wait_until_running()
        yield {}
