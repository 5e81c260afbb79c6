"""A task's span. The worker keeps it, since the child may be killed."""

import logging
import time

from headrace.messages.runs import Outcome, Step, Task
from headrace.telemetry import tracing
from headrace.telemetry.tracing import Context

log = logging.getLogger(__name__)

_ENDLESS = (Step.FOLLOW, Step.FLOW)
_SLICE_SECONDS = 300


class TaskSpan:
    def __init__(self, task: Task) -> None:
        self._task, self._origin = task, Context.parse(task.trace) or Context.new()
        self._span = self._begin(self._origin)
        self._log(logging.DEBUG, "has begun.")

    @property
    def traceparent(self) -> str:
        return self._span.context.traceparent

    def renewed(self) -> str:
        """Cut an endless task into slices. Each later one is a trace, so that none grows for months."""
        is_old = time.time_ns() - self._span.start >= _SLICE_SECONDS * 1e9
        if is_old and self._task.step in _ENDLESS and tracing.records(self._origin):
            self._span.finish()
            self._span = self._begin(Context.new())
            self._span.link = self._origin if self._origin.span_id else None
        return self.traceparent

    def end(self, outcome: Outcome | None) -> None:
        """Without an outcome, the scheduler has taken the task away."""
        if outcome and outcome.error:
            self._span.error = outcome.error
            self._log(logging.WARNING, f"has broken off. {outcome.error}")
        else:
            self._log(logging.DEBUG, "is done." if outcome else "was withdrawn.")
        self._span.finish()

    def _begin(self, parent: Context) -> tracing.Span:
        task = self._task
        with tracing.within(parent, task.run_id):
            return tracing.begin(
                f"{task.role} {task.step}", "consumer", attempt=task.attempt, index=task.index
            )

    def _log(self, level: int, what: str) -> None:
        task = self._task
        with tracing.within(self._span.context, task.run_id):
            log.log(level, "The %s's %s task of attempt %d %s", task.role, task.step, task.attempt, what)
