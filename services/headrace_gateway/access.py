"""The way into every route: the API key first, and only then the body."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader, HTTPBearer

from headrace.errors import Refused
from headrace.serving import has_key, offered_keys
from headrace.settings import Settings
from headrace_gateway import screening
from headrace_gateway.context import context_of
from headrace_gateway.errors import Unauthorized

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
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            await _authenticate(request)
            body = self.body_field
            optional = body is not None and not body.field_info.is_required()
            return await handle(await screening.screened(request, takes_json=bool(body), optional=optional))

        return guarded


async def _authenticate(request: Request) -> None:
    keys = api_keys((await context_of(request)).settings)
    if not has_key(request.headers, keys):
        raise Unauthorized(
            "The API key is wrong." if offered_keys(request.headers) else "The API key is missing.",
            remedy="Send the gateway's HEADRACE_API_KEY in the X-API-Key header, or as a bearer token.",
        )
