"""Which of a source's types, sequences and extensions some of its columns need."""

from collections.abc import Sequence

from headrace.connectors.database.reshaper import Refit
from headrace.messages.survey import SourceSurvey
from headrace.tables import Column, Definition, Kind


def needed_by(columns: Sequence[Column], source: SourceSurvey) -> list[Definition]:
    """Those that their SQL may name, directly or not."""
    texts = [f"{c.native_type} {c.default.text if c.default else ''}" for c in columns]
    text = " ".join(
        [*texts, *(c.sequence.name for c in columns if c.sequence and c.sequence.style == "shared")]
    )
    odd = any(column.type.kind is Kind.OTHER for column in columns)  # It may be any extension's.
    needed: list[Definition] = []
    for each in reversed(source.definitions):
        if each.name.replace('"', "") in text.replace('"', "") or (odd and each.kind == "extension"):
            needed.insert(0, each)
            text += each.native
    return needed


def for_refits(source: SourceSurvey, refits: Sequence[Refit]) -> SourceSurvey:
    """An amendment that creates no table makes only what the altered ones need."""
    columns = [
        column
        for refit in refits
        for column in refit.site.table.columns
        # An enum that has gained a label may lie deep within a type that both ends have.
        if not (target := refit.target_of(column))
        or target.base_type == column.base_type
        or column != refit.origin_of(column)
    ]
    return source.but(definitions=tuple(needed_by(columns, source)))
