"""Our Postgres: what is wanted and what is done.

The modules here are functions of an open transaction, so that a caller can join several in one.
Building a statement costs more than running it, so those that run all the time are built once.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import asyncpg
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from headrace.errors import Interrupted
from headrace.settings import Settings

Transaction = AsyncConnection

# Connection faults, deadlocks, missing resources, and a server that is starting or stopping.
_OUTAGE_CLASSES = ("08", "40", "53", "57", "25P03")


class StoreUnreachable(Interrupted):
    def __init__(self, cause: BaseException) -> None:
        super().__init__(
            f"Headrace's own PostgreSQL cannot be reached: {str(cause) or type(cause).__name__}.",
            remedy="Check that it runs, and that HEADRACE_DATABASE_URL is right.",
        )


class Store:
    def __init__(self, settings: Settings, *, ping: bool = False) -> None:
        """With `ping`, connections are tested before use, so that none fails for an outage that is over."""
        connect = partial(
            asyncpg.connect,
            settings.database_url.get_secret_value(),
            timeout=10,
            # A frozen process must not hold our locks for longer than it holds its leases.
            server_settings={"idle_in_transaction_session_timeout": f"{settings.lease_seconds}s"},
        )
        self.engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=connect,
            pool_pre_ping=ping,
            pool_use_lifo=True,  # That connection has the statements prepared.
            hide_parameters=True,
        )

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        try:
            connection = await self.engine.connect()
        except (OSError, DBAPIError, PoolTimeout, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise StoreUnreachable(error) from error
        try:
            async with connection.begin():
                yield connection
        except DBAPIError as error:
            sqlstate = getattr(error.orig, "sqlstate", None) or ""
            if error.connection_invalidated or sqlstate.startswith(_OUTAGE_CLASSES):
                raise StoreUnreachable(error.orig or error) from error
            raise
        except OSError as error:
            raise StoreUnreachable(error) from error
        finally:
            await connection.close()

    async def close(self) -> None:
        await self.engine.dispose()
