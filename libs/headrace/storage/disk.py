"""What the operating system refuses, in our words."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from headrace.errors import NoRoom, Refused

_FULL = (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def explained(verb: str, path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _FULL:
            raise NoRoom(f"Cannot {verb} {path}: the disk is full ({error.strerror}).") from error
        raise Refused(
            f"Cannot {verb} {path}: {error.strerror or error}.",
            remedy="Check the path, and what the services' user may do there.",
        ) from error


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
