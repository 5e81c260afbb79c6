"""What a service answers on HEADRACE_MONITOR_PORT."""

from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from headrace.telemetry.exposition import exposed
from headrace.telemetry.metrics import Measure


def monitor(trouble: Callable[[], str | None], *measures: Measure) -> Router:
    async def health(_: Request) -> Response:
        if cause := trouble():
            return JSONResponse({"status": "critical", "cause": cause}, 503)
        return JSONResponse({"status": "passing"})

    async def metrics(_: Request) -> Response:
        return exposed([point for measure in measures for point in await measure()])

    return Router([Route("/health", health), Route("/metrics", metrics)], redirect_slashes=False)
