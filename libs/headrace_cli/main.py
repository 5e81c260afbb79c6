"""The `headrace` command line. Each command imports its own work, so `--help` and `serve` stay light."""

import sys
from contextlib import suppress
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from headrace_cli.copy import options, shaping
from headrace_cli.copy.choices import OnSchemaChange, Rule, SchemaPolicy, WriteMode
from headrace_cli.errors import CommandError
from headrace_cli.files import default_stack_folder
from headrace_cli.invoking import AsJson, Folder, attended
from headrace_cli.services import SERVICES, run_service
from headrace_cli.streams import changing
from headrace_cli.streams import commands as streams
from headrace_cli.text import printable, without_passwords


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # A usage error repeats the misplaced argument, which may be a URL.
            if hasattr(error, "message") and not isinstance(error, ExceptionGroup):
                error.message = without_passwords(error.message)
            raise


app = typer.Typer(cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

SourceUrl = Annotated[
    str,
    typer.Argument(
        help="postgresql://, mysql:// or mariadb://USER[:PASSWORD]@HOST[:PORT]/DATABASE;"
        " a file or folder; or s3://BUCKET/PREFIX"
    ),
]
TargetUrl = Annotated[str, typer.Argument(help="The same forms. A database must exist.")]
Tables = Annotated[
    list[str] | None, typer.Option("--table", "-t", help="A table to copy; repeatable.", show_default="all")
]
SourceSchema = Annotated[
    str | None, typer.Option(help="The PostgreSQL schema to read.", show_default="public")
]
TargetSchema = Annotated[
    str | None, typer.Option(help="The PostgreSQL schema to write.", show_default="public")
]
Mode = Annotated[
    WriteMode | None,
    typer.Option(metavar="MODE", help=f"For rows already in the target: {', '.join(WriteMode)}."),
]
Policy = Annotated[
    SchemaPolicy | None,
    typer.Option(metavar="POLICY", help=f"For tables already in the target: {', '.join(SchemaPolicy)}."),
]
BadValueRule = Annotated[
    Rule, typer.Option(metavar="RULE", help="For a value the target cannot hold: fail, null or skip.")
]
ZeroDateRule = Annotated[
    Rule, typer.Option(metavar="RULE", help="For MySQL's 0000-00-00: fail, null or skip.")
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
    """Copies MySQL and PostgreSQL databases into each other and keeps them in step, exactly and fast."""


@app.command()
@shaping.flags
def copy(
    source_url: SourceUrl,
    target_url: TargetUrl,
    shape: shaping.Shape,
    tables: Tables = None,
    source_schema: SourceSchema = None,
    target_schema: TargetSchema = None,
    write_mode: Mode = None,
    schema_policy: Policy = None,
    on_bad_value: BadValueRule = Rule.FAIL,
    on_zero_date: ZeroDateRule = Rule.NULL,
    structure_only: Annotated[
        bool, typer.Option("--structure-only", help="Create the tables and copy no rows.")
    ] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Forget an interrupted copy instead of resuming it.")
    ] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Afterwards compare every value, as headrace verify does.")
    ] = False,
    file_format: options.Format = None,
    compression: options.Compressed = None,
    delimiter: options.Delimiter = None,
    quote: options.Quote = None,
    no_header: options.NoHeader = False,
    spreadsheet_safe: options.SpreadsheetSafe = False,
    encoding: options.Encoding = None,
    skip_rows: options.SkipRows = None,
    date_order: options.Dates = None,
    decimal_separator: options.DecimalSeparator = None,
    null_values: options.NullValues = None,
    keep_empty_rows: options.KeepEmptyRows = False,
    folder: Folder = None,
) -> None:
    """Copy a database, or some of its tables. Run it again to resume after an interruption.

    Passwords may come from HEADRACE_SOURCE_PASSWORD and HEADRACE_TARGET_PASSWORD, or a prompt.
    """
    from headrace_cli.copy import command
    from headrace_cli.copy.request import CopyRequest
    from headrace_cli.copy.urls import both_ends

    if verify and structure_only:
        raise typer.BadParameter("--structure-only copies no rows to compare.", param_hint="--verify")
    with attended():
        request = CopyRequest(
            *both_ends(source_url, target_url),
            tables=tuple(tables or ()),
            source_schema=source_schema,
            target_schema=target_schema,
            write_mode=write_mode,
            schema_policy=schema_policy,
            on_bad_value=on_bad_value,
            on_zero_date=on_zero_date,
            structure_only=structure_only,
            restart=restart,
            shape=shape,
            files=options.FileOptions(
                file_format,
                compression,
                delimiter,
                quote,
                no_header,
                spreadsheet_safe,
                encoding,
                skip_rows,
                date_order,
                decimal_separator,
                tuple(null_values or ()),
                keep_empty_rows,
            ),
        )
        sys.exit(command.copy(request, folder, verify=verify))


