"""Expressions that can cross engines. What is not known to mean the same in all of them does not cross."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from typing import cast

import sqlglot
from sqlglot import exp

from headrace.tables import Column, Kind, Term, Type

NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)

_OPERATORS: dict[type, str] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=",
    exp.GT: ">", exp.GTE: ">=", exp.And: "AND", exp.Or: "OR",
}  # fmt: skip
_FUNCTIONS: dict[type, str] = {exp.Not: "NOT", exp.Abs: "ABS", exp.Lower: "LOWER", exp.Upper: "UPPER"}
_NOW = ("CURRENT_TIMESTAMP", "NOW", "LOCALTIMESTAMP", "TRANSACTION_TIMESTAMP", "STATEMENT_TIMESTAMP")
_CALLS = dict.fromkeys(_NOW, "now") | {
    "CURRENT_DATE": "today", "CURDATE": "today", "UUID": "uuid", "GEN_RANDOM_UUID": "uuid",
    "UUID_GENERATE_V4": "uuid",
}  # fmt: skip
_COMPARISONS = ("=", "<>", "<", "<=", ">", ">=", "IN", "BETWEEN")
_TEXT_TYPES = exp.DataType.TEXT_TYPES | {exp.DataType.Type.BPCHAR}


class _NotPortable(Exception):
    pass


def parse(sql: str, dialect: str, columns: Mapping[str, Type]) -> Term | None:
    """`dialect` is sqlglot's name for it."""
    try:
        return _term(cast(exp.Expression, sqlglot.parse_one(sql, read=dialect)), columns)
    except (_NotPortable, sqlglot.errors.SqlglotError, RecursionError):
        return None


def _term(node: exp.Expression, columns: Mapping[str, Type]) -> Term:
    def of(op: str, *args: exp.Expression) -> Term:
        return Term(op=op, args=tuple(_term(arg, columns) for arg in args))

    match node:
        case exp.Paren():
            return _term(node.this, columns)
        case exp.Introducer() if node.name.lower().startswith(("_utf8", "_ascii", "_latin1")):
            return _term(node.expression, columns)
        case exp.Column() if node.name in columns:
            return Term(op="column", value=node.name)
        case exp.Literal():
            return Term(op="text" if node.is_string else "number", value=node.this)
        case exp.Neg():
            inner = _term(node.this, columns)
            if inner.op == "number":
                return inner.but(value=str(-Decimal(inner.value)))
            return Term(op="-", args=(Term(op="number", value="0"), inner))
        case exp.Boolean():
            return Term(op="TRUE" if node.this else "FALSE")
        case exp.Cast():
            return _without_cast(_term(node.this, columns), node.to, columns)
        case exp.EQ(expression=exp.Any() as choices):
            return of("IN", node.this, *_elements(choices.this))
        case exp.In() if node.expressions:
            return of("IN", node.this, *node.expressions)
        case exp.Between():
            return of("BETWEEN", node.this, node.args["low"], node.args["high"])
        case exp.Is(expression=exp.Null()):
            test = of("IS NULL", node.this)
            return Term(op="NOT", args=(test,)) if node.args.get("negate") else test
        case exp.Length() if not node.args.get("binary"):
            return of("CHAR_LENGTH", node.this)
        case exp.Coalesce():
            return of("COALESCE", node.this, *node.expressions)
        case exp.DPipe():
            return of("concat", node.this, node.expression)
        case exp.Concat() if not node.args.get("coalesce"):  # PostgreSQL's passes over NULLs.
            return of("concat", *node.expressions)
        case _ if type(node) in _OPERATORS:
            return of(_OPERATORS[type(node)], node.this, node.expression)
        case _ if type(node) in _FUNCTIONS:
            return of(_FUNCTIONS[type(node)], node.this)
        case exp.Func():
            name = node.name if isinstance(node, exp.Anonymous) else node.sql_name()
            if name.upper() in _CALLS:
                return Term(op=_CALLS[name.upper()])
    raise _NotPortable


def _elements(node: exp.Expression) -> list[exp.Expression]:
    while isinstance(node, exp.Paren | exp.Cast):
        node = node.this
    if not isinstance(node, exp.Array):
        raise _NotPortable
    return list(node.expressions)


def _without_cast(inner: Term, to: exp.DataType, columns: Mapping[str, Type]) -> Term:
    """PostgreSQL prints the casts that it added by itself. Only those that change nothing may go."""
    kind = columns[inner.value].kind if inner.op == "column" else None
    if inner.op in ("text", "number") and to.this in exp.DataType.NUMERIC_TYPES:
        number = _number(inner.value)
        if number and not to.expressions and (to.this not in exp.DataType.INTEGER_TYPES or "." not in number):
            return Term(op="number", value=number)
    elif (inner.op == "text" and not (to.this in _TEXT_TYPES and to.expressions)) or (
        not to.expressions
        and (
            (kind is Kind.TEXT and not columns[inner.value].fixed and to.this in _TEXT_TYPES)
            or (kind is Kind.INTEGER and to.is_type("decimal"))
        )
    ):
        return inner
    raise _NotPortable


