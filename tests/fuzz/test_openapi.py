"""Requests that schemathesis makes from our OpenAPI document get no 500, and answers that fit it."""

import json
import os
import subprocess
import sys

import pytest

from headrace_cli.servers import NatsServer, PostgresServer
from tests.fuzz.confining import confined
from tests.fuzz.sanitizing import ROOT


@pytest.fixture
def isolated(tmp_path):
    """The start of a command that runs where nothing but its own loopback can be reached."""
    command = ["unshare", "--net", *(["--map-current-user", "--keep-caps"] if os.getuid() else [])]
    if sys.platform != "linux" or subprocess.run([*command, "true"], check=False).returncode:
        pytest.skip("It needs a network namespace")
    for kind in (PostgresServer, NatsServer):  # They cannot be installed from within.
        kind(tmp_path / kind.name)
    return command


@pytest.mark.timeout(0)
@pytest.mark.exhaustive
def test_generated_requests_get_answers_that_the_document_describes(isolated, tmp_path, pytestconfig):
    seed = pytestconfig.getoption("fuzz_seed", None) or 1
    command = [*isolated, sys.executable, "-m", "tests.fuzz.requesting", tmp_path, str(seed), "8", "2"]
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}

    subprocess.run(command, cwd=ROOT, env=env | {"HYPOTHESIS_STORAGE_DIRECTORY": str(tmp_path)}, check=True)

    report = json.loads((tmp_path / "report.json").read_text())
    print(*(f"{label}: {counts}" for label, counts in report["statuses"].items()), report["output"], sep="\n")
    assert not report["faults"], "\n\n".join(f"{label}\n{fault}" for label, fault in report["faults"].items())
    assert "Traceback" not in report["output"]
    assert [label for label, counts in report["statuses"].items() if counts.keys() <= {"401", "404"}] == []
    served = [counts for counts in report["statuses"].values() if counts.keys() & {"200", "204"}]
    assert len(served) > len(report["statuses"]) / 2


def test_no_generated_address_survives():
    url = "http://127.0.0.1:9"
    generated = {
        "spec": {"database": {"host": "a"}, "s3": {"region": "a"}, "snowflake": {"account": "a"}},
        "config": {"stream_name": "a", "path": "s3://a/b", "client_configs": {"bootstrap.servers": "a"}},
        "query": "CREATE TABLE t WITH (Connector = 'mysql', host = 'a')",
    }

    assert confined(generated, 9) == {
        "spec": {
            "database": {"host": "127.0.0.1", "port": 9},
            "s3": {"region": "a", "endpoint": url},
            "snowflake": {"account": "test", "endpoint": url},
        },
        "config": {"stream_name": "a", "path": url, "client_configs": {}, "endpoint": url},
        "query": "",
    }
