"""Routes that look around on a connection's server. Nothing is cached."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Depends, Query, Request
from pydantic import Field

from headrace.connectors.contract import Browser, Namespace
from headrace.errors import HeadraceError
from headrace.messages.stats import Public, absent
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.databases import browse, connector_of
from headrace_gateway.errors import Invalid
from headrace_gateway.screening import text_of
from headrace_gateway.streams_api import lookups
from headrace_gateway.streams_api.metadata_shapes import Describer, Meta, MetaCounts, MetaSummary

router = guarded_router("Browsing")

_DATABASES = "/connections/{connection_id}/databases"
_DATABASE = _DATABASES + "/{database:path}"  # A name may hold a slash.
_NAME_BODY = {"requestBody": {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}}
_LOGINS_AT_ONCE = 4


class SchemaEntry(Public):
    name: str
    is_system: bool


class DatabaseEntry(SchemaEntry):
    schemas: list[SchemaEntry] | None = Field(None, exclude_if=absent)


class Created(Public):
    status: Literal["success"] = "success"


@dataclass(frozen=True)
class _Visit:
    browser: Browser
    describer: Describer
    schemas: list[str]

    @property
    def namespaces(self) -> list[str] | None:
        return self.schemas if self.describer.has_namespaces else None


async def _visit(
    gateway: Gateway,
    connection_id: str,
    database: str,
    schemas: Annotated[list[str] | None, Query()] = None,
    include_system: bool = False,
) -> AsyncIterator[_Visit]:
    connection = await lookups.login(gateway, connection_id)
    asked = [name for name in schemas or () if name]
    async with browse(connection, database) as browser:
        chosen = [
            found.name
            for found in await browser.namespaces()
            if (found.name in asked if asked else include_system or not found.is_system)
        ]
        has_namespaces = connector_of(connection).has_namespaces
        yield _Visit(browser, Describer(database, browser.default_namespace, has_namespaces), chosen)


Visit = Annotated[_Visit, Depends(_visit, scope="function")]


async def _new_name(request: Request) -> str:
    if name := text_of(await request.body()).strip():
        return name
    raise Invalid("body", "The name is missing.", remedy="Send the bare name as text/plain.")


NewName = Annotated[str, Depends(_new_name)]


@router.get(_DATABASES)
async def list_databases(gateway: Gateway, connection_id: str) -> list[DatabaseEntry]:
    """`schemas` is left out where the engine has none, or the login may not enter the database."""
    connection = await lookups.login(gateway, connection_id)
    async with browse(connection) as browser:
        databases = await browser.databases()
    logins = asyncio.Semaphore(_LOGINS_AT_ONCE)

    async def entry(database: Namespace) -> DatabaseEntry:
        schemas = None
        if connector_of(connection).has_namespaces:
            with suppress(HeadraceError):
                async with logins, browse(connection, database.name) as inside:
                    schemas = [
                        SchemaEntry(name=n.name, is_system=n.is_system) for n in await inside.namespaces()
                    ]
        return DatabaseEntry(name=database.name, is_system=database.is_system, schemas=schemas)

    return await asyncio.gather(*map(entry, databases))


@router.post(_DATABASES, openapi_extra=_NAME_BODY)
async def create_database(gateway: Gateway, connection_id: str, name: NewName) -> Created:
    async with browse(await lookups.login(gateway, connection_id)) as browser:
        await browser.create_database(name)
    return Created()


@router.post(f"{_DATABASE}/schemas", openapi_extra=_NAME_BODY)
async def create_schema(gateway: Gateway, connection_id: str, database: str, name: NewName) -> Created:
    connection = await lookups.login(gateway, connection_id)
    if not connector_of(connection).has_namespaces:
        problem = f"A {connection.connector} database has no schemas."
        raise Invalid("connection_id", problem, remedy="Create a database instead.")
    async with browse(connection, database) as browser:
        await browser.create_namespace(name)
    return Created()


@router.get(f"{_DATABASE}/tables")
async def list_tables(visit: Visit) -> list[str]:
    return [visit.describer.key(table) for table in await visit.browser.tables(visit.namespaces)]


@router.get(f"{_DATABASE}/views")
async def list_views(visit: Visit) -> list[str]:
    return [visit.describer.key(view) for view in await visit.browser.views(visit.namespaces)]


@router.get(f"{_DATABASE}/meta")
async def describe_database(visit: Visit, summary: bool = False, refresh: bool = False) -> Meta | MetaSummary:
    """`refresh` changes nothing: every answer is fresh."""
    describer = visit.describer
    tables = {describer.key(t): describer.table(t) for t in await visit.browser.tables(visit.namespaces)}
    views = {describer.key(v): describer.view(v) for v in await visit.browser.views(visit.namespaces)}
    if not summary:
        return Meta(tables=tables, views=views, schemas=visit.schemas)
    return MetaSummary(
        database=describer.database,
        schemas=visit.schemas,
        tables=list(tables),
        views=list(views),
        stats=MetaCounts(tables=len(tables), views=len(views), schemas=len(visit.schemas)),
    )
