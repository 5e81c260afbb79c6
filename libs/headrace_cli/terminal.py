"""The consoles that commands print on."""

from typing import IO

from rich.console import Console


def console(stream: IO[str]) -> Console:
    """Return a console that reads nothing as markup, and breaks no lines of a file or a pipe."""
    width = None if stream.isatty() else 1000
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)
