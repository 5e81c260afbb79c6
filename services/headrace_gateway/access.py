"""The way into every route: the API key first, and only then the body."""

from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader, HTTPBearer

from headrace.errors import Refused
from headrace.serving import has_key, offered_keys
from headrace.settings import Settings
from headrace_gateway import screening
from headrace_gateway.context import Gateway, context_of
from headrace_gateway.errors import Crowded, Unauthorized

MAX_EVENT_STREAMS = 200

_HEADER = APIKeyHeader(name="X-API-Key", auto_error=False)
_BEARER = HTTPBearer(auto_error=False)


def api_keys(settings: Settings) -> list[str]:
    if settings.api_key is None:
        raise Refused("HEADRACE_API_KEY is not set.", remedy="Set it to a long random text.")
    return settings.api_keys


def guarded_router(tag: str) -> APIRouter:
    """A router whose routes need the key."""
    # These only tell OpenAPI: FastAPI would read the whole body before it ran them.
    schemes = [Security(_HEADER), Security(_BEARER)]
    return APIRouter(tags=[tag], route_class=_GuardedRoute, dependencies=schemes)


class _GuardedRoute(APIRoute):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        if getattr(options.get("response_class"), "media_type", None) == "text/event-stream":
            options["dependencies"] = [*options["dependencies"], Depends(_count_event_stream)]
        super().__init__(*arguments, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            await _authenticate(request)
            body = self.body_field
            optional = body is not None and not body.field_info.is_required()
            return await handle(await screening.screened(request, takes_json=bool(body), optional=optional))

        return guarded


async def _count_event_stream(gateway: Gateway) -> AsyncIterator[None]:
    if gateway.event_streams >= MAX_EVENT_STREAMS:
        raise Crowded(
            f"This gateway has {MAX_EVENT_STREAMS} event streams open, which is its limit.",
            remedy="Close one, run more gateways, or subscribe to the stats subjects instead.",
        )
    gateway.event_streams += 1
    try:
        yield
    finally:
        gateway.event_streams -= 1


async def _authenticate(request: Request) -> None:
    keys = api_keys((await context_of(request)).settings)
    if not has_key(request.headers, keys):
        raise Unauthorized(
            "The API key is wrong." if offered_keys(request.headers) else "The API key is missing.",
            remedy="Send the gateway's HEADRACE_API_KEY in the X-API-Key header, or as a bearer token.",
        )
