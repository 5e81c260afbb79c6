"""A pipeline's plan, and the states of its jobs. A job is a run."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from headrace.messages.graph import Graph
from headrace.messages.runs import Status
from headrace.tables import Model

StopMode = Literal["none", "checkpoint", "graceful", "immediate", "force"]
Phase = Literal["running", "ended"]  # A task has its state back; a reader's sources have ended.


class JobState(StrEnum):
    CREATED = "Created"
    COMPILING = "Compiling"
    SCHEDULING = "Scheduling"
    RUNNING = "Running"
    RESCALING = "Rescaling"
    RESTARTING = "Restarting"
    RECOVERING = "Recovering"
    CHECKPOINT_STOPPING = "CheckpointStopping"
    STOPPING = "Stopping"
    FINISHING = "Finishing"
    FAILING = "Failing"
    STOPPED = "Stopped"
    FINISHED = "Finished"
    FAILED = "Failed"


TERMINAL = {
    JobState.STOPPED: Status.STOPPED,
    JobState.FINISHED: Status.FINISHED,
    JobState.FAILED: Status.FAILED,
}


class PipelinePlan(Model):
    version: Literal[1] = 1
    mode: Literal["sql"] = "sql"
    graph: Graph
    parallelism: int  # Of the run's newest attempt.
    reporting_interval: int = 2
    preview: bool = False


class Span(Model):
    """A part of one subtask's work on a checkpoint."""

    event: Literal["Alignment", "Sync", "Async", "Committing"]
    description: str
    start: datetime
    finish: datetime


class Sample(Model):
    """What one node did in one subtask since the sample before. The first four are per second."""

    messages_recv: float = 0
    messages_sent: float = 0
    bytes_recv: float = 0
    bytes_sent: float = 0
    backpressure: float = 0  # The share of the time in which it waited for room to send.
    state_bytes: int = 0
    dropped_rows: int = 0  # These two since the task began.
    late_rows: int = 0
    lane_bytes: int = 0  # Sent by its stage, and not yet consumed. The stage's first node tells it.
    watermark_delay: float | None = None  # The rest is of a source.
    lag_seconds: float | None = None
    retained_bytes: int | None = None
