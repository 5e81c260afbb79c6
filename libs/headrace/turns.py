"""How our processes share the cores with the databases."""

import asyncio
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")

_THREAD_BYTES = 512 << 10


def wait_for_turns() -> None:
    """Have this process, and those that it starts, interrupt no other when data arrives for them.

    Their share of the CPU stays the same. On busy cores, rows then move in fewer and larger steps.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def collect_seldom() -> None:
    """Call it after the imports. With thousands of tables, full collections would take a third of a step."""
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 100)


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes a great many objects and no cycles. Looking for those would take as long again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


async def aside(size: int, work: Callable[..., T], *arguments: object) -> T:
    """Do a codec's work on `size` bytes in a thread, unless the way there costs more."""
    return await asyncio.to_thread(work, *arguments) if size > _THREAD_BYTES else work(*arguments)
