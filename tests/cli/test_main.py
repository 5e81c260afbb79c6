from importlib.metadata import version

import pytest

from tests.support.commands import headrace


def test_version_is_that_of_the_distribution():
    assert headrace("--version").stdout == f"headrace {version('headrace')}\n"


def test_help_lists_the_commands_without_importing_the_engine():
    result = headrace("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})

    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"headrace", "pyarrow", "sqlalchemy", "httpx", "rattler"}
    assert all(command in result.stdout for command in ("copy", "demo", "up", "serve"))


def test_serve_names_the_services_when_given_another_word():
    result = headrace("serve", "baker")

    assert result.returncode == 2
    assert "gateway, scheduler, reader, writer, stats" in result.stderr


@pytest.mark.parametrize("service", ["api-gateway", "reader"])
def test_a_service_without_its_settings_names_them(service):
    result = headrace("serve", service)

    assert result.returncode == 1
    assert "HEADRACE_DATABASE_URL" in result.stderr


@pytest.mark.parametrize("before", [[], ["copy", "a", "b"], ["copy", "a", "b", "--write-mode"]])
def test_a_usage_error_does_not_repeat_the_password_of_a_misplaced_url(before):
    result = headrace(*before, "mysql://ann:hunter2@127.0.0.1/shop")

    assert result.returncode == 2
    assert "ann:***@" in result.stderr
    assert "hunter2" not in result.stderr
