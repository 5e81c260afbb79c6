"""Documents that store a column only once. Among thousands of tables, most columns have their like."""

from typing import Any, Self

from pydantic import TypeAdapter

from headrace.tables.model import Model
from headrace.tables.structure import Column, Pool

_COLUMNS = TypeAdapter(list[Column])


class Pooled(Model):
    """Its stored form has `columns`, and their numbers wherever it has `Columns`."""

    version: int

    def stored(self) -> dict[str, Any]:
        body = self.model_dump(mode="json", exclude_defaults=True, context=(pool := Pool()))
        columns = [column for _, column in pool.values()]
        return body | {
            "version": self.version,
            "columns": _COLUMNS.dump_python(columns, mode="json", exclude_defaults=True),
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        return cls.model_validate(stored, context=_COLUMNS.validate_python(stored.get("columns", ())))
