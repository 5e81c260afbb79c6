"""Random histories and random blows. A seed fixes the choices, but not how the processes interleave."""

import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from random import Random

import pytest

from tests.differential.chaos import blows
from tests.differential.route import Route
from tests.support.waiting import wait_until

_BLOWS_AT_THE_SNAPSHOT = 3


class Trial:
    """All routes run at once on one stack, so that each blow hits them all."""

    def __init__(self, streams, routes, random):
        self._streams, self._routes, self._random = streams, routes, random
        self.diary = []

    def run(self, rounds):
        dealt = [blow for _ in range(rounds) for blow in blows(self._random)]
        migrations = {route: self._spread(route, rounds, len(dealt)) for route in self._routes}
        for route in self._routes:
            route.start(self._streams)
        self._wait_until(lambda: any(route.chunks for route in self._routes))

        for number, blow in enumerate(dealt):
            if number == len(dealt) // 2:
                self._wait_until(lambda: all(route.was_completed for route in self._routes))
            for route in self._routes:
                if change := migrations[route].get(number):
                    route.migrate(change)
            time.sleep(self._random.uniform(0, 0.2 if number < _BLOWS_AT_THE_SNAPSHOT else 1.5))
            self._strike(blow, any if number < _BLOWS_AT_THE_SNAPSHOT else all)

        for route in self._routes:
            route.stop_writing()
        for route in self._routes:
            route.assert_ends_equal()

    def _spread(self, route, rounds, turns):
        changes = [change for _ in range(rounds) for change in route.migrations.deck()]
        moments = sorted(route.migrations.random.sample(range(turns), len(changes)))
        return dict(zip(moments, changes, strict=True))

    def _strike(self, blow, enough):
        """Strike, and wait until `enough` of the routes have moved on by themselves."""
        phases = ", ".join(f"{route.stats['phase']}/{route.phase}" for route in self._routes)
        self.diary.append(f"{datetime.now(UTC):%H:%M:%S.%f}"[:-3] + f" {blow} ({phases})")
        blow.strike(self._streams.stack, self._random)
        self._wait_until(lambda: True)
        before, began, moved = {route: route.committed for route in self._routes}, time.monotonic(), {}

        def have_moved():
            for route, count in before.items():
                if route.committed != count:
                    moved.setdefault(route.name, time.monotonic() - began)
            return enough(route.name in moved for route in before)

        self._wait_until(have_moved)
        self.diary.append(
            "    moved on: " + ", ".join(f"{name} {after:.1f} s" for name, after in moved.items())
        )

    def _wait_until(self, condition):
        wait_until(lambda: all(route.refresh() for route in self._routes) and condition(), 180, interval=0.2)

    def story(self):
        lines = ["Blows:", *self.diary]
        for route in self._routes:
            lines += ["", f"{route.name}: {route.stats.get('phase')}/{route.phase}"]
            lines += [*route.migrations.statements, *route.log()]
        return "\n".join(lines)


@pytest.mark.timeout(3600)
def test_targets_end_equal_and_never_show_half_a_transaction(
    request, streams, new_database, route_names, seed
):
    rounds = request.config.option.rounds
    with ExitStack() as cleanup:
        routes = [
            cleanup.enter_context(closing(Route(name, seed, *map(new_database, name.split("-")))))
            for name in route_names
        ]
        trial = Trial(streams, routes, Random(seed))
        try:
            trial.run(rounds)
        except Exception as error:
            options = " ".join(f"--route {name}" for name in route_names)
            error.add_note(f"Repeat it with: ./dev soak --seed {seed} --rounds {rounds} {options}")
            raise
        finally:
            print(trial.story())
