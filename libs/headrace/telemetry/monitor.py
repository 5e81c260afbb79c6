"""What a service answers on HEADRACE_MONITOR_PORT."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from headrace.telemetry.exposition import exposed
from headrace.telemetry.metrics import Point


def monitor(trouble: Callable[[], str | None], measure: Callable[[], Awaitable[list[Point]]]) -> Router:
    async def health(_: Request) -> Response:
        if cause := trouble():
            return JSONResponse({"status": "critical", "cause": cause}, 503)
        return JSONResponse({"status": "passing"})

    async def metrics(_: Request) -> Response:
        return exposed(await measure())

    return Router([Route("/health", health), Route("/metrics", metrics)], redirect_slashes=False)
