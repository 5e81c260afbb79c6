"""Finds or starts the stream that carries out a copy or a sync, follows it and stops it."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from headrace.messages.runs import ACTIVE, Status
from headrace.messages.stats import Stats
from headrace_cli.client import Api, Json, Refused, Unavailable
from headrace_cli.copy.request import CopyRequest
from headrace_cli.errors import CommandError
from headrace_cli.text import printable

_POLL_SECONDS = 0.2
_SETBACK_SECONDS = 2
_OUTAGE_SECONDS = 60


class CopyStream:
    """One copy's configuration in the API, and its stream."""

    def __init__(self, api: Api, request: CopyRequest, say: Callable[[str], None]) -> None:
        self._api, self._request, self._say = api, request, say
        self._config_id: str | None = None
        self._stream_id: str | None = None

    def begin(self) -> None:
        """Join the stream of an earlier command if it is still active, or else start one."""
        request = self._request
        wanted = request.configuration(*save_connections(self._api, self._request))
        if earlier := named(self._api, "/stream-configs", request.name):
            self._config_id = earlier["id"]
            if active := self._active_stream():
                same = all(earlier.get(key) == value for key, value in wanted.items())
                if same and not request.restart and not request.start_options:
                    self._join(active, "the earlier")
                    return
                # A configuration cannot change under an active stream.
                self._end(active)
            if request.restart:
                self._reset()

        try:
            self._config_id = save(self._api, "/stream-configs", wanted)
        except Refused as refusal:
            if refusal.status != HTTPStatus.CONFLICT or "CDC checkpoint" not in refusal.problem:
                raise
            raise CommandError(
                "This sync was begun with other flags, and cannot go on with these.",
                remedy="Give the flags that it was begun with, or add --restart to begin anew.",
            ) from refusal
        started = self._api.post(f"/stream-configs/{self._config_id}/start", None, **request.start_options)
        self._stream_id = started["id"]

    def remove(self) -> bool:
        """Delete the configuration and its connections, and tell whether there was one."""
        if not (earlier := named(self._api, "/stream-configs", self._request.name)):
            return False
        self._config_id = earlier["id"]
        connection_ids = save_connections(self._api, self._request)  # A password may have changed.
        if active := self._active_stream():
            self._end(active)
        self._reset()
        self._api.delete(f"/stream-configs/{self._config_id}")
        for connection_id in connection_ids:
            with suppress(Refused):  # Someone has used it for a configuration of their own.
                self._api.delete(f"/connections/{connection_id}")
        return True

    def join_next(self, seconds: float) -> bool:
        """Wait that long for another command to start the configuration again, and tell whether one did."""
        deadline = time.monotonic() + seconds
        while (latest := self._latest_run()) and time.monotonic() < deadline:
            if latest["id"] != self._stream_id:
                self._join(latest["id"], "the next")
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def follow(self) -> Iterator[Stats]:
        """Yield the stream's state again and again, the last time when it has ended."""
        assert self._stream_id
        return self._poll(self._stream_id)

    def follow_with_setbacks(self) -> Iterator[Stats]:
        """The same, and say why it is tried again: an outage or a full disk may hold it up for good."""
        told: set[str] = set()
        asked = time.monotonic()
        for stats in self.follow():
            if time.monotonic() - asked > _SETBACK_SECONDS:
                asked = time.monotonic()
                with suppress(Unavailable):
                    self._tell_setbacks(stats.stream_id, told)
            yield stats

    def _tell_setbacks(self, stream_id: str, told: set[str]) -> None:
        for entry in self._api.get(f"/streams/{stream_id}/logs", level="warn", limit=10):
            if (entry["level"], entry["type"]) == ("warn", "api") and entry["timestamp"] not in told:
                told.add(entry["timestamp"])
                self._say(printable(entry["message"]))

    def stop(self, *, force: bool = False) -> bool:
        """Ask the stream to stop, and tell whether there is one."""
        # Ctrl-C may have come between the start request and its answer.
        self._stream_id = self._stream_id or self._active_stream()
        if self._stream_id:
            self._api.post(f"/streams/{self._stream_id}/stop", force=force)
        return self._stream_id is not None

    def _end(self, stream_id: str) -> None:
        self._say(f"Stopping {stream_id}, the earlier run of this {self._request.command}.")
        self._api.post(f"/streams/{stream_id}/stop")
        for _ in self._poll(stream_id):
            pass

    def _reset(self) -> None:
        assert self._config_id
        if left := reset_config(self._api, self._config_id, force=self._request.force):
            self._say(printable(left))

    def _join(self, stream_id: str, which: str) -> None:
        self._say(f"Joining {stream_id}, {which} run of this {self._request.command}.")
        self._stream_id = stream_id
        if self._stats(stream_id).status is Status.PAUSED:
            self._api.post(f"/streams/{stream_id}/resume")

    def _poll(self, stream_id: str) -> Iterator[Stats]:
        while (stats := self._stats(stream_id)).status in ACTIVE:
            yield stats
            time.sleep(_POLL_SECONDS)
        yield stats

    def _stats(self, stream_id: str) -> Stats:
        return Stats.model_validate(
            patiently(self._api, f"/streams/{stream_id}/stats", self._request.command)
        )

    def _latest_run(self) -> Json | None:
        if self._config_id is None:
            return None
        runs: list[Json] = self._api.get(f"/stream-configs/{self._config_id}/history", limit=1)
        return next(iter(runs), None)

    def _active_stream(self) -> str | None:
        latest = self._latest_run()
        return str(latest["id"]) if latest and latest["status"] in ACTIVE else None


def patiently(api: Api, path: str, work: str, **params: int) -> Any:
    """Get a path. The work outlasts a restart of the gateway or the store, so we do too."""
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return api.get(path, **params)
        except Unavailable as outage:
            if time.monotonic() > deadline:
                remedy = f"Run the same command again to carry on with the {work}."
                raise CommandError(outage.problem, remedy=remedy) from outage
            time.sleep(_POLL_SECONDS)
            api.relocate()


def save_connections(api: Api, request: CopyRequest) -> tuple[str, str]:
    return (
        save(api, "/connections", request.source.connection(f"Source of {request.name}")),
        save(api, "/connections", request.target.connection(f"Target of {request.name}")),
    )


def named(api: Api, path: str, name: str) -> Json | None:
    found: list[Json] = api.get(path, search=name)["items"]
    return next((item for item in found if item["name"] == name), None)


def save(api: Api, path: str, body: Json) -> str:
    """Create the object, or replace the one of the same name. Return its ID."""
    earlier = named(api, path, body["name"])
    saved = api.put(f"{path}/{earlier['id']}", body) if earlier else api.post(path, body)
    return str(saved["id"])


def reset_config(api: Api, config_id: str, *, force: bool) -> str:
    """Return what is left to do by hand."""
    path = f"/stream-configs/{config_id}/reset"
    try:
        api.post(path)
    except Unavailable as outage:
        problem = outage.problem.replace("force=true", "--force")
        if not force:
            raise CommandError(problem, remedy=outage.remedy) from outage
        api.post(path, force=True)
        return problem
    return ""
