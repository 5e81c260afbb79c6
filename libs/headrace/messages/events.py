"""The public events on `headrace.stats.<run>.*`. Within a version, fields are only ever added."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from headrace.messages.jobs import JobState
from headrace.messages.reports import Level
from headrace.messages.runs import Status
from headrace.messages.stats import Progress, Public, absent

EVENTS_STREAM = "headrace-stats"
REPLAY_PREFIX = "headrace.replay"  # What stands for `$JS.API` in the subscribers' account.
NO_RUN = "service"  # Stands in the subject of a log entry that belongs to no run.
OF_A_JOB = "job"  # The category of a job's log entries.

Kind = Literal["progress", "state", "log"]

# A server's error may quote a whole value, and an event has to fit one NATS message.
_LONGEST = 20_000


def shorten(text: str) -> str:
    """Cut out the middle, since the cause comes first and the remedy last."""
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"


def event_subject(run_id: str, kind: Kind) -> str:
    return f"headrace.stats.{run_id}.{kind}"


class RunEvent(Public):
    version: Literal[1] = 1
    stream_id: str
    config_id: str
    timestamp: datetime


class StateEvent(RunEvent):
    """A stream has come into this state."""

    status: Status
    error: str | None = Field(None, exclude_if=absent)


class ProgressEvent(Progress, RunEvent):
    """How far a stream is. It leaves out the tables, since thousands of them would not fit a message."""


class JobEvent(Public):
    version: Literal[1] = 1
    pipeline_id: str
    job_id: int
    timestamp: datetime


class JobStateEvent(JobEvent):
    """A pipeline's job has come into this state."""

    status: JobState
    error: str | None = Field(None, exclude_if=absent)


class NodeProgress(Public):
    """The sums of its subtasks' newest samples."""

    node_id: int
    rows_in_per_second: float
    rows_out_per_second: float
    state_bytes: int


class JobProgressEvent(JobEvent):
    """What the nodes of a pipeline's job are doing."""

    nodes: list[NodeProgress]
    dropped_rows: int = Field(description="As bad data, up to the last checkpoint.")
    late_rows: int = Field(description="Behind the watermark, up to the last checkpoint.")


class LogEntry(Public):
    """Its category may add fields."""

    model_config = ConfigDict(extra="allow")

    level: Level
    timestamp: datetime
    message: str
    type: Literal["api", "source", "target"]
    category: str = "general"
    node_id: str | None = Field(None, exclude_if=absent)
    stream_id: str | None = Field(None, exclude_if=absent)


class LogEvent(LogEntry):
    """An entry in the log of a stream or a job. Its category may add fields."""

    version: Literal[1] = 1


EVENTS: dict[Kind, tuple[type[Public], ...]] = {
    "state": (StateEvent, JobStateEvent),
    "progress": (ProgressEvent, JobProgressEvent),
    "log": (LogEvent,),
}
