"""Runs the stack's processes and starts again any that dies: the work of `headrace up`."""

import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from headrace.turns import wait_for_turns
from headrace_cli.child import Child
from headrace_cli.client import Api
from headrace_cli.errors import CommandError
from headrace_cli.files import lasting_secret
from headrace_cli.interruption import uninterrupted
from headrace_cli.ports import LOOPBACK, free_port, is_free
from headrace_cli.servers import NatsServer, PostgresServer, Server
from headrace_cli.services import HEADRACE_COMMAND, SERVICES
from headrace_cli.stack.folder import Address, StackFolder
from headrace_cli.stack.links import console_url, may_show_key, sign_in_link

_START_SECONDS = 180
_STOP_SECONDS = 20
_LONGEST_RESTART_DELAY = 5.0
_CHECK_SECONDS = 20


def run_stack(folder: StackFolder, port: int) -> NoReturn:
    """Run the stack until KeyboardInterrupt, then stop it."""
    wait_for_turns()
    with folder.claimed():
        supervisor = _Supervisor(folder)
        try:
            supervisor.start(port)
            supervisor.watch()
        finally:
            with uninterrupted():
                supervisor.stop()


@dataclass
class _Restarts:
    """When to start one child again: at once, unless it keeps dying."""

    started: float = field(default_factory=time.monotonic)
    delay: float = 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.started + self.delay

    def record(self) -> None:
        now = time.monotonic()
        lasted = now - self.started > 2 * _LONGEST_RESTART_DELAY
        self.delay = 0.0 if lasted else min(2 * self.delay + 0.25, _LONGEST_RESTART_DELAY)
        self.started = now


class _Supervisor:
    def __init__(self, folder: StackFolder) -> None:
        self._folder = folder
        self._env = dict(os.environ)
        self._servers: list[Child] = []
        self._checked: list[Server] = []
        self._services = [
            Child(name, [*HEADRACE_COMMAND, "serve", name], self._env, pid_file=folder.path / f"{name}.pid")
            for name in SERVICES
        ]

    def start(self, port: int) -> None:
        # A killed stack's gateway may still hold the port.
        for service in self._services:
            service.end_leftover()
        if port and not is_free(port):
            raise CommandError(
                f"Port {port} is in use or not allowed.", remedy="Choose another with --port; 0 picks one."
            )
        self._provide_server("HEADRACE_DATABASE_URL", PostgresServer)
        self._provide_server("HEADRACE_NATS_URL", NatsServer)
        self._provide_secret("HEADRACE_API_KEY", "api-key")
        self._provide_secret("HEADRACE_ENCRYPTION_KEY", "encryption-key")
        if not self._env.get("HEADRACE_FILE_ROOTS"):
            self._folder.files.mkdir(exist_ok=True)
            self._env["HEADRACE_FILE_ROOTS"] = str(self._folder.files)
        self._env.setdefault("HEADRACE_HOST", LOOPBACK)
        self._env["HEADRACE_PORT"] = str(port or free_port())
        first_monitor = self._env.get("HEADRACE_MONITOR_PORT", "")
        for number, service in enumerate(self._services):
            if first_monitor.isdecimal() and int(first_monitor):  # Else the services say what is wrong.
                service.env = self._env | {"HEADRACE_MONITOR_PORT": str(int(first_monitor) + number)}
            service.start()
        self._wait_until_ready()
        address = self._address()
        self._folder.publish(address)
        _say(f"Headrace is up at {address.api_url}")
        shown = may_show_key(sys.stderr, users_own=bool(os.environ.get("HEADRACE_API_KEY")))
        _say(f"Open the console: {sign_in_link(address) if shown else console_url(address)}")
        _say(f"Its API key is in {self._folder.address_file}. Press Ctrl-C to stop it.")

    def watch(self) -> NoReturn:
        children = self._servers + self._services
        restarts = {child.name: _Restarts() for child in children}
        checked, is_published = time.monotonic(), True
        while True:
            time.sleep(0.1)
            if time.monotonic() - checked > _CHECK_SECONDS:
                self._end_the_stuck()
                checked = time.monotonic()
            for child in children:
                if not child.running and restarts[child.name].due:
                    _restart(child)
                    restarts[child.name].record()
                    is_published = False
            if not is_published:
                with suppress(OSError):  # A full disk must not end the stack.
                    self._folder.publish(self._address())
                    is_published = True

    def _end_the_stuck(self) -> None:
        for server in self._checked:
            if server.is_stuck() and server.child.running:
                _say(f"{server.name} has stopped working. See whether the disk of {server.folder} is full.")
                server.child.kill()

    def stop(self) -> None:
        self._folder.address_file.unlink(missing_ok=True)
        # The services go first: they need the servers to hand back their work.
        for children in (self._services, self._servers):
            for child in children:
                child.ask_to_stop()
            deadline = time.monotonic() + _STOP_SECONDS
            for child in children:
                child.wait_or_kill(deadline - time.monotonic())

    def _provide_server(self, variable: str, kind: type[Server]) -> None:
        if not self._env.get(variable):
            server = kind(self._folder.path / kind.name)
            self._servers.append(server.child)
            self._checked.append(server)
            server.start()
            self._env[variable] = server.url

    def _provide_secret(self, variable: str, file: str) -> None:
        if not self._env.get(variable):
            self._env[variable] = lasting_secret(self._folder.path / file)

    def _wait_until_ready(self) -> None:
        address = self._address()
        deadline = time.monotonic() + _START_SECONDS
        with Api(address.api_url, address.api_key) as api:
            while not api.is_ready():
                for child in self._servers + self._services:
                    if not child.running:
                        raise child.failure(f"ended with status {child.exit_status} before the stack was up")
                if time.monotonic() > deadline:
                    raise CommandError(
                        f"The services were not ready after {_START_SECONDS} seconds.",
                        remedy="Their output above says what they are waiting for.",
                    )
                time.sleep(0.1)

    def _address(self) -> Address:
        host = self._env["HEADRACE_HOST"]
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
        host = f"[{host}]" if ":" in host else host
        return Address(
            api_url=f"http://{host}:{self._env['HEADRACE_PORT']}/api/v1",
            api_key=self._env["HEADRACE_API_KEY"],
            nats_url=self._env["HEADRACE_NATS_URL"],
            pids={child.name: child.pid for child in self._services + self._servers},
        )


def _restart(child: Child) -> None:
    _say(f"{child.name} ended with status {child.exit_status}; starting it again.")
    child.kill()
    try:
        child.start()
    except OSError as error:
        _say(f"Starting {child.name} met an error: {error}.")


def _say(message: str) -> None:
    with suppress(OSError):  # The log's disk may be full.
        print(message, file=sys.stderr, flush=True)
