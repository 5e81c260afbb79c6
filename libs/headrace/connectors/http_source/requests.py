"""Answers the requests, and passes their records to the journal."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus

import pyarrow as pa
from pydantic import JsonValue
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from headrace.connectors.http_source.journal import Journal
from headrace.connectors.http_source.settings import LARGEST_BODY, HttpTable
from headrace.connectors.table_contract import Feed, Share
from headrace.errors import HeadraceError
from headrace.formats.records import RecordReader
from headrace.messages.endpoints import Endpoint
from headrace.serving import has_key, serving

_HELD_BYTES = 2 * LARGEST_BODY  # Of all requests under way.
_CONNECTIONS = 1000
_BODY_SECONDS = 60
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.METHOD_NOT_ALLOWED: {"Allow": "POST"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
}
_BUSY = "The pipeline is behind, and nothing of this request was kept. Send it again shortly."


class _Declined(Exception):
    def __init__(self, status: HTTPStatus, why: str) -> None:
        self.answer = JSONResponse({"error": why}, status, _HEADERS.get(status))


class _Listener:
    def __init__(self, endpoint: Endpoint, table: HttpTable, journal: Journal) -> None:
        self._table, self._keys, self._journal = table, table.keys(), journal
        self._reader, self._drops = RecordReader(endpoint, bodies=True), endpoint.bad_data == "drop"
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, body = Request(scope, receive), bytearray()
        try:
            self._admit(request)
            await self._receive(request, body)
            answer = JSONResponse(await self._accept(body))
        except _Declined as declined:
            answer = declined.answer
        except ClientDisconnect:
            return
        finally:
            self._held -= len(body)
        await answer(scope, receive, send)

    def _admit(self, request: Request) -> None:
        if request.scope["path"] != self._table.path:
            raise _Declined(HTTPStatus.NOT_FOUND, "Nothing listens at this path. Use the table's path.")
        if request.method != "POST":
            raise _Declined(HTTPStatus.METHOD_NOT_ALLOWED, "Send records with POST.")
        if self._keys and not has_key(request.headers, self._keys):
            why = "The key is missing or wrong. Send it in X-API-Key, or as a bearer token."
            raise _Declined(HTTPStatus.UNAUTHORIZED, why)
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise _Declined(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send the body without Content-Encoding.")
        self._check_size(int(request.headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > (most := self._table.max_body_size):
            why = f"The body is larger than {most:,} bytes. Split it, or raise max_body_size."
            raise _Declined(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, why)

    async def _receive(self, request: Request, body: bytearray) -> None:
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for part in request.stream():
                    body += part
                    self._held += len(part)
                    self._check_size(len(body))
                    if self._held > _HELD_BYTES:
                        raise _Declined(HTTPStatus.TOO_MANY_REQUESTS, _BUSY)
        except TimeoutError:
            why = f"The body took over {_BODY_SECONDS} seconds to arrive. Send smaller ones."
            raise _Declined(HTTPStatus.REQUEST_TIMEOUT, why) from None

    async def _accept(self, body: bytearray) -> dict[str, int]:
        if self._journal.backlog >= self._table.buffer_size:
            raise _Declined(HTTPStatus.TOO_MANY_REQUESTS, _BUSY)
        [decoded] = self._reader.batches(pa.array([body], pa.binary()))
        why = f"A record of a request is bad data: {decoded.fault.cause}." if decoded.fault else ""
        if decoded.fault and not (self._drops and decoded.rows.num_rows):
            why = f"A record does not fit the table: {decoded.fault.cause}. None of this request was kept."
            raise _Declined(HTTPStatus.BAD_REQUEST, why)
        try:
            await self._journal.add(decoded.rows, decoded.bad, why)
        except HeadraceError:
            why = "The records may not have been stored. Send them again once the pipeline has recovered."
            raise _Declined(HTTPStatus.SERVICE_UNAVAILABLE, why) from None
        return {"accepted": decoded.rows.num_rows, "dropped": decoded.bad}


@asynccontextmanager
async def feed(endpoint: Endpoint, share: Share, positions: Mapping[str, JsonValue]) -> AsyncIterator[Feed]:
    table, journal = HttpTable.model_validate(endpoint.settings), Journal(share, positions)
    async with serving(_Listener(endpoint, table, journal), table.listen(), _CONNECTIONS):
        yield journal
