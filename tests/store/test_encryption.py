import asyncio

import pytest
from pydantic import SecretStr
from sqlalchemy import insert, text

from headrace.errors import Refused
from headrace.messages.connections import Connection, Server
from headrace.messages.endpoints import Endpoint
from headrace.store import connection_tables, connections, schema
from headrace.store.encryption import Reencryption, reencrypt
from tests.support.waiting import wait_until_async

SHOP = Connection.of(
    "shop", "postgresql", Server(host="127.0.0.1", port=1, username="me", password="pässword")
)


def with_keys(settings, key, secondary=None):
    keys = {"encryption_key": SecretStr(key), "secondary_encryption_key": secondary and SecretStr(secondary)}
    return settings.model_copy(update=keys)


async def test_secrets_of_every_kind_open_at_each_step_of_a_change_of_key(store, settings):
    old, new = with_keys(settings, "old"), with_keys(settings, "new")
    prepared, swapped = with_keys(settings, "old", "new"), with_keys(settings, "new", "old")
    async with store.transaction() as tx:
        await tx.execute(
            insert(schema.pipelines).values(
                id="pl",
                name="totals",
                query="",
                graph={},
                parallelism=1,
                checkpoint_interval_micros=1,
                preview=False,
            )
        )
        await connections.add_hidden(tx, "from_sql", SHOP, "pl", old)
        await connection_tables.add(tx, Endpoint(name="orders", connector="x"), {"own": SHOP}, {}, prepared)
        await connection_tables.add(tx, Endpoint(name="plain", connector="x"), {}, {}, prepared)
        ids = ["from_sql", *[(await connections.add(tx, SHOP, keys)).id for keys in (prepared, swapped)]]

    async def opened(keys):
        async with store.transaction() as tx:
            [table] = await connection_tables.named_in(tx, "orders", keys)
            return [table.hidden["own"], *[await connections.get(tx, each, keys) for each in ids]]

    assert await opened(prepared) == await opened(swapped) == [SHOP] * 4
    with pytest.raises(Refused, match="HEADRACE_SECONDARY_ENCRYPTION_KEY"):
        await opened(new)
    too_soon = await reencrypt(store, new)
    assert sorted(too_soon.unreadable) == ["connection 'shop'", "pipeline 'totals'", "table 'orders'"]

    assert await reencrypt(store, swapped) == Reencryption(reencrypted=3, unchanged=1)

    assert await opened(new) == await opened(prepared) == [SHOP] * 4
    assert await reencrypt(store, new) == Reencryption(unchanged=4)
    assert len((await reencrypt(store, old)).unreadable) == 4


async def test_a_clone_that_is_being_made_does_not_keep_the_old_key(store, settings):
    async def someone_waits():
        async with store.transaction() as tx:
            waiting = (
                "SELECT count(*) FROM pg_stat_activity WHERE usename = user AND wait_event_type = 'Lock'"
            )
            return await tx.scalar(text(waiting))

    async with store.transaction() as tx:
        saved = await connections.add(tx, SHOP, with_keys(settings, "old"))
    async with store.transaction() as tx:
        await connections.clone(tx, saved, "twin")
        work = asyncio.create_task(reencrypt(store, with_keys(settings, "new", "old")))
        await wait_until_async(someone_waits)

    assert await work == Reencryption(reencrypted=2)
