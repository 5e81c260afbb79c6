"""Our own connections to NATS: what gets in, and what a wrong setting is told."""

import signal
import tempfile
from pathlib import Path

import nkeys
import pytest

from headrace.dialing import dial, explained
from headrace.errors import Interrupted, Refused
from headrace.settings import NatsSettings
from headrace_cli.ports import free_port
from tests.connectors.nats.test_logins import Key, by_jwt
from tests.support.certificates import CA, OTHER_CA, SERVER, issue
from tests.support.clusters import running_cluster
from tests.support.commands import finish, headrace, read_until, start_headrace
from tests.support.servers import running
from tests.support.subjects import BareNats
from tests.support.waiting import wait_until, wait_until_async

SECRET = "s3c,r/et@%"
ENCODED = "s3c%2Cr%2Fet%40%25"


async def gets_in(url, **files):
    async def ignore(_):
        pass

    settings = NatsSettings(nats_url=url, **{f"nats_{name}": path for name, path in files.items()})
    await (await dial(settings, "test", reconnect=False, on_error=ignore)).close()
    return True


async def refusal(url, **files):
    with pytest.raises(Refused) as refused:
        await gets_in(url, **files)
    assert refused.value.remedy
    assert "s3c" not in str(refused.value)
    return str(refused.value)


@pytest.fixture(scope="module")
def pem():
    identities = {"ca": CA, "other": OTHER_CA, "server": SERVER}
    identities |= {"me": issue("client", CA), "stranger": issue("stranger", OTHER_CA)}
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        for who, identity in identities.items():
            (folder / who).write_text(identity.pem)
            (folder / f"{who}.key").write_text(identity.key_pem)
        yield folder


async def test_any_password_gets_past_a_dead_server_and_a_wrong_one_is_named(pem):
    with running(BareNats, "2.9", {"authorization": {"user": "me", "password": SECRET}}) as server:
        alive, dead = f"{server.host}:{server.port}", f"{server.host}:{free_port()}"
        for _ in range(8):  # They are tried in a random order.
            assert await gets_in(f"nats://me:{ENCODED}@{dead}, {alive}")

        assert "refused the login" in await refusal(f"nats://me:s3c@{dead},{alive}")
        assert "refused the login" in await refusal(alive)
        assert "does not offer TLS" in await refusal(f"nats://me:{ENCODED}@{alive}", ca=pem / "ca")
        for url in (f"nats://me:{SECRET}@{alive}", f"nats://me:s3c/x@{alive}", f"http://me:s3c@{alive}", ","):
            assert "percent-encode" in await refusal(url)
        with pytest.raises(Interrupted, match=r"cannot be reached.*Check that it runs"):
            await gets_in(dead)


async def test_certificates_are_checked_both_ways(pem):
    tls = {
        "cert_file": f"{pem}/server",
        "key_file": f"{pem}/server.key",
        "ca_file": f"{pem}/ca",
        "verify": True,
    }
    with running(BareNats, "2.9", {"tls": tls}) as server:
        url, right = f"tls://{server.host}:{server.port}", {"cert": pem / "me", "key": pem / "me.key"}
        right["ca"] = pem / "ca"
        assert await gets_in(url, **right)

        assert "HEADRACE_NATS_CA" in await refusal(url, **right | {"ca": pem / "other"})
        assert "HEADRACE_NATS_CA" in await refusal(url, **right | {"ca": None})
        assert "mismatch" in await refusal(f"localhost:{server.port}", **right)
        for wrong in ({"cert": None, "key": None}, {"cert": pem / "stranger", "key": pem / "stranger.key"}):
            assert "client certificate" in await refusal(url, **right | wrong)
        for wrong in ({"key": pem / "other.key"}, {"key": None}, {"cert": None}):
            assert "not a certificate and its key" in await refusal(url, **right | wrong)
        assert "holds no certificate" in await refusal(url, **right | {"ca": pem / "ca.key"})
        assert "NATS_KEY cannot be read" in await refusal(url, **right | {"key": "s3c, not a path"})


