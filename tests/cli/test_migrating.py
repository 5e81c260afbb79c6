"""Runs the commands of docs/migrating.md as they stand there."""

import re
import shlex
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from random import Random

import pytest

from headrace_cli.demo import shop
from headrace_cli.services import HEADRACE_COMMAND
from headrace_cli.stack.background import isolated_environment
from tests.support.commands import finish, read_until
from tests.support.oracle import assert_same_values, table_names

GUIDE = Path(__file__).parents[2] / "docs" / "migrating.md"


@contextmanager
def trading(source):
    closed = threading.Event()

    def trade():
        random = Random(1)
        with closing(source.connect()) as connection, connection.cursor() as cursor:
            while not closed.wait(0.05):
                shop.trade(cursor, random, 5)

    with ThreadPoolExecutor(1) as pool:
        trader = pool.submit(trade)
        try:
            yield
        finally:
            closed.set()
        trader.result()


@pytest.mark.exhaustive
def test_the_guide_moves_a_shop_that_is_open(stack, new_database):
    source, target = new_database("mysql"), new_database("postgres")
    with source.connection.cursor() as cursor:
        shop.fill(cursor, 200)
    check, follow, verify, cut_over, clean_up = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    ends = {"SOURCE": source.url, "TARGET": target.url}
    env = isolated_environment() | ends | {"HEADRACE_URL": stack.api_url, "HEADRACE_API_KEY": stack.api_key}

    with ExitStack() as cleanup:

        def start(commands):
            script = re.sub(r"\bheadrace\b", lambda _: shlex.join(HEADRACE_COMMAND), commands)
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = subprocess.Popen(["sh", "-ec", script], env=env, text=True, **pipes)
            cleanup.callback(process.terminate)
            return process

        unready = finish(start(check))
        assert unready.returncode == 1
        assert "GRANT REPLICATION SLAVE" in unready.stdout
        source.let_replicate()

        with trading(source):
            assert finish(start(check)).returncode == 0
            assert table_names(target) == []
            syncing = start("exec " + follow.removesuffix(" &\n"))
            read_until(syncing, "Following changes")
            assert finish(start(verify)).returncode == 0

        assert finish(start(cut_over)).returncode == 0
        assert finish(syncing).returncode == 0
        assert finish(start(clean_up)).returncode == 0

    assert_same_values(source, target)
    assert target.value("SELECT to_regclass('_headrace_progress')") is None
    order = "INSERT INTO orders (customer_id, placed) VALUES (1, now()) RETURNING id"
    assert target.value(order) > source.value("SELECT max(id) FROM orders") > 200
