"""A child process that can be started again, and that does not outlive us."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from headrace_cli.errors import CommandError

_PR_SET_PDEATHSIG = 1


@dataclass
class Child:
    """A long-running program. Start it from a thread that lasts: on Linux it ends with that thread."""

    name: str
    command: Sequence[str | Path]
    env: Mapping[str, str] | None = field(default=None, repr=False)
    log: Path | None = None
    """Takes the output; without it the child shares ours."""
    pid_file: Path | None = None
    """Lets a later run end a child that this one left behind."""
    stop_signal: signal.Signals = signal.SIGTERM
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments for `subprocess.Popen`."""
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)

    @property
    def pid(self) -> int:
        """The ID of the latest process."""
        assert self._process, f"{self.name} was never started"
        return self._process.pid

    @property
    def running(self) -> bool:
        """Whether the latest process is alive."""
        return self._process is not None and self._process.poll() is None

    @property
    def exit_status(self) -> int | None:
        """How the latest process ended; a negative number is a signal."""
        return self._process.poll() if self._process else None

    def start(self) -> None:
        """Start the program, without waiting for it to be ready."""
        self.end_leftover()
        with ExitStack() as files:
            output = files.enter_context(self.log.open("ab")) if self.log else None
            self._process = subprocess.Popen(
                self.command,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Ctrl-C must reach only us, so that we can stop the children in order.
                start_new_session=True,
                preexec_fn=_signal_on_our_death(self.stop_signal),
                **self.options,
            )
        if self.pid_file:
            self.pid_file.write_text(f"{self.pid} {psutil.Process(self.pid).create_time()}")

    def wait_until(self, ready: Callable[[], bool], timeout: float = 120) -> None:
        """Wait for the program to be ready, and fail with its last output if it ends first."""
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.running:
                raise self.failure(f"ended with status {self.exit_status} before it was ready")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {timeout:.0f} seconds")
            time.sleep(0.05)

    def failure(self, what_happened: str) -> CommandError:
        """Describe a failure together with the program's own last words."""
        if not self.log:
            return CommandError(f"{self.name} {what_happened}.", remedy="Its output above says why.")
        last_lines = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
        return CommandError(f"{self.name} {what_happened}.", remedy=f"The end of {self.log}:\n{last_lines}")

    def ask_to_stop(self) -> None:
        """Send the stop signal, without waiting."""
        if self._process:
            self._process.send_signal(self.stop_signal)
            # A suspended process acts on nothing until it continues.
            self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        """End what remains of the program and its own children, without waiting."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def wait_or_kill(self, patience: float) -> None:
        """Give the program time to end, then kill what remains of it and its own children."""
        if not self._process:
            return
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self.kill()
        self._process.wait()
        self._process = None
        if self.pid_file:
            self.pid_file.unlink(missing_ok=True)

    def stop(self, patience: float = 30) -> None:
        """End the program, by force if it takes too long. Safe to repeat."""
        self.ask_to_stop()
        self.wait_or_kill(patience)

    def end_leftover(self) -> None:
        """End the process in the pid file, if it is still the one that was recorded there."""
        if not self.pid_file:
            return
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            pid, started = self.pid_file.read_text().split()
            leftover = psutil.Process(int(pid))
            if leftover.create_time() != float(started):
                return
            leftover.send_signal(self.stop_signal)
            leftover.resume()
            if psutil.wait_procs([leftover], timeout=10)[1]:
                leftover.kill()
                psutil.wait_procs([leftover], timeout=5)


def _signal_on_our_death(number: signal.Signals) -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(number))
