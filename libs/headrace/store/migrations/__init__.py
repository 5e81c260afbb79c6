"""Brings the store to the newest version. Every service does so as it starts."""

from pathlib import Path

from sqlalchemy import Connection, func, inspect, select
from sqlalchemy.exc import ProgrammingError
from sqlalchemy.schema import CreateSchema

from headrace.errors import Refused
from headrace.store import Store

SCHEMA = "headrace"
_LOCK = 0x4852_0001


async def migrate(store: Store) -> None:
    try:
        async with store.transaction() as tx:
            await tx.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            await tx.execute(select(func.pg_advisory_xact_lock(_LOCK)))
            await tx.run_sync(_upgrade)
    except ProgrammingError as error:
        raise Refused(
            f"The store cannot be migrated: {error.orig}.",
            remedy="Let the user in HEADRACE_DATABASE_URL create and own the schema headrace.",
        ) from error


def _upgrade(connection: Connection) -> None:
    # Task processes import this module and never migrate.
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    if not inspect(connection).has_schema(SCHEMA):
        connection.execute(CreateSchema(SCHEMA))
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise Refused(f"The store is of a newer Headrace: {error}.", remedy="Upgrade Headrace.") from error
