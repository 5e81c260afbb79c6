"""Routes that have a reader compare a configuration's target with its sources."""

from typing import Annotated

from fastapi import Query, Response

from headrace.connectors.verify_contract import Verifiable
from headrace.messages.plan import Plan
from headrace.messages.reports import SCHEDULER_SUBJECT
from headrace.messages.runs import ACTIVE, Status, Wanted
from headrace.messages.verification import Verification, verdict_of
from headrace.store import Transaction, runs, verifications
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Context, Gateway
from headrace_gateway.databases import connector_of
from headrace_gateway.errors import Invalid, NotFound
from headrace_gateway.streams_api import lookups
from headrace_gateway.streams_api.config_shapes import ConfigBody
from headrace_gateway.streams_api.planning import compile_config
from headrace_gateway.streams_api.shapes import Limit

router = guarded_router("Verifications")

Wait = Annotated[float, Query(ge=0, le=3600, description="For how many seconds at most to wait for its end.")]


@router.post("/stream-configs/{config_id}/verify", responses={202: {"description": "It is still running."}})
async def verify(
    gateway: Gateway,
    response: Response,
    config_id: str,
    repair: Annotated[bool, Query(description="Rewrite the target's rows that differ.")] = False,
    wait: Wait = 60,
) -> Verification:
    """Compares every value of the target with the source's. Joins one that is under way already."""
    async with gateway.store.transaction() as tx:
        config = ConfigBody.model_validate((await lookups.config(tx, config_id, lock=True)).body)
        plan = (await compile_config(tx, config, config_id)).plan
        await _require_comparable(tx, config_id, plan)
        active = await verifications.active(tx, config_id)
        if active and (active.repair, active.plan) != (repair, plan):
            raise lookups.still_verifying(active.id, ", with other options")
        run_id = active.id if active else await verifications.start(tx, config_id, plan, repair=repair)
    await gateway.nudge(SCHEDULER_SUBJECT)
    answer = await _awaited(gateway, run_id, wait)
    response.status_code = 202 if answer.status is Status.RUNNING else 200
    return answer


@router.get("/stream-configs/{config_id}/verifications")
async def list_verifications(gateway: Gateway, config_id: str, limit: Limit = 0) -> list[Verification]:
    """Its last 20, newest first."""
    async with gateway.store.transaction() as tx:
        await lookups.config(tx, config_id)
        return [_answer(saved) for saved in await verifications.listed(tx, config_id, limit or None)]


@router.get("/verifications/{verification_id}")
async def get_verification(gateway: Gateway, verification_id: str, wait: Wait = 0) -> Verification:
    return await _awaited(gateway, verification_id, wait)


@router.post("/verifications/{verification_id}/stop")
async def stop_verification(gateway: Gateway, verification_id: str) -> Verification:
    """The rows that it has repaired stay so."""
    async with gateway.store.transaction() as tx:
        await _saved(tx, verification_id)
        await runs.want(tx, verification_id, Wanted.STOP)
    await gateway.nudge(SCHEDULER_SUBJECT)
    return await _awaited(gateway, verification_id, 5)


async def _require_comparable(tx: Transaction, config_id: str, plan: Plan) -> None:
    ends = {
        f"source.connections[{n}].connectionId": each.connection_id for n, each in enumerate(plan.sources)
    }
    for path, connection_id in (ends | {"target.id": plan.target.connection_id}).items():
        connection = (await lookups.connection(tx, connection_id)).connection
        if not isinstance(connector_of(connection), Verifiable):
            raise Invalid(
                path,
                f"The connection {connection.name!r} is no database that can hash its own rows.",
                remedy="Verify is for copies between MySQL, MariaDB and PostgreSQL.",
            )
    for active in await runs.active(tx, config_id) if plan.mode == "load" else ():
        raise lookups.still_active(active)


async def _saved(tx: Transaction, run_id: str) -> verifications.Saved:
    if saved := await verifications.find(tx, run_id):
        return saved
    raise NotFound(f"There is no verification {run_id}.", remedy="A configuration keeps its last 20.")


async def _awaited(context: Context, run_id: str, seconds: float) -> Verification:
    async def has_ended(tx: Transaction) -> bool:
        return not await verifications.is_active(tx, run_id)

    await context.wait_for(has_ended, seconds)
    async with context.store.transaction() as tx:
        return _answer(await _saved(tx, run_id))


def _answer(saved: verifications.Saved) -> Verification:
    running, report = saved.status in ACTIVE, saved.report
    verdict = verdict_of(report.tables) if saved.status is Status.FINISHED else "unknown"
    return Verification(
        id=saved.id,
        config_id=saved.config_id,
        repair=saved.repair,
        status=Status.RUNNING if running else saved.status,
        verdict=None if running else verdict,
        error=saved.error,
        activity=report.activity if running else None,
        created=saved.created,
        seconds=None if running else saved.elapsed_seconds,
        tables=report.tables,
        notes=report.notes,
    )
