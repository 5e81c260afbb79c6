"""The `transaction` benchmark: the memory that one very large transaction takes on its way."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated

import typer

from benchmarks import followers, lineitem, report, trading
from benchmarks.followers import Rig, Runs, Sources
from benchmarks.meter import Meter
from benchmarks.method import OURS, Run, alternate

_MOST_SAMPLES = 50_000


def transaction(
    sources: Sources = None,
    runs: Runs = 1,
    rows: Annotated[int, typer.Option(min=100, help="Inserted by the transaction.")] = 5_000_000,
) -> None:
    """Follow one transaction that inserts millions of rows, from each engine into PostgreSQL."""
    with followers.rigs("transaction", sources) as rigs:
        for rig in rigs:
            print(f"\n## {rig.engine} to postgres: {rows:,} rows, runs: {runs}", flush=True)
            report.print_results(alternate({OURS: partial(_run, rig, rows)}, runs), rows)


def _run(rig: Rig, rows: int) -> Run:
    with (
        trading.source(rig.home, min(rows // 100, _MOST_SAMPLES), filled=False) as source,
        rig.target_home.scratch("target") as target,
        rig.configuration(source, target) as config_id,
    ):
        print("  Making the transaction", file=sys.stderr)
        trading.insert_at_once(source, rows)
        with Meter(rig.headrace.pids | rig.servers) as meter:
            rig.headrace.run_to_end(config_id, untilCaughtUp=True)
        with ThreadPoolExecutor() as pool:
            expected, found = pool.map(lineitem.fingerprint, (source, target))
        followers.check(OURS, target, expected, found)
    return Run(meter.seconds, meter.usage)
