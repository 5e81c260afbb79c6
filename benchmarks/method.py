"""The method of every benchmark: contenders take turns, so that a noisy machine slows them alike."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from benchmarks.meter import Usage

OURS = "headrace"


class PeerFailed(Exception):
    """A peer cannot do the work, or did it wrongly. The others carry on without it."""


@dataclass(frozen=True)
class Run:
    """One checked run."""

    seconds: float
    usage: Mapping[str, Usage]
    parts: Mapping[str, float] = field(default_factory=dict)
    """Shares of `seconds` that are worth showing, by name."""


R = TypeVar("R", bound=Run)


def alternate(contenders: Mapping[str, Callable[[], R]], rounds: int) -> dict[str, list[R]]:
    """Run each contender once a round. The order turns round each time, so that none is always first."""
    runs: dict[str, list[R]] = {name: [] for name in contenders}
    for number in range(1, rounds + 1):
        for name in list(runs)[:: 1 if number % 2 else -1]:
            try:
                run = contenders[name]()
            except PeerFailed as failure:
                print(f"  {name} is left out: {failure}")
                del runs[name]
            else:
                print(f"  run {number} of {rounds}, {name}: {run.seconds:.2f} s", file=sys.stderr)
                runs[name].append(run)
    return runs
