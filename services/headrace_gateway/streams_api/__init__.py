"""The Streams API: connections, stream configurations, and the streams that run them."""

from headrace_gateway.streams_api import (
    applying,
    browsing,
    changing,
    checking,
    configs,
    connections,
    constraints,
    history,
    logs,
    overview,
    streams,
    system,
    trends,
    verifying,
)

ROUTERS = (
    system.open_router,
    system.router,
    overview.router,
    connections.router,
    browsing.router,
    configs.router,
    changing.router,
    checking.router,
    applying.router,
    history.router,
    constraints.router,
    verifying.router,
    streams.router,
    trends.router,
    logs.router,
)
