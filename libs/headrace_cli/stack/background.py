"""A `headrace up` that runs beside a command for as long as that needs it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from headrace_cli.child import Child
from headrace_cli.interruption import uninterrupted
from headrace_cli.ports import LOOPBACK
from headrace_cli.services import HEADRACE_COMMAND
from headrace_cli.stack.folder import Address, StackFolder

# The first start may have to download the servers.
_START_SECONDS = 900


def isolated_environment() -> dict[str, str]:
    """Return our environment without the settings that could tie a throwaway stack to a real one."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HEADRACE_") or name == "HEADRACE_CACHE_DIR"
    }


class BackgroundStack:
    """`with` runs a stack on a free loopback port, with its output in `stack.log`."""

    def __init__(self, path: Path, env: Mapping[str, str]) -> None:
        self.folder = StackFolder(path)
        self.log = self.folder.path / "stack.log"
        self.child = Child(
            "The stack",
            [*HEADRACE_COMMAND, "up", "--dir", self.folder.path, "--port", "0"],
            env={**env, "HEADRACE_HOST": LOOPBACK},
            log=self.log,
        )

    @property
    def address(self) -> Address:
        """What `stack.json` says now."""
        address = self.folder.address()
        if not address:
            raise self.child.failure("is not running")
        return address

    def __enter__(self) -> Self:
        self.folder.create()
        if not self.folder.in_use():
            self.folder.address_file.unlink(missing_ok=True)
            self.log.write_bytes(b"")
        self.child.start()
        try:
            self.child.wait_until(lambda: self.folder.address() is not None, _START_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted():
            self.child.stop(patience=60)
