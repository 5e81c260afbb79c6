"""The pairs of engines that tests run over, and the server settings that change a route."""

from contextlib import contextmanager

import pytest

from tests.support import ENGINES

MYSQLS = ("mysql", "mariadb")
POSTGRES = ("postgres",)


def routes(sources=ENGINES, targets=ENGINES):
    """Run a test with `source` and `target` as empty databases of each pair of engines."""
    pairs = [(source, target) for source in sources for target in targets]
    return pytest.mark.parametrize(("source", "target"), pairs, indirect=True)


def write_paths(sources=ENGINES, targets=ENGINES):
    """The same, and into MySQL and MariaDB both with LOAD DATA and with INSERT."""
    pairs = [
        (source, target + way)
        for source in sources
        for target in targets
        for way in (("+infile", "+insert") if target in MYSQLS else ("",))
    ]
    return pytest.mark.parametrize(("source", "target"), pairs, indirect=True)


@contextmanager
def server_setting(database, name, value):
    """Change a global variable of a shared MySQL server for a while. It applies to new connections."""
    before = database.admin.value(f"SELECT @@global.{name}")
    database.admin.execute(f"SET GLOBAL {name} = %s", [value])
    try:
        yield
    finally:
        database.admin.execute(f"SET GLOBAL {name} = %s", [before])
