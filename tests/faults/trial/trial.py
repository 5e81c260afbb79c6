"""Deals faults to loads, streams and a pipeline that run at once, and sees each of them go on by itself."""

import re
import time
from collections import Counter, deque
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import httpx
import psycopg
import pymysql

from headrace.messages.events import EVENTS_STREAM
from tests.faults.census import leftovers
from tests.faults.trial.catalogue import Fault
from tests.faults.trial.following import Stream
from tests.faults.trial.loading import Loading
from tests.faults.trial.shaping import ShapedStream
from tests.faults.trial.site import LEASE_SECONDS
from tests.faults.trial.viewing import Viewing
from tests.support.waiting import wait_until

_RECOVERY_SECONDS = 300
_MOST_MISSES = 3
# The API may be what is struck, so the trial reads the store.
_STANDING = f"""
    SELECT r.id, r.status, r.error, r.step, l.attempt,
        (SELECT count(*) FROM headrace.pieces p WHERE (p.lineage_id, p.attempt) = (l.id, l.attempt)),
        (SELECT min(coalesce(lease_until - interval '{LEASE_SECONDS} s', 'epoch'))
            FROM headrace.tasks WHERE run_id = r.id AND ended IS NULL),
        (SELECT reported FROM headrace.readings WHERE run_id = r.id)
    FROM headrace.runs r JOIN headrace.lineages l ON l.id = r.lineage_id WHERE r.id = ANY(%s)"""


@dataclass(frozen=True)
class Standing:
    status: str
    error: str | None
    step: str | None
    attempt: int
    chunks: int  # Of this attempt.
    renewed: datetime | None  # The lease of the task that has been silent the longest.
    reported: datetime | None


@dataclass
class Blow:
    """One fault, and what came of it."""

    fault: Fault
    steps: dict  # What each work was at.
    when: datetime = field(default_factory=lambda: datetime.now(UTC))
    met: str | None = None
    interrupted: tuple = ()  # The works that needed a new attempt.
    slowest: str | None = None
    seconds: float | None = None  # From the fault's end until all work had moved again.

    @property
    def has_hit(self):
        return bool(self.met or self.interrupted)

    def __str__(self):
        effects = [self.met, self.interrupted and f"interrupted {', '.join(self.interrupted)}"]
        effect = "; ".join(filter(None, effects)) or "missed"
        result = "" if self.seconds is None else f": {effect}; the {self.slowest} took {self.seconds:.1f} s"
        return f"{self.when:%H:%M:%S} {self.fault} ({', '.join(map(str, self.steps.values()))}){result}"


