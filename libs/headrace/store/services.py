"""Which service processes are alive, on Postgres's clock."""

from datetime import timedelta

from sqlalchemy import Interval, bindparam, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from headrace.store import Transaction
from headrace.store.schema import services

ROLES = ("gateway", "scheduler", "reader", "writer", "stats")

_UNTIL = func.now() + bindparam("lease", type_=Interval)
_RENEWAL = (
    insert(services)
    .values(id=bindparam("service"), role=bindparam("its_role"), alive_until=_UNTIL)
    .on_conflict_do_update(index_elements=["id"], set_={"alive_until": _UNTIL})
)


async def renew(tx: Transaction, service_id: str, role: str, seconds: float) -> None:
    await tx.execute(_RENEWAL, {"service": service_id, "its_role": role, "lease": timedelta(seconds=seconds)})


async def leave(tx: Transaction, service_id: str) -> None:
    long_gone = services.c.alive_until < func.now() - timedelta(days=1)
    await tx.execute(delete(services).where((services.c.id == service_id) | long_gone))


async def alive(tx: Transaction) -> dict[str, int]:
    """How many processes of each role live. A role that has only dead ones counts 0."""
    living = func.count().filter(services.c.alive_until > func.now())
    rows = await tx.execute(select(services.c.role, living).group_by(services.c.role))
    return {row[0]: row[1] for row in rows}


async def first(tx: Transaction, role: str) -> str | None:
    """The one living process of that role on which all agree."""
    living = select(func.min(services.c.id)).where(services.c.alive_until > func.now())
    found: str | None = await tx.scalar(living.filter_by(role=role))
    return found
