"""The error envelope, and the answer that each kind of failure gets."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from headrace.errors import HeadraceError, Refused

_KINDS = {
    400: ("validation", "VALIDATION_FAILED"),
    401: ("authentication", "UNAUTHORIZED"),
    404: ("not_found", "NOT_FOUND"),
    405: ("validation", "METHOD_NOT_ALLOWED"),
    409: ("conflict", "CONFLICT"),
    429: ("limit", "TOO_MANY_REQUESTS"),
    500: ("internal", "INTERNAL_ERROR"),
    503: ("connection", "CONNECTION_FAILED"),
}
_REASONS = {
    "missing": "This is required",
    "dict_type": "Input should be a JSON object",
    "model_type": "Input should be a JSON object",
    "model_attributes_type": "Input should be a JSON object",
}


class Details(BaseModel):
    field: str | None = None
    reason: str
    hint: str | None = Field(None, description="The remedy, where `error` does not end with it.")


class Envelope(BaseModel):
    error: str
    type: str
    code: str
    details: Details | None = None


class PlainError(BaseModel):
    """The Pipelines API's envelope."""

    error: str


Responses = dict[int | str, dict[str, Any]]

# Naming the whole range also keeps FastAPI from promising a 422 of its own shape.
_RANGES = {"4XX": "The request has to change.", "5XX": "A server cannot be reached, or Headrace is at fault."}
_EVENT = {"type": "object", "properties": {name: {"type": "string"} for name in ("id", "event", "data")}}


def _documented(model: type[BaseModel]) -> Responses:
    return {status: {"model": model, "description": text} for status, text in _RANGES.items()}


def _documented_for_events(model: type[BaseModel]) -> Responses:
    """FastAPI would give a model the media type of the route's own answer."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}
    failures: Responses = {
        status: {"description": text, "content": content} for status, text in _RANGES.items()
    }
    # None takes away the schema of a plain text, which FastAPI gives to any stream that is not its own.
    return {200: {"content": {"text/event-stream": {"schema": None, "itemSchema": _EVENT}}}} | failures


DOCUMENTED, DOCUMENTED_FOR_EVENTS = _documented(Envelope), _documented_for_events(Envelope)
PLAIN, PLAIN_FOR_EVENTS = _documented(PlainError), _documented_for_events(PlainError)


class Invalid(Refused):
    """`field` is a path such as `source.connections[0].alias`."""

    def __init__(self, field: str, problem: str, *, remedy: str = "") -> None:
        super().__init__(problem, remedy=remedy)
        self.field = field


class Unauthorized(Refused):
    pass


class NotFound(Refused):
    pass


class Conflict(Refused):
    pass


class Crowded(Refused):
    """The same request may succeed once others have ended."""


_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "5"}}
_STATUSES = {Unauthorized: 401, NotFound: 404, Conflict: 409, Crowded: 429, Refused: 400, HeadraceError: 503}


def answer(status: int, error: HeadraceError, **more: str) -> JSONResponse:
    kind, code = _KINDS[status]
    field = error.field if isinstance(error, Invalid) else None
    details = Details(field=field, reason=error.problem)
    text = f"{field}: {error}" if field else str(error)
    if field == "stream_state":
        # Clients match these words, so the remedy stands apart.
        text, details.hint = error.problem, error.remedy
    envelope = Envelope(error=text, type=kind, code=code, details=details).model_dump(exclude_none=True)
    return JSONResponse(more | envelope, status, _HEADERS.get(status))


def _plain_answer(status: int, error: HeadraceError) -> JSONResponse:
    text = f"{error.field}: {error}" if isinstance(error, Invalid) else str(error)
    return JSONResponse({"error": text}, status, _HEADERS.get(status))


def install(app: FastAPI, base: str, plain: Iterable[APIRouter]) -> None:
    """Paths that begin like those of the routers `plain` fail as the Pipelines API has it."""
    paths = (route.path for router in plain for route in router.routes if isinstance(route, APIRoute))
    prefixes = tuple({f"{base}/{path.split('/')[1]}/" for path in paths})

    def is_plain(request: Request) -> bool:
        return f"{request.scope['path']}/".startswith(prefixes)

    def reply(request: Request, status: int, error: HeadraceError) -> JSONResponse:
        return _plain_answer(status, error) if is_plain(request) else answer(status, error)

    @app.exception_handler(HeadraceError)
    async def known(request: Request, error: HeadraceError) -> JSONResponse:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return reply(request, status, error)

    @app.exception_handler(RequestValidationError)
    async def misshapen(request: Request, error: RequestValidationError) -> JSONResponse:
        if is_plain(request) and (fault := next(filter(_is_mistyped, error.errors()), None)):
            return _plain_answer(422, invalid(fault))
        return reply(request, 400, invalid(error.errors()[0]))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        if error.status_code not in (404, 405):
            return reply(request, 400, Invalid("body", f"{error.detail}."))
        problem = f"There is no route {request.method} {request.scope['path']}."
        remedy = f"{base}/openapi.json lists the routes."
        return reply(request, error.status_code, Refused(problem, remedy=remedy))

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> JSONResponse:
        remedy = "The gateway's log has the details; please report them."
        return reply(request, 500, HeadraceError("Headrace met a fault of its own.", remedy=remedy))


def _is_mistyped(fault: Mapping[str, Any]) -> bool:
    """As opposed to a value of the right type that is out of range."""
    kind = fault["type"]
    return fault["loc"][0] == "body" and (kind in ("missing", "literal_error") or kind.endswith("_type"))


def invalid(fault: Mapping[str, Any], outer: int = 1) -> Invalid:
    """`outer` steps of the fault's place lead to the body."""
    # The fault's `input` may hold a password, so only its place and message are used.
    reason = _REASONS.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return Invalid(_path(fault["loc"][outer:]) or "body", f"{reason.rstrip('.')}.")


def _path(steps: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
