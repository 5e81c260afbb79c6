"""Random histories under random faults. A seed fixes the choices, but not how the processes interleave."""

import time
import warnings
from random import Random

import pytest

from tests.faults.trial.catalogue import CATALOGUE, FULL_DISK, deal, named
from tests.faults.trial.site import Site
from tests.faults.trial.trial import Trial
from tests.support.disks import CANNOT_MOUNT

QUICK = ("SIGKILL: every service", "SIGSTOP: writer's tasks", "Loss: all NATS data", "Crash: the store")
# A plain stream's and a shaped one's. Every pair has each of PostgreSQL and MySQL at work.
ROUTES = (
    ("postgres-mysql", "mysql-postgres"),
    ("mysql-mysql", "postgres-postgres"),
    ("mysql-postgres", "postgres-mysql"),
    ("postgres-postgres", "mariadb-mysql"),
    ("mariadb-postgres", "mysql-mysql"),
)


def pytest_generate_tests(metafunc):
    if "number" in metafunc.fixturenames:
        option = metafunc.config.option
        metafunc.parametrize("number", option.trial or range(len(ROUTES)))


@pytest.fixture
def hold_trial(request, tmp_path):
    deadline = time.monotonic() + request.config.option.minutes * 60

    def hold(faults, routes, random, *, nodes=1, parallelism=1, blows=None):
        with Site(tmp_path / "stack") as site:
            trial = Trial(site.open(nodes), routes, random, parallelism)
            if not site.files.can_fill:
                warnings.warn(f"{CANNOT_MOUNT}, so no disk is filled.", stacklevel=1)
                faults = [fault for fault in faults if fault.kind != FULL_DISK]
            try:
                trial.run(faults, deadline)
            except BaseException:
                print(trial.story(), site.stack.output[-10_000:], sep="\n\n")
                raise
            finally:
                if blows is not None:
                    blows.extend(trial.blows)

    return hold


@pytest.mark.timeout(900)
def test_loads_streams_and_a_pipeline_end_exact_after_a_few_faults(hold_trial):
    random = Random(1)
    hold_trial(deal(named(*QUICK), len(QUICK), random), ROUTES[0], random)


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
def test_so_they_do_after_every_fault_again_and_again(request, hold_trial, blows, number):
    option = request.config.option
    faults = deal(named(*option.only) if option.only else CATALOGUE, option.faults, Random(option.seed))
    share = faults[number * len(faults) // len(ROUTES) : (number + 1) * len(faults) // len(ROUTES)]
    try:
        routes, random = ROUTES[number], Random(f"{option.seed} {number}")
        nodes, parallelism = (1, 2) if number % 2 else (3, 1)
        hold_trial(share, routes, random, nodes=nodes, parallelism=parallelism, blows=blows)
    except Exception as error:
        chosen = "".join(f" --only '{name}'" for name in option.only or ())
        options = f"--faults {option.faults} --seed {option.seed} --trial {number}{chosen}"
        error.add_note(f"Repeat it with: ./dev soak {options}")
        raise
