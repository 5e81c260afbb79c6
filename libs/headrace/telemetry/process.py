"""The metrics of one process."""

import time
from contextlib import suppress

import psutil

from headrace.telemetry.metrics import CPU, HEALTHY, MEMORY, Point

_STARTED = time.time()


def of_process(role: str, *, healthy: bool) -> list[Point]:
    own, memory = psutil.Process(), 0
    for each in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):  # It has just ended.
            memory += each.memory_info().rss
    values = {HEALTHY: healthy, CPU: time.process_time(), MEMORY: memory}
    return [Point(metric, float(value), {"role": role}, _STARTED) for metric, value in values.items()]
