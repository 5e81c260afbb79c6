"""The shipped jobs on a real Nomad agent. Only their variables differ from production."""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from headrace_cli.ports import LOOPBACK, free_port
from headrace_cli.servers import NatsServer, account
from tests.deploy.nomad import Nomad
from tests.deploy.shop import Deployment, Shop
from tests.support.commands import headrace
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(3600)]

COMMAND = Path(sys.executable).with_name("headrace")
COUNTS = {"gateway": 2, "scheduler": 1, "reader": 1, "writer": 2, "stats": 1}
AWKWARD_KEY = '1 "new" key # & $HOME \\ é'


@pytest.fixture
def nomad():
    # Not below pytest's folder: under root, that is closed to PostgreSQL's user.
    with tempfile.TemporaryDirectory(prefix="headrace-test-") as folder:
        Path(folder).chmod(0o711)
        with Nomad(Path(folder)) as agent:
            yield agent
            print(agent.task_output())


def start_servers(nomad, postgres, nats):
    """Return their addresses."""
    ports = {"postgres": free_port(), "nats": free_port()}
    nomad.put("headrace-postgres", password="store")
    nomad.put("headrace-nats", service_password="1first", subscriber_password="watcher")
    own = {
        "postgres": {
            "programs": postgres.path("postgres").parent,
            "user": account.UNPRIVILEGED_USER if os.geteuid() == 0 else "",
        },
        "nats": {"command": nats.path("nats-server")},
    }
    for name, port in ports.items():
        nomad.submit(name, port=port, volume_path=nomad.folder / name, **own[name])
    for name in ports:
        nomad.wait_until_deployed(f"headrace-{name}")
    return [f"{LOOPBACK}:{port}" for port in ports.values()]


def test_nomad_accepts_the_jobs_for_docker(nomad):
    for job in ("headrace", "nats", "postgres"):
        assert "successful" in nomad.command("job", "validate", f"deploy/nomad/{job}.nomad.hcl")


def test_a_stream_ends_exact_after_stopped_allocations_and_rolling_changes_of_every_key(
    nomad, postgres_server, new_database, tmp_path
):
    postgres, nats = start_servers(nomad, postgres_server.programs, NatsServer(tmp_path / "nats").programs)
    settings = {
        "HEADRACE_DATABASE_URL": f"postgresql://headrace:store@{postgres}/headrace",
        "HEADRACE_NATS_URL": f"nats://headrace:1first@{nats}",
        "HEADRACE_API_KEY": "first",
        "HEADRACE_ENCRYPTION_KEY": "old",
    }
    revisions = iter(range(10))

    def roll(meanwhile=lambda: None, **changes):
        settings.update(changes)
        before = nomad.running("headrace") if changes else {}
        nomad.put("headrace", **{name: value for name, value in settings.items() if value})
        counts = ",".join(f"{name}={count}" for name, count in COUNTS.items())
        nomad.submit("headrace", command=COMMAND, counts=f"{{{counts}}}", revision=next(revisions))
        nomad.wait_until_deployed("headrace", meanwhile)
        running = nomad.running("headrace")
        assert not running.keys() & before.keys()
        assert {name: list(running.values()).count(name) for name in COUNTS} == COUNTS
        deployment.move_to(nomad.addresses("headrace-api")[0], settings["HEADRACE_API_KEY"])

    def a_gateway_takes(key):
        def check():
            assert any(deployment.takes(key, address) for address in nomad.addresses("headrace-api"))

        return check

    source, target = new_database("mysql"), new_database("postgres")
    with closing(Deployment()) as deployment, Shop(source, target) as shop:
        roll()
        shop.follow(deployment)

        for stopped, group in nomad.running("headrace").items():
            if group == "writer":
                nomad.command("alloc", "stop", "-detach", stopped)
                wait_until(lambda: stopped not in nomad.running("headrace"), 120)  # noqa: B023
                shop.wait_until_it_flows()

        roll(
            a_gateway_takes("first"),
            HEADRACE_SECONDARY_API_KEY="second",
            HEADRACE_SECONDARY_ENCRYPTION_KEY=AWKWARD_KEY,
        )
        shop.wait_until_it_flows()
        roll(
            a_gateway_takes("second"),
            HEADRACE_API_KEY="second",
            HEADRACE_SECONDARY_API_KEY="first",
            HEADRACE_ENCRYPTION_KEY=AWKWARD_KEY,
            HEADRACE_SECONDARY_ENCRYPTION_KEY="old",
        )
        said = headrace("reencrypt", env=deployment.env).stdout
        assert said == "Re-encrypted: 2. Already under the key: 0.\n"
        assert nomad.settings("HEADRACE_ENCRYPTION_KEY") == {AWKWARD_KEY}

        nomad.put("headrace-nats", service_password="2second", subscriber_password="watcher")
        wait_until(lambda: deployment.http.get("/ready").status_code == 503, 120)
        roll(
            a_gateway_takes("second"),
            HEADRACE_NATS_URL=f"nats://headrace:2second@{nats}",
            HEADRACE_SECONDARY_API_KEY=None,
            HEADRACE_SECONDARY_ENCRYPTION_KEY=None,
        )
        assert not any(deployment.takes("first", address) for address in nomad.addresses("headrace-api"))
        shop.wait_until_it_flows()

        shop.close_and_compare()