def _number(text: str) -> str | None:
    try:
        return f"{Decimal(text):f}" if Decimal(text).is_finite() else None
    except InvalidOperation:
        return None


def default_of(term: Term | None, of: Type) -> Term | None:
    """`term` as a default that any engine accepts for a column of this type, if there is one."""
    kind = of.kind
    match term:
        case Term(op="now") if kind in (Kind.TIMESTAMP, Kind.INSTANT):
            return term.but(value=str(of.scale or 0))
        case Term(op="now" | "today") if kind is Kind.DATE:
            return Term(op="today")
        case Term(op="uuid") if kind in (Kind.UUID, Kind.TEXT):
            return term
        case Term(op="TRUE" | "FALSE") if kind is Kind.BOOLEAN:
            return term
        case Term(op="text" | "number", value=text) if "\0" not in text:
            return _constant(text, of)
    return None


def _constant(text: str, of: Type) -> Term | None:
    if of.kind in NUMBERS:
        number = _number(text)
        if number and of.kind is Kind.FLOAT and len(number) > 30:  # MySQL would cut it to a decimal's digits.
            number = f"{Decimal(number).normalize():e}"
        return Term(op="number", value=number) if number else None
    if of.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        return Term(op="text", value=str(moment.date() if of.kind is Kind.DATE else moment))
    if of.kind is Kind.ARRAY:
        return Term(op="text", value="[]") if text == "{}" else None
    return None if of.kind in (Kind.BINARY, Kind.GEOMETRY, Kind.BITS) else Term(op="text", value=text)


def computes_alike(term: Term, result: Type, columns: Mapping[str, Column]) -> bool:
    """Whether every engine would get the very same values for a generated column."""

    def exact(of: Type) -> bool:
        return of.kind is Kind.INTEGER or (
            of.kind is Kind.DECIMAL and 0 <= (of.scale or 0) <= 15 and small(of)
        )

    def small(of: Type) -> bool:
        return of.precision is not None and of.precision <= 30

    inputs = [columns[node.value] for node in term.walk() if node.op == "column"]
    ops = {node.op for node in term.walk()} - {"column", "COALESCE"}
    if any(column.generated or column.sequence for column in inputs):
        return False
    types = [result, *(column.type for column in inputs)]
    if ops <= {"+", "-", "*", "number", "ABS"} and all(map(exact, types)):
        return not any("e" in node.value.lower() for node in term.walk() if node.op == "number")
    return ops <= {"concat", "text"} and all(of.kind is Kind.TEXT and not of.fixed for of in types)


def as_filter(term: Term, columns: Mapping[str, Column]) -> Term | None:
    """A condition that compares columns with constants, if every engine finds the same rows by it."""
    if term.op in ("AND", "OR", "NOT"):
        parts = [part for arg in term.args if (part := as_filter(arg, columns))]
        return term.but(args=tuple(parts)) if len(parts) == len(term.args) else None
    if not term.args or term.args[0].op != "column" or term.args[0].value not in columns:
        return None
    if term.op == "IS NULL":
        return term
    column = columns[term.args[0].value]
    ordered = column.type.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.DATE, Kind.TIMESTAMP, Kind.INSTANT)
    exact = column.type.kind in (Kind.TEXT, Kind.ENUM, Kind.UUID, Kind.BOOLEAN)
    exact &= not column.collation and column.base_type != "citext"
    if not (term.op in ("=", "<>", "IN") and exact) and not (term.op in _COMPARISONS and ordered):
        return None
    constants = [default_of(arg, column.type) for arg in term.args[1:] if arg.op not in _CALLS.values()]
    known = [constant for constant in constants if constant]
    return term.but(args=(term.args[0], *known)) if len(known) == len(term.args) - 1 else None


def render(term: Term, spell: Callable[[Term, list[str]], str | None]) -> str:
    """`spell` gets each node with its rendered arguments, and answers None where standard SQL will do."""
    args = [render(arg, spell) for arg in term.args]
    if (special := spell(term, args)) is not None:
        return special
    match term.op:
        case "number":
            return term.value
        case "TRUE" | "FALSE":
            return term.op
        case "IN":
            return f"({args[0]} IN ({', '.join(args[1:])}))"
        case "BETWEEN":
            return f"({args[0]} BETWEEN {args[1]} AND {args[2]})"
        case "IS NULL":
            return f"({args[0]} IS NULL)"
        case "NOT":
            return f"(NOT {args[0]})"
        case "now":
            return f"CURRENT_TIMESTAMP({term.value or 6})"
        case "today":
            return "(CURRENT_DATE)"
        case op if op in _OPERATORS.values():
            return f"({args[0]} {op} {args[1]})"
    return f"{term.op}({', '.join(args)})"
