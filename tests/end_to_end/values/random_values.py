"""Seeded random tables. A value is SQL text, so that no driver's idea of a type stands in the way."""

import json
import math
import os
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

SEED = int(os.environ.get("HEADRACE_TEST_SEED", "20240229"))
ROWS = 120

# What escaping, quoting, trimming and NULL markers get wrong.
AWKWARD_TEXTS = (
    "", " ", "  a  ", "NULL", "null", "\\N", "\\", "\\.", "a\\", "'", '"', "`", "%s", "?", "\t", "\n", "\r\n",
    "\x1a", "\x7f", "\x01", "{a,b}", "\ufeffa", "\ufffd", "\uffff", "e\u0301", "\u2028", "😀", "\U0010ffff",
)  # fmt: skip
_ALPHABETS = ("abcXYZ019 ", "\\'\"`,;{}()[]%_\t\n\r\b\x1a", "éßøЖשלوم中文ไทย", "😀𝄞\U0010fffd")


@dataclass(frozen=True)
class Values:
    """What one column holds. Only a target of the source's own kind can hold `native`."""

    type: str
    extremes: tuple[str, ...] | list[str] = ()
    draw: Callable[[random.Random], str] | None = None
    native: tuple[str, ...] | list[str] = ()


def create(database, tables):
    for table, columns in tables.items():
        definitions = ", ".join(f"{_name(n, column)} {column.type}" for n, column in enumerate(columns))
        database.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, {definitions})")


def fill(database, tables, *, native, seed=SEED):
    for table, columns in tables.items():
        cells = [_cells(column, native, random.Random(f"{seed} {column.type}")) for column in columns]
        rows = (f"({n}, {', '.join(row)})" for n, row in enumerate(zip(*cells, strict=True)))
        database.execute(f"INSERT INTO {table} VALUES {', '.join(rows)}")


def _name(number, column):
    return (
        f"c{number}_" + "".join(c if c.isascii() and c.isalnum() else "_" for c in column.type.lower())[:30]
    )


def _cells(column, native, rng):
    chosen = [*column.extremes, *(column.native if native else ())]
    cells = ["NULL", *chosen]
    while len(cells) < ROWS:
        cells.append(
            "NULL" if rng.random() < 0.1 else column.draw(rng) if column.draw else rng.choice(chosen)
        )
    rng.shuffle(cells)
    return cells


def text(rng, longest=40, alphabets=_ALPHABETS):
    alphabet = "".join(rng.sample(alphabets, rng.randint(1, len(alphabets))))
    return "".join(rng.choices(alphabet, k=rng.randint(0, longest)))


def integer(rng, low, high):
    """As likely to be short as long."""
    return max(low, min(high, rng.randint(low, high) >> rng.randrange(high.bit_length())))


def decimal(rng, precision, scale):
    digits = str(rng.randrange(10 ** rng.randint(1, precision))).zfill(scale + 1)
    return rng.choice(("", "-")) + (f"{digits[:-scale]}.{digits[-scale:]}" if scale else digits)


def decimal_extremes(precision, scale):
    largest = f"{'9' * (precision - scale) or '0'}.{'9' * scale}".removesuffix(".")
    smallest = f"0.{'1'.zfill(scale)}" if scale else "1"
    return ["0", largest, f"-{largest}", smallest, f"-{smallest}"]


def floating(rng, code):
    """Any finite bit pattern of `struct`'s "f" or "d"."""
    while not math.isfinite(value := struct.unpack(code, rng.randbytes(struct.calcsize(code)))[0]):
        pass
    return repr(value)


FLOAT_EXTREMES = (
    "0", "3.4028234663852886e38", "-3.4028234663852886e38", "1.1754943508222875e-38", "1.401298464324817e-45",
    "0.10000000149011612", "16777216", "1.0000001192092896", "7.038530691851209e-26",
)  # fmt: skip
DOUBLE_EXTREMES = (
    "0", "1.7976931348623157e308", "-1.7976931348623157e308", "2.2250738585072014e-308", "5e-324", "0.1",
    "0.30000000000000004", "9007199254740992", "1e15", "1e22", "1e23", "-1.2345678901234567e-7",
)  # fmt: skip


def moment(rng, digits=6, first=datetime.min, last=datetime.max):
    at = first + timedelta(microseconds=rng.randrange((last - first) // timedelta(microseconds=1)))
    return at.isoformat(" ", "microseconds")[: 20 + digits].removesuffix(".")


def document(rng):
    """JSON text whose numbers every engine holds."""
    return json.dumps(_node(rng, 3), ensure_ascii=rng.random() < 0.5)


def _node(rng, depth):
    match rng.randrange(7 if depth else 5):
        case 0:
            return rng.choice((None, True, False))
        case 1:
            return integer(rng, -(2**63), 2**63 - 1)
        case 2:
            return rng.randint(-(10**9), 10**9) / 1000
        case 3 | 4:
            return text(rng, 12)
        case 5:
            return [_node(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {text(rng, 5): _node(rng, depth - 1) for _ in range(rng.randrange(4))}


DOCUMENTS = (
    "null", "true", '""', "{}", "[]", '"null"', '{"": null}', '{"b": 1,   "a": [1.50, 2e3], "b": 2}',
    "[18446744073709551615, -9223372036854775808, 0.1]", '"\\ud83d\\ude00 \\\\u0000 \\/"',
    "[" * 25 + "]" * 25,
)  # fmt: skip
