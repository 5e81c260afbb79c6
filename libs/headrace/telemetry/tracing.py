"""Which run and trace the code at hand works for, and its spans.

A span is a plain record. So a task can hand its spans to its worker, and needs neither an exporter nor
time to flush one. IDs are made whether or not anything takes spans, since the logs carry them.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from headrace.errors import HeadraceError, leaves

Kind = Literal["internal", "server", "producer", "consumer"]
Attributes = dict[str, str | int]

RUN_ID = "headrace.run_id"

# W3C Trace Context. Only a later version may have more fields.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:-.*)?"
)


class Context(NamedTuple):
    trace_id: str
    span_id: str  # Empty in a trace that has no span yet.
    sampled: bool

    @classmethod
    def new(cls, *, sampled: bool = True) -> Self:
        return cls(os.urandom(16).hex(), "", sampled)

    @classmethod
    def parse(cls, traceparent: str | None) -> Self | None:
        found = _TRACEPARENT.fullmatch(traceparent or "")
        return cls(found[1], found[2], bool(int(found[3], 16) & 1)) if found else None

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.sampled:02x}"


@dataclass
class Span:
    name: str
    parent: Context
    attributes: Attributes = field(default_factory=dict)
    kind: Kind = "internal"
    link: Context | None = None
    error: str | None = None
    id: str = field(default_factory=lambda: os.urandom(8).hex())
    start: int = field(default_factory=time.time_ns)
    end: int = 0

    @property
    def context(self) -> Context:
        return self.parent._replace(span_id=self.id)

    def finish(self) -> None:
        self.end = time.time_ns()
        if self.parent.sampled and _outlet:
            _outlet(self)


@dataclass
class Scope:
    """Shared by all that runs within it, so a change reaches the tasks that are under way."""

    context: Context
    run_id: str | None


class Seldom:
    """For what may happen many times a second: true at first, and then once in so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, time.monotonic()

    def is_due(self) -> bool:
        if due := time.monotonic() >= self._next:
            self._next = time.monotonic() + self._seconds
        return due


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
_outlet: Callable[[Span], None] | None = None


def send_spans_to(outlet: Callable[[Span], None] | None) -> None:
    """It must neither wait nor fail."""
    global _outlet
    _outlet = outlet


def is_recording() -> bool:
    return _outlet is not None and (scope := current()) is not None and scope.context.sampled


def current() -> Scope | None:
    return _scope.get()


def traceparent() -> str | None:
    return scope.context.traceparent if (scope := current()) else None


@contextmanager
def within(context: Context | None, run_id: str | None = None) -> Iterator[Scope]:
    scope = Scope(context or Context.new(), run_id)
    token = _scope.set(scope)
    try:
        yield scope
    finally:
        _scope.reset(token)


def begin(name: str, kind: Kind = "internal", **attributes: str | int) -> Span:
    """One in the present scope, which counts only if it is finished. Attributes get our prefix."""
    scope = current() or Scope(Context.new(sampled=False), None)
    named = {f"headrace.{key}": value for key, value in attributes.items()}
    return Span(name, scope.context, named | ({RUN_ID: scope.run_id} if scope.run_id else {}), kind)


@contextmanager
def span(name: str, kind: Kind = "internal", **attributes: str | int) -> Iterator[Span]:
    made, scope = begin(name, kind, **attributes), current()
    try:
        with within(made.context, scope.run_id if scope else None):
            yield made
    except BaseException as error:
        # Only our own messages are known to hold no secret.
        cause = next(leaves(error))
        made.error = str(cause) if isinstance(cause, HeadraceError) else type(cause).__name__
        raise
    finally:
        made.finish()
