import re
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx
import psutil
import pytest

from headrace_cli.stack.background import isolated_environment
from tests.cli.test_up import is_alive
from tests.support import wait_until
from tests.support.commands import finish, start_headrace
from tests.support.pipelines import events
from tests.support.wheels import install_wheel


@pytest.mark.timeout(900)
@pytest.mark.parametrize("afresh", [False, True])
@pytest.mark.exhaustive
def test_the_demo_runs_from_an_installed_wheel_away_from_the_checkout(tmp_path, afresh):
    command = install_wheel(tmp_path, afresh=afresh)

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o711)
        result = subprocess.run(
            [command, "demo", "--orders", "2000"],
            cwd=tmp_path,
            env=isolated_environment() | {"TMPDIR": scratch},
            capture_output=True,
            text=True,
        )
        left_behind = list(Path(scratch).glob("headrace-*"))

    assert result.returncode == 0, result.stderr
    assert "Copied 8,901 rows and applied 1,432 changes" in result.stdout
    assert "Equal: every value in 9,869 rows of 4 tables" in result.stdout
    assert not left_behind
    [installed] = tmp_path.glob("environment/lib/*/site-packages/headrace_gateway/console/static")
    assert {"index.html", "vendor/preact.js", "vendor/preact.LICENSE.txt", "styles/theme.css"} <= {
        str(path.relative_to(installed)) for path in installed.rglob("*")
    }


@pytest.mark.timeout(900)
@pytest.mark.exhaustive
def test_keep_leaves_a_moving_stream_and_view_behind_its_link_and_ctrl_c_removes_everything():
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o711)
        demo = start_headrace("demo", "--orders", 500, "--keep", env={"TMPDIR": scratch})
        try:
            link = next(line for line in demo.stdout if line.startswith("Open the console: "))
            url, key = re.search(r"(http://127.0.0.1:\d+)/#key=(\S+)", link).groups()
            with httpx.Client(
                base_url=f"{url}/api/v1", headers={"X-API-Key": key}, timeout=120, trust_env=False
            ) as http:
                _see_the_view_change(http)
                _see_the_stream_move(http)
            processes = psutil.Process(demo.pid).children(recursive=True)
        finally:
            demo.send_signal(signal.SIGINT)
            result = finish(demo)
        left_behind = list(Path(scratch).glob("headrace-*"))

    assert result.returncode == 0
    assert not left_behind
    wait_until(lambda: not any(map(is_alive, processes)))


def _see_the_view_change(http):
    [job] = http.get("/jobs").json()["data"]
    with http.stream("GET", f"/pipelines/{job['pipeline_id']}/jobs/{job['id']}/output") as output:
        assert any(op == "u" for event in events(output.iter_lines()) for *_, op in event["data"])


def _see_the_stream_move(http):
    [config] = http.get("/stream-configs").json()["items"]
    [run] = http.get(f"/stream-configs/{config['id']}/history", params={"limit": 1}).json()

    def checkpoint():
        stats = http.get(f"/streams/{run['id']}/stats").json()
        return stats["status"] == "RUNNING" and (stats.get("reliability") or {}).get("checkpoint")

    first = wait_until(checkpoint)
    wait_until(lambda: checkpoint() not in (first, None, False))
