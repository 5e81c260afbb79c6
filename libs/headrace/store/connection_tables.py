"""Saved tables, which every pipeline's SQL can name."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import Field, JsonValue
from sqlalchemy import ARRAY, Row, Text, any_, delete, func, insert, literal, select

from headrace.messages.connections import Connection
from headrace.messages.endpoints import Endpoint
from headrace.settings import Settings
from headrace.store import Transaction
from headrace.store.encryption import sealed, unsealed
from headrace.store.ids import new_id
from headrace.store.schema import connection_tables as tables
from headrace.store.schema import consumers, pipelines
from headrace.tables import Model

_NAMES_LOCK = 0x4852_0030

_CONSUMERS = select(func.count()).where(consumers.c.table_id == tables.c.id).scalar_subquery()
_TABLES = select(tables, _CONSUMERS.label("consumers")).order_by(tables.c.number.desc())


class SavedTable(Model):
    id: str
    number: int
    name: str
    created: datetime
    body: dict[str, JsonValue]  # As it is shown.
    endpoint: Endpoint
    consumers: int = 0
    hidden: dict[str, Connection] = Field(default_factory=dict)  # Only `named_in` opens them.


async def lock(tx: Transaction, *, shared: bool = False) -> None:
    """Until the transaction ends, no one else adds or removes a table or a profile."""
    take = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
    await tx.execute(select(take(_NAMES_LOCK)))


async def find(tx: Transaction, key: str | int) -> SavedTable | None:
    """By its ID or its number."""
    row = (
        await tx.execute(_TABLES.where(tables.c["id" if isinstance(key, str) else "number"] == key))
    ).first()
    return _saved(row) if row else None


async def listed(tx: Transaction, limit: int, after: SavedTable | None = None) -> list[SavedTable]:
    """Newest first."""
    query = _TABLES.where(tables.c.number < after.number) if after else _TABLES
    return [_saved(row) for row in await tx.execute(query.limit(limit))]


async def names(tx: Transaction) -> list[str]:
    return list(await tx.scalars(select(tables.c.name)))


async def named_in(tx: Transaction, script: str, settings: Settings) -> list[SavedTable]:
    """At least those that the script names."""
    text = script.casefold().replace('"', "")
    found = [name for name in await names(tx) if name.casefold().replace('"', "") in text]
    rows = await tx.execute(_TABLES.where(tables.c.name == any_(literal(found, ARRAY(Text)))))
    return [_saved(row).but(hidden=_opened(row, settings)) for row in rows]


async def using(tx: Transaction, connection_id: str) -> list[str]:
    return list(await tx.scalars(select(tables.c.name).filter_by(connection_id=connection_id)))


async def consumers_of(tx: Transaction, table_id: str) -> list[str]:
    return list(await tx.scalars(select(pipelines.c.name).join(consumers).filter_by(table_id=table_id)))


async def add(
    tx: Transaction,
    endpoint: Endpoint,
    hidden: Mapping[str, Connection],
    body: Mapping[str, JsonValue],
    settings: Settings,
) -> SavedTable:
    clear = {
        key: each.model_dump(mode="json")
        | {"secrets": {path: secret.get_secret_value() for path, secret in each.secrets.items()}}
        for key, each in hidden.items()
    }
    row = insert(tables).values(
        id=new_id("tbl"),
        name=endpoint.name,
        connection_id=None if endpoint.connection_id in hidden else endpoint.connection_id,
        body=body,
        endpoint=endpoint.model_dump(mode="json"),
        secrets=sealed(clear, settings) if hidden else None,
    )
    return _saved((await tx.execute(row.returning(tables))).one())


async def remove(tx: Transaction, table_id: str) -> None:
    await tx.execute(delete(tables).filter_by(id=table_id))


def _saved(row: Row[Any]) -> SavedTable:
    return SavedTable.model_validate(row._asdict())


def _opened(row: Row[Any], settings: Settings) -> dict[str, Connection]:
    clear = unsealed(row.secrets, f"table {row.name!r}", settings) if row.secrets else {}
    return {key: Connection.model_validate(each) for key, each in clear.items()}
