"""Finds a server's programs on PATH or in the cache, and installs them when they are in neither."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from headrace_cli.errors import CommandError
from headrace_cli.files import cache_folder
from headrace_cli.servers import account


@dataclass(frozen=True)
class Programs:
    """One installation of a server: a folder with `bin` or `sbin` in it."""

    prefix: Path
    libraries: tuple[Path, ...] = ()
    """Where its shared libraries are, if it cannot find them itself."""

    def path(self, name: str) -> Path:
        """Return the path of one program."""
        in_sbin = self.prefix / "sbin" / name
        return in_sbin if in_sbin.exists() else self.prefix / "bin" / name

    @property
    def env(self) -> dict[str, str]:
        """The programs' environment: bare, so that neither our secrets nor `PG*` settings reach them."""
        env = {"PATH": os.defpath, "LC_ALL": "C"}
        if self.libraries:
            env["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, self.libraries))
        return env


@dataclass(frozen=True)
class Package:
    """A server that we know how to get."""

    name: str
    """Also the name of its folder in the cache."""
    programs: tuple[str, ...]
    """The server first, then the tools that must lie beside it."""
    version_pattern: str
    """What `--version` must print for a server on PATH to be used."""
    install: Callable[[Path], None]
    system_package: str
    """Its name in most package managers, for when we cannot install it."""


def find_or_install(package: Package) -> Programs:
    """Return a package's programs. Several processes may ask at once."""
    return _on_path(package) or _in_cache(package)


def _on_path(package: Package) -> Programs | None:
    found = shutil.which(package.programs[0])
    if not found:
        return None
    programs = Programs(Path(found).resolve().parent.parent)
    if not all(programs.path(name).exists() for name in package.programs):
        return None
    try:
        # As the servers' user, so that a program in root's home is passed over.
        version = subprocess.run(
            [programs.path(package.programs[0]), "--version"],
            capture_output=True,
            text=True,
            **account.process_options(),
        )
    except OSError:
        return None
    return programs if re.search(package.version_pattern, version.stdout) else None


def _in_cache(package: Package) -> Programs:
    prefix = cache_folder() / "servers" / package.name
    complete = prefix / ".complete"
    if not complete.exists():
        with _installing(prefix):
            if not complete.exists():
                _install(package, prefix)
                complete.touch()
    if not account.can_reach(prefix):
        raise CommandError(
            f"Under root, servers run as {account.UNPRIVILEGED_USER!r}, who cannot reach {prefix}.",
            remedy="Set HEADRACE_CACHE_DIR to a folder that every user may enter.",
        )
    # Debian's packages unpack into `usr`, and expect their libraries in the system's folders.
    if (prefix / "usr").is_dir():
        return Programs(prefix / "usr", (*prefix.glob("usr/lib/*-linux-*"), *prefix.glob("lib/*-linux-*")))
    return Programs(prefix)


@contextmanager
def _installing(prefix: Path) -> Iterator[None]:
    # The servers' user has to read what root installs.
    umask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise CommandError(
            f"Cannot install into {prefix}: {error.strerror}.",
            remedy="Set HEADRACE_CACHE_DIR to a folder that you can write to.",
        ) from error
    finally:
        os.umask(umask)


def _install(package: Package, prefix: Path) -> None:
    print(f"Installing {package.name} into {prefix} (first use only)", file=sys.stderr, flush=True)
    # Programs have their prefix written into them, so they cannot be installed aside and moved.
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.mkdir()
    try:
        package.install(prefix)
    except CommandError as error:
        raise CommandError(
            f"Cannot install {package.name}: {error}",
            remedy=f"Try again, or install it yourself ({_install_command(package.system_package)}) "
            f"and put `{package.programs[0]}` on PATH.",
        ) from error


def _install_command(name: str) -> str:
    commands = {
        "brew": "brew install",
        "apt-get": "sudo apt-get install",
        "dnf": "sudo dnf install",
        "zypper": "sudo zypper install",
        "pacman": "sudo pacman -S",
        "apk": "sudo apk add",
    }
    known = (f"`{command} {name}`" for manager, command in commands.items() if shutil.which(manager))
    return next(known, f"your system's {name} package")
