"""The neutral table model, in which engines meet."""

from headrace.tables.expressions import Expression, Term
from headrace.tables.model import Model
from headrace.tables.notes import Note
from headrace.tables.structure import (
    Alteration,
    Check,
    Column,
    Definition,
    ForeignKey,
    Index,
    IndexPart,
    Sequence,
    Table,
    View,
)
from headrace.tables.types import Kind, Type

__all__ = [
    "Alteration",
    "Check",
    "Column",
    "Definition",
    "Expression",
    "ForeignKey",
    "Index",
    "IndexPart",
    "Kind",
    "Model",
    "Note",
    "Sequence",
    "Table",
    "Term",
    "Type",
    "View",
]
