"""One stream under trial, with the threads that write its source and watch its target."""

import queue
import re
import threading
from contextlib import closing, suppress
from random import Random

import httpx

from tests.differential.application import Application
from tests.differential.migrations import Migrations
from tests.differential.tables import create_tables
from tests.differential.watcher import Watcher
from tests.support.catalogs import foreign_keys, indexes
from tests.support.loads import ACTIVE
from tests.support.oracle import assert_same_values
from tests.support.streams import following, wait_for, wait_until_same

_MEAN_PAUSE = 0.12  # Between a writer's transactions.


class Route:
    def __init__(self, name, seed, source, target):
        self.name, self.source, self.target = name, source, target
        self._seed = f"{seed} {name}"
        self._threads, self._errors = {}, []
        self._quiet, self._over = threading.Event(), threading.Event()
        self._due = queue.Queue()
        self.run, self.stats, self.was_completed = None, {}, False
        create_tables(source, Random(self._seed))
        self.migrations = Migrations(self._application("migrations"))
        self._watcher = Watcher(target.connect())

    def _application(self, name, login=None):
        return Application(login or self.source, Random(f"{self._seed} {name}"))

    def start(self, streams):
        config = streams.configure(self.source, self.target)
        straddler = self._application("straddler")
        straddler.run("BEGIN")
        straddler.run("INSERT INTO transfers VALUES (1000, 9)")
        straddler.credit(0, -9)
        usual, unusual = self._application("writer"), self._application("superuser", self.source.admin)
        if self.source.engine != "postgres":
            unusual.log_otherwise()
        self._spawn("writer", self._write, usual)
        self._spawn("superuser", self._write, unusual)
        self.run = streams.start(config)
        self._spawn("straddler", self._commit_late, straddler)
        self._spawn("migrations", self._migrate)
        self._spawn("watcher", self._watch)

    def _spawn(self, name, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception as error:
                error.add_note(f"In the {name} of {self.name}")
                self._errors.append(error)

        self._threads[name] = threading.Thread(target=guarded, daemon=True)
        self._threads[name].start()

    def _write(self, application):
        random = application.random
        with closing(application.connection):
            while not self._quiet.wait(random.expovariate(1 / _MEAN_PAUSE) * random.randrange(3)):
                application.transact(lambda: self._quiet.wait(0.4 if random.random() < 0.04 else 0))

    def _commit_late(self, application):
        with closing(application.connection):
            while not self._has_begun(application) and not self._quiet.wait(0.1):
                pass
            application.run("COMMIT")

    def _has_begun(self, application):
        if self.source.engine == "postgres":  # A new slot waits for the transactions that are open.
            return application.run("SELECT FROM pg_replication_slots WHERE database = current_database()")
        return self.chunks > 0

    def migrate(self, change):
        """Have the source make a schema change soon."""
        self._due.put(change)

    def _migrate(self):
        with closing(self.migrations.connection):
            while change := self._due.get():
                self._quiet.wait(self.migrations.random.random())
                change()

    def _watch(self):
        with closing(self._watcher.connection):
            while not self._over.wait(0.04):
                if self.was_completed:
                    self._watcher.look()

    def refresh(self):
        """Fetch the stats, and fail if anything has. False while the API is away."""
        if self._errors:
            raise self._errors[0]
        try:
            answer = self.run.stack.http.get(f"/streams/{self.run.id}/stats")
        except httpx.TransportError:
            return False
        if answer.status_code == 503:
            return False
        self.stats = answer.raise_for_status().json()
        assert self.stats["status"] in ACTIVE, (
            f"{self.name} is {self.stats['status']}: {self.stats.get('error')}"
        )
        self.was_completed |= self.phase == "completed"
        return True

    @property
    def phase(self):
        return self.stats.get("bootstrap", {}).get("phase")

    @property
    def chunks(self):
        return sum(table["chunksCompleted"] for table in self.stats.get("tables", ()))

    @property
    def committed(self):
        """Rows and changes."""
        return self.stats["nodes"][1]["stat"]["counter"]

    def stop_writing(self):
        self._quiet.set()
        self._due.put(None)

    def assert_ends_equal(self):
        self.stop_writing()
        writing = [thread for name, thread in self._threads.items() if name != "watcher"]
        wait_for(self.run, lambda: self.refresh() and not any(thread.is_alive() for thread in writing))
        # The log ends with this turn, so a target that has it has everything before it.
        self.source.execute("UPDATE accounts SET turns = turns + 1 WHERE id = 0")
        turns = self.source.value("SELECT sum(turns) FROM accounts")
        wait_for(self.run, lambda: self.refresh() and self._watcher.turns >= turns)
        wait_until_same(self.run, self.source, self.target, timeout=30)
        following(self.run)
        assert foreign_keys(self.target) == foreign_keys(self.source)
        assert _unique(self.target) == _unique(self.source)
        assert_same_values(self.source, self.target)
        assert self._watcher.states_seen > 10
        faults = [line for line in self.log() if "fault of its own" in line or "no parent" in line]
        assert not faults, faults[0]
        self.refresh()

    def log(self):
        """The run's warnings and errors, and which tables it copied again."""
        entries = []
        with suppress(httpx.TransportError, AssertionError):
            entries = self.run.get("logs") if self.run else []
        return [
            f"{entry['timestamp'][11:23]} {entry['message']}"
            for entry in entries
            if entry["level"] in ("warn", "error") or re.search("copied (again|anew)", entry["message"])
        ]

    def close(self):
        self.stop_writing()
        self._over.set()
        for thread in self._threads.values():
            thread.join(10)


def _unique(database):
    return {index for index in indexes(database) if index[2] != "index"}
