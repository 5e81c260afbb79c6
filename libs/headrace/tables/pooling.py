"""Documents that store a column only once. Among thousands of tables, most columns have their like."""

from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, TypeAdapter, model_validator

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

    @model_validator(mode="wrap")
    @classmethod
    def _from_stored(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict) or "columns" not in given:
            return validate(given)
        body = dict(given)
        return cls.model_validate(body, context=_COLUMNS.validate_python(body.pop("columns")))
