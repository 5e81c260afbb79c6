"""The expressions, indexes and constraints of a table, from the rows of `catalog_queries`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from headrace.connectors.database import portable
from headrace.tables import Check, Expression, ForeignKey, Index, IndexPart, Kind, Note, Term, Type

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}


def is_enforced(check: Any) -> bool:
    return not check["definition"].endswith(" NOT ENFORCED")


def lost_with_inherited(partition: Any, indexes: list[Any], constraints: list[Any]) -> Iterator[Note]:
    """The target makes these parts of a partition itself, as its parent has them."""
    why = "it is on an index or constraint that comes from the parent"
    if any(index["inherited"] and index["replica_identity"] for index in indexes):
        yield Note.left_out(partition["name"], "replica identity", why)
    for part in (*indexes, *constraints):
        if part["inherited"] and (part["comment"] or part.get("constraint_comment")):
            yield Note.left_out(partition["name"], f"comment on {part['name']}", why)


def expression_of(text: str, types: Mapping[str, Type], uses: Sequence[str], calls: bool) -> Expression:
    term = None if calls else portable.parse(text, "postgres", types)
    return Expression(text=text, portable=term, columns=tuple(uses), self_contained=not calls)


def default_of(text: str, of: Type) -> Expression:
    term = portable.parse(text, "postgres", {})
    if of.kind is Kind.BITS and (bits := re.fullmatch(r"""'([01]+)'::"?bit"?(\(\d+\))?""", text)):
        return Expression(text=text, portable=Term(op="bits", value=bits[1]))
    if of.kind is Kind.BINARY and (hexadecimal := re.fullmatch(r"'\\x([0-9a-f]*)'::bytea", text)):
        return Expression(text=text, portable=Term(op="bytes", value=hexadecimal[1]))
    return Expression(text=text, portable=portable.default_of(term, of))


def about(term: Term, column: str) -> Term:
    """A domain's check, with the column in place of VALUE."""
    return (
        term.but(value=column)
        if term.op == "column"
        else term.but(args=tuple(about(a, column) for a in term.args))
    )


def index_of(row: Any) -> Index:
    flags = row["flags"]
    return Index(
        name=row["name"],
        parts=tuple(IndexPart(column=name, descending=flags[n] & 1) for n, name in enumerate(row["columns"])),
        unique=row["unique"],
        method="exclusion" if (row["constraint"] or "").startswith("EXCLUDE") else row["method"],
        partial=row["partial"],
        constraint=row["constraint"] is not None,
        uses=tuple(name for name in row["uses"] if name),
        native="" if row["calls"] else row["constraint"] or row["definition"],
        comment=row["comment"] or "",
        constraint_comment=row["constraint_comment"] or "",
        replica_identity=row["replica_identity"],
    )


def foreign_key_of(row: Any) -> ForeignKey:
    after_parent = row["definition"].partition(f") REFERENCES {row['parent_spelling']}(")[2]
    options = re.sub(r'^(?:"[^"]*"|[^")])*\)', "", after_parent).removesuffix(" NOT VALID")
    return ForeignKey(
        name=row["name"],
        columns=row["columns"],
        parent_namespace=row["parent_namespace"],
        parent=row["parent"],
        parent_columns=row["parent_columns"],
        on_update=_ACTIONS[row["on_update"]],
        on_delete=_ACTIONS[row["on_delete"]],
        native_options=options.strip(),
        validated=row["validated"],
        comment=row["comment"] or "",
    )


def check_of(row: Any, types: Mapping[str, Type]) -> Check:
    condition = expression_of(
        row["condition"], types, [name for name in row["columns"] if name], row["calls"]
    )
    return Check(
        name=row["name"], condition=condition, validated=row["validated"], comment=row["comment"] or ""
    )
