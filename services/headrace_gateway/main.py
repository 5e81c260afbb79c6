"""The gateway service."""

import asyncio
import socket

from headrace.errors import Refused
from headrace.service import Service, run_service
from headrace.serving import listen, serving
from headrace.settings import Settings
from headrace.store import encryption
from headrace_gateway.access import api_keys
from headrace_gateway.app import create_app
from headrace_gateway.context import Context


async def serve(service: Service) -> None:
    # Without either key no request could succeed, so say so now.
    api_keys(service.settings)
    encryption.current_key(service.settings)

    context = Context(service)
    async with serving(create_app(context), _listen(service.settings)) as http:
        try:
            # The API works from the store alone, so it does not wait for NATS.
            await asyncio.gather(asyncio.shield(http), context.connect(), service.announce())
        finally:
            context.close()


def _listen(settings: Settings) -> socket.socket:
    try:
        return listen(settings.host, settings.port)
    except OSError as error:
        raise Refused(
            f"It cannot listen on {settings.host}, port {settings.port}: {error.strerror}.",
            remedy="Free the port, or change HEADRACE_HOST or HEADRACE_PORT.",
        ) from error


def main() -> None:
    run_service("gateway", serve)
