"""Which types hold the values of which."""

import re

from headrace.tables.expressions import Expression
from headrace.tables.types import Kind, Type

_TIMES = ({Kind.TIMESTAMP, Kind.INSTANT}, {Kind.TIME, Kind.DURATION, Kind.INTERVAL})


def covers(wide: Type, narrow: Type) -> bool:
    """Whether a column of the type `wide` takes every value of `narrow`, as far as types tell."""
    kinds = (wide.kind, narrow.kind)
    if kinds == (Kind.INTEGER, Kind.INTEGER):
        return wide.signed_bits >= narrow.signed_bits and (narrow.unsigned or not wide.unsigned)
    if wide.kind is Kind.DECIMAL and narrow.kind in (Kind.INTEGER, Kind.DECIMAL):
        return _digits(wide) >= _digits(narrow) and _decimals(wide) >= _decimals(narrow)
    if any(set(kinds) <= family for family in _TIMES):
        return (wide.scale or 0) >= (narrow.scale or 0)
    if wide.kind is not narrow.kind:
        return wide == Type(kind=Kind.TEXT) and narrow.kind not in (Kind.BINARY, Kind.GEOMETRY)
    if wide.element and narrow.element:
        return covers(wide.element, narrow.element)
    if wide.kind in (Kind.TEXT, Kind.BINARY, Kind.BITS) and not wide.fixed:
        return wide.length is None or wide.length >= (narrow.length or 1 << 32)
    if wide.kind is Kind.FLOAT and wide.scale is None:
        return wide.bits >= narrow.bits
    return wide.but(labels=()) == narrow.but(labels=()) and set(wide.labels) >= set(narrow.labels)


def converts_alike(old: Type, new: Type) -> bool:
    """Whether every engine leaves a column's values as they are when it goes from one type to the other."""
    if old.element and new.element:
        return converts_alike(old.element, new.element)
    if old.kind is not new.kind:
        as_text = new.kind is Kind.TEXT and not new.fixed and old.kind in (Kind.INTEGER, Kind.ENUM)
        return as_text or (old.kind, new.kind) == (Kind.INTEGER, Kind.DECIMAL)
    if old.kind is Kind.TEXT and old.fixed:  # PostgreSQL takes the padding off.
        return old == new
    if old.kind is Kind.SET:  # A value lists its labels in the type's order.
        return tuple(label for label in new.labels if label in old.labels) == old.labels
    # A source refuses to narrow these unless the values fit.
    return old.kind is Kind.INTEGER or (old.kind is Kind.TEXT and not new.fixed) or covers(new, old)


def crosses_exactly(constant: Expression, of: Type) -> bool:
    """Whether another engine's column is sure to hold the constant, which nothing checks on its way."""
    risky = {Kind.DECIMAL: r"\d{31}", Kind.JSON: r"\d[.eE]|\d{19}|\\u0000"}.get(of.kind)
    return constant.portable is not None and not (risky and re.search(risky, constant.portable.value))


def _digits(of: Type) -> float:
    """Before the point."""
    if of.kind is Kind.INTEGER:
        return len(str(2 ** (of.signed_bits - 1)))
    return float("inf") if of.precision is None else of.precision - (of.scale or 0)


def _decimals(of: Type) -> float:
    return float("inf") if of.kind is Kind.DECIMAL and of.precision is None else of.scale or 0
