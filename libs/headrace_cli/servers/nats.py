"""A NATS server with JetStream."""

import json
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from headrace_cli.servers import debian
from headrace_cli.servers.programs import Package
from headrace_cli.servers.server import Server

# Left to itself, it would size the file store by the room on its disk as it starts, which may be none.
_STORE_BYTES = {"max_memory_store": 1 << 30, "max_file_store": 10 << 30}


class NatsServer(Server):
    """nats-server 2.9 or later, with lanes in memory and stored streams in its folder."""

    name = "nats"
    user = "headrace"
    # Frames are garbage at once, and its heap is small. Pages that it gave back would be faulted in again.
    tuning: ClassVar = {"GOGC": "200", "GODEBUG": "madvdontneed=0"}
    _question: socket.socket | None = None
    _asked = 0  # Which process.

    def is_stuck(self) -> bool:
        """Once its disk has been full, it leaves JetStream off. Goes by the answer to the last call."""
        answer, is_same = b"", self._asked == self.child.pid
        if self._question:
            with suppress(OSError), self._question:
                answer = self._question.recv(1 << 16)
        self._question, self._asked = None, self.child.pid
        with suppress(OSError):
            self._question = socket.create_connection((self.host, self.port), timeout=1)
            login = json.dumps({"user": self.user, "pass": self.password, "verbose": False})
            request = "SUB _INBOX.up 1\r\nPUB $JS.API.INFO _INBOX.up 0\r\n\r\n"
            self._question.sendall(f"CONNECT {login}\r\n{request}".encode())
            self._question.setblocking(False)
        has_let_us_in = is_same and answer.startswith(b"INFO") and b"-ERR" not in answer
        return has_let_us_in and (b"account_info_response" not in answer or b'"error"' in answer)

    def stop(self) -> None:
        if self._question:
            self._question.close()
        super().stop()

    @property
    def url(self) -> str:
        return f"nats://{self.user}:{self.password}@{self.host}:{self.port}"

    def _package(self, version: str | None) -> Package:
        return Package(
            name="nats-server",
            programs=("nats-server",),
            version_pattern=r"v2\.(9|\d\d)\.",
            install=partial(debian.install, ["nats-server"]),
            system_package="nats-server",
        )

    def _command(self) -> list[str | Path]:
        return [self.programs.path("nats-server"), "--config", self._home / "nats.conf"]

    def _prepare(self) -> None:
        settings = {
            **self.settings,
            "listen": f"{self.host}:{self.port}",
            "authorization": {"user": self.user, "password": self.password},
            "jetstream": {"store_dir": str(self._home / "data"), **_STORE_BYTES},
        }
        self._write("nats.conf", json.dumps(settings, indent=2, ensure_ascii=False))
