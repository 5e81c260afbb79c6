"""The user that servers run as: ourselves, or `nobody` under root, which the databases refuse."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

from headrace_cli.errors import CommandError

UNPRIVILEGED_USER = "nobody"


def _other_user() -> pwd.struct_passwd | None:
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam(UNPRIVILEGED_USER)
    except KeyError:
        raise CommandError(
            f"Database servers do not run as root, and this system has no user {UNPRIVILEGED_USER!r}.",
            remedy="Create that user, or run Headrace as an ordinary one.",
        ) from None


def process_options() -> dict[str, Any]:
    """Return the `subprocess` arguments that run a program as the servers' user."""
    user = _other_user()
    identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if user else {}
    # Our own working folder may be closed to that user.
    return {"cwd": "/", **identity}


def hand_over(path: Path) -> None:
    """Make a file or folder that we created the servers' user's own."""
    if user := _other_user():
        os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)


def can_reach(path: Path) -> bool:
    """Tell whether the servers' user may pass every folder on the way to a path."""
    if not _other_user():
        return True
    return subprocess.run(["test", "-e", path], env={"PATH": os.defpath}, **process_options()).returncode == 0
