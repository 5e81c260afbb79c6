"""The states of runs and tasks."""

from enum import StrEnum
from typing import Literal

from headrace.errors import Retry
from headrace.tables import Model

Role = Literal["reader", "writer"]


class Status(StrEnum):
    READY = "READY"
    RUNNING = "RUNNING"
    PAUSED = "PAUSED"
    FINISHED = "FINISHED"
    STOPPED = "STOPPED"
    FAILED = "FAILED"
    TIME_LIMIT_REACHED = "TIME_LIMIT_REACHED"
    EVENT_LIMIT_REACHED = "EVENT_LIMIT_REACHED"


ACTIVE = (Status.READY, Status.RUNNING, Status.PAUSED)


class Wanted(StrEnum):
    """What the user last asked of a run."""

    RUN = "run"
    PAUSE = "pause"
    STOP = "stop"
    FORCE_STOP = "force_stop"


class Step(StrEnum):
    """An attempt goes through the steps in this order, and may break off to `release` from any."""

    SURVEY = "survey"  # Read the sources' structure and cut it into chunks.
    AMEND = "amend"  # In CDC: add, remove or resync the tables that users have asked for.
    PREPARE = "prepare"  # Check the target, fence it, create tables and read its progress.
    ATTACH = "attach"  # In CDC: have the source keep its log for us.
    COPY = "copy"
    COMPLETE = "complete"  # Build keys, indexes and constraints; set sequences.
    FOLLOW = "follow"  # In CDC: apply the log.
    RELEASE = "release"  # End whatever a broken-off attempt still has running at either end.
    FLOW = "flow"  # A pipeline's only step.
    VERIFY = "verify"  # A verification's.


FLOWING = (Step.COPY, Step.FOLLOW, Step.FLOW)  # The steps that have lanes.


class Stage(StrEnum):
    """How far the handoff from snapshot to log is. A new table takes the lineage back to the first."""

    COPYING = "copying"
    CATCHING_UP = "catching_up"  # The tables have their primary keys.
    PASSED = "passed"  # The log has passed the newest snapshot.
    COMPLETED = "completed"  # The tables have all their indexes and constraints.


class Task(Model):
    id: int
    run_id: str
    lineage_id: str
    attempt: int
    step: Step
    role: Role
    lanes: tuple[int, ...] = ()
    index: int = 0  # Among the step's tasks of its role.
    trace: str | None = None  # A W3C traceparent.


class Outcome(Model):
    """How a task ended."""

    error: str | None = None
    retry: Retry | None = None
    node: int | None = None  # These two say where a pipeline failed.
    index: int | None = None


class Orders(Model):
    """What the scheduler asks of a task while it runs. Each repeats the earlier ones."""

    drain: bool = False  # Finish what is begun, and begin nothing more.
    abandon: bool = False  # The rest is for pipelines.
    epoch: int = 0  # Take this checkpoint.
    last: bool = False  # End after it.
    complete: int = 0  # Sinks may commit up to this one.
