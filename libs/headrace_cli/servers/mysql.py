"""MySQL and MariaDB servers."""

import re
from functools import partial
from pathlib import Path

from headrace_cli.servers import conda, debian
from headrace_cli.servers.programs import Package
from headrace_cli.servers.server import Server

_DEFAULT_VERSION = "8.4"


class MySQLServer(Server):
    """MySQL 8.0, 8.4 (the default) or 9."""

    name = "mysql"
    user = "root"
    resolves_paths = True
    _program = "mysqld"
    _own_flags: tuple[str, ...] = (
        # The X plugin would listen on every interface.
        "--mysqlx=OFF",
        # MySQL's own defaults; conda-forge builds it with three-byte UTF-8.
        "--character-set-server=utf8mb4",
        "--collation-server=utf8mb4_0900_ai_ci",
    )

    @property
    def url(self) -> str:
        return f"{self.name}://{self.user}:{self.password}@{self.host}:{self.port}"

    def _package(self, version: str | None) -> Package:
        version = version or _DEFAULT_VERSION
        return Package(
            name=f"mysql-{version}",
            programs=("mysqld", "mysql"),
            version_pattern=rf"Ver {re.escape(version)}\.",
            install=partial(conda.install, [f"mysql-server {version}.*", f"mysql-client {version}.*"]),
            system_package="mysql-server",
        )

    def _command(self) -> list[str | Path]:
        return [
            *self._invocation(self._program, "data"),
            *self._own_flags,
            *(f"--{name}={value}" for name, value in self.settings.items()),
            f"--bind-address={self.host}",
            f"--port={self.port}",
            # Relative to the data, because a socket's path must be short.
            "--socket=server.sock",
            "--pid-file=server.pid",
            f"--init-file={self._home / 'init.sql'}",
        ]

    def _invocation(self, program: str, data: str) -> list[str | Path]:
        return [
            self.programs.path(program),
            "--no-defaults",
            f"--basedir={self.programs.prefix}",
            f"--datadir={self._home / data}",
        ]

    def _prepare(self) -> None:
        self._initialize()
        # The server runs this before it takes connections, so none ever finds root without a password.
        self._write(
            "init.sql",
            "SET sql_log_bin = 0;\n"
            + "".join(
                f"ALTER USER IF EXISTS root@'{host}' IDENTIFIED BY '{self.password}';\n"
                for host in ("localhost", "127.0.0.1", "::1")
            ),
        )

    def _initialize(self) -> None:
        self._create_data(*self._invocation("mysqld", "new"), "--initialize-insecure")


class MariaDBServer(MySQLServer):
    """MariaDB, in the version that the system's packages have (10.11 on Debian 12 and Ubuntu 24.04)."""

    name = "mariadb"
    _program = "mariadbd"
    _own_flags = ()

    def _package(self, version: str | None) -> Package:
        return Package(
            name="mariadb",
            programs=("mariadbd", "mariadb-install-db", "mariadb"),
            version_pattern=r"Ver (10\.11|1[1-9])\.",
            install=partial(debian.install, ["mariadb-server", "mariadb-server-core", "mariadb-client-core"]),
            system_package="mariadb-server",
        )

    def _initialize(self) -> None:
        self._create_data(
            *self._invocation("mariadb-install-db", "new"),
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
            # Leaves out the account for this machine's name.
            "--cross-bootstrap",
        )
