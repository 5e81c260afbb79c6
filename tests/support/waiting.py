"""Waiting for a condition. The timeouts only end a test that would hang."""

import asyncio
import inspect
import time


def wait_until(condition, timeout=60, interval=0.05):
    """Call `condition` until it returns something true, and return that."""
    began = time.monotonic()
    while not (result := condition()):
        _check(began + timeout, condition)
        # Asking takes CPU from what is waited for, so a long wait asks less often.
        time.sleep(max(interval, min((time.monotonic() - began) / 10, 0.5)))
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
