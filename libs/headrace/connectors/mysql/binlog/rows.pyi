from collections.abc import Sequence
from typing import Any

from headrace.connectors.mysql.binlog.fields import Field
from headrace.formats.columns import Builders

class Mapping:
    about: Any
    def __init__(
        self,
        table_map: bytes,
        about: Any = None,
        images: Builders | None = None,
        fields: Sequence[Field] = (),
        after: int = 0,
        keyless: bool = False,
    ) -> None: ...
