import subprocess
import tempfile
from pathlib import Path

import pytest

from headrace_cli.demo import shop
from headrace_cli.demo.compare import compare
from headrace_cli.errors import CommandError
from headrace_cli.stack.background import isolated_environment
from tests.support.commands import headrace
from tests.support.wheels import install_wheel


@pytest.mark.timeout(900)
@pytest.mark.parametrize("afresh", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_the_demo_runs_from_an_installed_wheel_away_from_the_checkout(tmp_path, afresh):
    command = install_wheel(tmp_path, afresh=afresh)

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o711)
        result = subprocess.run(
            [command, "demo", "--orders", "2000"],
            cwd=tmp_path,
            env=isolated_environment() | {"TMPDIR": scratch},
            capture_output=True,
            text=True,
        )
        left_behind = list(Path(scratch).glob("headrace-*"))

    assert result.returncode == 0, result.stderr
    assert "Copied 8,901 rows and applied 1,432 changes" in result.stdout
    assert "all 50,647 values are equal" in result.stdout
    assert not left_behind


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("UPDATE orders SET placed = placed + '1 microsecond' WHERE id = 7", "orders.placed of id 7"),
        ("DELETE FROM order_lines WHERE id = 30", "order_lines has other rows"),
    ],
)
@pytest.mark.exhaustive
async def test_the_demos_comparison_notices_a_damaged_copy(stack, new_database, damage, finding):
    source, target = new_database("mysql"), new_database("postgres")
    cursor = source.connection.cursor()
    shop.fill(cursor, orders=10)
    assert headrace("copy", source.url, target.url, "--dir", stack.dir).returncode == 0
    assert await compare(cursor, target.url) > 0

    target.execute(damage)

    with pytest.raises(CommandError, match=finding):
        await compare(cursor, target.url)
