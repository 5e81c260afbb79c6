"""The gateway service."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from headrace.errors import Refused
from headrace.service import Service, run_service
from headrace.settings import Settings
from headrace.store import connections
from headrace_gateway.access import api_key
from headrace_gateway.app import create_app
from headrace_gateway.context import Context

_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to `run_service`."""
        yield


async def serve(service: Service) -> None:
    # Without either key no request could succeed, so say so now.
    api_key(service.settings)
    connections.cipher(service.settings)

    context = Context(service)
    config = uvicorn.Config(
        create_app(context),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(config)
    http = asyncio.create_task(server.serve([_listen(service.settings)]))
    try:
        # The API works from the store alone, so it does not wait for NATS.
        await asyncio.gather(asyncio.shield(http), context.connect(), service.announce())
    finally:
        context.close()
        server.should_exit = True
        await http


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise Refused(
            f"It cannot listen on {settings.host}, port {settings.port}: {error.strerror}.",
            remedy="Free the port, or change HEADRACE_HOST or HEADRACE_PORT.",
        ) from error


def main() -> None:
    run_service("gateway", serve)
