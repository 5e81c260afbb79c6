"""Connections to users' servers. Their secrets are encrypted, and only `get` opens them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, delete, insert, select, update

from headrace.errors import Refused
from headrace.messages.connections import Connection
from headrace.settings import Settings
from headrace.store import Transaction
from headrace.store.encryption import sealed, unsealed
from headrace.store.ids import new_id
from headrace.store.paging import Page, Paging, page
from headrace.store.schema import connections


@dataclass(frozen=True)
class Saved:
    """A stored connection, without its secrets."""

    id: str
    created: datetime
    connection: Connection


async def get(tx: Transaction, connection_id: str, settings: Settings) -> Connection:
    """The connection with its secrets."""
    row = (await tx.execute(select(connections).where(connections.c.id == connection_id))).first()
    if row is None:
        raise Refused(f"There is no connection {connection_id}.", remedy="Choose one that exists.")
    secrets = unsealed(row.secrets, f"connection {row.name!r}", settings)
    return Connection.model_validate(row.body | {"secrets": secrets}).filled()


async def find(tx: Transaction, connection_id: str, *, lock: bool = False) -> Saved | None:
    query = select(connections).filter_by(id=connection_id, pipeline_id=None)
    row = (await tx.execute(query.with_for_update() if lock else query)).first()
    return _saved(row) if row else None


async def search(tx: Transaction, paging: Paging, connectors: Collection[str] | None = None) -> Page[Saved]:
    """Those of `connectors`, or of any."""
    only = [] if connectors is None else [connections.c.body["connector"].as_string().in_(list(connectors))]
    return await page(tx, connections, paging, _saved, connections.c.pipeline_id.is_(None), *only)


async def add(tx: Transaction, connection: Connection, settings: Settings) -> Saved:
    row = insert(connections).values(id=new_id("conn"), **_columns(connection, settings))
    return _saved((await tx.execute(row.returning(connections))).one())


async def add_hidden(
    tx: Transaction, connection_id: str, connection: Connection, pipeline_id: str, settings: Settings
) -> None:
    """One that only its pipeline knows of, and that goes with it."""
    columns = _columns(connection, settings)
    await tx.execute(insert(connections).values(id=connection_id, pipeline_id=pipeline_id, **columns))


async def replace(tx: Transaction, connection_id: str, connection: Connection, settings: Settings) -> Saved:
    row = update(connections).where(connections.c.id == connection_id).values(_columns(connection, settings))
    return _saved((await tx.execute(row.returning(connections))).one())


async def clone(tx: Transaction, original: Saved, name: str) -> Saved:
    secrets = select(connections.c.secrets).where(connections.c.id == original.id).scalar_subquery()
    body = _without_secrets(original.connection.but(name=name))
    row = insert(connections).values(id=new_id("conn"), name=name, body=body, secrets=secrets)
    return _saved((await tx.execute(row.returning(connections))).one())


async def remove(tx: Transaction, connection_id: str) -> None:
    await tx.execute(delete(connections).where(connections.c.id == connection_id))


def _columns(connection: Connection, settings: Settings) -> dict[str, Any]:
    secrets = {path: secret.get_secret_value() for path, secret in connection.secrets.items()}
    return {
        "name": connection.name,
        "body": _without_secrets(connection),
        "secrets": sealed(secrets, settings),
    }


def _without_secrets(connection: Connection) -> dict[str, Any]:
    return connection.model_dump(mode="json", exclude={"secrets"})


def _saved(row: Row[Any]) -> Saved:
    return Saved(row.id, row.created, Connection.model_validate(row.body))
