"""What a trial asks of each thing that it keeps running."""

import re
from abc import ABC, abstractmethod

from tests.support.loads import ACTIVE

PACE_SECONDS = 0.4  # For a chunk.


class Work(ABC):
    name: str
    route: str
    run_id: str

    @abstractmethod
    def start(self): ...

    @abstractmethod
    def is_under_way(self, standing):
        """Whether a fault would now meet it at work."""

    @abstractmethod
    def mark(self, standing):
        """How far it is now, for `has_moved`."""

    @abstractmethod
    def has_moved(self, standing, mark): ...

    @abstractmethod
    def assert_ends_exact(self): ...

    @abstractmethod
    def delete(self): ...

    @abstractmethod
    def log(self):
        """Its warnings and errors."""

    def assert_no_fault_of_ours(self):
        faults = [line for line in self.log() if "fault of its own" in line or "no parent" in line]
        assert not faults, faults[0]


class StreamsWork(Work):
    """A run of the Streams API."""

    run = None

    @property
    def run_id(self):
        return self.run.id

    def log(self):
        entries = self.run.get("logs?limit=100000") if self.run else []
        return [
            f"{entry['timestamp'][11:23]} {entry['message']}"
            for entry in entries
            if entry["level"] in ("warn", "error") or re.search("copied (again|anew)", entry["message"])
        ]

    def delete(self):
        if self.run.status in ACTIVE:
            self.run.post("stop")
        path = f"/stream-configs/{self.run.wait().config_id}"
        self.run.stack.http.delete(path, headers={"X-Confirm-Delete": "true"}).raise_for_status()
