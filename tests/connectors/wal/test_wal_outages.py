"""Links that go silent, servers that restart, and slots that are lost."""

import asyncio
import tempfile
from pathlib import Path

import pytest
import uvloop

from headrace.connectors.postgres.wal import log as log_module
from headrace.connectors.postgres.wal import watch
from headrace.errors import Interrupted, Refused
from headrace.messages.connections import Tls
from headrace_cli.servers import PostgresServer, account
from tests.connectors.wal.follower import Follower
from tests.gateway.test_tls import SERVER
from tests.support.databases import PostgresDatabase
from tests.support.proxy import Proxy
from tests.support.servers import POSTGRES_VERSION, running

TABLE = "CREATE TABLE t (id int PRIMARY KEY, body text)"


@pytest.mark.parametrize("silent", ["all", "sender"])
@pytest.mark.routine("all")
async def test_a_link_that_goes_silent_is_given_up(database, follow, monkeypatch, silent):
    database.execute(TABLE)
    proxy = Proxy(database)
    follower = await follow(proxy.database)
    try:
        async with asyncio.timeout(30), follower.log() as log:
            await log.end()
            monkeypatch.setattr(watch, "_ANSWER_SECONDS", 0.2 if silent == "all" else 30)
            monkeypatch.setattr(log_module, "_SILENCE_SECONDS", 2)
            proxy.silence(only_newest=silent == "sender")

            with pytest.raises(Interrupted, match="did not answer in time"):
                await follower.read(log, lambda: False)
    finally:
        proxy.close()


@pytest.fixture
def secured():
    """A database on a server of its own, with TLS, that keeps little log for a slot."""
    with tempfile.TemporaryDirectory(prefix="headrace-test-") as name:
        settings = {"ssl": "on", "wal_level": "logical", "fsync": "off", "max_slot_wal_keep_size": "64MB"}
        account.hand_over(Path(name))
        for part, text in {"cert": SERVER.pem, "key": SERVER.key_pem}.items():
            path = settings[f"ssl_{part}_file"] = Path(name) / part
            path.touch(mode=0o600)
            path.write_text(text)
            account.hand_over(path)
        with running(PostgresServer, POSTGRES_VERSION, settings) as server:
            database = PostgresDatabase.create("postgres", server)
            database.let_replicate()
            yield database
            database.close()


@pytest.mark.exhaustive
def test_a_log_over_tls_lets_its_server_restart_and_tells_when_its_slot_is_lost(secured, connection_to):
    database, server = secured, secured.server
    follower = Follower(database, connection_to(database).but(tls=Tls(mode="require")))
    database.execute(TABLE)

    async def story():
        async with follower.opened():
            await follower.start()
            database.execute(
                "INSERT INTO t SELECT n, repeat(n::text, 5e5::int) FROM generate_series(1, 20) n"
            )
            await follower.assert_same()
            async with follower.log() as log:
                database.execute("DELETE FROM t WHERE id > 1")
                while not (await log.read(1)).count:
                    pass
                database.close()
                await asyncio.to_thread(server.stop)  # It waits for a reader to confirm all, or to leave.
                with pytest.raises(Interrupted):
                    await follower.read(log, lambda: False)
        assert not (server.folder / "data/postmaster.pid").exists(), "It had to be killed"
        server.start()
        async with follower.opened():
            await follower.assert_same()
            for _ in range(7):
                database.admin.execute("UPDATE t SET body = ''; SELECT pg_switch_wal()")
            database.admin.execute("CHECKPOINT")
            with pytest.raises(Refused, match=r"has invalidated slot .* Reset the configuration"):
                await follower.source.attach(follower.survey, follower.first)

    uvloop.run(story())  # As in the services.
