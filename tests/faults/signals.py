"""Kills and freezes processes, each time while something waits for them."""

import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.waiting import wait_until

_PATIENCE_SECONDS = 3


@contextmanager
def frozen(processes):
    try:
        _send(processes, psutil.Process.suspend)
        yield
    finally:
        _send(processes, psutil.Process.resume)


def freeze(processes, seconds):
    """Returns how many bytes were sent to them meanwhile."""
    with frozen(processes):
        time.sleep(seconds)
        return _unread(processes)


def kill(processes):
    """Returns how many bytes they had been sent and had not read. They stand still until there are some."""
    with frozen(processes):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (unread := _unread(processes)) and time.monotonic() < deadline:
            time.sleep(0.05)
        _send(processes, psutil.Process.kill)
    return unread


def kill_parts(stack, *parts):
    """The same for parts of a stack. Returns once it has started them again."""
    pids = stack.pids
    unread = kill([psutil.Process(pids[part]) for part in parts])
    wait_until(lambda: all(stack.pids[part] != pids[part] for part in parts))
    return unread


def links(process):
    """Its TCP connections."""
    with suppress(psutil.NoSuchProcess):
        return [link for link in process.net_connections("tcp") if link.status == psutil.CONN_ESTABLISHED]
    return []


def _send(processes, signal):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            signal(process)


def _unread(processes):
    ends = {(link.laddr.port, link.raddr.port) for process in processes for link in links(process)}
    total = 0
    for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
        _, near, far, _, queues, *_ = line.split()
        near, far, received = (int(field.partition(":")[2], 16) for field in (near, far, queues))
        total += received * ((near, far) in ends)
    return total