@app.command()
@shaping.flags
def sync(
    source_url: SourceUrl,
    target_url: TargetUrl,
    shape: shaping.Shape,
    tables: Tables = None,
    source_schema: SourceSchema = None,
    target_schema: TargetSchema = None,
    until_caught_up: Annotated[
        bool,
        typer.Option("--until-caught-up", help="Apply the changes made until now, set sequences, and end."),
    ] = False,
    on_schema_change: Annotated[
        OnSchemaChange, typer.Option(metavar="RULE", help="When the source's tables change: follow or stop.")
    ] = OnSchemaChange.FOLLOW,
    schema_policy: Policy = None,
    on_bad_value: BadValueRule = Rule.FAIL,
    on_zero_date: ZeroDateRule = Rule.NULL,
    restart: Annotated[bool, typer.Option("--restart", help="Forget the progress, and copy anew.")] = False,
    reset: Annotated[
        bool,
        typer.Option("--reset", help="Forget the progress, drop the source's replication slot, and end."),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Reset or restart even if the slot cannot be dropped.")
    ] = False,
    file_format: options.Format = None,
    compression: options.Compressed = None,
    delimiter: options.Delimiter = None,
    quote: options.Quote = None,
    no_header: options.NoHeader = False,
    spreadsheet_safe: options.SpreadsheetSafe = False,
    folder: Folder = None,
) -> None:
    """Copy a database, then apply its changes until Ctrl-C. Run it again to go on from there.

    Passwords may come from HEADRACE_SOURCE_PASSWORD and HEADRACE_TARGET_PASSWORD, or a prompt.
    """
    from headrace_cli.copy.urls import both_ends
    from headrace_cli.sync import command
    from headrace_cli.sync.request import SyncRequest

    if reset and (restart or until_caught_up):
        raise typer.BadParameter(
            "it starts no sync, so it goes with neither --restart nor --until-caught-up.",
            param_hint="--reset",
        )
    if force and not (reset or restart):
        raise typer.BadParameter("it goes with --reset or --restart.", param_hint="--force")
    with attended():
        request = SyncRequest(
            *both_ends(source_url, target_url),
            tables=tuple(tables or ()),
            source_schema=source_schema,
            target_schema=target_schema,
            schema_policy=schema_policy,
            on_bad_value=on_bad_value,
            on_zero_date=on_zero_date,
            restart=restart,
            shape=shape,
            force=force,
            on_schema_change=on_schema_change,
            until_caught_up=until_caught_up,
            files=options.FileOptions(
                file_format, compression, delimiter, quote, no_header, spreadsheet_safe
            ),
        )
        sys.exit((command.reset if reset else command.sync)(request, folder))


@app.command()
@shaping.flags
def check(
    source_url: SourceUrl,
    target_url: TargetUrl,
    shape: shaping.Shape,
    cdc: Annotated[bool, typer.Option("--cdc", help="Check for a sync, and not for a copy.")] = False,
    tables: Tables = None,
    source_schema: SourceSchema = None,
    target_schema: TargetSchema = None,
    write_mode: Mode = None,
    schema_policy: Policy = None,
    on_bad_value: BadValueRule = Rule.FAIL,
    on_zero_date: ZeroDateRule = Rule.NULL,
    ddl: Annotated[bool, typer.Option(help="Show the target's DDL.")] = True,
    as_json: AsJson = False,
    folder: Folder = None,
) -> None:
    """Show what a copy or a sync would do, and every setting or grant that it lacks. Changes nothing.

    Passwords may come from HEADRACE_SOURCE_PASSWORD and HEADRACE_TARGET_PASSWORD, or a prompt.
    """
    from headrace_cli.check import command
    from headrace_cli.copy.request import CopyRequest
    from headrace_cli.copy.urls import both_ends
    from headrace_cli.sync.request import SyncRequest

    if cdc and write_mode:
        raise typer.BadParameter(
            "a sync always upserts, so it does not go with --cdc.", param_hint="--write-mode"
        )
    with attended():
        request = (SyncRequest if cdc else CopyRequest)(
            *both_ends(source_url, target_url),
            tables=tuple(tables or ()),
            source_schema=source_schema,
            target_schema=target_schema,
            write_mode=write_mode,
            schema_policy=schema_policy,
            on_bad_value=on_bad_value,
            on_zero_date=on_zero_date,
            shape=shape,
        )
        sys.exit(command.check(request, folder, ddl=ddl, as_json=as_json))


