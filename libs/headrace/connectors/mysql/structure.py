"""Builds a table of the neutral model from its CREATE statement and its columns' catalog rows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from headrace.connectors.database import portable
from headrace.connectors.database.fitting import MOMENTS
from headrace.connectors.mysql import sequences, show_create
from headrace.connectors.mysql.show_create import CreateTable, inside, names, take
from headrace.connectors.mysql.types import base_name, neutral
from headrace.tables import (
    Check,
    Column,
    Expression,
    ForeignKey,
    Index,
    IndexPart,
    Kind,
    Note,
    Table,
    Term,
    Type,
)
from headrace.tables import Sequence as ColumnSequence

_KEPT_OPTIONS = ("ROW_FORMAT=", "KEY_BLOCK_SIZE=", "COMPRESSION=", "ENCRYPTION=", "STATS_")


def plain_column(name: str, native: str, where: str, **facts: Any) -> Column:
    of = neutral(native, f"{where}.{name}")
    facts |= {"base_type": base_name(native), "zero_dates": of.kind in MOMENTS}
    return Column(name=name, type=of, native_type=native, **facts)


def column_of(table: str, row: Sequence[Any]) -> Column:
    name, native, nullable, charset, collation, comment = row
    facts = {
        "nullable": nullable == "YES",
        "charset": charset or "",
        "collation": collation or "",
        "comment": comment,
    }
    return plain_column(name, re.sub(r" /\*[^']*\*/$", "", native), table, **facts)


def completed(table: Table, create: CreateTable) -> Table:
    """`table` has its columns as the catalog lists them; add all the rest."""
    listed = {column.name: column for column in table.columns}
    types = {column.name: column.type for column in table.columns}
    counter = next((word[15:] for word in create.options if word.startswith("AUTO_INCREMENT=")), "1")
    columns, indexes, keys, checks, notes = [], [], [], [], []
    for words in create.items:
        if words[0].startswith("`"):
            # A column on which we have no grant is missing from the catalog; reading it fails later.
            name = names(words[0])[0]
            column, check = _column(
                listed.get(name) or plain_column(name, words[1], table.name), words, types, counter
            )
            columns.append(column)
            checks += [check] if check else []
        elif words[0] == "CONSTRAINT" and words[2] == "FOREIGN":
            keys.append(_foreign_key(words, table.namespace))
        elif words[0] == "CONSTRAINT" and words[2] == "CHECK":
            condition = _expression(words[3], types)
            checks.append(Check(name=names(words[1])[0], condition=condition, validated=len(words) == 4))
        elif "KEY" in words[:2]:
            indexes.append(_index(words))
        else:
            notes.append(Note.left_out(table.name, f"clause {' '.join(words)}", "its like is not copied"))
    by = create.partitioning
    if "VERSIONING" in create.options:
        by = ""
        notes.append(Note.left_out(table.name, "system versioning", "only the present rows are copied"))
    key = next((index for index in indexes if index.name == "PRIMARY"), None)
    used = re.split(r"\(PARTITION ", by)[0]
    return table.but(
        columns=tuple(columns),
        primary_key=key,
        indexes=tuple(index for index in indexes if index is not key),
        foreign_keys=tuple(keys),
        checks=tuple(checks),
        partitioned=bool(by),
        partition_by=Expression(text=by, columns=_partition_columns(used, table, key)) if by else None,
        native_options=" ".join(word for word in create.options if word.startswith(_KEPT_OPTIONS)),
        notes=tuple(notes),
    )


def _partition_columns(clause: str, table: Table, key: Index | None) -> tuple[str, ...]:
    # Their names may stand without quotes, or not at all.
    found = [c.name for c in table.columns if re.search(rf"[(`, ]{re.escape(c.name)}[)`, ]", clause)]
    return tuple(found) or (key.columns if key else ())


def _column(
    column: Column, words: list[str], types: Mapping[str, Type], counter: str
) -> tuple[Column, Check | None]:
    rest, check = words[2:], None
    for phrase in (("CHARACTER", "SET"), ("COLLATE",), ("COMMENT",)):
        take(rest, *phrase, values=1)
    if formula := take(rest, "GENERATED", "ALWAYS", "AS", values=1):
        if formula == ["ROW"]:  # Of system versioning.
            rest = []
        else:
            column = column.but(generated=_expression(formula[0], types), stored="STORED" in rest)
    if (default := take(rest, "DEFAULT", values=1)) and default != ["NULL"]:
        column = column.but(default=_default(default[0], column.type))
    if update := take(rest, "ON", "UPDATE", values=1):
        column = column.but(on_update=_default(update[0], column.type))
    if "AUTO_INCREMENT" in rest:
        column = column.but(sequence=ColumnSequence(next_value=int(counter)))
    if condition := take(rest, "CHECK", values=1):
        if re.fullmatch(r"\(json_valid\(`.*`\)\)", condition[0]) and column.base_type == "longtext":
            column = column.but(
                type=Type(kind=Kind.JSON, verbatim=True), native_type="json", charset="", collation=""
            )
        else:
            check = Check(name=column.name, condition=_expression(condition[0], types))
    known = ("unsigned", "zerofill", "NOT", "NULL", "STORED", "VIRTUAL", "AUTO_INCREMENT")
    options = " ".join(word for word in rest if word not in known)
    return column.but(native_options=options) if options else column, check


def _expression(text: str, types: Mapping[str, Type]) -> Expression:
    uses = tuple(name for name in names(text) if name in types)
    return Expression(text=text, portable=portable.parse(text, "mysql", types), columns=uses)


def _default(text: str, of: Type) -> Expression:
    if of.kind is Kind.BITS and (bits := re.fullmatch(r"b'([01]+)'", text)):
        term: Term | None = Term(op="bits", value=bits[1].zfill(of.length or 0))
    elif of.kind is Kind.BINARY and (hexadecimal := re.fullmatch(r"0x(\w*)|[xX]'(\w*)'", text)):
        term = Term(op="bytes", value=hexadecimal[1] or hexadecimal[2] or "")
    elif of.kind is Kind.BINARY and text.startswith("'"):
        term = Term(op="bytes", value=show_create.string(text).encode().hex())
    elif text.startswith("'"):
        term = portable.default_of(Term(op="text", value=show_create.string(text)), of)
    else:
        term = portable.default_of(portable.parse(text, "mysql", {}), of)
    return Expression(
        text=text,
        portable=term,
        columns=names(sequences.renamed(text, "", lambda _: "")),
        self_contained=not sequences.called_in(text, ""),
    )


def _index(words: list[str]) -> Index:
    at = next(number for number, word in enumerate(words) if word.startswith("("))
    parts = []
    for part in inside(words[at]):
        plain = re.fullmatch(r"`(?:[^`]|``)*`(?:\((\d+)\))?( DESC)?", part)
        parts.append(
            IndexPart(
                column=names(part)[0], descending=bool(plain[2]), prefix=int(plain[1]) if plain[1] else None
            )
            if plain
            else IndexPart(column=None)
        )
    options = words[at + 1 :]
    comment = take(options, "COMMENT", values=1)
    return Index(
        name="PRIMARY" if words[0] == "PRIMARY" else names(words[at - 1])[0],
        parts=tuple(parts),
        unique=words[0] in ("PRIMARY", "UNIQUE"),
        method=words[0].lower() if words[0] in ("FULLTEXT", "SPATIAL", "VECTOR") else "btree",
        uses=names(words[at]),
        native=" ".join(words),
        comment=show_create.string(comment[0]) if comment else "",
    )


def _foreign_key(words: list[str], database: str) -> ForeignKey:
    *namespace, parent = names(words[6])
    options = " ".join(words[8:])
    actions = dict(re.findall(r"ON (UPDATE|DELETE) (RESTRICT|CASCADE|SET \w+|NO ACTION)", options))
    return ForeignKey(
        name=names(words[1])[0],
        columns=names(words[4]),
        parent_namespace=namespace[0] if namespace else database,
        parent=parent,
        parent_columns=names(words[7]),
        on_update=actions.get("UPDATE", "NO ACTION"),
        on_delete=actions.get("DELETE", "NO ACTION"),
        native_options=options,
    )
