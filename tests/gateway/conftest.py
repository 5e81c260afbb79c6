from contextlib import ExitStack, suppress

import httpx
import pytest

from headrace_cli.child import Child
from headrace_cli.ports import free_port
from headrace_cli.services import HEADRACE_COMMAND
from headrace_cli.stack.background import isolated_environment
from tests.gateway.bodies import PASSWORD, config_body, connection_body, ok


@pytest.fixture
def http(stack):
    yield stack.http
    assert "Traceback" not in stack.output
    assert PASSWORD not in stack.output


@pytest.fixture
def config(http):
    """The body of a valid configuration, whose servers are closed ports."""
    return config_body(*(ok(http.post("/connections", json=connection_body()))["id"] for _ in range(2)))


class LoneGateway:
    """A gateway with no other service behind it, so its streams stay READY."""

    def __init__(self, log, env):
        port = free_port()
        env = {"HEADRACE_PORT": str(port), "HEADRACE_API_KEY": "key", "HEADRACE_ENCRYPTION_KEY": "key"} | env
        self.child = Child(
            "gateway", [*HEADRACE_COMMAND, "serve", "gateway"], isolated_environment() | env, log
        )
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{port}/api/v1",
            headers={"X-API-Key": "key"},
            timeout=60,
            trust_env=False,
        )

    def answers(self, path):
        with suppress(httpx.TransportError):
            return self.http.get(path).is_success

    def once(self, path):
        self.child.wait_until(lambda: self.answers(path))
        return self


@pytest.fixture
def new_gateway(tmp_path):
    """Call with the store's URL, NATS's URL and other variables."""
    with ExitStack() as cleanup:

        def start(store_url, nats_url, **env):
            urls = {"HEADRACE_DATABASE_URL": store_url, "HEADRACE_NATS_URL": nats_url}
            gateway = LoneGateway(tmp_path / "gateway.log", urls | env)
            gateway.child.start()
            cleanup.callback(gateway.child.stop)
            cleanup.callback(gateway.http.close)
            return gateway

        yield start