@app.command()
@shaping.flags
def verify(
    source_url: Annotated[
        str, typer.Argument(help="A database's URL, as for copy. Or, alone, a stream's name or ID.")
    ],
    shape: shaping.Shape,
    target_url: Annotated[str | None, typer.Argument(help="The URL of its copy.")] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rewrite the target's rows that differ, and delete extra ones.")
    ] = False,
    tables: Annotated[
        list[str] | None,
        typer.Option("--table", "-t", help="A table to compare; repeatable.", show_default="all"),
    ] = None,
    source_schema: SourceSchema = None,
    target_schema: Annotated[
        str | None, typer.Option(help="The PostgreSQL schema of the copy.", show_default="public")
    ] = None,
    on_bad_value: Annotated[
        Rule | None, typer.Option(metavar="RULE", help="As it was copied: fail, null or skip.")
    ] = None,
    on_zero_date: Annotated[
        Rule | None, typer.Option(metavar="RULE", help="As it was copied: fail, null or skip.")
    ] = None,
    as_json: AsJson = False,
    folder: Folder = None,
) -> None:
    """Compare every value of a copy with its source. Exits with 0 if equal, 1 if not, 2 if it cannot tell.

    It is safe beside a sync. Without rules of its own, it takes those of the stack's copy or sync.
    """
    from headrace_cli.copy.urls import both_ends
    from headrace_cli.verify import command
    from headrace_cli.verify.request import VerifyRequest

    if target_url is None:
        if "://" in source_url:
            raise typer.BadParameter("the source's URL needs the target's after it.")
        if tables or source_schema or target_schema or on_bad_value or on_zero_date or shape:
            raise typer.BadParameter("a stream has its own tables and rules. For others, give two URLs.")
    with command.undecided_if_it_fails():
        if target_url is None:
            sys.exit(command.verify_stream(source_url, folder, repair=repair, as_json=as_json))
        request = VerifyRequest(
            *both_ends(source_url, target_url),
            tables=tuple(tables or ()),
            source_schema=source_schema,
            target_schema=target_schema,
            on_bad_value=on_bad_value or Rule.FAIL,
            on_zero_date=on_zero_date or Rule.NULL,
            shape=shape,
            has_rules=bool(on_bad_value or on_zero_date or shape.keys() - {"include", "exclude"}),
        )
        sys.exit(command.verify(request, folder, repair=repair, as_json=as_json))


@app.command()
def sql(
    file: Annotated[Path, typer.Argument(help="A script of streaming SQL, or - for standard input.")],
    parallelism: Annotated[
        int, typer.Option("--parallelism", "-p", min=1, max=64, help="How many tasks share each step.")
    ] = 1,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Write to the sinks and show no rows.")
    ] = False,
    checkpoint_seconds: Annotated[
        int, typer.Option(min=1, max=86_400, help="How often the state is saved and the sinks commit.")
    ] = 30,
    folder: Folder = None,
) -> None:
    """Run a script until its sources end, or until Ctrl-C, and show its output as it comes."""
    with attended():
        from headrace_cli.sql import command

        sys.exit(command.run(file, folder, parallelism, checkpoint_seconds, quiet=quiet))


@app.command()
def demo(
    orders: Annotated[int, typer.Option(min=1, help="The size of the shop.")] = 50_000,
    keep: Annotated[
        bool, typer.Option("--keep", help="Then keep a stream and a live view running, until Ctrl-C.")
    ] = False,
) -> None:
    """Copy a generated shop from a real MySQL to a real PostgreSQL, follow its changes, and compare."""
    from headrace_cli.demo import command

    with attended():
        sys.exit(command.demo(orders, keep=keep))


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

    with attended(), suppress(KeyboardInterrupt):
        run_stack(StackFolder(folder or default_stack_folder()), port)


@app.command()
def watch(
    run_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A stream_… or job_… ID.", show_default="all")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Begin with the events that are kept.")] = False,
    no_follow: Annotated[
        bool, typer.Option("--no-follow", help="Show those that are kept, and end.")
    ] = False,
    as_json: AsJson = False,
    folder: Folder = None,
) -> None:
    """Show the states, progress and logs of streams and jobs as they come. It needs only NATS."""
    with attended(), suppress(KeyboardInterrupt):
        from headrace_cli.watch import command

        command.watch(run_id, folder, replay=replay, follow=not no_follow, as_json=as_json)


@app.command()
def serve(service: Annotated[str, typer.Argument(help=f"One of {', '.join(SERVICES)}.")]) -> None:
    """Run one service, set up by HEADRACE_* variables."""
    run_service(service)


@app.command()
def reencrypt(folder: Folder = None) -> None:
    """Put a running stack's stored secrets under its HEADRACE_ENCRYPTION_KEY, to retire the secondary key."""
    from headrace_cli import reencrypting

    with attended():
        reencrypting.reencrypt(folder)


app.add_typer(streams.app)
app.add_typer(changing.app, name="tables", no_args_is_help=True, rich_help_panel="Streams of a running stack")


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="headrace")
    except CommandError as error:
        message = f"Error: {error.problem}\n{error.remedy}".strip()
        print(printable(message), file=sys.stderr)
        sys.exit(error.exit_code)
