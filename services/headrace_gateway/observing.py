"""The gateway's part in telemetry: traces begin here, and /metrics serves those who have only this port."""

from http import HTTPMethod

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headrace.telemetry import tracing
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway

router = guarded_router("System")

_LOOKING = ("GET", "HEAD", "OPTIONS")


@router.get("/metrics", include_in_schema=False)
async def metrics(gateway: Gateway) -> Response:
    from headrace.store import measuring
    from headrace.telemetry.exposition import exposed

    async with gateway.store.transaction() as tx:
        points = await measuring.measure(tx, gateway.settings)
    return exposed(points)


def traced(app: ASGIApp, base: str) -> ASGIApp:
    """A span has the route, never the path, the query or the body: users put secrets anywhere."""

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
        caller = tracing.Context.parse(Headers(scope=scope).get("traceparent"))
        # Clients poll. A look gets a span only within a trace of theirs.
        context = (
            tracing.admit(caller) if caller or method not in _LOOKING else tracing.Context.new(sampled=False)
        )

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                span.attributes["http.response.status_code"] = status = message["status"]
                span.error = f"The answer was {status}." if status >= 500 else None
            await send(message)

        with tracing.within(context), tracing.span(method, "server") as span:
            span.attributes["http.request.method"] = method
            try:
                await app(scope, receive, answer)
            finally:
                if route := getattr(scope.get("route"), "path", None):
                    prefix = base if scope["path"].startswith(base) else ""
                    span.attributes["http.route"] = route = prefix + route.removeprefix(base)
                    span.name = f"{method} {route}"

    return handle
