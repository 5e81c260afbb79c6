import json
import os
import pty
import signal
import socket
import stat
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from headrace_cli.client import Api
from headrace_cli.stack.folder import Address
from headrace_cli.stack.links import may_show_key, sign_in_link
from tests.support import wait_until
from tests.support.commands import finish, headrace, read_until, start_headrace

SERVICES = {"gateway", "scheduler", "reader", "writer", "stats"}


def processes_of(stack):
    up = psutil.Process(stack.child.pid)
    return [up, *up.children(recursive=True)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_stack_json_is_private_and_names_seven_separate_processes(stack):
    file = stack.dir / "stack.json"
    address = json.loads(file.read_text())

    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert set(address) == {"api_url", "api_key", "nats_url", "pids"}
    assert set(address["pids"]) == SERVICES | {"nats", "postgres"}
    assert set(address["pids"].values()) == {
        child.pid for child in psutil.Process(stack.child.pid).children()
    }


def test_the_generated_key_is_required(stack):
    assert stack.http.get("/connections").status_code == 200
    assert httpx.get(f"{stack.api_url}/connections", trust_env=False).status_code == 401


def test_a_log_file_gets_the_consoles_address_and_not_the_key(stack):
    wait_until(lambda: "Press Ctrl-C" in stack.log.read_text())
    log = stack.log.read_text()

    assert f"Open the console: {stack.api_url.removesuffix('api/v1')}\n" in log
    assert stack.api_key not in log


def test_a_terminal_is_shown_any_key_and_a_pipe_only_one_that_the_stack_made():
    def shown(ends):
        with os.fdopen(ends[0]), os.fdopen(ends[1], "w") as output:
            return [may_show_key(output, users_own=own) for own in (False, True)]

    assert shown(pty.openpty()) == [True, True]
    assert shown(os.pipe()) == [True, False]
    assert shown([each.detach() for each in socket.socketpair()]) == [False, False]


def test_the_link_carries_any_key_in_its_fragment():
    address = Address("http://[::1]:8000/api/v1", "a+b/c&d #", "", {})

    assert sign_in_link(address) == "http://[::1]:8000/#key=a%2Bb%2Fc%26d%20%23"


@pytest.mark.exhaustive
def test_up_prints_a_link_that_signs_in(tmp_path):
    up = start_headrace("up", "--dir", tmp_path, "--port", 0)
    try:
        said = read_until(up, "Press Ctrl-C")
        address = json.loads((tmp_path / "stack.json").read_text())
    finally:
        up.terminate()
        finish(up)

    assert f"{address['api_url'].removesuffix('api/v1')}#key={address['api_key']}\n" in said


def test_the_stack_listens_on_loopback_only_and_shows_no_secret_in_the_process_list(stack):
    secrets = [(stack.dir / name).read_text() for name in ("encryption-key", "postgres/password")]
    secrets += [stack.api_key, urlsplit(stack.nats_url).password]

    for process in processes_of(stack):
        with suppress(psutil.NoSuchProcess):
            assert not any(secret in " ".join(process.cmdline()) for secret in secrets)
            assert all(each.laddr.ip == "127.0.0.1" for each in process.net_connections() if not each.raddr)


def test_a_second_stack_in_the_same_folder_is_refused_and_the_first_carries_on(stack):
    pids = stack.pids

    result = headrace("up", "--dir", stack.dir, "--port", 0)

    assert result.returncode == 1
    assert "already running" in result.stderr
    assert stack.pids == pids


def test_a_port_in_use_is_named_with_the_remedy(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        result = headrace("up", "--dir", tmp_path, "--port", port)

    assert result.returncode == 1
    assert f"Port {port} is in use" in result.stderr
    assert "--port" in result.stderr


def test_a_bad_setting_ends_the_start_and_is_named(tmp_path):
    result = headrace("up", "--dir", tmp_path, "--port", 0, env={"HEADRACE_MAX_ACTIVE_STREAMS": "many"})

    assert result.returncode == 1
    assert "HEADRACE_MAX_ACTIVE_STREAMS" in result.stderr
    assert not list(tmp_path.glob("*.pid"))


@pytest.mark.exhaustive
def test_every_part_that_is_killed_comes_back_at_the_same_address(new_stack):
    stack = new_stack()
    before = stack.address

    for pid in before.pids.values():
        os.kill(pid, signal.SIGKILL)

    wait_until(lambda: not set(stack.pids.values()) & set(before.pids.values()))
    with Api(before.api_url, before.api_key) as api:
        wait_until(api.is_ready)
    assert stack.nats_url == before.nats_url
    wait_until(lambda: all(map(psutil.pid_exists, stack.pids.values())))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
@pytest.mark.exhaustive
def test_a_signal_stops_every_process(new_stack, number):
    stack = new_stack()
    processes = processes_of(stack)

    os.kill(stack.child.pid, number)

    wait_until(lambda: not stack.child.running)
    assert stack.child.exit_status == 0
    wait_until(lambda: not any(map(is_alive, processes)))
    assert not (stack.dir / "stack.json").exists()
    assert "Traceback" not in stack.output


@pytest.mark.exhaustive
def test_after_a_kill_the_next_stack_ends_what_is_left_and_can_read_the_stored_secrets(
    new_stack, new_database
):
    first, database = new_stack(), new_database("postgres")
    login = {"host": database.host, "port": database.port, "database": database.name}
    login |= {"username": database.user, "password": database.password}
    body = {"name": "kept", "type": "postgresql", "spec": {"database": login}}
    connection = first.http.post("/connections", json=body).json()["id"]
    processes = processes_of(first)

    # Suspended, the store cannot notice that its parent is gone.
    os.kill(first.pids["postgres"], signal.SIGSTOP)
    os.kill(first.child.pid, signal.SIGKILL)
    wait_until(lambda: not first.child.running)
    second = new_stack(first.dir)

    wait_until(lambda: not any(map(is_alive, processes)))
    assert second.api_key == first.api_key
    assert second.http.post(f"/connections/{connection}/ping").json() == {"ping": "ok"}


@pytest.mark.exhaustive
def test_the_users_own_servers_and_key_take_the_place_of_embedded_ones(new_stack, new_database, nats_server):
    store = new_database("postgres")

    stack = new_stack(
        HEADRACE_DATABASE_URL=store.url, HEADRACE_NATS_URL=nats_server.url, HEADRACE_API_KEY="mine"
    )

    assert set(stack.pids) == SERVICES
    assert (stack.api_key, stack.nats_url) == ("mine", nats_server.url)
    assert store.value("SELECT count(*) FROM pg_stat_user_tables") > 0
