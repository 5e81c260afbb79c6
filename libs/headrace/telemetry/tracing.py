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

from headrace.errors import leaves

Kind = Literal["internal", "server", "producer", "consumer"]
Attributes = dict[str, str | int]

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

    def note(self, **attributes: str | int) -> None:
        self.attributes |= {f"headrace.{name}": value for name, value in attributes.items()}

    def finish(self) -> None:
        self.end = time.time_ns()
        record(self)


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
_sampler: Callable[[Context], bool] | None = None


@contextmanager
def recording(
    outlet: Callable[[Span], None], sampler: Callable[[Context], bool] | None = None
) -> Iterator[None]:
    """`outlet` takes this process's finished spans. It must neither wait nor fail."""
    global _outlet, _sampler
    _outlet, _sampler = outlet, sampler
    try:
        yield
    finally:
        _outlet = _sampler = None


def record(span: Span) -> None:
    if span.parent.sampled and _outlet:
        _outlet(span)


def records(context: Context) -> bool:
    return context.sampled and _outlet is not None


def admit(caller: Context | None) -> Context:
    """Where a request enters. What is decided here about sampling holds for the whole run."""
    context = caller or Context.new()
    return context._replace(sampled=_sampler(context)) if _sampler else context


def recorded_traceparent() -> str | None:
    """For a message whose receiver continues the present span."""
    return scope.context.traceparent if (scope := current()) and records(scope.context) else None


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
    """One in the present scope, which counts only if it is finished."""
    scope = current() or Scope(Context.new(sampled=False), None)
    made = Span(name, scope.context, kind=kind)
    made.note(**attributes, **({"run_id": scope.run_id} if scope.run_id else {}))
    return made


@contextmanager
def span(name: str, kind: Kind = "internal", **attributes: str | int) -> Iterator[Span]:
    made, scope = begin(name, kind, **attributes), current()
    try:
        with within(made.context, scope.run_id if scope else None):
            yield made
    except BaseException as error:
        made.error = type(next(leaves(error))).__name__  # On its way out, its text may yet lose a secret.
        raise
    finally:
        made.finish()
