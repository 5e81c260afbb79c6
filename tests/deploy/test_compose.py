"""What can be known of docker-compose.yml and the Dockerfile without building. test_image.py runs them."""

import re
from pathlib import Path

import pytest

from headrace.settings import Settings
from headrace_cli.services import SERVICES
from tests.deploy.compose import Project
from tests.deploy.image import stages
from tests.deploy.programs import ROOT


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    made.make_env()
    return made


def test_each_missing_secret_is_refused_by_name_and_make_env_adds_just_that_one(project):
    assert project.env_file.stat().st_mode & 0o777 == 0o600
    secrets = project.secrets
    assert len(set(secrets.values())) == len(secrets) >= 5

    for missing in secrets:
        others = {name: value for name, value in secrets.items() if name != missing}
        project.env_file.write_text("\n".join(f"{name}={value}" for name, value in others.items()))
        refusal = project.compose("config")
        assert refusal.returncode != 0
        assert f"{missing} is missing a value: Run deploy/make-env" in refusal.stderr

        assert project.make_env() == f"Added {missing} to .env.\n"
        assert project.secrets.items() > others.items()
        assert project.secrets[missing] != secrets[missing]


def test_the_services_share_one_image_wait_for_healthy_servers_and_can_be_scaled(project):
    with project.env_file.open("a") as env:
        env.write("HEADRACE_LANES=3\nHEADRACE_SECRET_SHOP=s\n")

    services = project.services()

    assert services.keys() == {*SERVICES, "nats", "postgres"}
    for name in SERVICES:
        service = services[name]
        assert (service["image"], service["command"]) == (services["gateway"]["image"], ["serve", name])
        assert service["environment"].items() > {"HEADRACE_LANES": "3", "HEADRACE_SECRET_SHOP": "s"}.items()
        assert [service["depends_on"][each]["condition"] for each in ("nats", "postgres")] == [
            "service_healthy"
        ] * 2
        assert ("scheduler" in service["depends_on"]) == (name in ("reader", "writer"))
        # Either would keep a second container from starting.
        assert "container_name" not in service
        assert ("ports" in service) == (name == "gateway")
    for name in ("nats", "postgres"):
        assert services[name]["healthcheck"]["test"]
        assert "volume" in [volume["type"] for volume in services[name]["volumes"]]


def test_no_profile_has_a_fixed_password_a_public_port_a_missing_file_or_a_registry(project):
    services = project.services("demo", "telemetry")

    assert services.keys() > {"demo-mysql", "demo-postgres", "collector", "jaeger", "prometheus", "grafana"}
    for service in services.values():
        for name, value in service.get("environment", {}).items():
            if re.search("(?<!RANDOM_ROOT_)PASSWORD$|KEY$|SECRET", name):
                assert value.strip('"') in project.secrets.values(), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(
            Path(each["source"]).exists() for each in service.get("volumes", ()) if each["type"] == "bind"
        )
        assert re.fullmatch(r"([\w-]+/)?[\w-]+:(?!latest)[\w.-]+", service["image"])


def test_every_setting_that_the_files_name_exists():
    files = [
        ROOT / "docker-compose.yml",
        ROOT / "deploy/Dockerfile",
        ROOT / "deploy/nomad/headrace.nomad.hcl",
    ]
    named = {
        name for file in files for name in re.findall(r"HEADRACE_(?!SECRET_|URL)(\w+)", file.read_text())
    }

    assert {name.lower() for name in named} <= Settings.model_fields.keys()


def test_the_last_stage_installs_nothing_and_is_not_root_and_the_context_has_just_what_is_copied():
    *_, last = stages()
    copied = [
        rest.split()[:-1]
        for stage in stages()
        for word, rest in stage
        if word == "COPY" and "--from" not in rest
    ]
    context = (ROOT / ".dockerignore").read_text().splitlines()

    assert "-slim" in dict(last)["FROM"]
    assert "RUN" not in dict(last)
    assert int(dict(last)["USER"].split(":")[0]) > 0
    assert "*" in context
    assert {line[1:] for line in context if line.startswith("!")} == {
        name for each in copied for name in each
    }
