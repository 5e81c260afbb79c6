"""Which types go into which, and which values a column would alter without a word.

What a server refuses by itself needs no rule here: the sink finds those rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.arrow import Values, carrier
from headrace.formats.columns import OFF_CALENDAR_DATES, OFF_CALENDAR_TIMESTAMPS
from headrace.formats.text import as_text
from headrace.tables import NO_LETTER, Column, Kind, Type

MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)
_CLOCKS = (Kind.TIME, Kind.DURATION)
_WITH_FRACTIONS = (Kind.DECIMAL, Kind.TIMESTAMP, Kind.INSTANT, Kind.INTERVAL, *_CLOCKS)

# For each kind of target column, the other kinds that it takes.
_TAKES: dict[Kind, tuple[Kind, ...]] = {
    Kind.BOOLEAN: (Kind.INTEGER, Kind.BITS),
    Kind.INTEGER: (Kind.BOOLEAN, Kind.DECIMAL),
    Kind.DECIMAL: (Kind.BOOLEAN, Kind.INTEGER),
    Kind.FLOAT: (Kind.INTEGER,),
    Kind.TEXT: tuple(kind for kind in Kind if kind not in (Kind.BINARY, Kind.GEOMETRY)),
    Kind.BINARY: (Kind.GEOMETRY,),
    Kind.BITS: (Kind.BOOLEAN,),
    Kind.TIMESTAMP: MOMENTS,
    Kind.INSTANT: MOMENTS,
    Kind.TIME: _CLOCKS,
    Kind.DURATION: _CLOCKS,
    Kind.INTERVAL: _CLOCKS,
    Kind.ENUM: (Kind.TEXT,),
    Kind.JSON: (Kind.ARRAY,),
    Kind.UUID: (Kind.TEXT,),
}


@dataclass(frozen=True)
class BadValues:
    where: Values  # True for each row at fault.
    reason: str  # Completes "The value …".
    zero_dates: bool = False


def misfit(source: Column, target: Column) -> bool:
    ours, theirs = source.type, target.type
    if theirs.kind in (Kind.ARRAY, Kind.OTHER):
        return source.base_type != target.base_type
    if theirs.kind is Kind.FLOAT and theirs.scale is not None:  # It rounds to that many decimals.
        return ours != theirs
    return ours.kind is not theirs.kind and ours.kind not in _TAKES.get(theirs.kind, ())


def bad_values(values: Values, source: Column, target: Column) -> Iterator[BadValues]:
    ours, theirs, named = source.type, target.type, target.native_type
    if values.null_count and not target.nullable:
        yield BadValues(values.is_null(), "is NULL, which the target's column does not allow")
    if ours.kind in MOMENTS and source.zero_dates and not target.zero_dates and theirs.kind in MOMENTS:
        yield BadValues(off_calendar(values), "is no date of the calendar", zero_dates=True)
    if source.may_lack_letters:
        reason = f"has a code of {source.charset} that is no letter in Unicode"
        yield BadValues(pc.match_substring(values, NO_LETTER), reason)

    if ours.kind in _WITH_FRACTIONS and (scale := _scale(theirs)) is not None:
        if ours.scale is None or ours.scale > scale:
            lost = (
                rf"\.\d{{{scale}}}\d*[1-9]" if scale >= 0 else rf"[1-9]\d{{0,{-scale - 1}}}(\.|$)|\.\d*[1-9]"
            )
            yield BadValues(_matches(values, lost), f"would be rounded by {named}")
    elif theirs.kind is Kind.DECIMAL and (theirs.scale or 0) < 0:
        yield BadValues(pc.invert(_matches(values, rf"^0$|0{{{-(theirs.scale or 0)}}}$")), "would be rounded")

    if theirs.kind is Kind.BOOLEAN and ours.kind is not Kind.BOOLEAN:
        yield BadValues(pc.invert(_matches(values, "^[01]$")), "is neither 0 nor 1")
    if theirs.kind is Kind.FLOAT and (ours.kind, ours.bits) != (theirs.kind, theirs.bits):
        there_and_back = values.cast(carrier(theirs), safe=False).cast(values.type, safe=False)
        changed = pc.and_(pc.not_equal(there_and_back, values), pc.equal(values, values))  # NaN stays NaN.
        yield BadValues(changed, f"would be rounded by {named}")
    if theirs.length is not None and theirs.kind in (Kind.TEXT, Kind.BINARY, Kind.BITS):
        yield from _bad_lengths(values, ours, theirs, named)
    if theirs.kind is Kind.UUID and ours.kind is Kind.TEXT:
        canonical = _matches(values, "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
        yield BadValues(pc.invert(canonical), "is not a UUID in lower case with hyphens")


def _scale(of: Type) -> int | None:
    return 0 if of.kind is Kind.INTEGER else of.scale if of.kind in _WITH_FRACTIONS else None


def _bad_lengths(values: Values, ours: Type, theirs: Type, named: str) -> Iterator[BadValues]:
    assert theirs.length is not None
    if (ours.kind, ours.length, ours.fixed) == (theirs.kind, theirs.length, theirs.fixed):
        return
    if ours.kind is theirs.kind and not theirs.fixed and (ours.length or 1 << 32) <= theirs.length:
        return
    lengths = pc.binary_length(values) if theirs.kind is Kind.BINARY else pc.utf8_length(as_text(values))
    yield BadValues(pc.greater(lengths, theirs.length), f"is too long for {named}")
    if theirs.fixed and theirs.kind is Kind.TEXT:
        if not ours.fixed:
            yield BadValues(_matches(values, " $"), f"ends in a space, which {named} takes for padding")
    elif theirs.fixed:
        yield BadValues(pc.less(lengths, theirs.length), f"would be padded by {named}")


def _matches(values: Values, pattern: str) -> Values:
    return pc.match_substring_regex(as_text(values), pattern)


def between(values: Values, low: int, high: int) -> Values:
    """Where dates, timestamps or short decimals, as the integers that they are, lie from `low` to `high`."""
    ticks, least, most = _as_integers(values)
    if least is None or most < low or least > high:  # Nearly always, and much quicker.
        return pa.nulls(len(values), pa.bool_())
    return pc.and_(pc.greater_equal(ticks, low), pc.less_equal(ticks, high))


def outside(values: Values, low: int, high: int) -> Values:
    ticks, least, most = _as_integers(values)
    if least is None or (low <= least and most <= high):
        return pa.nulls(len(values), pa.bool_())
    return pc.or_(pc.less(ticks, low), pc.greater(ticks, high))


def _as_integers(values: Values) -> tuple[Values, Any, Any]:
    """With the least and the greatest, which are None if there is none."""
    ticks = values.view(pa.int32() if values.type == pa.date32() else pa.int64())
    least, most = (each.as_py() for each in pc.min_max(ticks).values())
    return ticks, least, most


def off_calendar(values: Values) -> Values:
    above, up_to = OFF_CALENDAR_DATES if values.type == pa.date32() else OFF_CALENDAR_TIMESTAMPS
    return between(values, above + 1, up_to)


def unknown_labels(values: Values, labels: tuple[str, ...]) -> Values:
    known = pc.is_in(values, pa.array(labels, pa.string()))
    return pc.and_(pc.invert(known), values.is_valid())
