import asyncio

import pytest
from sqlalchemy.schema import CreateSchema

from headrace.errors import Refused
from headrace.settings import Settings
from headrace.store import Store
from headrace.store.migrations import migrate
from headrace.store.schema import metadata

# The server's own account, since Alembic's comparison overlooks primary keys and index conditions.
STRUCTURE = """
    SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default, is_identity)
    FROM information_schema.columns WHERE table_schema = 'headrace'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'headrace'
    UNION ALL SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace = 'headrace'::regnamespace
"""


def store_in(database):
    return Store(Settings(database_url=database.url, nats_url="nats://127.0.0.1:1"))


def structure(database):
    return {line for line in database.column(STRUCTURE) if "alembic_version" not in line}


async def test_migrations_run_by_five_services_at_once_give_exactly_the_schema(new_database):
    migrated, declared = new_database("postgres"), new_database("postgres")
    services, direct = [store_in(migrated) for _ in range(5)], store_in(declared)

    await asyncio.gather(*map(migrate, services))
    async with direct.transaction() as tx:
        await tx.execute(CreateSchema("headrace"))
        await tx.run_sync(metadata.create_all)

    await asyncio.gather(*(store.close() for store in (*services, direct)))
    assert structure(migrated) == structure(declared)
    assert any("ix_runs_active" in line for line in structure(migrated))


async def test_a_store_of_a_newer_version_is_refused(store):
    async with store.transaction() as tx:
        await tx.exec_driver_sql("UPDATE headrace.alembic_version SET version_num = '9999'")

    with pytest.raises(Refused, match="Upgrade Headrace"):
        await migrate(store)
