"""Defaults and other expressions, spelt as SHOW CREATE TABLE would."""

import re
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from headrace.connectors.database.portable import NUMBERS
from headrace.connectors.mysql.binlog.ddl.tokens import Mode, Token, Tokens, Unclear, literal, quoted
from headrace.tables import Column, Kind, Table

_NOW = ("CURRENT_TIMESTAMP", "NOW", "LOCALTIMESTAMP", "LOCALTIME")
_EMPTY_DOCUMENTS = {"JSON_OBJECT ( )": "{}", "JSON_ARRAY ( )": "[]"}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?: (\d\d:\d\d:\d\d)(?:\.(\d+))?)?")
_DURATION = re.compile(r"(-?\d{2,3}:[0-5]\d:[0-5]\d)(?:\.(\d+))?")


class Given(NamedTuple):
    """A default as its statement has it."""

    constant: Token | None = None
    expression: Tokens | None = None
    now: str = ""
    bracketed: bool = False


def expression(tokens: Tokens, table: Table) -> str:
    """In brackets, and with the names of columns quoted."""
    text = ""
    while tokens:
        token = tokens.next()
        is_name = token.kind in ("word", "name") and not tokens.has("(") and tokens.peek().kind != "string"
        column = table.find_column(token.text) if is_name else None
        if token.text == "||" and token.kind == "sign":
            raise Unclear("the meaning of || depends on a setting")
        calls = token.kind == "word" and tokens.has("(")
        joined = calls or token == ("sign", "(") or tokens.has(")", ",") or not tokens
        text += (quoted(column.name) if column else str(token)) + " " * (not joined)
    return f"({text})"


def now(tokens: Tokens) -> str:
    if not tokens.take(*_NOW):
        return ""
    digits = tokens.brackets().peek().text.strip("0") if tokens.has("(") else ""
    return f"CURRENT_TIMESTAMP({digits})" if digits else "CURRENT_TIMESTAMP"


def _constant(tokens: Tokens) -> Token | None:
    if truth := tokens.take("TRUE", "FALSE"):
        return Token("number", str(int(truth == "TRUE")))
    if empty := tokens.take(*_EMPTY_DOCUMENTS):
        return Token("string", _EMPTY_DOCUMENTS[empty])
    if tokens.peek(1).kind == "number" and (sign := tokens.take("-", "+")):
        return Token("number", sign.strip("+") + tokens.next().text)
    if tokens.peek(1).kind == "string":
        tokens.take("_UTF8MB4", "_UTF8MB3", "_UTF8")
    if tokens.peek().kind not in ("string", "number", "hex", "bits"):
        return None
    token = tokens.next()
    while token.kind == tokens.peek().kind == "string":
        token = Token("string", token.text + tokens.next().text)
    return token


def given(tokens: Tokens) -> Given | None:
    """What follows DEFAULT. None for NULL."""
    if tokens.take("NULL", "( NULL )"):
        return None
    if text := now(tokens):
        return Given(now=text)
    if tokens.has("("):
        inside = tokens.brackets()
        whole = inside.like(inside.rest)
        constant = _constant(inside)
        return Given(constant, bracketed=True) if constant and not inside else Given(expression=whole)
    if constant := _constant(tokens):
        return Given(constant)
    if tokens.peek(1) != ("sign", "("):
        raise tokens.unclear()
    call = [tokens.next(), tokens.peek(), *tokens.brackets().rest, Token("sign", ")")]
    return Given(expression=tokens.like(call))


def spelt(default: Given, column: Column, table: Table, mode: int) -> str:
    if default.expression is not None:
        return expression(default.expression, table)
    if not default.constant:
        return default.now
    text = stored(default.constant, column)
    if text is None or (not default.constant.text and mode & Mode.EMPTY_STRING_IS_NULL):
        raise Unclear(f"the server converts the default of {column.name}")
    return f"({text})" if default.bracketed and table.dialect == "mysql" else text


def stored(token: Token, column: Column) -> str | None:
    """The literal for just the value that the column then holds. None if that is not plain."""
    of, text = column.type, token.text
    if of.kind in NUMBERS and token.kind in ("string", "number"):
        number = _number(text, column)
        return number and literal(number)
    if of.kind is Kind.BITS and (
        token.kind in ("bits", "hex") or (token.kind == "number" and text.isdecimal())
    ):
        return f"b'{int(text or '0', {'bits': 2, 'hex': 16}.get(token.kind, 10)):b}'"
    if of.kind is Kind.BINARY and (token.kind == "hex" or (token.kind == "string" and text.isascii())):
        data = bytes.fromhex(text.zfill(len(text) + len(text) % 2)) if token.kind == "hex" else text.encode()
        data = data.ljust(of.length or 0, b"\0") if of.fixed else data
        return f"0x{data.hex().upper()}" if data else "''"
    if token.kind == "string" or (of.kind is Kind.TEXT and re.fullmatch(r"0|-?[1-9]\d*", str(token))):
        value = _text(text, column)
        return None if value is None else literal(value)
    return None


def _number(text: str, column: Column) -> str | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    if not number.is_finite() or abs(number.adjusted()) > 65:
        return None
    if column.type.kind is Kind.FLOAT and column.type.scale is None:
        return f"{number:f}"
    rounded = f"{number:.{column.type.scale or 0}f}"
    is_short_year = column.base_type == "year" and number < 1901
    return rounded if Decimal(rounded) == number and not is_short_year else None


def _text(text: str, column: Column) -> str | None:
    of = column.type
    match of.kind:
        case Kind.TEXT if len(text) <= (of.length or len(text)):
            return text.rstrip(" ") if column.base_type == "char" else text
        case Kind.ENUM if text in of.labels:
            return text
        case Kind.SET if text == ",".join(label for label in of.labels if label in text.split(",")):
            return text
        case Kind.JSON if of.verbatim or column.base_type == "longtext" or text in ("{}", "[]"):
            return text
        case Kind.DURATION if found := _DURATION.fullmatch(text):
            return _with_fraction(found[1], found[2], column)
        case Kind.DATE if (found := _MOMENT.fullmatch(text)) and not found[2]:
            return text
        case Kind.TIMESTAMP | Kind.INSTANT if found := _MOMENT.fullmatch(text):
            # An instant is given in the time zone of its session.
            if of.kind is Kind.TIMESTAMP or not text.strip("0-:. "):
                return _with_fraction(f"{found[1]} {found[2] or '00:00:00'}", found[3], column)
    return None


def _with_fraction(seconds: str, fraction: str | None, column: Column) -> str | None:
    digits, scale = (fraction or "").rstrip("0"), column.type.scale or 0
    return f"{seconds}.{digits.ljust(scale, '0')}".rstrip(".") if len(digits) <= scale else None


def implicit(column: Column) -> str | None:
    """What the old rows get in a new column that is NOT NULL and has no default."""
    of = column.type
    if column.base_type == "year":
        return "'0'"
    if of.kind in (*NUMBERS, Kind.BITS):
        return stored(Token("number", "0"), column)
    if of.kind in (Kind.TEXT, Kind.BINARY, Kind.SET, Kind.ENUM, Kind.DURATION):
        text = of.labels[0] if of.kind is Kind.ENUM else "00:00:00" * (of.kind is Kind.DURATION)
        return stored(Token("string", text), column)
    return None
