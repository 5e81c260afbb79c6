"""Errors that users see. Each names its cause and its remedy, and says whether trying again can help."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from enum import StrEnum

Complain = Callable[[str, str], None]  # Takes a problem and its remedy.


class Retry(StrEnum):
    NEVER = "never"
    COUNTED = "counted"  # May pass, may be a fault of ours: uses up one of the run's retries.
    FREE = "free"  # An outage, which never uses up retries.
    IF_STARTED = "if_started"  # An outage if the run has reached this server before, else a wrong address.


class HeadraceError(Exception):
    retry = Retry.COUNTED
    node: int | None = None  # Of a pipeline's graph, if it arose in one.

    def __init__(self, problem: str, *, remedy: str = "") -> None:
        super().__init__(f"{problem} {remedy}".strip())
        self.problem, self.remedy = problem, remedy


class Refused(HeadraceError):
    """Trying again cannot help: someone has to change something."""

    retry = Retry.NEVER


class Several(Refused):
    """Its text tells of the first few. `each` has every problem with its own remedy."""

    def __init__(self, problem: str, *, remedy: str, each: Sequence[tuple[str, str]]) -> None:
        super().__init__(problem, remedy=remedy)
        self.each = each


class SchemaChanged(Refused):
    def __init__(self, sentences: Iterable[str]) -> None:
        super().__init__(
            f"The source's schema has changed, and onSchemaChange is stop. {' '.join(sentences)}",
            remedy="Alter the target likewise, or set onSchemaChange to follow. Then start again.",
        )


class Interrupted(HeadraceError):
    """The attempt cannot go on, and a new one can."""

    retry = Retry.FREE


class NoRoom(Interrupted):
    """A disk is full or a quota is used up, which passes like any other outage."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem, remedy="Make room there. What was committed is kept.")


class ConnectionFailed(HeadraceError):
    """A user's server cannot be reached."""

    retry = Retry.IF_STARTED


class LoginFailed(ConnectionFailed):
    """A user's server answers, but does not let us in."""

    retry = Retry.NEVER


def nearest(name: str, valid: Iterable[str]) -> str:
    """Starts a remedy: "Is it orders? ", or nothing if no valid name is near."""
    known = {each.lower(): each for each in valid}
    return "".join(f"Is it {known[each]}? " for each in get_close_matches(name.lower(), known, 1, 0.7))


def leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from leaves(each)
    else:
        yield error


def own_fault(error: BaseException) -> str:
    found = f"Headrace met a fault of its own ({type(error).__name__}: {str(error)[:300]})."
    return f"{found} Please report it, with the service's output."


@contextmanager
def gathering(complain: Complain) -> Iterator[None]:
    """A refusal ends only this block, so that the user can hear of all at once."""
    try:
        yield
    except Several as several:
        for each in several.each:
            complain(*each)
    except Refused as refusal:
        complain(refusal.problem, refusal.remedy)


@contextmanager
def blaming(node: int) -> Iterator[None]:
    """Errors from within are that node's, unless they are already another's."""
    try:
        yield
    except HeadraceError as error:
        if error.node is None:
            error.node = node
        raise


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Goes around the import of a library that only that extra installs."""
    try:
        yield
    except ImportError as error:
        raise Refused(
            f"The {extra} extra is not installed ({error}).",
            remedy=f"Run pip install 'headrace[{extra}]' wherever a gateway, a reader or a writer runs.",
        ) from None
