"""The programs that read our deployment files, from conda-forge."""

from functools import partial
from pathlib import Path

from headrace_cli.servers import conda
from headrace_cli.servers.programs import Package, find_or_install

ROOT = Path(__file__).parents[2]


def program(name, version):
    package = Package(
        name=f"{name}-{version}",
        programs=(name,),
        version_pattern=rf"\bv?{version}\.\d",
        install=partial(conda.install, [f"{name} {version}.*"]),
        system_package=name,
    )
    return find_or_install(package).path(name)
