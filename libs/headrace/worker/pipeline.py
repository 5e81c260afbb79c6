"""A pipeline's task: runs the stages that it holds, and reports on them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime

from headrace.errors import Interrupted
from headrace.lanes.transport import Lanes, open_lanes
from headrace.messages.jobs import Phase, Sample
from headrace.messages.placement import Place, Placement, place
from headrace.messages.reports import MetricsReport
from headrace.store import pipelines, tasks
from headrace.worker.channel import Line
from headrace.worker.duty import Duty
from headrace.worker.stage import Stage


async def run_stages(duty: Duty, kind: Callable[[Duty, Placement, Place, Lanes], Stage]) -> None:
    async with duty.transaction() as tx:
        plan = await pipelines.plan_of(tx, duty.task.run_id)
    placement = place(plan.graph, plan.parallelism)
    async with open_lanes(duty.settings) as lanes, AsyncExitStack() as opened:
        stages = [
            kind(duty, placement, each, lanes) for each in placement.held(duty.task.role)[duty.task.index]
        ]
        for stage in stages:
            await stage.join()
        for stage in stages:
            await stage.open(opened)
        await enter(duty, "running")
        async with asyncio.TaskGroup() as group:
            side = [_obey(duty), _watch(stages), _report(duty, stages, plan.reporting_interval)]
            running = [group.create_task(work) for work in side]
            await asyncio.wait([group.create_task(stage.run()) for stage in stages])
            for each in running:
                each.cancel()


async def enter(duty: Duty, phase: Phase) -> None:
    async with duty.transaction() as tx:
        await tasks.enter(tx, duty.task, phase)
    duty.tell(Line(progressed=True))


async def _obey(duty: Duty) -> None:
    await duty.mailbox.until(lambda orders: orders.abandon)
    raise Interrupted("The job was stopped.")


async def _watch(stages: Sequence[Stage]) -> None:
    """A worker renews the lease of a frozen child too, so only its senders can tell."""
    while True:
        await asyncio.sleep(1)
        for stage in stages:
            stage.require_receivers()


async def _report(duty: Duty, stages: Sequence[Stage], seconds: float) -> None:
    before: dict[int, Counter[str]] = {}
    then = time.monotonic()
    while True:
        await asyncio.sleep(seconds)
        now, samples = time.monotonic(), {}
        for stage in stages:
            for node in stage.flow.nodes:
                totals = Counter({**stage.flow.counts[node], "backpressure": int(stage.waited * 1e6)})
                rates = {name: n / (now - then) for name, n in (totals - before.get(node, Counter())).items()}
                rates["backpressure"] = min(1, rates.get("backpressure", 0) / 1e6)
                samples[node], before[node] = Sample.model_validate(rates | stage.levels(node)), totals
        task, then = duty.task, now
        report = MetricsReport(
            run_id=task.run_id, task_id=task.id, index=task.index, nodes=samples, taken=datetime.now(UTC)
        )
        duty.tell(Line(metrics=report))
