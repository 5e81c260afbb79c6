from collections.abc import Iterable, Mapping

from headrace.formats.arrow import Values

class Style:
    def __init__(
        self,
        *,
        separator: bytes,
        null: bytes,
        escapes: Mapping[str, str],
        start: bytes = ...,
        end: bytes = ...,
        quote: bytes = ...,
        binary_start: bytes = ...,
        in_hex: bool = ...,
    ) -> None: ...
    def rows(self, columns: Iterable[Values]) -> Values: ...

def as_text(values: Values) -> Values: ...
def joined(rows: Values) -> memoryview: ...
def has_nul(values: Values) -> bool: ...
