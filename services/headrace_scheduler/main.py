"""The scheduler service. Several may run: they take turns, under a lock in the store."""

import asyncio

from headrace.lanes import sweeping
from headrace.messages.reports import SCHEDULER_SUBJECT, STATS_SUBJECT, tasks_subject
from headrace.service import Service, repeat, run_service
from headrace.store import frozen, scheduling
from headrace_scheduler import verifications
from headrace_scheduler.jobs import JobReconciler
from headrace_scheduler.reconcile import Reconciler

_POLL_SECONDS = 1
_SWEEP_SECONDS = 60


class Scheduler:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._wake = service.bus.wake_on(SCHEDULER_SUBJECT)
        self._lanes_ended = asyncio.Event()

    async def serve(self) -> None:
        await self._service.bus.broker.start()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._service.announce())
            group.create_task(repeat(self._sweep, every=_SWEEP_SECONDS, wake=self._lanes_ended))
            group.create_task(repeat(self._end_frozen, every=self._service.settings.lease_seconds))
            await repeat(self._reconcile, every=_POLL_SECONDS, wake=self._wake)

    async def _reconcile(self) -> None:
        changed, bus = False, self._service.bus
        async with self._service.store.transaction() as tx:
            await scheduling.lead(tx)
            reconciler = Reconciler(tx, self._service.settings)
            runs = await scheduling.active_runs(tx)
            for run in runs:
                current = [run]
                while current and await reconciler.advance(current[0]):
                    current, changed = await scheduling.active_runs(tx, run.id), True
            jobs = JobReconciler(tx, self._service.settings)
            changed |= await jobs.reconcile()
            changed |= await verifications.reconcile(tx, self._service.settings)
        if jobs.due < _POLL_SECONDS:
            asyncio.get_running_loop().call_later(jobs.due, self._wake.set)
        if changed:
            for subject in (tasks_subject("reader"), tasks_subject("writer"), STATS_SUBJECT):
                await bus.nudge(subject)
        if reconciler.lanes_ended or jobs.lanes_ended:
            self._lanes_ended.set()

    async def _end_frozen(self) -> None:
        async with self._service.store.transaction() as tx:
            await frozen.end_sessions(tx, self._service.settings.lease_seconds)

    async def _sweep(self) -> None:
        """Delete the streams of lanes whose step is over."""
        client = await self._service.bus.broker.connect()
        # Listed first, so that a lane that opens meanwhile is not taken for a stale one.
        if lanes := await sweeping.listed(client):
            async with self._service.store.transaction() as tx:
                in_use = await scheduling.open_lanes(tx)
            await sweeping.delete(client, [lane for lane in lanes if lane not in in_use])


def main() -> None:
    run_service("scheduler", lambda service: Scheduler(service).serve())
