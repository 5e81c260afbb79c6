"""The GTIDs of the transactions before a position."""

import struct
from uuid import UUID

from headrace.connectors.mysql.binlog.events import HEADER, Reading

Runs = list[tuple[int, int]]


class Gtids:
    """MySQL's set of them, or MariaDB's last one of each domain."""

    def __init__(self, text: str, *, is_mariadb: bool) -> None:
        self._is_mariadb = is_mariadb
        self._runs: dict[str, Runs] = {}
        self._last: dict[int, tuple[int, int]] = {}
        for entry in filter(None, "".join(text.lower().split()).split(",")):
            if is_mariadb:
                domain, server, serial = map(int, entry.split("-"))
                self._last[domain] = server, serial
                continue
            uuid, *parts = entry.split(":")
            origin = uuid
            for part in parts:
                if part[0].isdigit():
                    first, _, last = part.partition("-")
                    self._add(origin, int(first), int(last or first))
                else:
                    origin = f"{uuid}:{part}"

    def __str__(self) -> str:
        last = (f"{domain}-{server}-{serial}" for domain, (server, serial) in sorted(self._last.items()))
        sets = (
            origin + "".join(f":{first}-{end}" for first, end in runs)
            for origin, runs in sorted(self._runs.items())
        )
        return ",".join((*last, *sets))

    def __le__(self, other: "Gtids") -> bool:
        return set(self._last) <= set(other._last) and all(
            any(low <= first and last <= high for low, high in other._runs.get(origin, ()))
            for origin, runs in self._runs.items()
            for first, last in runs
        )

    def _add(self, origin: str, first: int, last: int) -> None:
        apart = []
        for low, high in self._runs.get(origin, ()):
            if high + 1 < first or last + 1 < low:
                apart.append((low, high))
            else:
                first, last = min(first, low), max(last, high)
        self._runs[origin] = sorted([*apart, (first, last)])

    def add_walked(self, runs: bytes) -> None:
        for origin, first, last in struct.iter_unpack("<48sqq", runs):
            if self._is_mariadb:
                domain, server = struct.unpack_from("<II", origin)
                self._last[domain] = server, last
            else:
                self._add(_name(origin), first, last)

    def add_previous(self, event: memoryview) -> None:
        """Each file starts with those of all earlier files."""
        body = Reading(event, HEADER)
        count = body.number(8)
        tagged = count >> 56 == 1
        for _ in range(count >> 8 & (1 << 48) - 1 if tagged else count):
            origin = _name(bytes(body.take(16)) + body.take(body.varying() if tagged else 0))
            for _ in range(body.number(8)):
                self._add(origin, body.number(8), body.number(8) - 1)


def _name(origin: bytes) -> str:
    tag = origin[16:].rstrip(b"\0").decode()
    return f"{UUID(bytes=origin[:16])}{':' * bool(tag)}{tag}"
