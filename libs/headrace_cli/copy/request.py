"""What the user asked to copy, and the stream configuration that says it."""

import hashlib
import json
from dataclasses import dataclass
from typing import ClassVar

from headrace_cli.client import Json
from headrace_cli.copy.choices import Rule, SchemaPolicy, WriteMode
from headrace_cli.copy.urls import DatabaseUrl


@dataclass(frozen=True)
class CopyRequest:
    """The arguments of `headrace copy`. None leaves a choice to the API."""

    command: ClassVar[str] = "copy"

    source: DatabaseUrl
    target: DatabaseUrl
    tables: tuple[str, ...] = ()
    source_schema: str | None = None
    target_schema: str | None = None
    write_mode: WriteMode | None = None
    schema_policy: SchemaPolicy | None = None
    on_bad_value: Rule = Rule.FAIL
    on_zero_date: Rule = Rule.NULL
    structure_only: bool = False
    restart: bool = False
    force: bool = False

    @property
    def name(self) -> str:
        """The configuration's name: the same whenever the same tables go to the same place."""
        what = [str(self.source), self.source_schema, self._tables, str(self.target), self.target_schema]
        digest = hashlib.sha256(json.dumps(what).encode()).hexdigest()[:12]
        return f"{self.command} {self.source.database} to {self.target.database} {digest}"

    @property
    def start_options(self) -> dict[str, bool]:
        """What only a new stream can be asked for."""
        return {}

    def configuration(self, source_id: str, target_id: str) -> Json:
        """Return the stream configuration, given the IDs of the two connections."""
        source = _given(
            connectionId=source_id,
            database=self.source.database,
            schema=self.source_schema,
            tables=[{"name": name} for name in self._tables],
        )
        target = _given(
            database=self.target.database,
            schema=self.target_schema,
            writeMode=self.write_mode,
            schemaPolicy=self.schema_policy,
            skipData=self.structure_only,
        )
        return {
            "name": self.name,
            "mode": "load",
            "source": {"connections": [source]},
            "target": {"id": target_id, "spec": {"db": target}},
            "onBadValue": self.on_bad_value,
            "onZeroDate": self.on_zero_date,
            "reportingInterval": 1,
        }

    @property
    def _tables(self) -> list[str]:
        return sorted(set(self.tables))


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
