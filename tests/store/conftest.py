import pytest

from headrace.settings import Settings
from headrace.store import Store
from headrace.store.migrations import migrate


@pytest.fixture
def settings(store_url):
    return Settings(database_url=store_url, nats_url="nats://127.0.0.1:1", encryption_key="first key")


@pytest.fixture
async def store(settings):
    """A migrated, empty store."""
    made = Store(settings)
    await migrate(made)
    yield made
    await made.close()
