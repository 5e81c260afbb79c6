"""What all servers share: a private folder, a generated password, a loopback port and a process."""

import os
import shutil
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from headrace_cli.child import Child
from headrace_cli.errors import CommandError
from headrace_cli.files import lasting_secret, write_private
from headrace_cli.ports import LOOPBACK, free_port
from headrace_cli.servers import account
from headrace_cli.servers.programs import Package, find_or_install

_OWN_DESCRIPTORS = Path("/proc/self/fd")


class Server(ABC):
    """A server whose data and password last as long as its folder. `with` runs it.

    Its log and pid file lie beside the folder, where the servers' user cannot change them.
    """

    name: ClassVar[str]
    user: ClassVar[str]
    """The administrator's login."""
    stop_signal: ClassVar[signal.Signals] = signal.SIGTERM
    tuning: ClassVar[dict[str, str]] = {}
    """Variables for its environment."""
    resolves_paths: ClassVar[bool] = False
    """Whether it follows links to its folder's real path, and so must be allowed along all of that."""

    def __init__(
        self, folder: Path, version: str | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder.resolve()
        self.settings = dict(settings or {})
        self.host, self.port = LOOPBACK, free_port()
        self.programs = find_or_install(self._package(version))

        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.password = lasting_secret(self.folder / "password")
        account.hand_over(self.folder)
        account.hand_over(self.folder / "password")
        self._options: dict[str, Any] = account.process_options()
        self._home = self._way_in()
        self.child = Child(
            self.name,
            self._command(),
            env=self.programs.env | self._environment(),
            log=self.folder.with_name(f"{self.folder.name}.log"),
            pid_file=self.folder.with_name(f"{self.folder.name}.pid"),
            stop_signal=self.stop_signal,
            options=self._options,
        )

    def start(self) -> None:
        """Start the server and wait until it takes connections. It keeps its port across starts."""
        self._prepare()
        self.child.start()
        try:
            self.child.wait_until(self._is_ready)
        except BaseException:
            self.child.stop()
            raise

    def stop(self) -> None:
        """Shut the server down."""
        self.child.stop()

    def is_stuck(self) -> bool:
        """Tell whether it runs, but needs a restart to be of use. Ask now and then; it does not wait."""
        return False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for descriptor in self._options.pop("pass_fds", ()):
            os.close(descriptor)

    @property
    @abstractmethod
    def url(self) -> str:
        """The administrator's URL, password included."""

    @abstractmethod
    def _package(self, version: str | None) -> Package: ...

    @abstractmethod
    def _command(self) -> list[str | Path]: ...

    @abstractmethod
    def _prepare(self) -> None:
        """Create whatever the command needs in the folder. Safe to repeat."""

    def _environment(self) -> dict[str, str]:
        return self.tuning

    def _is_ready(self) -> bool:
        """Tell whether the server greets a new connection."""
        try:
            with socket.create_connection((self.host, self.port), timeout=1) as connection:
                return bool(connection.recv(1))
        except OSError:
            return False

    def _way_in(self) -> Path:
        """Return the path by which the server reaches its folder."""
        if account.can_reach(self.folder):
            return self.folder
        if self.resolves_paths or not _OWN_DESCRIPTORS.is_dir():
            raise CommandError(
                f"Under root, {self.name} runs as {account.UNPRIVILEGED_USER!r}, "
                f"who cannot reach {self.folder}.",
                remedy="Choose a folder that every user may enter, or run as an ordinary user.",
            )
        # An inherited descriptor leads into this one folder, and those above it stay closed.
        descriptor = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        self._options["pass_fds"] = (descriptor,)
        return _OWN_DESCRIPTORS / str(descriptor)

    def _write(self, name: str, text: str) -> None:
        """Write a file for the server's eyes only."""
        write_private(self.folder / name, text)
        account.hand_over(self.folder / name)

    def _create_data(self, *command: str | Path) -> None:
        """Unless `data` exists, make it with a command that fills `new`: a cut-off run leaves no half."""
        data, new = self.folder / "data", self.folder / "new"
        if data.exists():
            return
        shutil.rmtree(new, ignore_errors=True)
        new.mkdir(mode=0o700)
        account.hand_over(new)
        result = subprocess.run(
            command, env=self.programs.env, capture_output=True, text=True, **self._options
        )
        if result.returncode:
            raise CommandError(
                f"{self.name} could not create its data in {self.folder}.",
                remedy=f"It said:\n{(result.stderr or result.stdout).strip()}",
            )
        new.rename(data)
