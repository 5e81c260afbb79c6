from contextlib import AsyncExitStack

import pytest

from tests.connectors.binlog.following import Follower


@pytest.fixture(params=["mysql", "mariadb"])
def database(request, new_database):
    database = new_database(request.param)
    database.let_replicate()
    return database


@pytest.fixture
def mysql(new_database):
    database = new_database("mysql")
    database.let_replicate()
    return database


@pytest.fixture
async def follow(connection_to):
    """Call with a database, and the names or `SelectedTable`s of some tables, for an attached `Follower`."""
    async with AsyncExitStack() as stack:

        async def attached(database, *tables, **log):
            return await Follower.attached(stack, connection_to(database), database.name, tables, log)

        yield attached
