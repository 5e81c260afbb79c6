"""The shared test servers as Docker containers, for HEADRACE_TEST_DOCKER=1."""

import os
import secrets
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

from headrace_cli.ports import LOOPBACK, free_port

# Per server: its port, the variable that takes the password, and what it logs once it serves TCP.
_IMAGES = {
    "postgres": (5432, "POSTGRES_PASSWORD", r"(?s)listening on IPv4.*ready to accept connections"),
    "mysql": (3306, "MYSQL_ROOT_PASSWORD", r"(?s)ready for connections.*port: 3306"),
    "mariadb": (3306, "MARIADB_ROOT_PASSWORD", r"(?s)ready for connections.*port: 3306"),
    "nats": (4222, "NATS_PASSWORD", r"Server is ready"),
}


@contextmanager
def container(kind, version, settings):
    """Run a server's official image. Dumps are loaded with the clients on PATH."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    inner_port, password_variable, ready = _IMAGES[kind.name]
    port, password = free_port(), secrets.token_hex(12)
    if kind.name == "nats":
        settings = {"jetstream": "true", "user": kind.user, "pass": password}
    image = (
        DockerContainer(f"{kind.name}:{version}")
        .with_env(password_variable, password)
        .with_command([f"--{name}={value}" for name, value in settings.items()])
        .with_bind_ports(inner_port, (LOOPBACK, port))
        .waiting_for(LogMessageWaitStrategy(ready))
    )
    with image:
        programs = SimpleNamespace(path=lambda name: shutil.which(name) or name, env=dict(os.environ))
        server = SimpleNamespace(
            name=kind.name, host=LOOPBACK, port=port, user=kind.user, password=password, programs=programs
        )
        server.url = kind.url.fget(server)
        yield server
