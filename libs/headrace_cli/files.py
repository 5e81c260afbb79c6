"""Where the command keeps things, and how it writes the secret ones."""

import os
import secrets
import sys
import tempfile
from pathlib import Path

from headrace_cli.errors import CommandError, ExitCode


def cache_folder() -> Path:
    """Return the folder of installed servers."""
    if chosen := os.environ.get("HEADRACE_CACHE_DIR"):
        return Path(chosen).absolute()
    # The servers' unprivileged user cannot enter root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/headrace")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "headrace"


def default_stack_folder() -> Path:
    """Return the stack's folder for a command without `--dir`."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "headrace"


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step with one that only its owner can read."""
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def lasting_secret(path: Path) -> str:
    """Return the secret in a file, generating it on first use."""
    if not path.exists():
        write_private(path, secrets.token_hex(24))
    return path.read_text().strip()


def read_text(file: Path) -> str:
    """Read a file that the user names, or standard input for `-`."""
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
            return stream.read().decode("utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        problem, remedy = f"{file} cannot be read: {error.strerror}.", "Name a file, or - for stdin."
    except UnicodeDecodeError as error:
        problem, remedy = f"Byte {error.start} of {file} is not UTF-8.", "Save the file as UTF-8."
    raise CommandError(problem, remedy=remedy, exit_code=ExitCode.USAGE)
