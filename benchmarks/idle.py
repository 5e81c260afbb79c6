"""The `idle` benchmark: what a stack costs while it has nothing to do."""

import time
from typing import Annotated

import psutil
import typer

from benchmarks import ours, report
from benchmarks.meter import Meter
from benchmarks.method import OURS, Run

_SETTLING_SECONDS = 5


def idle(seconds: Annotated[int, typer.Option(min=1, help="How long to watch.")] = 60) -> None:
    """Measure the CPU time of an idle stack, with its store and NATS."""
    with ours.running() as headrace:
        report.print_heading("idle", {})
        supervisor = psutil.Process(psutil.Process(headrace.pids["gateway"]).ppid())
        time.sleep(_SETTLING_SECONDS)
        before = sum(supervisor.cpu_times()[:2])
        with Meter(headrace.pids) as meter:
            time.sleep(seconds)
        meter.usage["up"].cpu_seconds = sum(supervisor.cpu_times()[:2]) - before
    report.print_usage({OURS: [Run(meter.seconds, meter.usage)]})
    used = sum(each.cpu_seconds for each in meter.usage.values())
    print(f"\n{used:.2f} CPU seconds in {meter.seconds:.0f} s: {used / meter.seconds:.1%} of a core")
