"""The order in which rows and their record become durable."""

import time
from collections.abc import Awaitable, Callable

from headrace.connectors.contract import Target
from headrace.messages.layout import Layout
from headrace.messages.progress import Token
from headrace.store import Transaction, checkpoints, tokens
from headrace.telemetry.tracing import Span
from headrace.worker.job import Job


async def checkpoint(
    job: Job,
    span: Span,
    token: Token | None,
    record: Callable[[Transaction], Awaitable[None]],
    commit: Callable[[Token], Awaitable[None]],
) -> None:
    """Without a token the target has committed. If we die now, the next attempt learns that from there."""
    is_timed = job.timing.is_due()
    async with job.transaction() as tx:
        await record(tx)
        saved = [] if token is None else [await tokens.add(tx, job.task.lineage_id, token)]
        if is_timed:
            seconds = (time.time_ns() - span.start) / 1e9
            await checkpoints.change(tx, job.task.lineage_id, checkpoint_seconds=seconds)
    if token is not None:
        await commit(token)
        async with job.transaction() as tx:
            await tokens.drop(tx, saved)
    if is_timed:
        span.finish()


async def recover(job: Job, target: Target, layout: Layout) -> None:
    async with job.transaction() as tx:
        left = await tokens.of(tx, job.task.lineage_id)
    await target.recover(layout, list(left.values()))
    if left:
        async with job.transaction() as tx:
            await tokens.drop(tx, left)
