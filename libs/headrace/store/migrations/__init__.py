"""Brings the store to the newest version. Every service does so as it starts."""

from pathlib import Path

from sqlalchemy import Connection, func, inspect, select, text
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


def _is_current(connection: Connection) -> bool:
    """A migration's file is named for its version."""
    if not inspect(connection).has_table("alembic_version", SCHEMA):
        return False
    newest = max(Path(__file__).with_name("versions").glob("v*.py"))
    version = connection.scalar(text(f"SELECT version_num FROM {SCHEMA}.alembic_version"))
    return newest.name.startswith(f"v{version}_")


def _upgrade(connection: Connection) -> None:
    if _is_current(connection):
        return
    from alembic import command  # It would take a fifth of every service's start.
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
