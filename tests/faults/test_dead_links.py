"""A connection that dies without a word is given up, and one that is merely quiet is not."""

import asyncio
from contextlib import closing

import pytest
from sqlalchemy import text

from headrace import vigil
from headrace.connectors.mysql import session as mysql
from headrace.connectors.mysql import wire
from headrace.connectors.postgres import session as postgres
from headrace.errors import Interrupted
from headrace.messages.connections import Server
from headrace.settings import Settings
from headrace.store import Store
from tests.support.databases import ENGINES
from tests.support.proxy import PAYLOAD, Proxy
from tests.support.waiting import wait_until_async

DEAD = "has stopped carrying data"


@pytest.fixture(autouse=True)
def questions(monkeypatch):
    """What servers have answered: True if they wait for us."""
    answers, ask = [], vigil.Vigil._server_waits

    async def noting(self):
        answers.append(await ask(self))
        return answers[-1]

    monkeypatch.setattr(vigil, "QUIET_SECONDS", 0.1)
    monkeypatch.setattr(vigil, "GRACE_SECONDS", 0.2)
    monkeypatch.setattr(vigil.Vigil, "_server_waits", noting)
    return answers


@pytest.fixture(params=ENGINES)
async def linked(request, new_database):
    """A database with a table `t`, a proxy in front of it, and a session through that."""
    database = new_database(request.param)
    database.execute("CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (1, '')")
    with closing(Proxy(database)) as proxy:
        login = {name: value for name, value in proxy.database.login.items() if name != "database"}
        engine = postgres if database.engine == "postgres" else mysql
        async with await engine.connect(Server(**login), database.name, "target", None) as session:
            yield database, proxy, session


async def test_a_statement_waits_for_a_lock_without_limit_until_its_link_dies(linked, questions):
    database, proxy, session = linked
    database.execute("BEGIN; UPDATE t SET body = 'held'")
    waiting = asyncio.create_task(session.execute("UPDATE t SET body = 'ours'"))
    await wait_until_async(lambda: len(questions) > 1)
    assert not waiting.done()
    assert not any(questions)

    proxy.silence()
    database.execute("COMMIT")

    with pytest.raises(Interrupted, match=DEAD):
        await waiting


async def test_a_link_that_dies_amid_rows_is_given_up(linked):
    database, proxy, session = linked
    rows = f"2\t{PAYLOAD}\n".encode()
    proxy.hold_after(0)

    async def source():
        yield rows

    async def copy():
        if database.engine == "postgres":
            with session.translated():
                await session.driver.copy_to_table("t", source=source())
        elif session.has_local_infile:
            await session.call(
                lambda own: wire.load_data(own, "LOAD DATA LOCAL INFILE '' INTO TABLE t", rows, 1 << 20)
            )
        else:
            await session.execute(f"INSERT INTO t VALUES (2, '{PAYLOAD}')")

    with pytest.raises(Interrupted, match=DEAD):
        await copy()


@pytest.mark.parametrize("ping", [False, True])
async def test_the_store_is_reached_anew(new_database, ping):
    with closing(Proxy(new_database("postgres"))) as proxy:
        store = Store(Settings(database_url=proxy.database.url, nats_url="nats://127.0.0.1:1"), ping=ping)

        async def ask():
            async with store.transaction() as tx:
                return await tx.scalar(text("SELECT 7 FROM pg_sleep(0.7)"))

        assert await ask() == 7
        proxy.silence()
        if not ping:
            with pytest.raises(Interrupted):
                await ask()
        assert await ask() == 7
        await store.close()
