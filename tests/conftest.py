"""Fixtures for every test. Each is described where it is defined."""

from headrace.turns import collect_seldom

pytest_plugins = [
    "tests.support.aws",
    "tests.support.browser",
    "tests.support.clusters",
    "tests.support.lakes",
    "tests.support.kafka.fixtures",
    "tests.support.kinesis",
    "tests.support.loads",
    "tests.support.pipelines",
    "tests.support.routine",
    "tests.support.servers",
    "tests.support.buckets",
    "tests.support.snowflake.fixtures",
    "tests.support.stacks",
    "tests.support.streams",
    "tests.support.subjects",
]


def pytest_collection_finish():
    collect_seldom()
