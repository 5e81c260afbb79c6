"""A process that freezes amid a statement does not keep the store's locks."""

import asyncio

import pytest

from headrace.store import StoreUnreachable, frozen, scheduling
from tests.support.waiting import wait_until_async


async def test_a_scheduler_that_froze_after_preparing_a_statement_loses_the_lead(store):
    async def lead():
        async with store.transaction() as tx:
            await scheduling.lead(tx)

    async def has_led(second, lease_seconds):
        async with store.transaction() as tx:
            await frozen.end_sessions(tx, lease_seconds)
        return second.done()

    async def freeze():
        async with store.transaction() as tx:
            await scheduling.lead(tx)
            await (await tx.get_raw_connection()).driver_connection.prepare("SELECT 1")
            second = asyncio.create_task(lead())
            assert not await has_led(second, 3600)
            await wait_until_async(lambda: has_led(second, 0.1))
            await second
            await scheduling.lead(tx)

    with pytest.raises(StoreUnreachable):
        await freeze()
