from collections.abc import Iterable
from enum import IntEnum

import pyarrow as pa

from headrace.formats.arrow import Values
from headrace.formats.columns import Builders

class Wrapping(IntEnum):
    PLAIN = 0
    JSONB = 1
    BITS = 2

class Decoder(Builders):
    def __init__(self, schema: pa.Schema) -> None: ...
    def feed(self, data: bytes | memoryview) -> None: ...

def unwrap_rows(data: memoryview, rows: int, most: int) -> tuple[int, int]: ...
def pack_rows(data: bytes | memoryview, fields: int) -> Values: ...
def unpack_rows(data: bytes | memoryview, rows: int, fields: int) -> memoryview: ...
def encode_rows(columns: Iterable[Values], wrappings: bytes) -> memoryview: ...
