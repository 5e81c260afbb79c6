"""The gateway service."""

import asyncio

from headrace.service import Service, run_service
from headrace.serving import listen_as_set, serving
from headrace.store import encryption
from headrace_gateway.access import api_keys
from headrace_gateway.app import BASE, create_app
from headrace_gateway.context import Context
from headrace_gateway.observing import traced


async def serve(service: Service) -> None:
    # Without either key no request could succeed, so say so now.
    api_keys(service.settings)
    encryption.current_key(service.settings)

    context = Context(service)
    listener = listen_as_set(service.settings.host, service.settings.port, "HEADRACE_PORT")
    async with serving(traced(create_app(context), BASE), listener) as http:
        try:
            # The API works from the store alone, so it does not wait for NATS.
            await asyncio.gather(asyncio.shield(http), context.connect(), service.announce())
        finally:
            context.close()


def main() -> None:
    run_service("gateway", serve)
