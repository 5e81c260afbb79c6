"""Small file systems that can really be filled."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

CANNOT_MOUNT = "A full disk needs the right to mount a tmpfs, as root has on Linux"


class Disk:
    """`with` gives it a folder, `path`. That is a file system of its own if `can_fill`."""

    def __init__(self, megabytes):
        self._size = megabytes << 20

    def __enter__(self):
        # Not below pytest's folder: under root, that is closed to MySQL's user.
        self._folder = tempfile.TemporaryDirectory(prefix="headrace-test-")
        self.path = Path(self._folder.name)
        self.path.chmod(0o711)
        self.can_fill = self._mount(f"size={self._size},mode=711")
        return self

    def _mount(self, options):
        command = ["mount", "-t", "tmpfs", "-o", options, "headrace-test", self.path]
        return subprocess.run(command, capture_output=True).returncode == 0

    def __exit__(self, *_):
        if self.can_fill:
            subprocess.run(["umount", "--lazy", self.path], check=True)
        self._folder.cleanup()

    @contextmanager
    def full(self):
        """Gives a function that takes whatever room has been freed since."""
        assert self.can_fill, CANNOT_MOUNT
        # The ballast is memory, so the less the better.
        self._mount(f"remount,size={shutil.disk_usage(self.path).used + (4 << 20)}")
        with ExitStack() as room_again, tempfile.TemporaryFile(dir=self.path) as ballast:
            room_again.callback(self._mount, f"remount,size={self._size}")

            def fill():
                while (room := os.statvfs(self.path)).f_bavail:
                    with suppress(OSError):  # Another has taken some meanwhile.
                        size = os.fstat(ballast.fileno()).st_size
                        os.posix_fallocate(ballast.fileno(), size, -(-room.f_bavail // 2) * room.f_frsize)

            fill()
            yield fill
