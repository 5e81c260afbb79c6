"""The demo from start to end. Everything that it makes is removed again."""

import asyncio
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pymysql

from headrace_cli import terminal
from headrace_cli.client import Api
from headrace_cli.copy.command import copy_through
from headrace_cli.copy.request import CopyRequest
from headrace_cli.copy.urls import DatabaseUrl
from headrace_cli.demo import shop
from headrace_cli.demo.compare import compare
from headrace_cli.errors import ExitCode
from headrace_cli.servers import MySQLServer, PostgresServer
from headrace_cli.stack.background import BackgroundStack, isolated_environment


def demo(orders: int) -> ExitCode:
    """Copy a shop with that many orders, and compare every value."""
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
        address = running.enter_context(BackgroundStack(folder / "stack", isolated_environment())).address

        request = CopyRequest(
            DatabaseUrl.parse(f"{mysql.url}/shop", "source"), DatabaseUrl.parse(postgres.url, "target")
        )
        with Api(address.api_url, address.api_key) as api:
            outcome = copy_through(api, request)
        values = asyncio.run(compare(cursor, postgres.url))
        print(f"Read both databases back: all {values:,} values are equal.")
        print("\nCopy your own: headrace copy mysql://USER@HOST/DATABASE postgresql://USER@HOST/DATABASE")
        return outcome
