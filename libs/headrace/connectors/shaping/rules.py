"""Works out what a source's rules mean for each of its tables."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import reduce
from typing import TypeVar

from headrace.connectors.shaping import types
from headrace.connectors.shaping.naming import styled
from headrace.errors import nearest
from headrace.messages.shaping import ColumnShape, Shaping, TableShape, is_pattern, matches
from headrace.messages.survey import Extract, SourceSurvey
from headrace.tables import Column, Type

Rule = TypeVar("Rule")
Problem = tuple[str, str]  # And its remedy.

_NO_RULES = Shaping()


def name_in(source: SourceSurvey, extract: Extract) -> str:
    """What a rule calls the table."""
    return extract.label.removeprefix(f"{source.alias}.") if source.alias else extract.label


def applies(rule: str, name: str, others: Collection[str]) -> bool:
    """Letter case counts only where it tells two of the `others` apart."""
    return rule == name or (matches(rule, name) and rule not in others)


def _applying(rules: Mapping[str, Rule], name: str, others: Collection[str]) -> list[Rule]:
    """The most specific comes last."""
    found = (rule for rule in rules if applies(rule, name, others))
    ranked = sorted(found, key=lambda rule: (not is_pattern(rule), len(rule.replace("*", "")), rule))
    return [rules[rule] for rule in ranked]


def _over(below: ColumnShape, above: ColumnShape) -> ColumnShape:
    masking = above if above.mask else below
    return masking.but(name=above.name or below.name, type=above.type or below.type)


def _type_names(column: Column) -> tuple[str, ...]:
    return column.native_type.partition("(")[0], column.native_type


class Rules:
    def __init__(self, shaping: Shaping, source: SourceSurvey) -> None:
        self._shaping, self._source = shaping, source
        self._names = {name_in(source, extract) for extract in source.extracts if not extract.retired}

    def _of_table(self, names: Iterable[str]) -> list[TableShape]:
        return [rule for name in names for rule in _applying(self._shaping.tables, name, self._names)]

    def _of_column(self, rules: list[TableShape], column: Column, others: Collection[str]) -> ColumnShape:
        by_type = [of for name in _type_names(column) for of in _applying(self._shaping.types, name, ())]
        start = ColumnShape(type=by_type[-1] if by_type else None)
        found = reduce(
            _over, (c for rule in rules for c in _applying(rule.columns, column.name, others)), start
        )
        of: Type | None = None if found.mask == "hash" else found.type
        return found.but(type=of and types.for_column(of, column))

    def shape_of(
        self, extract: Extract, before: TableShape | None = None, origins: Mapping[str, str] | None = None
    ) -> TableShape:
        """What a table and its columns had `before` stays with them, whatever they are called now.

        `origins` has the earlier names of the columns that are not new.
        """
        if before is None and self._shaping == _NO_RULES:
            return TableShape()
        table, style, before = extract.table, self._shaping.names, before or TableShape()
        name = name_in(self._source, extract)
        known_as = (*(each for each in before.known_as if each != name), name)
        rules, others = self._of_table(known_as), {column.name for column in table.columns}
        columns = {}
        for column in table.columns:
            origin = column.name if origins is None else origins.get(column.name, "")
            had, now = before.columns.get(origin, ColumnShape()), self._of_column(rules, column, others)
            if had.name == styled(origin, style):
                had = had.but(name="")
            if had.type and not had.mask and not types.can_become(column, had.type):
                had = had.but(type=None)  # The source has retyped it. A rule that still names it is refused.
            shape = _over(now, had.but(type=had.type and types.for_column(had.type, column)))
            shape = shape.but(name=shape.name or styled(column.name, style))
            if shape != ColumnShape(name=column.name):
                columns[column.name] = shape.but(type=None) if shape.mask == "hash" else shape
        # Of the rules for its earlier names, the first one's table is already in the target.
        chosen = next((rule.name for rule in rules if rule.name), styled(table.name, style))
        return TableShape(
            name="" if chosen == table.name else chosen,
            columns=columns,
            soft_delete=before.soft_delete or next((r.soft_delete for r in rules[::-1] if r.soft_delete), ""),
            known_as=known_as if self._shaping.tables else (),
        )

    def unmatched(self) -> Iterator[Problem]:
        """The rules that name nothing."""
        extracts = {name_in(self._source, extract): extract for extract in self._source.extracts}
        for table, rule in self._shaping.tables.items():
            found = [extract for name, extract in extracts.items() if applies(table, name, extracts)]
            if not found:
                yield (
                    f"A rule is for the table {table}, which the stream does not have.",
                    f"{nearest(table, extracts)}Rules go by the source's names.",
                )
            columns = [column.name for extract in found for column in extract.table.columns]
            for column in rule.columns if found else ():
                if not any(matches(column, name) for name in columns):
                    yield (
                        f"A rule is for the column {column} of {table}, which the stream does not have.",
                        f"{nearest(column, columns)}Rules go by the source's names.",
                    )
        known = {n for e in extracts.values() for column in e.table.columns for n in _type_names(column)}
        for name in self._shaping.types:
            if not any(matches(name, each) for each in known):
                yield (
                    f"A rule is for the type {name}, which no column of the stream has.",
                    f"{nearest(name, sorted(known))}Name it as the source does.",
                )
