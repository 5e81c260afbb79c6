"""The Streams API: connections, stream configurations, and the streams that run them."""

from headrace_gateway.streams_api import (
    browsing,
    configs,
    connections,
    constraints,
    history,
    logs,
    streams,
    system,
)

ROUTERS = (
    system.open_router,
    system.router,
    connections.router,
    browsing.router,
    configs.router,
    history.router,
    constraints.router,
    streams.router,
    logs.router,
)
