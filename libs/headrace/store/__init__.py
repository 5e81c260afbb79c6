"""Our Postgres: what is wanted and what is done.

The modules here are functions of an open transaction, so that a caller can join several in one.
Building a statement costs more than running it, so those that run all the time are built once.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

import asyncpg
from sqlalchemy import event
from sqlalchemy.exc import DBAPIError, InvalidatePoolError, InvalidRequestError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from headrace.errors import Interrupted, Refused
from headrace.settings import Settings
from headrace.vigil import POSTGRES_AT_WORK, Vigil

Transaction = AsyncConnection

# Connection faults, deadlocks, missing resources, and a server that is starting or stopping.
_OUTAGE_CLASSES = ("08", "40", "53", "57", "25P03")
_CONNECT_ERRORS = (
    OSError, DBAPIError, InvalidRequestError, PoolTimeout, asyncpg.PostgresError, asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)  # fmt: skip


class StoreUnreachable(Interrupted):
    def __init__(self, cause: BaseException) -> None:
        super().__init__(
            f"Headrace's own PostgreSQL cannot be reached: {str(cause) or type(cause).__name__}.",
            remedy="Check that it runs, and that HEADRACE_DATABASE_URL is right.",
        )


def _sound(url: str) -> str:
    """asyncpg would take part of an unencoded password for a host, a port or a database, and quote it."""
    with suppress(ValueError):
        parts = urlsplit(url)
        parse_qs(parts.query, strict_parsing=True)
        for host in parts.netloc.rpartition("@")[2].split(","):
            _ = urlsplit(f"//{host}").port
        stray = parts.netloc.count("@") > 1 or "@" in parts.path or "#" in url
        if parts.scheme in ("postgresql", "postgres") and not stray:
            return url
    raise Refused(
        "HEADRACE_DATABASE_URL is not a postgresql:// URL.",
        remedy="Write postgresql://user:password@host/database, and percent-encode"
        " @ / ? # [ ] and % in the password.",
    )


class _Driver(asyncpg.Connection):
    vigil: Vigil


class Store:
    def __init__(self, settings: Settings, *, ping: bool = False) -> None:
        """With `ping`, connections are tested before use, so that none fails for an outage that is over."""
        self._ping = ping
        self._dial = partial(
            asyncpg.connect,
            _sound(settings.database_url.get_secret_value()),
            timeout=10,
            connection_class=_Driver,
            server_settings={
                "application_name": "headrace store",
                # A frozen process must not hold our locks for longer than it holds its leases.
                "idle_in_transaction_session_timeout": f"{settings.lease_seconds}s",
            },
        )
        self.engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            pool_use_lifo=True,  # That connection has the statements prepared.
            hide_parameters=True,
        )
        event.listen(self.engine.sync_engine, "checkout", self._on_checkout)
        event.listen(self.engine.sync_engine, "checkin", self._on_checkin)

    async def _connect(self) -> object:
        driver: Any = await self._dial()
        transport, is_at_work = driver._transport, partial(self._is_at_work, driver.get_server_pid())
        driver.vigil = Vigil(transport.get_extra_info("socket"), is_at_work, transport.abort)
        driver.vigil.begin()
        return driver

    async def _is_at_work(self, pid: int) -> bool:
        other = await self._dial()
        try:
            return bool(await other.fetchval(POSTGRES_AT_WORK, pid))
        finally:
            other.terminate()

    def _on_checkout(self, connection: Any, *_: object) -> None:
        """The pool's own ping would come before the vigil."""
        connection.driver_connection.vigil.begin()
        if self._ping:
            try:
                connection.ping()
            except Exception as error:
                raise InvalidatePoolError(str(error)) from error

    def _on_checkin(self, connection: Any, *_: object) -> None:
        if connection:
            connection.driver_connection.vigil.end()

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        try:
            connection = await self.engine.connect()
        except _CONNECT_ERRORS as error:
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
