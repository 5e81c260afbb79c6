"""Kills and freezes the processes of a stack."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.support.waiting import wait_until

LEASE_SECONDS = 2
_CARRIERS = ("reader", "writer", "reader tasks", "writer tasks", "nats", "postgres")
_BYSTANDERS = ("gateway", "scheduler", "stats")


@dataclass(frozen=True)
class Blow:
    victims: tuple[str, ...]
    frozen_seconds: float | None  # None for a kill.

    def __str__(self):
        how = "SIGKILL" if self.frozen_seconds is None else f"SIGSTOP for {self.frozen_seconds:.1f} s"
        return f"{how}: {' and '.join(self.victims)}"

    def strike(self, stack, random):
        """Return once the victims run again. Their work may take longer to resume."""
        pids = stack.pids
        processes = [each for victim in self.victims for each in self._processes(pids, victim, random)]
        if self.frozen_seconds is None:
            _send(processes, psutil.Process.kill)
            wait_until(lambda: all(stack.pids[name] != pids[name] for name in pids.keys() & self.victims))
            return
        try:
            _send(processes, psutil.Process.suspend)
            time.sleep(self.frozen_seconds)
        finally:
            _send(processes, psutil.Process.resume)

    def _processes(self, pids, victim, random):
        part, _, tasks = victim.partition(" ")
        parent = psutil.Process(pids[part])
        family = parent.children(recursive=True)
        if tasks:  # They are the children of its fork server.
            children = [each for each in family if each not in parent.children()]
            return random.sample(children, random.randint(len(children) // 2, len(children)))
        if self.frozen_seconds is not None and (part == "postgres" or random.random() < 0.5):
            return [parent, *family]
        return [parent]


def _send(processes, signal):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            signal(process)


def blows(random):
    """One kill and one freeze of every part. Those that carry no rows fall together with one that does."""
    dealt = []
    for freezes in (False, True):
        company = random.sample([(name,) for name in _BYSTANDERS] + [()] * 3, len(_CARRIERS))
        for carrier, others in zip(_CARRIERS, company, strict=True):
            # Most freezes outlast a lease.
            seconds = random.choice([0.3, 1.2, 1.5, 2]) * LEASE_SECONDS if freezes else None
            dealt.append(Blow((carrier, *others), seconds))
    random.shuffle(dealt)
    return dealt
