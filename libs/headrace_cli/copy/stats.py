"""The parts of the API's answers that `copy` shows."""

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel


class _Answer(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class TableStats(_Answer):
    """Committed work on one table, over all the runs that continue one another."""

    name: str
    target: str
    rows: int
    bytes: int
    estimated_rows: int | None = None
    chunks_planned: int
    chunks_completed: int
    skipped_rows: int
    nulled_values: int
    zero_dates: int

    @property
    def done(self) -> bool:
        return 0 < self.chunks_planned <= self.chunks_completed


class Stats(_Answer):
    """A stream's state."""

    stream_id: str = Field(alias="streamID")
    config_id: str = Field(alias="configID")
    status: str
    phase: str | None = None
    resumed: bool = False
    error: str | None = None
    tables: tuple[TableStats, ...] = ()

    @property
    def active(self) -> bool:
        return self.status in ("READY", "RUNNING", "PAUSED")
