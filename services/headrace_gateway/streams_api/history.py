"""Routes for a configuration's past runs."""

from typing import Self

from pydantic import Field

from headrace.messages.runs import ACTIVE, Status
from headrace.messages.stats import Public, Stats, absent, size_text
from headrace.store import runs, stats
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.errors import NotFound
from headrace_gateway.streams_api import lookups
from headrace_gateway.streams_api.shapes import Limit, Offset

router = guarded_router("Stream configurations")


class HistoryEntry(Public):
    id: str
    config_id: str
    stream_id: str
    timestamp: int
    duration_ms: int
    status: Status
    data_size: str
    rows_inserted: int
    rows_skipped: int
    error_message: str | None = Field(None, exclude_if=absent)

    @classmethod
    def of(cls, run: Stats) -> Self:
        return cls(
            id=run.stream_id,
            config_id=run.config_id,
            stream_id=run.stream_id,
            timestamp=int(run.target.start.timestamp()),
            duration_ms=run.target.duration // 1_000_000,
            status=run.status,
            data_size=size_text(run.target.sum_data_size),
            rows_inserted=run.target.counter,
            rows_skipped=run.target.failed_counter,
            error_message=run.error,
        )


@router.get("/stream-configs/{config_id}/history")
async def get_history(
    gateway: Gateway, config_id: str, limit: Limit = 0, offset: Offset = 0
) -> list[HistoryEntry]:
    async with gateway.store.transaction() as tx:
        await lookups.config(tx, config_id)
        found = await stats.of_runs(tx, config_id=config_id, limit=limit or None, offset=offset)
    return [HistoryEntry.of(run) for run in found]


@router.delete("/stream-configs/{config_id}/runs", status_code=204)
async def forget_runs(gateway: Gateway, config_id: str) -> None:
    """An unfinished load keeps its progress."""
    await lookups.let_stats_catch_up(gateway, config_id)
    async with gateway.store.transaction() as tx:
        await lookups.idle_config(tx, config_id)
        await runs.forget(tx, config_id)


@router.delete("/stream-configs/{config_id}/runs/{run_id}", status_code=204)
async def forget_run(gateway: Gateway, config_id: str, run_id: str) -> None:
    await lookups.let_stats_catch_up(gateway, config_id)
    async with gateway.store.transaction() as tx:
        await lookups.config(tx, config_id, lock=True)
        run = await runs.find(tx, run_id)
        if run is None or run.config_id != config_id:
            raise NotFound(f"The configuration has no run {run_id}.", remedy="Its history lists the IDs.")
        if run.status in ACTIVE:
            raise lookups.still_active(run)
        await runs.forget(tx, config_id, run_id)
