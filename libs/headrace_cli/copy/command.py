"""One copy from start to end, on whichever stack there is."""

import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from headrace.messages.runs import Status
from headrace.messages.stats import Stats
from headrace_cli import terminal
from headrace_cli.client import Unavailable
from headrace_cli.copy.progress import Display
from headrace_cli.copy.request import CopyRequest
from headrace_cli.copy.stacks import connected
from headrace_cli.copy.stream import CopyStream
from headrace_cli.copy.summary import problem_of, summarize
from headrace_cli.errors import CommandError, ExitCode
from headrace_cli.text import count, printable
from headrace_cli.verify.command import prove
from headrace_cli.verify.request import require_databases


def copy(request: CopyRequest, folder: Path | None, *, verify: bool = False) -> ExitCode:
    """Copy, with progress on standard error and the summary on standard output."""
    if verify:
        require_databases(request)
    console = terminal.console(sys.stderr)
    with connected(folder, console, request.folders) as api:
        console.print(printable(f"Copying {request.source} to {request.target}"), soft_wrap=True)
        started = time.monotonic()
        stream = CopyStream(api, request, console.print)
        stats, interrupted = attend(stream, stream.follow_with_setbacks, Display(console))
        if interrupted or not stats:
            console.print("Interrupted. Run the same command again to resume the copy.")
            return ExitCode.INTERRUPTED
        if stats.status is not Status.FINISHED:
            raise _unfinished(stats)
        outcome = summarize(api, stats, time.monotonic() - started, terminal.console(sys.stdout))
        return (prove(api, stats.config_id, console) if verify else ExitCode.OK) or outcome


def attend(
    stream: CopyStream, updates: Callable[[], Iterable[Stats]], display: Display
) -> tuple[Stats | None, bool]:
    """Begin the stream and show it. Return its last state if known, and whether Ctrl-C ended it."""
    try:
        stream.begin()
        return display.show_all(updates()), False
    except KeyboardInterrupt:
        stats = _stop(stream, display.console)
        return stats, stats is None or stats.status is Status.STOPPED


def _stop(stream: CopyStream, console: Console) -> Stats | None:
    with suppress(Unavailable):
        try:
            console.print("Stopping. Press Ctrl-C again to abandon the rows under way.")
            if stream.stop():
                *_, stats = stream.follow()
                return stats
        except KeyboardInterrupt:
            stream.stop(force=True)
    return None


def _unfinished(stats: Stats) -> CommandError:
    rows = sum(table.rows for table in stats.tables)
    if stats.status is Status.FAILED:
        kept = f"The target keeps {count(rows, 'row')}; run the command again to resume." if rows else ""
        return CommandError(problem_of(stats), remedy=kept)
    return CommandError(
        f"The copy was stopped after {count(rows, 'row')}.",
        remedy="Run the same command again to resume it.",
        exit_code=ExitCode.STOPPED,
    )
