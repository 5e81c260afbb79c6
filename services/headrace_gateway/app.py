"""The HTTP application."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from headrace_gateway import asyncapi, console, errors, observing, pipelines_api, streams_api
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
    pipelines_routers = pipelines_api.routers()
    errors.install(app, BASE, pipelines_routers)
    for router in streams_api.ROUTERS:
        app.include_router(router, prefix=BASE, responses=errors.DOCUMENTED)
    for router in pipelines_routers:
        app.include_router(router, prefix=BASE, responses=errors.PLAIN)

    app.include_router(observing.router)
    console.install(app)

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi_where_tools_look() -> JSONResponse:
        return JSONResponse(app.openapi())

    @app.get("/asyncapi.json", include_in_schema=False)
    @app.get(f"{BASE}/asyncapi.json", include_in_schema=False)
    async def events_document() -> JSONResponse:
        return JSONResponse(asyncapi.document())

    return app
