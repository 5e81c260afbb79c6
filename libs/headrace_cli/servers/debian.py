"""Unpacks Debian packages into a folder. Needs no root, and leaves the system's apt state alone."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from headrace_cli.errors import CommandError

# The system's hooks and extra indexes are of no use here, and some hooks need root.
_APT_SETTINGS = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::Languages "none";
Debug::NoLocking "true";
Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}";
Dir::Cache::Archives "{folder}/archives";
"""


def install(packages: Sequence[str], prefix: Path) -> None:
    """Unpack packages, with those of their dependencies that the system lacks."""
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise CommandError("we take it from Debian's or Ubuntu's packages, and this system has no apt.")
    with tempfile.TemporaryDirectory(dir=prefix) as name:
        folder = Path(name)
        # Under root, apt downloads as a user of its own.
        folder.chmod(0o755)
        for part in ("lists", "archives"):
            (folder / part / "partial").mkdir(parents=True)
        settings = folder / "apt.conf"
        settings.write_text(_APT_SETTINGS.format(folder=folder))
        apt = ("apt-get", "--config-file", str(settings), "--quiet", "--yes")
        _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
        for archive in folder.glob("archives/*.deb"):
            _run("dpkg-deb", "--extract", str(archive), str(prefix))


def _run(*command: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        raise CommandError(f"{command[0]} failed ({result.stderr.strip()}).")