class Trial:
    def __init__(self, site, routes, random, parallelism):
        self.site, self.random, self.blows, self._standing = site, random, [], {}
        plain, shaped = routes
        self._streams = [
            site.enter_context(closing(kind(site, route, random.random())))
            for kind, route in ((Stream, plain), (ShapedStream, shaped))
        ]
        self._loading = Loading(site, routes)
        self.pipeline = Viewing(site, random.choice(self._streams), parallelism)
        self._works = [*self._streams, self._loading, self.pipeline]

    def run(self, faults, deadline):
        """Deals no fault after the deadline."""
        for stream in self._streams:
            stream.plan_migrations(len(faults))
        for work in (self.pipeline, *self._streams, self._loading):
            work.start()
        self._wait_until(lambda: all(work.is_under_way(self._standing[work]) for work in self._works))
        waiting, misses = deque(faults), Counter()
        while waiting and time.monotonic() < deadline:
            fault, done = waiting.popleft(), len(faults) - len(waiting) - 1
            if done == len(faults) // 2:  # At least half of them meet the log.
                self._wait_until(lambda: all(stream.was_completed for stream in self._streams))
            for stream in self._streams:
                stream.migrate(done)
            if not self._strike(fault).has_hit:
                misses[fault] += 1
                assert misses[fault] <= _MOST_MISSES, f"{fault} never hits anything"
                waiting.insert(3, fault)
        for work in (self.pipeline, self._loading, *self._streams):
            work.assert_ends_exact()
        self._assert_leaves_nothing()
        # The stack would start a service again that had crashed by itself.
        assert not re.findall(r"Traceback|\w+ ended with status (?!-9;).*", self.site.stack.output)

    def _strike(self, fault):
        time.sleep(self.random.uniform(0, 0.5))
        self._wait_until(lambda: self._loading.is_under_way(self._standing[self._loading]))
        before = self._standing
        self.blows.append(blow := Blow(fault, {work.name: before[work].step for work in self._works}))
        blow.met = fault.strike(self)
        self.recover()
        blow.interrupted = tuple(
            work.name for work in self._works if self._standing[work].attempt > before[work].attempt
        )
        print(blow, flush=True)
        return blow

    def recover(self):
        """Wait until every work has committed something new, under leases that are renewed."""
        since, began, marks, moved = datetime.now(UTC), time.monotonic(), {}, {}

        def has_moved(work):
            now = self._standing[work]
            if work not in marks or marks[work][0] != now.attempt:  # What a doomed attempt did is no proof.
                marks[work], moved[work] = (now.attempt, work.mark(now)), None
            if not moved[work] and work.has_moved(now, marks[work][1]):
                moved[work] = time.monotonic() - began
            return moved[work] and (now.status == "FINISHED" or (now.renewed and now.renewed > since))

        self._wait_until(lambda: sum(map(bool, map(has_moved, self._works))) == len(self._works))
        self.blows[-1].slowest = max(moved, key=moved.get).name
        self.blows[-1].seconds = max(self.blows[-1].seconds or 0, *moved.values())
        self._wait_until(lambda: self._is_seen(since))

    def _is_seen(self, since):
        """The API answers, reports reach the store, and events reach subscribers."""
        reports = [self._standing[stream].reported for stream in self._streams]
        return (
            all(stream.refreshed > since for stream in self._streams)
            and any(reported and reported > since for reported in reports)
            and self._has_event(since)
        )

    def _has_event(self, since):
        with suppress(httpx.TransportError, ValueError):  # A node may be starting.
            return any(
                datetime.fromisoformat(stream["state"]["last_ts"]) > since
                for node in self.site.cluster.living
                for account in node.monitor("jsz?streams=true").get("account_details", ())
                for stream in account.get("stream_detail", ())
                if stream["name"] == EVENTS_STREAM
            )
        return False

    def _wait_until(self, condition):
        def holds():
            try:
                self._look()
                return condition()
            except (psycopg.OperationalError, pymysql.OperationalError):  # Its server was restarted.
                return False

        wait_until(holds, _RECOVERY_SECONDS, interval=0.2)

    def _look(self):
        works = {work.run_id: work for work in self._works}
        rows = self.site.store.rows(_STANDING, [list(works)])
        self._standing = {works[run_id]: Standing(*rest) for run_id, *rest in rows}
        for work, standing in self._standing.items():
            assert standing.status != "FAILED", f"The {work.name} has failed: {standing.error}"
        for stream in self._streams:
            stream.check()

    def _assert_leaves_nothing(self):
        for work in self._works:
            work.delete()
        databases = [end for stream in self._streams for end in (stream.source, stream.target)]
        for stream in self._streams:
            stream.close()
        try:
            wait_until(lambda: not leftovers(self.site.stack, databases).keys() - {"task processes"})
        except AssertionError:
            raise AssertionError(f"Left behind: {leftovers(self.site.stack, databases)}") from None

    def story(self):
        lines = [f"Faults, with the steps of {', '.join(work.name for work in self._works)}:"]
        lines += map(str, self.blows)
        for work in self._works:
            lines += ["", f"The {work.name}, {work.route}: {self._standing.get(work)}"]
            with suppress(httpx.TransportError, AssertionError):
                lines += work.log()[-25:]
        return "\n".join(lines)
