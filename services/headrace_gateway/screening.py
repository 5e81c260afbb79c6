"""Refuses requests that are too big, or that hold what no database or message could."""

import json
import re
from decimal import Decimal
from typing import NoReturn

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import Message

from headrace_gateway.errors import Invalid

MAX_BODY_MIB = 4
MAX_DEPTH = 32
MAX_VALUES = 200_000
MAX_NUMBER_LENGTH = 100

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_TOO_DEEP = f"The JSON is nested more than {MAX_DEPTH} levels deep."


async def screened(request: Request, *, takes_json: bool, optional: bool = False) -> Request:
    """The same request, with a body that is safe to parse."""
    for name, value in (*request.path_params.items(), *request.query_params.multi_items()):
        _check_text(name, value)
    body = await _read(request)
    if takes_json and (body or not optional):
        check_value("", _parse(body))
        # `curl -d` calls its JSON a form. No browser can be tricked into this, as the key is a header.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
    unread = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return Request(request.scope, receive)


def text_of(body: bytes) -> str:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Invalid("body", f"Byte {error.start} is not UTF-8.", remedy="Send UTF-8.") from None
    _check_text("body", text)
    return text


async def _read(request: Request) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            _check_size(len(body))
    except ClientDisconnect:
        raise Invalid("body", "The body breaks off.") from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_BODY_MIB << 20:
        raise Invalid("body", f"The body is larger than {MAX_BODY_MIB} MiB.", remedy="Send less.")


def _parse(body: bytes) -> object:
    try:
        return json.loads(text_of(body), parse_int=_integer, parse_float=_real, parse_constant=_unfit_number)
    except json.JSONDecodeError as error:
        problem = f"The body is not JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        raise Invalid("body", problem, remedy="Send one JSON object.") from None
    except RecursionError:
        raise Invalid("body", _TOO_DEEP) from None


def _integer(text: str) -> int:
    return int(text) if len(text) <= MAX_NUMBER_LENGTH else _unfit_number(text)


def _real(text: str) -> float:
    # A filter on a rounded number would silently select other rows.
    try:
        exact = len(text) <= MAX_NUMBER_LENGTH and Decimal(repr(float(text))) == Decimal(text)
    except ArithmeticError:
        exact = False
    return float(text) if exact else _unfit_number(text)


def _unfit_number(text: str) -> NoReturn:
    raise Invalid(
        "body",
        "A number is too large or too precise to be read exactly, or is not finite.",
        remedy="Use a smaller one, or send a filter's value as a string.",
    )


def check_value(path: str, value: object, depth: int = 0) -> int:
    """Returns how many values it is made of. Each may become a validation error, which is costly."""
    count = 1
    if isinstance(value, str):
        _check_text(path or "body", value)
    elif isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise Invalid("body", _TOO_DEEP)
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(key, str):
                _check_text(path or "body", key)
            inner = f"{path}.{key[:100]}".lstrip(".") if isinstance(key, str) else f"{path}[{key}]"
            if (count := count + check_value(inner, member, depth + 1)) > MAX_VALUES:
                raise Invalid("body", f"The JSON has more than {MAX_VALUES:,} values.", remedy="Send less.")
    return count


def _check_text(field: str, text: str) -> None:
    if found := _NOT_TEXT.search(text):
        what = "a NUL character" if found[0] == "\0" else "half of a surrogate pair"
        raise Invalid(field, f"The text holds {what}.", remedy="Remove it.")
