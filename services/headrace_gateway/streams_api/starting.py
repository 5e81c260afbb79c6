"""Starts a stream, if the others allow it."""

from headrace.messages.reports import SCHEDULER_SUBJECT, STATS_SUBJECT
from headrace.store import Transaction, runs
from headrace_gateway.context import Context
from headrace_gateway.databases import forget_progress
from headrace_gateway.errors import Invalid
from headrace_gateway.streams_api import lookups
from headrace_gateway.streams_api.config_shapes import ConfigBody
from headrace_gateway.streams_api.planning import compile_config

_BUSY = "Cannot start new stream: found active streams that need attention"


async def start(context: Context, config_id: str, *, structure_only: bool) -> str:
    while True:
        async with context.store.transaction() as tx:
            await runs.lock_starts(tx)
            config = ConfigBody.model_validate((await lookups.config(tx, config_id, lock=True)).body)
            compiled = await compile_config(tx, config, structure_only=structure_only)
            await _require_room(tx, config_id, context.settings.max_active_streams)
            abandoned = await runs.close_lineage(tx, config_id, unless=compiled.fingerprint)
            if abandoned is None:
                run_id = await runs.start(tx, config_id, compiled.plan, compiled.fingerprint)
                break
        # Outside the lock, and before the new run can be in the same target.
        await forget_progress(context, abandoned)
    await context.nudge(SCHEDULER_SUBJECT, STATS_SUBJECT)
    return run_id


async def _require_room(tx: Transaction, config_id: str, most: int) -> None:
    active = await runs.active(tx)
    own = [run for run in active if run.config_id == config_id]
    if own or 0 < most <= len(active):
        first = (own or active)[0]
        rule = (
            "A configuration runs once at a time, whatever HEADRACE_MAX_ACTIVE_STREAMS allows."
            if own
            else f"To run more than {most} at once, raise HEADRACE_MAX_ACTIVE_STREAMS."
        )
        raise Invalid("stream_state", _BUSY, remedy=f"Stop {first.id} ({first.status}) or let it end. {rule}")
