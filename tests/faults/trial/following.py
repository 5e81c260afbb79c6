"""One stream under trial, with the threads that write its source, watch its target and ask the API."""

import queue
import threading
from contextlib import closing
from datetime import UTC, datetime
from random import Random

import httpx

from tests.faults.trial.history.application import Application
from tests.faults.trial.history.migrations import Migrations
from tests.faults.trial.history.tables import create_tables
from tests.faults.trial.history.watcher import Watcher, turns_of
from tests.faults.trial.site import CHUNK_ROWS
from tests.faults.trial.work import PACE_SECONDS, StreamsWork
from tests.support.catalogs import foreign_keys, indexes
from tests.support.oracle import assert_same_values
from tests.support.streams import Streams, following, wait_for
from tests.support.tables import numbered

_MEAN_PAUSE = 0.4  # Between a writer's transactions.
_MOST_LAG = 80  # Transactions. Without a limit, a slow machine would never catch up.
_FAULTS_PER_DECK = 20  # Of schema changes.


class Stream(StreamsWork):
    name = "stream"
    entry = None  # What its source's entry has besides.
    transfers = "transfers"  # Those that the target shows.

    def __init__(self, site, route, seed):
        self._site, self.route, self._seed = site, route, seed
        self.source, self.target = map(site.database, route.split("-"))
        self._gate = site.host(self.source.engine).gate
        self._threads, self._errors = {}, []
        self._quiet, self._over = threading.Event(), threading.Event()
        self._due, self._planned = queue.Queue(), []
        self.was_completed, self.refreshed, self._stats = False, datetime.now(UTC), {}
        create_tables(self.source, Random(seed))
        numbered(self.source, "bulk", 16 * CHUNK_ROWS)  # Its rows are paced, so the snapshot meets faults.
        self._migrations = Migrations(self._application("migrations"))
        self._watcher = Watcher(self.target, self.transfers)

    def _application(self, name, login=None):
        return Application(login or self.source, Random(f"{self._seed} {name}"), self._gate)

    def start(self):
        streams, site = Streams(self._site.stack), self._site
        ends = site.link("source", self.source), site.link("target", self.target, PACE_SECONDS)
        config = streams.configure(*ends, entry=self.entry or {}, reportingInterval=1)
        straddler = self._application("straddler")
        straddler.run("BEGIN")
        straddler.run("INSERT INTO transfers VALUES (1000, 9)")
        straddler.credit(0, -9)
        self._spawn("writer", self._write, self._application("writer"))
        self._spawn("superuser", self._write, self._application("superuser", self.source.admin))
        self.run = streams.start(config)
        self._spawn("straddler", self._commit_late, straddler)
        self._spawn("migrations", self._migrate)
        self._spawn("watcher", self._watch)
        self._spawn("client", self._ask)

    def _spawn(self, name, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception as error:
                error.add_note(f"In the {name} of the {self.name}")
                self._errors.append(error)

        self._threads[name] = threading.Thread(target=guarded, daemon=True)
        self._threads[name].start()

    def _write(self, application):
        random = application.random
        with closing(application):
            while not self._quiet.wait(random.expovariate(1 / _MEAN_PAUSE) * random.randrange(3)):
                application.transact(lambda: self._quiet.wait(0.4 if random.random() < 0.04 else 0))
                turns = application.turns()
                while self.was_completed and turns - self._watcher.turns > _MOST_LAG:
                    if self._quiet.wait(0.1):
                        return

    def _commit_late(self, application):
        with closing(application):
            while not self._has_begun(application) and not self._quiet.wait(0.1):
                pass
            application.run("COMMIT")

    def _has_begun(self, application):
        if self.source.engine == "postgres":  # A new slot waits for the transactions that are open.
            slots = "SELECT FROM pg_replication_slots WHERE database = current_database()"
            return self._stats.get("phase") == "attach" and application.run(slots)
        return any(table["chunksCompleted"] for table in self._stats.get("tables", ()))

    def plan_migrations(self, faults):
        changes = [
            change for _ in range(-(-faults // _FAULTS_PER_DECK)) for change in self._migrations.deck()
        ]
        moments = sorted(self._migrations.random.choices(range(faults), k=len(changes)))
        self._planned = list(zip(moments, changes, strict=True))

    def migrate(self, faults):
        """Have the source soon make the schema changes that are due after so many faults."""
        while self._planned and self._planned[0][0] <= faults:
            self._due.put(self._planned.pop(0)[1])

    def _migrate(self):
        with closing(self._migrations.application) as application:
            while change := self._due.get():
                self._quiet.wait(application.random.random())
                with application.admitted():
                    change()

    def _watch(self):
        with closing(self._watcher):
            while not self._over.wait(0.15):
                if self.was_completed:
                    self._watcher.look()

    def _ask(self):
        """The API may be away, or say that the store is. Any other error fails the trial."""
        while not self._over.wait(0.5):
            asked = datetime.now(UTC)
            try:
                answer = self.run.stack.http.get(f"/streams/{self.run.id}/stats")
            except httpx.TransportError:
                continue
            if answer.status_code != 503:
                self._stats, self.refreshed = answer.raise_for_status().json(), asked
                self.was_completed |= self._stats.get("bootstrap", {}).get("phase") == "completed"

    def check(self):
        if self._errors:
            raise self._errors[0]

    def is_under_way(self, standing):
        return standing.chunks and not self._threads["straddler"].is_alive()

    def mark(self, standing):
        return standing.chunks, turns_of(self.source)

    def has_moved(self, standing, mark):
        chunks, turns = mark
        if standing.step == "copy":
            return standing.chunks > chunks
        return standing.step == "follow" and turns_of(self.target) > turns

    def stop_writing(self):
        self._quiet.set()
        self._due.put(None)
        writers = [self._threads.get(name) for name in ("writer", "superuser", "straddler", "migrations")]
        for thread in filter(None, writers):
            thread.join(60)

    def assert_ends_exact(self):
        self.stop_writing()
        self.check()
        # The log ends with this turn, so a target that has it has everything before it.
        self.source.execute("UPDATE accounts SET turns = turns + 1 WHERE id = 0")
        turns = turns_of(self.source)
        wait_for(self.run, lambda: self.check() or self._watcher.turns >= turns)
        self._wait_until_same()
        following(self.run)
        assert self._keys(self.target) == self._expected_keys()
        self.assert_same_values()
        assert self._watcher.states_seen > 10
        self.assert_no_fault_of_ours()
        self.check()

    def _wait_until_same(self):
        """A table that is copied again may still be on its way."""

        def is_same():
            try:
                self.assert_same_values()
            except Exception:  # A driver's error too: the target may be in mid-change.
                return False
            return True

        try:
            wait_for(self.run, is_same, 60)
        except AssertionError:
            self.assert_same_values()

    def assert_same_values(self):
        assert_same_values(self.source, self.target)

    def _keys(self, database):
        return foreign_keys(database) | {index for index in indexes(database) if index[2] != "index"}

    def _expected_keys(self):
        return self._keys(self.source)

    def log(self):
        return [*self._migrations.statements, *super().log()]

    def delete(self):
        self.close()
        super().delete()

    def close(self):
        self._over.set()
        self.stop_writing()
        for thread in self._threads.values():
            thread.join(10)
