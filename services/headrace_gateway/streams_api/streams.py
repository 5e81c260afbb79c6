"""Routes that start, steer and watch streams."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Query

from headrace.messages.progress import Reject
from headrace.messages.reports import SCHEDULER_SUBJECT
from headrace.messages.runs import ACTIVE, Status, Wanted
from headrace.messages.stats import Public, Stats, TableStats
from headrace.store import Transaction, findings, runs, stats
from headrace.tables import Note
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Context, Gateway
from headrace_gateway.errors import Invalid
from headrace_gateway.streams_api import lookups, starting
from headrace_gateway.streams_api.shapes import Limit, Listing, Offset

router = guarded_router("Streams")

_FOLLOW_SECONDS = 8
_STOPS = (Wanted.STOP, Wanted.FORCE_STOP)


class Started(Public):
    id: str


class Report(Public):
    tables: tuple[TableStats, ...]
    notes: list[Note]


@router.post("/stream-configs/{config_id}/start")
async def start_stream(
    gateway: Gateway,
    config_id: str,
    structure_only: Annotated[bool, Query(alias="structureOnly")] = False,
    until_caught_up: Annotated[bool, Query(alias="untilCaughtUp")] = False,
) -> Started:
    """Answers before any server is tried: what they refuse shows as `FAILED`."""
    run_id = await starting.start(
        gateway, config_id, structure_only=structure_only, until_caught_up=until_caught_up
    )
    return Started(id=run_id)


@router.post("/streams/{stream_id}/pause", status_code=204)
async def pause_stream(gateway: Gateway, stream_id: str) -> None:
    run_id = await _steer(gateway, stream_id, Wanted.PAUSE)
    await _follow(gateway, run_id, lambda run: run.status == Status.PAUSED or run.wanted != Wanted.PAUSE)


@router.post("/streams/{stream_id}/resume", status_code=204)
async def resume_stream(gateway: Gateway, stream_id: str) -> None:
    run_id = await _steer(gateway, stream_id, Wanted.RUN)
    await _follow(gateway, run_id, lambda run: run.status != Status.PAUSED or run.wanted != Wanted.RUN)


@router.post("/streams/{stream_id}/stop", status_code=204)
async def stop_stream(gateway: Gateway, stream_id: str, force: bool = False) -> None:
    """Writes what has been read, unless `force` abandons it. The next start carries on from there."""
    async with gateway.store.transaction() as tx:
        run = await lookups.run(tx, stream_id, lock=True)
        if run.status in ACTIVE and run.wanted != Wanted.FORCE_STOP:
            await runs.want(tx, run.id, Wanted.FORCE_STOP if force else Wanted.STOP)
    await _follow(gateway, run.id, lambda run: False)


@router.get("/streams")
async def list_streams(gateway: Gateway, limit: Limit = 0, offset: Offset = 0) -> list[Stats]:
    async with gateway.store.transaction() as tx:
        return await stats.of_runs(tx, limit=limit or None, offset=offset)


@router.get("/streams/{stream_id}/stats")
async def get_stats(gateway: Gateway, stream_id: str) -> Stats:
    """Here and in the other routes, the ID `current` means the latest stream."""
    async with gateway.store.transaction() as tx:
        return await _stats(tx, await lookups.run(tx, stream_id))


@router.get("/streams/{stream_id}/report")
async def get_report(gateway: Gateway, stream_id: str) -> Report:
    """Each table's counts, and whatever was left out or changed."""
    async with gateway.store.transaction() as tx:
        run = await lookups.run(tx, stream_id)
        return Report(
            tables=(await _stats(tx, run)).tables, notes=await findings.list_notes(tx, run.lineage_id)
        )


@router.get("/streams/{stream_id}/rejects")
async def list_rejects(
    gateway: Gateway, stream_id: str, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000, offset: Offset = 0
) -> Listing[Reject]:
    """The rows that the `skip` rule kept out of the target."""
    async with gateway.store.transaction() as tx:
        page = await findings.list_rejects(tx, (await lookups.run(tx, stream_id)).lineage_id, limit, offset)
    return Listing(items=page.items, total=page.total, filtered=page.filtered)


async def _stats(tx: Transaction, run: runs.Run) -> Stats:
    if found := await stats.of_run(tx, run.id):
        return found
    raise lookups.no_stream(run.id)


async def _steer(context: Context, stream_id: str, wanted: Wanted) -> str:
    async with context.store.transaction() as tx:
        run = await lookups.run(tx, stream_id, lock=True)
        if run.status not in ACTIVE or run.wanted in _STOPS:
            state = "is stopping" if run.status in ACTIVE else f"has ended as {run.status}"
            raise Invalid("stream_state", f"The stream {state}.", remedy="Start its configuration again.")
        await runs.want(tx, run.id, wanted)
    return run.id


async def _follow(context: Context, run_id: str, done: Callable[[runs.Run], bool]) -> None:
    """Wait until the run is `done` or has ended, so that the client's next look at it shows the change."""

    async def followed(tx: Transaction) -> bool:
        run = await runs.find(tx, run_id)
        return run is None or run.status not in ACTIVE or done(run)

    await context.nudge(SCHEDULER_SUBJECT)
    await context.wait_for(followed, _FOLLOW_SECONDS)
