"""A PostgreSQL server."""

import signal
from functools import partial
from pathlib import Path

from headrace_cli.servers import conda
from headrace_cli.servers.programs import Package
from headrace_cli.servers.server import Server

_DEFAULT_VERSION = "17"
_SUPPORTED_VERSIONS = "1[4-8]"


class PostgresServer(Server):
    """PostgreSQL 14 to 18. With no version: that of the existing data, else the one on PATH, else 17."""

    name = "postgres"
    user = "postgres"
    # SIGTERM would wait for every client to leave.
    stop_signal = signal.SIGINT

    @property
    def url(self) -> str:
        return f"postgresql://{self.user}:{self.password}@{self.host}:{self.port}/postgres"

    def _package(self, version: str | None) -> Package:
        # Data files fit only the major version that made them.
        made_by = self.folder / "data/PG_VERSION"
        if not version and made_by.exists():
            version = made_by.read_text().strip()
        return Package(
            name=f"postgresql-{version or _DEFAULT_VERSION}",
            programs=("postgres", "initdb", "psql"),
            version_pattern=rf"\(PostgreSQL\) {version or _SUPPORTED_VERSIONS}\b",
            install=partial(conda.install, [f"postgresql {version or _DEFAULT_VERSION}.*"]),
            system_package="postgresql",
        )

    def _command(self) -> list[str | Path]:
        settings = {
            **self.settings,
            "listen_addresses": self.host,
            "port": self.port,
            "unix_socket_directories": "",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return [self.programs.path("postgres"), "-D", self._home / "data", *flags]

    def _prepare(self) -> None:
        self._create_data(
            self.programs.path("initdb"),
            f"--pgdata={self._home / 'new'}",
            f"--username={self.user}",
            f"--pwfile={self._home / 'password'}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            *(["--no-sync"] if self.settings.get("fsync") == "off" else []),
        )

    def _is_ready(self) -> bool:
        # As pg_ctl does: the first line is the process, the eighth its state.
        try:
            lines = (self.folder / "data/postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) >= 8 and lines[0] == str(self.child.pid) and lines[7].strip() == "ready"
