"""Stream configurations, kept as the user wrote them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, delete, func, insert, select, update

from headrace.store import Transaction, totals
from headrace.store.ids import new_id
from headrace.store.paging import Page, Paging, page
from headrace.store.schema import config_connections, configs


@dataclass(frozen=True)
class Saved:
    id: str
    created: datetime
    body: dict[str, Any]


async def find(tx: Transaction, config_id: str, *, lock: bool = False) -> Saved | None:
    """With `lock`, nobody else changes, starts or deletes it until the transaction ends."""
    query = select(configs).where(configs.c.id == config_id)
    row = (await tx.execute(query.with_for_update(key_share=True) if lock else query)).first()
    return _saved(row) if row else None


async def keep_locked(tx: Transaction, seconds: int) -> None:
    """Let this transaction hold its locks while it waits that long for something else."""
    await tx.execute(select(func.set_config("idle_in_transaction_session_timeout", f"{seconds}s", True)))


async def search(tx: Transaction, paging: Paging) -> Page[Saved]:
    return await page(tx, configs, paging, _saved)


async def using(tx: Transaction, connection_id: str) -> list[Saved]:
    users = (
        select(configs).join(config_connections).where(config_connections.c.connection_id == connection_id)
    )
    return [_saved(row) for row in await tx.execute(users.order_by(configs.c.created))]


async def add(tx: Transaction, body: dict[str, Any], connection_ids: Collection[str]) -> Saved:
    row = insert(configs).values(id=new_id("config"), name=body["name"], body=body)
    saved = _saved((await tx.execute(row.returning(configs))).one())
    await _link(tx, saved.id, connection_ids)
    return saved


async def replace(
    tx: Transaction, config_id: str, body: dict[str, Any], connection_ids: Collection[str]
) -> Saved:
    await tx.execute(delete(config_connections).where(config_connections.c.config_id == config_id))
    await _link(tx, config_id, connection_ids)
    row = update(configs).where(configs.c.id == config_id).values(name=body["name"], body=body)
    return _saved((await tx.execute(row.returning(configs))).one())


async def remove(tx: Transaction, config_id: str) -> None:
    """Its runs, lineages and logs go with it."""
    await tx.execute(delete(configs).where(configs.c.id == config_id))
    await totals.remove(tx, config_id)


async def _link(tx: Transaction, config_id: str, connection_ids: Collection[str]) -> None:
    links = [{"config_id": config_id, "connection_id": used} for used in connection_ids]
    await tx.execute(insert(config_connections), links)


def _saved(row: Row[Any]) -> Saved:
    return Saved(row.id, row.created, row.body)
