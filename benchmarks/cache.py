"""What benchmarks keep between runs, outside the repository: the peers and the generated data."""

import fcntl
import subprocess
import sys
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headrace_cli.errors import CommandError
from headrace_cli.files import cache_folder

FOLDER = cache_folder() / "benchmarks"


@contextmanager
def claimed(folder: Path = FOLDER) -> Iterator[None]:
    """Hold a folder, whose servers two benchmarks cannot share."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError("Another benchmark is running.", remedy="Wait for it to end.") from None
        yield


def peer_program(name: str, environment: str = "peers") -> Path:
    """Return a program of an environment, which is made on first use from the list of its name."""
    folder, wanted = FOLDER / environment, Path(__file__).with_name(f"{environment}.txt")
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing the peers into {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=True)
        pip = [str(folder / "bin/pip"), "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--requirement", wanted], check=True)
        installed.write_text(wanted.read_text())
    return folder / "bin" / name
