"""One copy from start to end, on whichever stack there is."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console

from headrace.messages.runs import Status
from headrace.messages.stats import Stats
from headrace_cli import terminal
from headrace_cli.client import Api, Unavailable
from headrace_cli.copy.progress import show_progress
from headrace_cli.copy.request import CopyRequest
from headrace_cli.copy.stream import CopyStream
from headrace_cli.copy.summary import summarize
from headrace_cli.copy.urls import password_variable
from headrace_cli.errors import CommandError, ExitCode
from headrace_cli.files import default_stack_folder
from headrace_cli.stack.background import BackgroundStack
from headrace_cli.stack.folder import Address, StackFolder
from headrace_cli.text import printable


def copy(request: CopyRequest, folder: Path | None) -> ExitCode:
    """Copy on the stack in a folder, or on the one that the environment names."""
    with _stack(folder, terminal.console(sys.stderr)) as api:
        return copy_through(api, request)


def copy_through(api: Api, request: CopyRequest) -> ExitCode:
    """Copy, with progress on standard error and the summary on standard output."""
    console = terminal.console(sys.stderr)
    console.print(printable(f"Copying {request.source} to {request.target}"), soft_wrap=True)
    started = time.monotonic()
    stream = CopyStream(api, request, console.print)
    try:
        stream.begin()
        stats = show_progress(stream.follow(), console)
    except KeyboardInterrupt:
        stats = _stop(stream, console)
    return summarize(api, stats, time.monotonic() - started, terminal.console(sys.stdout))


def _stop(stream: CopyStream, console: Console) -> Stats:
    """Stop the stream after Ctrl-C. Returns only if it had ended by itself meanwhile."""
    with suppress(Unavailable):
        try:
            console.print("Stopping. Press Ctrl-C again to abandon the rows under way.")
            if stream.stop():
                *_, stats = stream.follow()
                if stats.status is not Status.STOPPED:
                    return stats
        except KeyboardInterrupt:
            stream.stop(force=True)
    console.print("Interrupted. Run the same command again to resume the copy.")
    raise KeyboardInterrupt


@contextmanager
def _stack(path: Path | None, console: Console) -> Iterator[Api]:
    if path is None and (url := os.environ.get("HEADRACE_URL")):
        if not (key := os.environ.get("HEADRACE_API_KEY")):
            raise CommandError(
                "HEADRACE_URL is set, but HEADRACE_API_KEY is not.",
                remedy="Set it to that stack's key.",
                exit_code=ExitCode.USAGE,
            )
        with Api(url, key) as api:
            yield api
    else:
        folder = StackFolder(path or default_stack_folder())
        with _local_stack(folder, console) as address, Api(address.api_url, address.api_key) as api:
            yield api


@contextmanager
def _local_stack(folder: StackFolder, console: Console) -> Iterator[Address]:
    folder.create()
    if folder.in_use() and not folder.address():
        console.print(f"Waiting for the stack in {folder.path}, which is starting or stopping.")
    while folder.in_use():
        if address := folder.address():
            yield address
            return
        time.sleep(0.1)

    console.print(f"Starting a stack in {folder.path}", soft_wrap=True)
    passwords = (password_variable("source"), password_variable("target"))
    env = {name: value for name, value in os.environ.items() if name not in passwords}
    # Another copy that was killed leaves an active stream in this store, which must not block ours.
    with BackgroundStack(folder.path, {"HEADRACE_MAX_ACTIVE_STREAMS": "0", **env}) as stack:
        yield stack.address
