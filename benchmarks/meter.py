"""Measures the time, CPU and memory of a piece of work, process by process. Linux only."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

_SAMPLE_SECONDS = 1  # A look at all processes takes its 10 ms from the work.


@dataclass
class Usage:
    """What one process used, or all the processes below one."""

    cpu_seconds: float = 0.0
    peak_bytes: int = 0
    """The resident memory of the largest single process, shared pages included."""


class Meter:
    """`with` times its body and watches the named processes; "NAME children" covers all below one."""

    def __init__(self, pids: Mapping[str, int]) -> None:
        self.seconds = 0.0
        self.usage: dict[str, Usage] = defaultdict(Usage)
        self._pids = pids
        self._ended = threading.Event()
        self._sampler = threading.Thread(target=self._keep_sampling)

    def __enter__(self) -> Self:
        for _, process in self._processes():
            # Starts the kernel's record of peak memory afresh.
            with suppress(OSError):
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        self._add_cpu(-1)
        self._sampler.start()
        self.started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self.started
        self._ended.set()
        self._sampler.join()
        self._add_cpu(+1)
        self._sample_memory()

    def _processes(self) -> Iterator[tuple[str, psutil.Process]]:
        children = defaultdict(list)
        for process in psutil.process_iter(["ppid"]):
            children[process.info["ppid"]].append(process)
        for name, pid in self._pids.items():
            yield name, psutil.Process(pid)
            below = list(children[pid])
            for process in below:
                below += children[process.pid]
                yield f"{name} children", process

    def _add_cpu(self, sign: int) -> None:
        # The kernel adds an ended child's time to its parent's, so two readings miss nothing.
        for name, process in self._processes():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                self.usage[name].cpu_seconds += sign * (times.user + times.system)
                if ended := times.children_user + times.children_system:
                    below = f"{name} children" if name in self._pids else name
                    self.usage[below].cpu_seconds += sign * ended

    def _keep_sampling(self) -> None:
        # A child's peak is gone once it has ended.
        while not self._ended.wait(_SAMPLE_SECONDS):
            self._sample_memory()

    def _sample_memory(self) -> None:
        for name, process in self._processes():
            with suppress(OSError):
                if peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()):
                    self.usage[name].peak_bytes = max(self.usage[name].peak_bytes, int(peak[1]) * 1024)
