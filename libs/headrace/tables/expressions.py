"""Defaults, checks and generated columns."""

from collections.abc import Iterator

from headrace.tables.model import Model


class Term(Model):
    """A node of an expression that every engine can spell. Leaves have a `value`, the others `args`."""

    op: str
    value: str = ""
    args: tuple["Term", ...] = ()

    def walk(self) -> Iterator["Term"]:
        yield self
        for arg in self.args:
            yield from arg.walk()


class Expression(Model):
    text: str  # As its own engine prints it.
    portable: Term | None = None
    columns: tuple[str, ...] = ()
    of_domain: bool = False  # Comes with the column's type wherever that type is copied.
    self_contained: bool = True  # False if it calls on something that is not copied, such as a function.