async def test_a_credentials_file_gets_in_however_its_lines_end(tmp_path):
    def saved(seed, newline="\n"):
        (path := tmp_path / "user.creds").write_text(
            f"-----BEGIN NATS USER JWT-----\n{right['auth__jwt'].strip()}\n------END NATS USER JWT------\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{seed.strip()}\n------END USER NKEY SEED------\n",
            newline=newline,
        )
        return path

    settings, right, _ = by_jwt()
    with running(BareNats, "2.9", settings) as server:
        url = f"{server.host}:{server.port}"
        for newline in ("\n", "\r\n"):
            assert await gets_in(url, credentials=saved(right["auth__nkey_seed"], newline))

        assert "refused the login" in await refusal(url, credentials=saved(Key(nkeys.PREFIX_BYTE_USER).seed))
        for seed in ("s3c", "SUAAAAAA"):
            assert "JWT and seed" in await refusal(url, credentials=saved(seed))
        assert "JWT and seed" in await refusal(url, credentials=Path(__file__).with_name("fleet.py"))
        assert "cannot be read" in await refusal(url, credentials=tmp_path)


@pytest.mark.exhaustive
@pytest.mark.parametrize("role", ["gateway", "scheduler", "writer", "stats"])
def test_a_service_with_a_wrong_password_ends_and_says_why(store_url, nats_server, role):
    env = {
        "HEADRACE_DATABASE_URL": store_url,
        "HEADRACE_NATS_URL": nats_server.url.replace(nats_server.password, "s3cret"),
        "HEADRACE_PORT": "0",
    }
    done = headrace(
        "serve", role, env=env | {"HEADRACE_API_KEY": "a" * 40, "HEADRACE_ENCRYPTION_KEY": "b" * 40}
    )

    assert done.returncode == 1
    assert f"The {role} cannot run. NATS refused the login" in done.stderr
    assert "s3cret" not in done.stderr


@pytest.mark.exhaustive
def test_a_service_waits_for_a_nats_that_has_come_back_with_another_password(store_url):
    def has_a_client():
        return any(each["subscriptions"] for each in node.monitor("connz")["connections"])

    with running_cluster(1) as cluster:
        [node] = cluster.nodes
        service = start_headrace("serve", "scheduler", env=cluster.env | {"HEADRACE_DATABASE_URL": store_url})
        wait_until(has_a_client)
        node.kill()
        node.child.env["NATS_SERVICE_PASSWORD"] = "another"
        node.start()
        read_until(service, "refused the login")
        node.kill()
        node.child.env["NATS_SERVICE_PASSWORD"] = cluster.passwords["headrace"]
        node.start()

        wait_until(has_a_client)
        service.send_signal(signal.SIGTERM)
        assert finish(service).returncode == 0


async def test_a_connection_comes_back_after_the_servers_farewell(nats_server):
    """The server's own hang-up, which follows, would hide a failure half of the time."""
    heard = []

    async def hear(error):
        heard.append(explained(error).problem)

    client = await dial(NatsSettings(nats_url=nats_server.url), "test", reconnect=True, on_error=hear)
    await client._ps.parse(b"-ERR 'Authorization Violation'\r\n")

    await wait_until_async(lambda: client.is_closed or client.stats["reconnects"])
    await client.flush()
    await client.close()
    assert heard[0] == "NATS refused the login (authorization violation)."


@pytest.mark.exhaustive
def test_a_service_whose_user_is_removed_goes_on_once_it_is_back(store_url):
    def has_a_client():
        return any(each["subscriptions"] for each in node.monitor("connz")["connections"])

    def rename(old, new):
        users = node.folder / "common.conf"
        users.write_text(users.read_text().replace(f"user: {old}", f"user: {new}"))
        node.signal(signal.SIGHUP)

    with running_cluster(1) as cluster:
        [node] = cluster.nodes
        service = start_headrace("serve", "scheduler", env=cluster.env | {"HEADRACE_DATABASE_URL": store_url})
        wait_until(has_a_client)
        rename("headrace", "another")
        read_until(service, "refused the login")
        rename("another", "headrace")

        wait_until(has_a_client)
        service.send_signal(signal.SIGTERM)
        assert finish(service).returncode == 0
