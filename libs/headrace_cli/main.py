"""The `headrace` command line. Each command imports its own work, so `--help` and `serve` stay light."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from headrace_cli.errors import CommandError
from headrace_cli.files import default_stack_folder
from headrace_cli.interruption import interrupt_on_signals
from headrace_cli.services import SERVICES, run_service

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Folder = Annotated[
    Path | None,
    typer.Option("--dir", help="The stack's folder.", show_default="~/.local/share/headrace"),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"headrace {version('headrace')}")
        raise typer.Exit


@app.callback()
def headrace(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Copies MySQL and PostgreSQL databases into each other, exactly and fast."""


@app.command()
def up(
    folder: Folder = None,
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, envvar="HEADRACE_PORT", help="The API's port; 0 picks a free one."),
    ] = 8000,
) -> None:
    """Run PostgreSQL, NATS and the five services until Ctrl-C."""
    from headrace_cli.stack.folder import StackFolder
    from headrace_cli.stack.supervisor import run_stack

    interrupt_on_signals()
    with suppress(KeyboardInterrupt):
        run_stack(StackFolder(folder or default_stack_folder()), port)


@app.command()
def serve(service: Annotated[str, typer.Argument(help=f"One of {', '.join(SERVICES)}.")]) -> None:
    """Run one service, set up by HEADRACE_* variables."""
    run_service(service)


def main() -> None:
    """Run the command line."""
    try:
        app(prog_name="headrace")
    except CommandError as error:
        print(f"Error: {error.problem}\n{error.remedy}".strip(), file=sys.stderr)
        sys.exit(error.exit_code)
