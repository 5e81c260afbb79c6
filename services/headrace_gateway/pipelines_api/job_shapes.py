"""What clients are told of a job."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from pydantic import BaseModel, Field

from headrace.messages.jobs import JobState, Span
from headrace.store.epochs import Epoch, Subtask
from headrace.store.job_errors import JobError
from headrace.store.jobs import Job
from headrace.store.metrics import Series
from headrace_gateway.pipelines_api.shapes import Micros

ERROR_PREFIX = "msg-"

# The other metrics are shown for the nodes that have any.
_ALWAYS = ("messages_recv", "messages_sent", "bytes_recv", "bytes_sent", "backpressure")
_IF_ANY = ("state_bytes", "dropped_rows", "late_rows")


class JobAnswer(BaseModel):
    id: int
    pub_id: str = Field(description="Names the job in the public subjects.")
    pipeline_id: str
    running_desired: bool
    state: JobState
    run_id: int = Field(description="Counts the pipeline's starts, recoveries and rescalings.")
    start_time: Micros | None
    finish_time: Micros | None
    tasks: int
    failure_message: str | None
    created_at: Micros
    dropped_rows: int = Field(description="Bad records, up to the last checkpoint.")
    late_rows: int = Field(description="Up to the last checkpoint.")

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(
            id=job.id,
            pub_id=job.run_id,
            pipeline_id=job.pipeline_id,
            running_desired=job.stop == "none",
            state=job.state,
            run_id=job.number,
            start_time=job.started,
            finish_time=job.finished,
            tasks=job.subtasks,
            failure_message=job.error,
            created_at=job.created,
            dropped_rows=job.dropped_rows,
            late_rows=job.late_rows,
        )


class ErrorAnswer(BaseModel):
    id: str
    created_at: Micros
    operator_id: str | None
    task_index: int | None
    level: Literal["Info", "Warn", "Error"]
    message: str
    details: str

    @classmethod
    def of(cls, error: JobError) -> Self:
        return cls(
            id=f"{ERROR_PREFIX}{error.id}",
            created_at=error.created,
            operator_id=None if error.node is None else f"operator_{error.node}",
            task_index=error.index,
            level=error.level.title(),
            message=error.message,
            details=error.details,
        )


class CheckpointAnswer(BaseModel):
    epoch: int
    backend: str = "postgres"
    start_time: Micros
    finish_time: Micros | None

    @classmethod
    def of(cls, epoch: Epoch) -> Self:
        return cls(epoch=epoch.epoch, start_time=epoch.created, finish_time=epoch.finished)


class SpanAnswer(BaseModel):
    start_time: Micros
    finish_time: Micros
    event: str
    span_type: str = Field(description="`event` in lower case.")
    description: str

    @classmethod
    def of(cls, span: Span) -> Self:
        return cls(
            start_time=span.start,
            finish_time=span.finish,
            event=span.event,
            span_type=span.event.lower(),
            description=span.description,
        )


class SubtaskCheckpoint(BaseModel):
    index: int
    bytes: int
    event_spans: list[SpanAnswer]


class OperatorCheckpoint(BaseModel):
    operator_id: str
    bytes: int = Field(description="Of the state that had changed since the checkpoint before.")
    finish_time: Micros | None
    subtasks: list[SubtaskCheckpoint]

    @classmethod
    def of(cls, node: int, shares: Sequence[Subtask]) -> Self:
        return cls(
            operator_id=f"operator_{node}",
            bytes=sum(share.bytes for share in shares),
            finish_time=max((span.finish for share in shares for span in share.spans), default=None),
            subtasks=[
                SubtaskCheckpoint(
                    index=each.index, bytes=each.bytes, event_spans=map(SpanAnswer.of, each.spans)
                )
                for each in shares
            ],
        )


class Metric(BaseModel):
    time: Micros
    value: float


class SubtaskMetrics(BaseModel):
    index: int
    metrics: list[Metric]


class MetricGroup(BaseModel):
    name: str
    subtasks: list[SubtaskMetrics]


class OperatorMetrics(BaseModel):
    node_id: int
    metric_groups: list[MetricGroup]

    @classmethod
    def of(cls, node: int, subtasks: Mapping[int, Series]) -> Self:
        def group(name: str) -> MetricGroup:
            each = (
                SubtaskMetrics(
                    index=index,
                    metrics=[Metric(time=at, value=getattr(sample, name)) for at, sample in series],
                )
                for index, series in subtasks.items()
            )
            return MetricGroup(name=name, subtasks=each)

        samples = [sample for series in subtasks.values() for _, sample in series]
        names = (
            name for name in (*_ALWAYS, *_IF_ANY) if name in _ALWAYS or any(getattr(s, name) for s in samples)
        )
        return cls(node_id=node, metric_groups=map(group, names))
