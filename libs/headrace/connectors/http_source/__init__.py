"""Records that others POST to us."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from pydantic import JsonValue

from headrace.connectors.builtin import Builtin
from headrace.connectors.http_source.settings import HttpTable
from headrace.connectors.table_contract import Feed, Share
from headrace.messages.connections import Connection
from headrace.messages.endpoints import Delivery, Endpoint


class HttpSource(Builtin):
    name = "http_source"
    description = "Listens for POST requests whose bodies hold records."
    guarantee = "Exactly once for each request that was answered with 200."
    deliveries = (Delivery(direction="source", rows="exactly_once"),)
    directions = ("source",)
    table = HttpTable

    def complete(self, endpoint: Endpoint) -> Endpoint:
        from headrace.formats.records import with_format

        return with_format(super().complete(endpoint), carrier="messages").but(single_task=True)

    async def test(self, endpoint: Endpoint, connection: Connection | None) -> str:
        table = HttpTable.model_validate(endpoint.settings)
        table.keys()
        table.listen().close()
        return f"Port {table.port} of {table.host} is free on the gateway's machine."

    def feed(
        self,
        endpoint: Endpoint,
        connection: Connection | None,
        share: Share,
        positions: Mapping[str, JsonValue],
    ) -> AbstractAsyncContextManager[Feed]:
        from headrace.connectors.http_source.requests import feed

        return feed(endpoint, share, positions)


connector = HttpSource()
