"""Every stream and pipeline in one line each, as the HTTP API tells it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from headrace.messages.jobs import JobState
from headrace.messages.reports import Level
from headrace.messages.runs import Status, Step
from headrace.messages.stats import Public


class Trouble(Public):
    """Why a run failed, or else the newest error or warning in its log."""

    level: Level
    message: str
    timestamp: datetime | None


class LatestStream(Public):
    id: str
    status: Status
    phase: Step | None
    rows: int = Field(description="Rows and changes that this stream has committed.")
    seconds: float = Field(description="Without pauses.")
    lag_seconds: float | None
    tables: int
    chunks_planned: int
    chunks_completed: int
    last_error: Trouble | None


class ConfigSummary(Public):
    id: str
    name: str
    mode: Literal["load", "cdc"]
    sources: list[str] = Field(description="The names of its connections, as is `target`.")
    target: str
    stream: LatestStream | None


class PipelineSummary(Public):
    id: str
    name: str
    state: JobState
    rows_per_second: float | None = Field(description="What its sources send, while it runs.")
    checkpoint_age_seconds: float | None = Field(description="Since its job last finished a checkpoint.")
    last_error: Trouble | None
