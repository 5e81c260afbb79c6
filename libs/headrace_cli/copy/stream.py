"""Finds or starts the stream that carries out a copy, follows it and stops it."""

import time
from collections.abc import Callable, Iterator

from headrace.messages.runs import ACTIVE, Status
from headrace.messages.stats import Stats
from headrace_cli.client import Api, Json, Unavailable
from headrace_cli.copy.request import CopyRequest
from headrace_cli.errors import CommandError

_POLL_SECONDS = 0.2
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
        source_id = self._save("/connections", request.source.connection(f"Source of {request.name}"))
        target_id = self._save("/connections", request.target.connection(f"Target of {request.name}"))
        wanted = request.configuration(source_id, target_id)

        if earlier := self._find("/stream-configs", request.name):
            self._config_id = earlier["id"]
            if active := self._active_stream():
                if not request.restart and all(earlier.get(key) == value for key, value in wanted.items()):
                    self._join(active)
                    return
                # A configuration cannot change under an active stream.
                self._say(f"Stopping {active}, the earlier run of this copy.")
                self._api.post(f"/streams/{active}/stop")
                for _ in self._poll(active):
                    pass

        self._config_id = self._save("/stream-configs", wanted)
        if request.restart:
            self._api.post(f"/stream-configs/{self._config_id}/reset")
        self._stream_id = self._api.post(f"/stream-configs/{self._config_id}/start")["id"]

    def follow(self) -> Iterator[Stats]:
        """Yield the stream's state again and again, the last time when it has ended."""
        assert self._stream_id
        return self._poll(self._stream_id)

    def stop(self, *, force: bool = False) -> bool:
        """Ask the stream to stop, and tell whether there is one."""
        # Ctrl-C may have come between the start request and its answer.
        self._stream_id = self._stream_id or self._active_stream()
        if self._stream_id:
            self._api.post(f"/streams/{self._stream_id}/stop", force=force)
        return self._stream_id is not None

    def _join(self, stream_id: str) -> None:
        self._say(f"Joining {stream_id}, the earlier run of this copy.")
        self._stream_id = stream_id
        if self._stats(stream_id).status is Status.PAUSED:
            self._api.post(f"/streams/{stream_id}/resume")

    def _poll(self, stream_id: str) -> Iterator[Stats]:
        while (stats := self._stats(stream_id)).status in ACTIVE:
            yield stats
            time.sleep(_POLL_SECONDS)
        yield stats

    def _stats(self, stream_id: str) -> Stats:
        # A stream outlasts a restart of the gateway or the store, so we do too.
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            try:
                return Stats.model_validate(self._api.get(f"/streams/{stream_id}/stats"))
            except Unavailable as outage:
                if time.monotonic() > deadline:
                    raise CommandError(
                        outage.problem, remedy="Run the same command again to carry on with the copy."
                    ) from outage
                time.sleep(_POLL_SECONDS)

    def _active_stream(self) -> str | None:
        streams = map(Stats.model_validate, self._api.get("/streams"))
        return next(
            (
                each.stream_id
                for each in streams
                if each.config_id == self._config_id and each.status in ACTIVE
            ),
            None,
        )

    def _find(self, path: str, name: str) -> Json | None:
        found: list[Json] = self._api.get(path, search=name)["items"]
        return next((item for item in found if item["name"] == name), None)

    def _save(self, path: str, body: Json) -> str:
        """Create the object, or replace the one of the same name. Return its ID."""
        earlier = self._find(path, body["name"])
        saved = self._api.put(f"{path}/{earlier['id']}", body) if earlier else self._api.post(path, body)
        return str(saved["id"])
