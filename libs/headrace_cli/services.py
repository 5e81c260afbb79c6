"""The five services, and how to run one."""

import gc
import sys
from importlib import import_module

from headrace_cli.errors import CommandError, ExitCode

SERVICES = ("gateway", "scheduler", "reader", "writer", "stats")

# -P keeps the working folder's files from shadowing our modules.
HEADRACE_COMMAND = (sys.executable, "-P", "-m", "headrace_cli")


def run_service(name: str) -> None:
    """Run a service in this process until it is told to end."""
    name = "gateway" if name == "api-gateway" else name
    if name not in SERVICES:
        raise CommandError(
            f"There is no service {name!r}.",
            remedy=f"Choose one of {', '.join(SERVICES)}.",
            exit_code=ExitCode.USAGE,
        )
    from headrace.turns import collect_seldom

    # Imports leave next to no garbage, and looking for it takes a quarter of a service's start.
    gc.disable()
    service = import_module(f"headrace_{name}.main")
    collect_seldom()
    gc.enable()
    service.main()
