"""Changing keys by the commands in docs/operating.md. test_nomad.py does so under a running stream."""

from contextlib import closing

import pytest

from tests.support.commands import headrace
from tests.support.pipelines import Pipelines
from tests.support.receivers import TOKEN, Receiver
from tests.support.waiting import wait_until

pytestmark = pytest.mark.exhaustive


def test_a_secret_in_sql_outlives_the_key_that_it_was_stored_under(new_stack):
    def restarted(**env):
        pipelines.stack.stop()
        pipelines.stack = new_stack(pipelines.stack.dir, **env)
        return pipelines.stack

    def status_with(key):
        return pipelines.stack.http.get("/connections", headers={"X-API-Key": key}).status_code

    with closing(Receiver()) as receiver:
        pipelines = Pipelines(new_stack(HEADRACE_ENCRYPTION_KEY="old", HEADRACE_API_KEY="first"))
        pipeline = pipelines.create(f"""
            CREATE TABLE numbers WITH (connector = 'impulse', event_rate = 10);
            CREATE TABLE hook (counter BIGINT UNSIGNED) WITH (
              connector = 'webhook', endpoint = '{receiver.url}', headers = 'Authorization: {TOKEN}');
            INSERT INTO hook SELECT counter FROM numbers""")
        pipeline.running().stop()

        stack = restarted(HEADRACE_ENCRYPTION_KEY="new", HEADRACE_API_KEY="first")
        too_soon = headrace("reencrypt", "--dir", stack.dir)
        assert too_soon.returncode == 1
        assert "Neither key opens the secrets of pipeline 'test'" in too_soon.stderr

        stack = restarted(
            HEADRACE_ENCRYPTION_KEY="new",
            HEADRACE_SECONDARY_ENCRYPTION_KEY="old",
            HEADRACE_API_KEY="second",
            HEADRACE_SECONDARY_API_KEY="first",
        )
        assert list(map(status_with, ["first", "second", "third"])) == [200, 200, 401]
        done = headrace("reencrypt", "--dir", stack.dir)
        assert (done.returncode, done.stdout) == (0, "Re-encrypted: 1. Already under the key: 0.\n")

        restarted(HEADRACE_ENCRYPTION_KEY="new", HEADRACE_API_KEY="second")
        assert list(map(status_with, ["first", "second"])) == [401, 200]
        receiver.bodies.clear()
        pipeline.restart()
        wait_until(lambda: receiver.bodies)
