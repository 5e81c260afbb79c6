"""The pipeline that runs a script, for as long as the command does."""

import json
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from queue import Empty, Queue
from threading import Thread
from typing import Any

import psutil

from headrace_cli.client import Api, Json, Refused, Unavailable
from headrace_cli.errors import CommandError
from headrace_cli.text import printable

_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 60
_STOP_SECONDS = 20
_NAME = re.compile(r"headrace sql .* \(process (\d+) on (.*)\)", re.DOTALL)


class ScriptPipeline:
    def __init__(self, api: Api, warn: Callable[[str], None]) -> None:
        self._api = api
        self._say = self._warn = warn
        self._path = self._job_path = ""
        self._lines: Queue[str | Refused | None] = Queue(16)  # Of the output. None when it is cut off.
        self._listening = False
        self._told: set[str] = set()
        self.job: Json = {}
        self.interrupted = False
        self.whole = True  # Each row of the output has come once.

    def begin(
        self, label: str, query: str, parallelism: int, checkpoint_seconds: int, *, listen: bool
    ) -> None:
        self._remove_leftovers()
        name = f"headrace sql {label[-100:]} (process {os.getpid()} on {socket.gethostname()})"
        body = {"name": name, "query": query, "parallelism": parallelism, "preview_sinks": listen}
        body["checkpoint_interval_micros"] = checkpoint_seconds * 1_000_000
        self._path = f"/pipelines/{self._api.post('/pipelines', body)['id']}"
        self.job = self._api.get(f"{self._path}/jobs")["data"][-1]
        self._job_path = f"{self._path}/jobs/{self.job['id']}"
        if listen:
            self._listen()

    def follow(self, say: Callable[[str], None]) -> Iterator[Json | None]:
        """Yield the output's events until the job has ended, and None when they begin anew."""
        self._say, next_look, stopping = say, 0.0, False
        while self._listening or self.job["finish_time"] is None:
            if self.interrupted and not stopping:
                stopping = True
                say("Stopping with a checkpoint. Press Ctrl-C to abandon the rows under way.")
                self._api.patch(self._path, {"stop": "checkpoint"})
            if time.monotonic() >= next_look:
                self._look()
                next_look = time.monotonic() + _POLL_SECONDS
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if isinstance(line, Refused):
                raise line
            if line is None:
                time.sleep(_POLL_SECONDS)
                self._look()
                self._doubt("The output was cut off, and begins anew with its last 10,000 rows.")
                self._listen()
                yield None
            elif line.startswith("data: "):
                yield json.loads(line.removeprefix("data: "))
            elif line == ": gap":
                self._doubt("Rows are missing here: they came faster than they were read.")
            elif line == ": withdrawn":
                self._doubt("A recovery has taken back rows that were shown. Some may be here twice.")
            elif line == ": end":
                self._listening = False
                self._look()

    def interrupt(self) -> None:
        """Let `follow` ask for a last checkpoint, which commits the sinks."""
        self.interrupted = True

    def remove(self) -> None:
        with suppress(Refused, Unavailable):  # Then the next command does it.
            if self._path:
                self._remove(self._path)
            else:  # Ctrl-C may have come between the request and its answer.
                self._remove_leftovers(os.getpid())

    def _listen(self) -> None:
        def read() -> None:
            try:
                for line in self._api.lines(f"{self._job_path}/output"):
                    self._lines.put(line)
                    if line == ": end":
                        return
            except CommandError as error:
                if isinstance(error, Refused) and error.status == HTTPStatus.TOO_MANY_REQUESTS:
                    self._lines.put(error)
                    return
            self._lines.put(None)

        self._listening = True
        Thread(target=read, daemon=True).start()

    def _look(self) -> None:
        jobs = self._get(f"{self._path}/jobs")["data"]
        self.job = next(job for job in jobs if job["id"] == self.job["id"])
        for entry in reversed(self._get(f"{self._job_path}/errors", limit=20)["data"]):
            if entry["id"] not in self._told and entry["message"] != self.job["failure_message"]:
                self._told.add(entry["id"])
                self._say(printable(f"Warning: {entry['message']} {entry['details']}".strip()))

    def _doubt(self, why: str) -> None:
        self.whole = False
        self._say(why)

    def _get(self, path: str, **params: int) -> Any:
        # A job outlasts a restart of the gateway or the store, so we do too.
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return self._api.get(path, **params)
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)
                self._api.relocate()

    def _remove(self, path: str) -> None:
        self._api.patch(path, {"stop": "force"})
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline:
            if all(job["finish_time"] for job in self._api.get(f"{path}/jobs")["data"]):
                break
            time.sleep(0.1)
        try:
            self._api.delete(path)
        except Unavailable as error:  # Its source may go on keeping a log for it.
            self._warn(printable(f"Warning: {path} stays until the next headrace sql. {error}"))

    def _remove_leftovers(self, also: int = 0) -> None:
        """Those of commands on this machine that were killed, which would otherwise run for ever."""
        for pipeline in self._api.get("/pipelines", limit=1000)["data"]:
            owner = _NAME.fullmatch(pipeline["name"])
            if not owner or owner[2] != socket.gethostname():
                continue
            if int(owner[1]) == also or not psutil.pid_exists(int(owner[1])):
                with suppress(Refused):
                    self._remove(f"/pipelines/{pipeline['id']}")
