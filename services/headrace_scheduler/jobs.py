"""Moves one pipeline's job a step closer to what is wanted of it."""

import math
from dataclasses import dataclass

from headrace.errors import Retry
from headrace.lanes.names import STREAM_BYTES, lanes_within
from headrace.messages.jobs import JobState
from headrace.messages.placement import place
from headrace.messages.runs import Orders, Outcome, Role, Status, Step
from headrace.settings import Settings
from headrace.store import Transaction, epochs, job_errors, job_scheduling, scheduling
from headrace.store.job_scheduling import Job

_SHORTEST_BACK_OFF, _LONGEST_BACK_OFF = 0.5, 60
_HEALTHY_SECONDS = 120  # After which earlier failures are forgotten.
_PREVIEW_SECONDS = 60
_EXIT_SECONDS = 2  # For tasks to leave by themselves, before an immediate stop kills them.
_CAUSES_FIRST = (Retry.NEVER, Retry.IF_STARTED, Retry.COUNTED, Retry.FREE)
_WAITING = "The job waits for lane memory. Stop another job or stream, or raise HEADRACE_LANE_MEMORY_MB."
_ROLES: tuple[Role, ...] = ("reader", "writer")


@dataclass
class JobReconciler:
    """Lives for one transaction."""

    tx: Transaction
    settings: Settings
    lanes_ended: bool = False
    due: float = math.inf  # In how many seconds the next change is.

    async def reconcile(self) -> bool:
        """Tells whether anything changed."""
        changed = False
        for job in await job_scheduling.active(self.tx):
            current = [job]
            if job.queued:  # The one before it may just have ended.
                current = await job_scheduling.active(self.tx, job.id)
            while current and await self._advance(current[0]):
                current, changed = await job_scheduling.active(self.tx, job.id), True
        return changed

    async def _advance(self, job: Job) -> bool:
        """Make the next change that is due, and tell whether there was one."""
        if job.orders is None:
            return await self._between_attempts(job)
        outcomes = await scheduling.outcomes(self.tx, job)
        failures = [outcome for outcome in outcomes if outcome and outcome.error]
        if job.state is JobState.SCHEDULING and _stops_at_once(job):
            await self._after_attempt(job)
        elif job.stop in ("immediate", "force"):
            return await self._abandon(job, job.orders, left=all(outcomes))
        elif failures:
            await self._fail(
                job, min(failures, key=lambda each: _CAUSES_FIRST.index(each.retry or Retry.NEVER))
            )
        elif job.state is JobState.SCHEDULING:
            if job.restoring:
                return False
            await self._enter(job, JobState.RUNNING)
        elif (state := _heading(job, job.orders)) is not job.state:
            await self._enter(job, state)
        elif job.orders.complete < job.orders.epoch:
            return await self._complete(job, job.orders)
        elif all(outcomes):
            await self._after_attempt(job)
        else:
            return await self._steer(job, job.orders)
        return True

    async def _between_attempts(self, job: Job) -> bool:
        if _stops_at_once(job):
            await self._enter(job, JobState.STOPPED)
        elif job.queued or not self._has_come(job.back_off_seconds or 0):
            return False
        elif job.state is JobState.SCHEDULING:
            return await self._launch(job)
        elif job.state is JobState.COMPILING:
            await self._enter(job, JobState.SCHEDULING)
        else:
            await self._enter(job, JobState.COMPILING)
        return True

    async def _launch(self, job: Job) -> bool:
        """False while other runs hold the lane memory that it needs."""
        placement, room = place(job.plan.graph, job.parallelism), lanes_within(self.settings.lane_memory_mb)
        if (needed := len(placement.strands)) > room:
            error = (
                f"At parallelism {job.parallelism} the job's lanes need {needed * STREAM_BYTES >> 20} MB."
                " Lower the parallelism, or raise HEADRACE_LANE_MEMORY_MB."
            )
            await self._fail(job, Outcome(error=error, retry=Retry.NEVER))
            return True
        if needed > await scheduling.free_lanes(self.tx, room):
            if _WAITING not in (each.message for each in await job_errors.listed(self.tx, job.id, 1)):
                await job_errors.add(self.tx, job.id, "warn", _WAITING)
            return False
        if job.setbacks or job.age_seconds is not None:
            await job_scheduling.count_again(self.tx, job)
        await job_scheduling.change(self.tx, job, subtasks=sum(placement.widths))
        plan = job.plan.but(parallelism=job.parallelism)
        await scheduling.change(self.tx, job, plan=plan.model_dump(mode="json"))
        work = [
            (role, [placement.lane(each) for each in places if each.stage])
            for role in _ROLES
            for places in placement.held(role)
        ]
        await scheduling.set_step(self.tx, await scheduling.new_attempt(self.tx, job), Step.FLOW, work)
        epoch = await epochs.last(self.tx, job.lineage_id)
        await scheduling.order(self.tx, job, Orders(epoch=epoch, complete=epoch))
        return True

    async def _steer(self, job: Job, orders: Orders) -> bool:
        """Give the next orders, while no checkpoint is under way."""
        if orders.last or orders.drain:
            return False
        if job.stop == "graceful" and job.state is not JobState.FINISHING:
            await scheduling.drain(self.tx, job, orders.but(drain=True))
        elif job.state is not JobState.RUNNING:
            await self._begin(job, orders.but(last=True))
        elif job.preview:
            if not self._has_come(_PREVIEW_SECONDS - (job.age_seconds or 0)):
                return False
            await job_scheduling.change(self.tx, job, stop="checkpoint")  # Which commits its sinks.
        elif self._has_come(job.checkpoint_interval_micros / 1e6 - (job.unsaved_seconds or 0)):
            await self._begin(job, orders)
        else:
            return False
        return True

    async def _begin(self, job: Job, orders: Orders) -> None:
        await epochs.begin(self.tx, job.lineage_id, job.id, orders.epoch + 1)
        await scheduling.order(self.tx, job, orders.but(epoch=orders.epoch + 1))

    async def _complete(self, job: Job, orders: Orders) -> bool:
        subtasks = sum(place(job.plan.graph, job.plan.parallelism).widths)
        if done := await epochs.finish(self.tx, job.lineage_id, job.id, orders.epoch, subtasks):
            await scheduling.order(self.tx, job, orders.but(complete=orders.epoch))
        return done

    async def _after_attempt(self, job: Job) -> None:
        await self._end_attempt(job)
        following = {JobState.FINISHING: JobState.FINISHED, JobState.RESCALING: JobState.SCHEDULING}
        await self._enter(job, following.get(job.state, JobState.STOPPED))

    async def _abandon(self, job: Job, orders: Orders, *, left: bool) -> bool:
        state = JobState.RESTARTING if job.restarting else JobState.STOPPING
        if job.state is not state:
            await self._enter(job, state)
        elif left or job.stop == "force":
            await self._after_attempt(job)
        elif not orders.abandon:
            await scheduling.drain(self.tx, job, orders.but(abandon=True))
        elif self._has_come(_EXIT_SECONDS - (job.draining_seconds or 0)):
            await self._after_attempt(job)
        else:
            return False
        return True

    async def _fail(self, job: Job, failure: Outcome) -> None:
        await self._end_attempt(job)
        retry, error = failure.retry, failure.error or ""
        if retry is Retry.IF_STARTED:
            retry = Retry.NEVER if job.age_seconds is None and not job.setbacks else Retry.FREE
        healthy = (job.healthy_seconds or 0) >= _HEALTHY_SECONDS
        failures = (0 if healthy else job.failures) + (retry is Retry.COUNTED)
        setbacks = 0 if healthy or job.progressed else job.setbacks
        if retry is Retry.NEVER or failures > self.settings.max_job_restarts:
            details = "The job has failed" + (
                "." if retry is Retry.NEVER else f", after {failures - 1} restarts."
            )
            await self._enter(job, JobState.FAILING)
            await job_scheduling.set_state(self.tx, job, JobState.FAILED, error)
        else:
            seconds = min(_SHORTEST_BACK_OFF * 2 ** min(setbacks, 10), _LONGEST_BACK_OFF)
            details = f"The job goes back to its last checkpoint in {seconds:g} s."
            await scheduling.back_off(self.tx, job, seconds, failures=failures, setbacks=setbacks + 1)
            await job_scheduling.set_state(self.tx, job, JobState.RECOVERING, error)
            if job.stop == "checkpoint":  # It recovers to take that checkpoint, and to commit.
                await scheduling.change(self.tx, job, outcome=Status.STOPPED)
        await job_errors.add(self.tx, job.id, "error", error, details, node=failure.node, index=failure.index)

    async def _end_attempt(self, job: Job) -> None:
        await scheduling.set_step(self.tx, job, None)
        await epochs.roll_back(self.tx, job.lineage_id)
        self.lanes_ended = True

    async def _enter(self, job: Job, state: JobState) -> None:
        await job_scheduling.set_state(self.tx, job, state)

    def _has_come(self, seconds_left: float) -> bool:
        if seconds_left > 0:
            self.due = min(self.due, seconds_left)
        return seconds_left <= 0


def _stops_at_once(job: Job) -> bool:
    """Of a job that is not running yet, or not again."""
    return job.stop != "none" and not (job.stop == "checkpoint" and job.outcome)


def _heading(job: Job, orders: Orders) -> JobState:
    """The state that a job whose tasks run should be in."""
    if job.state is JobState.FINISHING or orders.drain or orders.abandon:
        return job.state
    if job.restarting:
        return JobState.RESTARTING
    if job.stop != "none":
        return JobState.STOPPING if job.stop == "graceful" or job.preview else JobState.CHECKPOINT_STOPPING
    if job.state is JobState.RESCALING:
        return job.state
    if not job.reading:
        return JobState.FINISHING
    moves = job.parallelism != job.plan.parallelism or (job.leaving and not job.preview)
    return JobState.RESCALING if moves else JobState.RUNNING
