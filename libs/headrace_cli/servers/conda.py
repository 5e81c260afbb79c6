"""Installs packages from conda-forge."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from headrace_cli.errors import CommandError
from headrace_cli.files import cache_folder


def install(specs: Sequence[str], prefix: Path) -> None:
    """Install packages and their dependencies into a folder."""
    # On a thread, because the caller's may have an event loop running.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, _install(specs, prefix)).result()
        except Exception as error:  # py-rattler's errors share no base class.
            raise CommandError(f"conda-forge did not provide {', '.join(specs)} ({error}).") from error


async def _install(specs: Sequence[str], prefix: Path) -> None:
    import rattler

    cache = cache_folder() / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)
