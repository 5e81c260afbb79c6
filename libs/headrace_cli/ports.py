"""Loopback ports for the servers that we start."""

import random
import socket

LOOPBACK = "127.0.0.1"

# Below the ports that systems give to outgoing connections, one of which could
# otherwise take a server's port while that server restarts.
_CANDIDATES = range(10_000, 32_000)


def is_free(port: int) -> bool:
    """Tell whether a server could listen on a loopback port."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    """Return a loopback port that nothing listens on."""
    return next(filter(is_free, random.SystemRandom().sample(_CANDIDATES, 1000)))
