"""The benchmarks' command line: one command for each workload."""

import sys

import typer

from benchmarks.cdc import cdc
from benchmarks.chart import chart
from benchmarks.formats import formats
from benchmarks.idle import idle
from benchmarks.lag import lag
from benchmarks.load import load
from benchmarks.parquet import parquet
from benchmarks.scale import scale
from benchmarks.sql.command import sql
from benchmarks.tables import tables
from benchmarks.transaction import transaction
from benchmarks.verify import verify
from benchmarks.view import view
from headrace_cli.errors import CommandError
from headrace_cli.interruption import interrupt_on_signals

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.callback(help="Measure Headrace against its peers. Needs Linux and an otherwise idle machine.")(
    interrupt_on_signals
)
_COMMANDS = (load, tables, verify, parquet, cdc, lag, transaction, scale, sql, formats, view, idle, chart)
for command in _COMMANDS:
    app.command()(command)

if __name__ == "__main__":
    try:
        app(prog_name="./dev bench")
    except CommandError as error:
        sys.exit(f"Error: {error}")
