"""The options of `./dev soak`, and its report."""

import math
import random

import pytest

from tests.faults.trial.report import report

_BLOWS = pytest.StashKey[list]()


def pytest_addoption(parser):
    group = parser.getgroup("soak")
    group.addoption("--faults", type=int, default=50, help="Deal so many faults.")
    group.addoption("--seed", type=int, default=random.randrange(10**6), help="Fixes the random choices.")
    group.addoption("--only", action="append", help="Deal just the faults whose names begin so.")
    group.addoption("--minutes", type=float, default=math.inf, help="End each trial after this time.")
    group.addoption("--trial", type=int, action="append", help="Run just this one of the soak's trials.")


@pytest.fixture
def blows(request):
    """Takes those of every trial, for the report."""
    return request.config.stash.setdefault(_BLOWS, [])


def pytest_terminal_summary(terminalreporter, config, exitstatus):
    if blows := config.stash.get(_BLOWS, None):
        terminalreporter.section(f"Seed {config.option.seed}")
        terminalreporter.line(report(blows, has_passed=exitstatus == pytest.ExitCode.OK))
