import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from headrace_cli.demo import shop
from headrace_cli.demo.compare import compare
from headrace_cli.errors import CommandError
from headrace_cli.stack.background import isolated_environment
from tests.support.commands import headrace

ROOT = Path(__file__).parents[2]


@pytest.mark.timeout(900)
def test_the_demo_runs_from_an_installed_wheel_away_from_the_checkout(tmp_path):
    sources, environment = tmp_path / "sources", tmp_path / "environment"
    for folder in ("libs", "services"):
        built = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
        shutil.copytree(ROOT / folder, sources / folder, ignore=built)
    for file in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, sources)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, sources], check=True)
    shutil.rmtree(sources)
    venv.create(environment, symlinks=True)
    # Only the wheel's declared dependencies are installed, so a missing one shows.
    install = ["install", "--constraint", ROOT / "requirements.txt", *tmp_path.glob("*.whl")]
    subprocess.run([*pip, "--python", environment / "bin/python", *install], check=True)

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o711)
        result = subprocess.run(
            [environment / "bin/headrace", "demo", "--orders", "2000"],
            cwd=tmp_path,
            env=isolated_environment() | {"TMPDIR": scratch},
            capture_output=True,
            text=True,
        )
        left_behind = list(Path(scratch).glob("headrace-*"))

    assert result.returncode == 0, result.stderr
    assert "Copied 8,901 rows" in result.stdout
    assert "all 45,807 values are equal" in result.stdout
    assert not left_behind


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("UPDATE orders SET placed = placed + '1 microsecond' WHERE id = 7", "orders.placed of id 7"),
        ("DELETE FROM order_lines WHERE id = 30", "order_lines has other rows"),
    ],
)
async def test_the_demos_comparison_notices_a_damaged_copy(stack, new_database, damage, finding):
    source, target = new_database("mysql"), new_database("postgres")
    cursor = source.connection.cursor()
    shop.fill(cursor, orders=10)
    assert headrace("copy", source.url, target.url, "--dir", stack.dir).returncode == 0
    assert await compare(cursor, target.url) > 0

    target.execute(damage)

    with pytest.raises(CommandError, match=finding):
        await compare(cursor, target.url)
