import asyncio

import pytest

from headrace.connectors.mysql.session import connect
from headrace.errors import Interrupted
from headrace.messages.connections import Server


async def test_a_session_that_was_lost_amid_a_call_closes_without_a_fault(new_database, connection_to):
    database = new_database("mysql")
    server = connection_to(database).read(Server)
    session = await connect(server, database.name, "source", None)
    async with await connect(server, database.name, "source", None) as other:
        await other.execute(f"KILL {await session.scalar('SELECT CONNECTION_ID()')}")

    async def keep_asking():
        while True:
            await session.fetch("SELECT 1")

    with pytest.raises(Interrupted, match="was lost"):
        await asyncio.wait_for(keep_asking(), 60)
    with pytest.raises(Interrupted, match="was lost"):
        await session.fetch("SELECT 1")

    await session.close()
