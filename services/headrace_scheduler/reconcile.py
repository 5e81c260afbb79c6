"""Moves one stream's run a step closer to what is wanted of it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from headrace.errors import Retry
from headrace.lanes.names import LOG_LANE, lanes_within
from headrace.messages.events import LogEntry, shorten
from headrace.messages.runs import FLOWING, Orders, Outcome, Role, Stage, Status, Step, Wanted
from headrace.settings import Settings
from headrace.store import Transaction, checkpoints, logs, scheduling, services, tokens
from headrace.store.scheduling import Run

_DRAIN_SECONDS = 2  # For the rows under way, before a pause or stop abandons them.
_RELEASE_SECONDS = 5  # A server that is down must not hold up a stop.
_LONGEST_BACK_OFF = 30
_HALTS = {Wanted.PAUSE: Status.PAUSED, Wanted.STOP: Status.STOPPED, Wanted.FORCE_STOP: Status.STOPPED}


@dataclass
class Reconciler:
    """Lives for one transaction."""

    tx: Transaction
    settings: Settings
    lanes_ended: bool = False

    async def advance(self, run: Run) -> bool:
        """Make the next change that is due, and tell whether there was one."""
        if run.step is None:
            return await self._between_attempts(run)
        outcomes = await scheduling.outcomes(self.tx, run)
        if any(outcomes):  # A task may have changed the lineage, and then ended, since `run` was read.
            [run] = await scheduling.active_runs(self.tx, run.id)
        if run.step is Step.RELEASE:
            if not all(outcomes) and (run.step_seconds or 0) < _RELEASE_SECONDS:
                return False
            await self._set_step(run, None)
        elif failures := [outcome for outcome in outcomes if outcome and outcome.error]:
            await self._fail_attempt(run, min(failures, key=lambda each: each.retry is not Retry.NEVER))
        elif all(outcomes):
            return await self._next_step(run)
        elif not (self._halt(run) or ((run.requested or run.leaving) and run.step in FLOWING)):
            return False
        elif run.step not in FLOWING or run.wanted is Wanted.FORCE_STOP:
            await self._release(run)
        elif run.draining_seconds is None:
            await scheduling.drain(self.tx, run, Orders(drain=True))
        elif run.draining_seconds >= _DRAIN_SECONDS:
            await self._release(run)
        else:
            return False
        return True

    def _halt(self, run: Run) -> Status | None:
        """The status that the run is to come to rest in, if any."""
        out_of_time = run.plan.max_seconds is not None and run.elapsed >= run.plan.max_seconds
        return _HALTS.get(run.wanted) or (Status.TIME_LIMIT_REACHED if out_of_time else None)

    async def _between_attempts(self, run: Run) -> bool:
        rest = Status.FINISHED if run.closed else run.outcome or self._halt(run)
        if rest is run.status or (not rest and run.backing_off and run.status is not Status.PAUSED):
            return False
        if rest or run.status is Status.PAUSED:
            await scheduling.set_status(self.tx, run, rest or Status.RUNNING)
        elif run.requested and run.attached and not await tokens.of(self.tx, run.lineage_id):
            # Before the target is looked at: the request may be what puts it right.
            await self._set_step(await scheduling.new_attempt(self.tx, run), Step.AMEND, "reader")
        elif run.laid_out:
            await self._set_step(await scheduling.new_attempt(self.tx, run), Step.PREPARE, "writer")
        else:
            await self._set_step(await scheduling.new_attempt(self.tx, run), Step.SURVEY, "reader")
        return True

    async def _next_step(self, run: Run) -> bool:
        follows = run.plan.mode == "cdc"
        if run.step is Step.COMPLETE and run.caught_up:
            await self._end(run, Status.FINISHED)
        elif self._halt(run) or run.closed:
            await self._set_step(run, None)
        elif run.step is Step.SURVEY:
            await self._set_step(run, Step.PREPARE, "writer")
        elif follows and not run.attached:
            if run.step is Step.PREPARE:
                await self._set_step(run, Step.ATTACH, "reader")
            else:  # The survey was amended. A new attempt begins with the target.
                await self._set_step(run, None)
        elif run.requested:
            await self._set_step(run, None)
        elif not await self._move_data(run):
            return False
        elif run.status is Status.READY:
            await scheduling.set_status(self.tx, run, Status.RUNNING)
        return True

    async def _move_data(self, run: Run) -> bool:
        """False while other runs hold all the lane memory."""
        follows, most = run.plan.mode == "cdc", run.plan.max_rows
        left = 0 if run.plan.structure_only else await checkpoints.chunks_left(self.tx, run.lineage_id)
        joins = run.flowing and run.stage is Stage.COPYING  # Tables are copied and keyed beside the log.
        completes = not follows or run.caught_up or run.stage in (Stage.COPYING, Stage.PASSED)
        if completes and not (left or joins):
            await scheduling.set_step(self.tx, run, Step.COMPLETE, [("writer", range(self._lanes(run)))])
            self.lanes_ended = True
        elif most is not None and await checkpoints.rows_taken(self.tx, run.id, run.plan) >= most:
            await self._end(run, Status.EVENT_LIMIT_REACHED)
        elif run.step in FLOWING:  # It drained for a hand-over, or a pause that was then taken back.
            await self._set_step(run, None)
        elif left and not (joins and await self._free_lanes() > 1):
            return await self._start_copy(run, 1 if most is not None and not follows else left)
        elif free := await self._free_lanes():
            lanes = [LOG_LANE + (run.stage is Stage.COMPLETED)]  # An attempt may follow in both stages.
            lanes += range(min(self._lanes(run), left, free - 1))
            await scheduling.set_step(self.tx, run, Step.FOLLOW, [("reader", lanes), ("writer", lanes)])
        else:
            return False
        return True

    async def _end(self, run: Run, status: Status) -> None:
        await scheduling.change(self.tx, run, outcome=status)
        await self._set_step(run, None)

    async def _free_lanes(self) -> int:
        return await scheduling.free_lanes(self.tx, lanes_within(self.settings.lane_memory_mb))

    def _lanes(self, run: Run) -> int:
        """Deadlocks and a lack of connections or memory all ease with fewer."""
        return max(1, self.settings.lanes >> run.failures)

    async def _start_copy(self, run: Run, most_lanes: int) -> bool:
        lanes = range(min(self._lanes(run), most_lanes, await self._free_lanes()))
        if not lanes:
            return False
        writers = min(len(lanes), (await services.alive(self.tx)).get("writer") or 1)
        work: list[tuple[Role, range]] = [("writer", lanes[first::writers]) for first in range(writers)]
        await scheduling.set_step(self.tx, run, Step.COPY, [("reader", lanes), *work])
        return True

    async def _fail_attempt(self, run: Run, failure: Outcome) -> None:
        retry = failure.retry
        if retry is Retry.IF_STARTED:
            # An outage that cuts a run off as it begins also keeps its next attempt out.
            has_started = run.setbacks or (run.prepared and run.status is Status.RUNNING)
            retry = Retry.FREE if has_started else Retry.NEVER
        failures, setbacks = (
            (0, 0) if await scheduling.made_progress(self.tx, run) else (run.failures, run.setbacks)
        )
        failures += retry is Retry.COUNTED
        if retry is Retry.NEVER or failures > self.settings.max_retries:
            await scheduling.change(self.tx, run, outcome=Status.FAILED, error=failure.error)
        else:
            seconds = min(0.25 * 2 ** min(setbacks, 10), _LONGEST_BACK_OFF)
            await scheduling.back_off(self.tx, run, seconds, failures=failures, setbacks=setbacks + 1)
            await self._warn(run, f"{failure.error} Trying again in {seconds:g} s.")
        await self._release(run)

    async def _warn(self, run: Run, message: str) -> None:
        """Straight into the store, since NATS may be what has failed."""
        entry = LogEntry(
            level="warn", timestamp=datetime.now(UTC), message=shorten(message), type="api", stream_id=run.id
        )
        await logs.add(self.tx, run.id, {f"attempt-{run.attempt}": entry})

    async def _release(self, run: Run) -> None:
        roles: tuple[Role, ...] = ("reader",) if run.step is Step.SURVEY else ("reader", "writer")
        await self._set_step(run, Step.RELEASE, *roles)

    async def _set_step(self, run: Run, step: Step | None, *roles: Role) -> None:
        self.lanes_ended |= run.step in FLOWING
        await scheduling.set_step(self.tx, run, step, [(role, ()) for role in roles])
