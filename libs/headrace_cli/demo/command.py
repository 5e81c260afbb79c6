"""The demo from start to end. Everything that it makes is removed again."""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import pymysql
from pymysql.cursors import Cursor

from headrace.messages.runs import Step
from headrace.messages.stats import Stats
from headrace_cli import terminal
from headrace_cli.client import Api
from headrace_cli.copy.stream import CopyStream
from headrace_cli.copy.urls import both_ends
from headrace_cli.demo import keeping, shop
from headrace_cli.errors import ExitCode
from headrace_cli.servers import MySQLServer, PostgresServer
from headrace_cli.stack.background import BackgroundStack, isolated_environment
from headrace_cli.stack.links import sign_in_link
from headrace_cli.sync.command import conclude
from headrace_cli.sync.progress import SyncDisplay
from headrace_cli.sync.request import SyncRequest
from headrace_cli.verify.command import prove

_ROUNDS = 15  # One for each look at the stream.
_SALES_PER_ROUND = 20


def demo(orders: int, *, keep: bool) -> ExitCode:
    """Copy a shop with that many orders, follow it while it trades, and compare every value."""
    say = terminal.console(sys.stderr).print
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="headrace-demo-")))
        # Under root, MySQL's user has to pass through. The folders inside stay private.
        folder.chmod(0o711)

        say("Starting MySQL")
        mysql = running.enter_context(MySQLServer(folder / "mysql", settings={"default-time-zone": "+00:00"}))
        source = pymysql.connect(
            host=mysql.host, port=mysql.port, user=mysql.user, password=mysql.password, autocommit=True
        )
        cursor = running.enter_context(source).cursor()
        cursor.execute("CREATE DATABASE shop")
        cursor.execute("USE shop")
        say(f"Filled it with a shop of {shop.fill(cursor, orders):,} rows")

        say("Starting PostgreSQL")
        postgres = running.enter_context(PostgresServer(folder / "postgres"))
        say("Starting Headrace: its store, NATS and five services")
        # The stream that --keep leaves running must not bar those that are set up in the console.
        env = isolated_environment() | {"HEADRACE_MAX_ACTIVE_STREAMS": "0"}
        address = running.enter_context(BackgroundStack(folder / "stack", env)).address

        request = SyncRequest(*both_ends(f"{mysql.url}/shop", postgres.url))
        with Api(address.api_url, address.api_key) as api:
            outcome = _sync(api, request, cursor)
            if keep:
                keeping.reopen(api, request)
                with suppress(KeyboardInterrupt):
                    say("\nThe shop is open again, with a stream and a live view following it.")
                    # This key opens only a throwaway stack, and there is no other way to learn it.
                    print(f"Open the console: {sign_in_link(address)}", flush=True)
                    say("Press Ctrl-C to stop, and to remove all that the demo has made.")
                    keeping.trade_for_ever(cursor)
        print("\nCopy your own: headrace copy mysql://USER@HOST/DATABASE postgresql://USER@HOST/DATABASE")
        print("Or keep it in step: headrace sync, with the same arguments")
        print("And prove it: headrace verify, likewise")
        return outcome


def _sync(api: Api, request: SyncRequest, cursor: Cursor) -> ExitCode:
    console = terminal.console(sys.stderr)
    console.print(f"Syncing {request.source} to {request.target}", soft_wrap=True)

    def updates() -> Iterator[Stats]:
        stream = CopyStream(api, request, console.print)
        stream.begin()
        rounds, random = 0, Random(0)
        for stats in stream.follow():
            yield stats
            if stats.phase is Step.FOLLOW and stats.bootstrap and stats.bootstrap.phase == "completed":
                if rounds == _ROUNDS:
                    break
                if not rounds:
                    console.print("The shop opens: orders are placed, paid and deleted in MySQL")
                shop.trade(cursor, random, _SALES_PER_ROUND)
                rounds += 1
        else:
            return
        console.print("The shop closes. Cutting over, as headrace sync --until-caught-up does")
        stream = CopyStream(api, replace(request, until_caught_up=True), lambda _: None)
        stream.begin()
        *_, last = stream.follow()
        yield last

    started = time.monotonic()
    stats = SyncDisplay(api, console, seconds_between_lines=1).show_all(updates())
    outcome = conclude(api, request, stats.but(resumed=False), time.monotonic() - started)
    return prove(api, stats.config_id, console) or outcome
