"""The HTTP application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from headrace_gateway import errors, streams_api
from headrace_gateway.context import Context

BASE = "/api/v1"


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="Headrace",
        version=version("headrace"),
        openapi_url=f"{BASE}/openapi.json",
        # FastAPI's own pages load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    errors.install(app)
    for router in streams_api.ROUTERS:
        app.include_router(router, prefix=BASE, responses=errors.DOCUMENTED)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi_where_tools_look() -> JSONResponse:
        return JSONResponse(app.openapi())

    return app
