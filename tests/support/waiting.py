"""Waiting for a condition. The timeouts only end a test that would hang."""

import asyncio
import inspect
import time


def wait_until(condition, timeout=60, interval=0.05):
    """Call `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        _check(deadline, condition)
        time.sleep(interval)
    return result


async def wait_until_async(condition, seconds=60, interval=0.05):
    """The same without blocking the event loop; `condition` may be a coroutine function."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        _check(deadline, condition)
        await asyncio.sleep(interval)


def _check(deadline, condition):
    if time.monotonic() > deadline:
        source = inspect.getsource(condition).strip() if inspect.isfunction(condition) else condition
        raise AssertionError(f"This never became true: {source}")
