"""Follows a PostgreSQL database through the connector alone, into rows that are kept in memory."""

from contextlib import AsyncExitStack

import pytest

from tests.connectors.wal.follower import Follower


@pytest.fixture
def database(new_database):
    made = new_database("postgres")
    made.let_replicate()
    return made


@pytest.fixture
async def follow(connection_to):
    """Call with a database, and perhaps tables and fields of the `LogPlan`, for a `Follower`."""
    async with AsyncExitStack() as stack:

        async def start(database, tables=None, *, attach=True, **options):
            follower = Follower(database, connection_to(database), tables, **options)
            await stack.enter_async_context(follower.opened())
            if attach:
                await follower.start()
            return follower

        yield start
