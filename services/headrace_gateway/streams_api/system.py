"""Routes about Headrace itself."""

import time
from dataclasses import asdict
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from headrace.errors import Interrupted
from headrace.messages.stats import Public
from headrace.storage.roots import file_roots
from headrace.store import encryption, services
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.streams_api.shapes import Pong

open_router = APIRouter(tags=["System"])
router = guarded_router("System")

_STARTING_SECONDS = 30


class Defaults(Public):
    default_export_path: str
    mode: Literal["server"] = "server"
    install_id: str = "local"


class ServiceStatus(Public):
    name: str
    status: Literal["passing", "critical", "initializing"]


class Services(Public):
    services: list[ServiceStatus]
    processes: dict[str, int] = Field(description="How many of each of the five services are alive.")


class Reencryption(Public):
    reencrypted: int
    unchanged: int = Field(description="How many were under HEADRACE_ENCRYPTION_KEY already.")
    unreadable: list[str] = Field(description="The connections, tables and pipelines that neither key opens.")


class User(Public):
    user_id: str = Field("local", alias="userID")
    name: str = "local"


@open_router.get("/health")
async def health() -> Pong:
    return Pong()


@open_router.get("/ready")
async def ready(gateway: Gateway) -> Pong:
    """Whether this gateway reaches the store and NATS."""
    async with gateway.store.transaction() as tx:
        await services.alive(tx)
    if not gateway.connected:
        raise Interrupted("NATS cannot be reached.", remedy="Check that it runs, and HEADRACE_NATS_URL.")
    return Pong()


@open_router.get("/system/defaults")
async def defaults() -> Defaults:
    return Defaults(default_export_path=next(map(str, file_roots()), ""))


@router.get("/services/status")
async def services_status(gateway: Gateway) -> Services:
    async with gateway.store.transaction() as tx:
        alive = await services.alive(tx)
    starting = time.monotonic() - gateway.started < _STARTING_SECONDS

    def worker(role: str) -> ServiceStatus:
        expected = starting and role not in alive
        return ServiceStatus(
            name=f"stream-{role}",
            status="passing" if alive.get(role) else "initializing" if expected else "critical",
        )

    return Services(
        services=[ServiceStatus(name="stream-api", status="passing"), worker("reader"), worker("writer")],
        processes={role: alive.get(role, 0) for role in services.ROLES},
    )


@router.post("/system/reencrypt")
async def reencrypt(gateway: Gateway) -> Reencryption:
    """Put every stored secret under this gateway's HEADRACE_ENCRYPTION_KEY."""
    return Reencryption(**asdict(await encryption.reencrypt(gateway.store, gateway.settings)))


@router.get("/user")
async def user() -> User:
    return User()


@router.get("/user/configs")
async def user_configs() -> dict[str, str]:
    return {}
