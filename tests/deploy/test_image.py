"""The Dockerfile's commands, run with what docker-compose.yml gives each container.

Containers become processes, so each address becomes a free port on loopback.
"""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from headrace_cli.child import Child
from headrace_cli.ports import LOOPBACK, free_port
from headrace_cli.servers import NatsServer, PostgresServer
from headrace_cli.services import SERVICES
from tests.deploy.compose import Project
from tests.deploy.image import Image
from tests.deploy.shop import Deployment
from tests.support.databases import PostgresDatabase
from tests.support.oracle import assert_same_values
from tests.support.servers import running
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(3600)]


@pytest.fixture
def image():
    # Not below pytest's folder: under root, that is closed to the image's user.
    with tempfile.TemporaryDirectory(prefix="headrace-test-") as folder:
        Path(folder).chmod(0o711)
        yield Image(Path(folder)).build()


class Container:
    def __init__(self, command, healthcheck, env, log, **options):
        self.env, self._healthcheck, self._options = env, healthcheck, options
        self.child = Child(log.stem, command, env, log, options=options)

    def exec(self, *command, stdin=""):
        return subprocess.run(
            command, env=self.env, input=stdin, capture_output=True, text=True, **self._options
        )

    def health(self):
        return self.exec(*self._healthcheck)

    def wait_until_healthy(self):
        wait_until(lambda: not self.child.running or self.health().returncode == 0, 300, interval=1)
        assert self.child.running


def moved(text, places):
    for old, new in places.items():
        text = text.replace(old, str(new))
    return text


def start_postgres(service, cleanup):
    """Do what the official image does with its variables."""
    settings = dict(flag.removeprefix("--").split("=") for flag in service["command"][1:])
    server = cleanup.enter_context(running(PostgresServer, service["image"].split(":")[1], settings))
    user, password = (service["environment"][f"POSTGRES_{name}"] for name in ("USER", "PASSWORD"))
    with closing(PostgresDatabase("postgres", server, "postgres", server.user, server.password)) as admin:
        admin.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
        admin.execute(f"CREATE DATABASE {user} OWNER {user}")
    _, check, *arguments = service["healthcheck"]["test"]
    subprocess.run([server.programs.path(check), *arguments], env={"PGPORT": str(server.port)}, check=True)
    return f"{LOOPBACK}:{server.port}"


def nats_container(service, address, folder):
    [files] = [volume for volume in service["volumes"] if volume["type"] == "bind"]
    places = {"/data": folder / "nats-data", files["target"]: files["source"], "0.0.0.0:4222": address}
    places["127.0.0.1:8222"] = f"{LOOPBACK}:{free_port()}"
    path = f"{NatsServer(folder / 'nats').programs.path('nats-server').parent}:{os.defpath}"
    return Container(
        [moved(word, places) for word in service["command"]],
        [moved(word, places) for word in service["healthcheck"]["test"][1:]],
        {"PATH": path} | {name: moved(value, places) for name, value in service["environment"].items()},
        folder / "nats.log",
    )


def headrace_container(image, service, places, log):
    env = image.env | {
        name: image.placed(moved(value, places)) for name, value in service["environment"].items()
    }
    env |= {"HEADRACE_HOST": LOOPBACK, "HEADRACE_MONITOR_PORT": str(free_port())}
    command = image.entrypoint + service["command"]
    return Container(command, image.healthcheck, env, log, cwd=image.workdir, **image.options)


def test_the_image_runs_the_demo_with_three_writers(image, new_database, tmp_path):
    project = Project(tmp_path)
    project.make_env()
    services, secrets = project.services(), project.secrets
    source, target = new_database("mysql"), new_database("postgres")
    source.admin.execute(
        moved((tmp_path / "deploy/demo/shop.sql").read_text(), {"TO demo": f"TO {source.user}"})
    )
    source.admin.execute(f"ALTER USER {source.user} IDENTIFIED BY '{secrets['DEMO_PASSWORD']}'")
    target.admin.execute(f"ALTER USER {target.user} PASSWORD '{secrets['DEMO_PASSWORD']}'")
    demo = moved(
        (tmp_path / "deploy/demo/streams.yml").read_text(),
        {
            "demo-mysql, port: 3306, database: shop, username: demo": f"{LOOPBACK}, port: {source.port}, "
            f"database: {source.name}, username: {source.user}",
            "demo-postgres, port: 5432, username: demo": f"{LOOPBACK}, port: {target.port}, "
            f"username: {target.user}",
            "database: shop": f"database: {target.name}",
        },
    )

    with ExitStack() as cleanup:

        def start(container):
            container.child.start()
            cleanup.callback(lambda: print(container.child.log.read_text()[-3000:]))
            cleanup.callback(container.child.stop)
            return container

        port, bus = free_port(), f"{LOOPBACK}:{free_port()}"
        places = {"postgres:5432": start_postgres(services["postgres"], cleanup), "nats:4222": bus}
        services["gateway"]["environment"] |= {"HEADRACE_PORT": str(port)}
        places[":8000"] = f":{port}"
        nats = start(nats_container(services["nats"], bus, tmp_path))
        nats.wait_until_healthy()
        gateway, *others = (
            start(headrace_container(image, services[name], places, tmp_path / f"{name}{number}.log"))
            for number, name in enumerate([*SERVICES, "writer", "writer"])
        )
        for container in (gateway, *others):
            container.wait_until_healthy()
        deployment = cleanup.enter_context(closing(Deployment()))
        deployment.move_to(f"{LOOPBACK}:{port}", secrets["HEADRACE_API_KEY"])
        wait_until(lambda: deployment.http.get("/services/status").json()["processes"]["writer"] == 3)

        def headrace(*arguments, stdin=""):
            result = gateway.exec("headrace", *arguments, stdin=stdin)
            assert result.returncode == 0, result.stdout + result.stderr
            return result.stdout

        assert "Usage" in headrace(*image.cmd)
        headrace("apply", "-", stdin=demo)
        wait_until(
            lambda: json.loads(headrace("status", "--json"))["stats"]["phase"] == "follow", 300, interval=1
        )
        source.admin.execute("DROP EVENT take_order")
        headrace("start", "--until-caught-up")
        assert target.admin.value("SELECT count(*) FROM orders") > 1000
        assert_same_values(source.admin, target.admin)
        headrace("sql", "-", "--quiet", stdin=_TO_A_FILE)
        assert (image.workdir / "files/numbers.json").read_text().count("\n") == 3

        nats.child.stop()
        assert nats.health().returncode != 0
        wait_until(lambda: "NATS" in others[0].health().stderr, interval=0.5)
        for container in (gateway, *others):
            container.child.ask_to_stop()
        wait_until(lambda: not any(container.child.running for container in (gateway, *others)))
        assert {container.child.exit_status for container in (gateway, *others)} == {0}
        assert "does not answer" in gateway.health().stderr


_TO_A_FILE = """
CREATE TABLE numbers WITH (connector = 'impulse', event_rate = 1000, message_count = 3);
CREATE TABLE out (counter BIGINT UNSIGNED)
WITH (connector = 'single_file', path = 'files/numbers.json', type = 'sink', format = 'json');
INSERT INTO out SELECT counter FROM numbers
"""
