"""Small file systems that can really be filled."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

CANNOT_MOUNT = "A full disk needs the right to mount a tmpfs, as root has on Linux"


class Disk:
    """`with` gives it a folder, `path`. That is a file system of its own if `can_fill`."""

    def __init__(self, megabytes):
        self._options = f"size={megabytes}m,mode=711"

    def __enter__(self):
        # Not below pytest's folder: under root, that is closed to MySQL's user.
        self._folder = tempfile.TemporaryDirectory(prefix="headrace-test-")
        self.path = Path(self._folder.name)
        self.path.chmod(0o711)
        mount = ["mount", "-t", "tmpfs", "-o", self._options, "headrace-test", self.path]
        self.can_fill = subprocess.run(mount, capture_output=True).returncode == 0
        return self

    def __exit__(self, *_):
        if self.can_fill:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        self._folder.cleanup()

    @contextmanager
    def full(self):
        """Gives a function that takes whatever room has been freed since."""
        assert self.can_fill, CANNOT_MOUNT
        with tempfile.TemporaryFile(dir=self.path) as ballast:

            def fill():
                while (room := os.statvfs(self.path)).f_bavail:
                    with suppress(OSError):  # Another has taken some meanwhile.
                        size = os.fstat(ballast.fileno()).st_size
                        os.posix_fallocate(ballast.fileno(), size, -(-room.f_bavail // 2) * room.f_frsize)

            fill()
            yield fill
