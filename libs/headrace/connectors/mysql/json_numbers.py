"""Gets numbers into MySQL's JSON unaltered.

It keeps a number as a 64-bit integer or a double, but its JSON parser misses the nearest double for about
one long number in nine. Its SQL parser does not, so those numbers are put in afterwards, as SQL.
"""

import json
import re
from collections.abc import Collection, Iterator
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.mysql.session import MySQLSession
from headrace.formats.arrow import Values

STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_STRING_OR_NUMBER = re.compile(rf"{STRING}|(-?\d[\d.eE+-]*)")
_LONG = r"[\d.]{16}|\d[eE][+-]?\d"  # Any other is parsed exactly.
_NUMBERS_PER_QUESTION = 10_000


class _Number(str):
    """A number, as its document spells it."""


def unholdable(documents: Values) -> Values:
    """Where a document has a number that is neither a double nor a 64-bit integer."""
    rows = [row for row, numbers in _long_numbers(documents).items() if not all(map(_literal, numbers))]
    return pc.is_in(pa.arange(0, len(documents)), pa.array(rows, pa.int64()))


async def repairs(session: MySQLSession, documents: Values) -> dict[int, str]:
    """By row, an expression for each document that the server would alter if it came as text."""
    numbers = _long_numbers(documents)
    altered = await _altered(session, set().union(*numbers.values()))
    return {
        row: _expression(session, documents[row].as_py(), found & altered)
        for row, found in numbers.items()
        if found & altered
    }


def _long_numbers(documents: Values) -> dict[int, set[str]]:
    suspects = pc.indices_nonzero(pc.match_substring_regex(documents, _LONG)).to_pylist()
    return {
        row: {text for text in _STRING_OR_NUMBER.findall(documents[row].as_py()) if re.search(_LONG, text)}
        for row in suspects
    }


def _literal(text: str) -> str | None:
    """SQL for exactly this number, if MySQL's JSON can hold it."""
    try:
        number, shortest = Decimal(text), repr(float(text))
    except (ArithmeticError, ValueError):
        return None
    if Decimal(shortest) == number:
        return shortest if "e" in shortest else f"{shortest}e0"
    return str(int(number)) if -(2**63) <= number < 2**64 and number == int(number) else None


async def _altered(session: MySQLSession, numbers: set[str]) -> set[str]:
    # Near the ends of a double's range the parser may refuse the whole question.
    asked = [number for number in numbers if abs(Decimal(number).adjusted()) < 308]
    kept: set[str] = set()
    for start in range(0, len(asked), _NUMBERS_PER_QUESTION):
        some = asked[start : start + _NUMBERS_PER_QUESTION]
        answer = await session.scalar(f"SELECT CAST('[{','.join(some)}]' AS JSON)")
        back = json.loads(answer, parse_float=Decimal)
        kept.update(number for number, now in zip(some, back, strict=True) if Decimal(number) == now)
    return numbers - kept


def _expression(session: MySQLSession, document: str, altered: Collection[str]) -> str:
    try:
        tree = json.loads(document, parse_float=_Number, parse_int=_Number)
        changes = [
            f"{session.literal(path)}, {_literal(number)}"
            for path, number in _numbers_in(tree, "$")
            if number in altered
        ]
    except (ValueError, RecursionError):  # The server will refuse it too, and say why.
        return session.literal(document)
    rest = session.literal(_STRING_OR_NUMBER.sub(lambda m: "0" if m[1] in altered else m[0], document))
    return f"JSON_REPLACE(CAST({rest} AS JSON), {', '.join(changes)})" if changes else rest


def _numbers_in(node: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, _Number):
        yield path, node
    elif isinstance(node, list):
        for place, item in enumerate(node):
            yield from _numbers_in(item, f"{path}[{place}]")
    elif isinstance(node, dict):
        for key, item in node.items():
            yield from _numbers_in(item, f"{path}.{json.dumps(key)}")
