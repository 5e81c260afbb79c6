"""Turns a table's `selection` into the plan's."""

from decimal import Decimal

from pydantic import JsonValue

from headrace.messages.plan import Filter, Selection, Sort
from headrace_gateway.errors import Invalid
from headrace_gateway.streams_api.config_shapes import FilterBody, SelectionBody


def compile_selection(path: str, body: SelectionBody | None) -> Selection:
    if body is None:
        return Selection()
    return Selection(
        columns=tuple(dict.fromkeys(body.selected_columns)),
        filters=tuple(
            Filter(column=f.column, operator=f.operator, values=_values(f"{path}.filters[{number}].value", f))
            for number, f in enumerate(body.filters)
        ),
        sorts=tuple(Sort(column=sort.column, descending=sort.direction == "DESC") for sort in body.sorts),
        limit=body.limit or None,
    )


def _values(path: str, body: FilterBody) -> tuple[str, ...]:
    match body.operator:
        case "IS NULL" | "IS NOT NULL":
            return ()
        case "IN" | "NOT IN":
            if values := _list(path, body.value):
                return values
            raise Invalid(path, f"{body.operator} needs values.", remedy="Send `a,b,c`, or an array.")
        case "BETWEEN" if body.value_to not in (None, ""):
            return _text(path, body.value), _text(f"{path}To", body.value_to)
        case "BETWEEN":
            if len(values := _list(path, body.value)) == 2:
                return values
            raise Invalid(path, "BETWEEN needs two values.", remedy="Send `low,high`, or add valueTo.")
        case _:
            only = body.value[0] if isinstance(body.value, list) and len(body.value) == 1 else body.value
            return (_text(path, only),)


def _list(path: str, value: JsonValue) -> tuple[str, ...]:
    """An array's members are taken as they are, so they may hold commas and outer spaces."""
    if isinstance(value, list):
        return tuple(_text(path, member) for member in value)
    return tuple(part.strip() for part in _text(path, value).split(",") if part.strip())


def _text(path: str, value: JsonValue) -> str:
    match value:
        case str():
            return value
        case bool():
            return "1" if value else "0"  # The one spelling that every engine reads as a boolean.
        case int() | float():
            return format(Decimal(repr(value)), "f")
        case None:
            raise Invalid(path, "This operator needs a value.", remedy="Send one, or use IS NULL.")
    raise Invalid(path, "This should be one value.", remedy="Send a string or a number.")
