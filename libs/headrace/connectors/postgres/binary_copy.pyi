from collections.abc import Iterable
from enum import IntEnum
from typing import Self

import pyarrow as pa

from headrace.formats.arrow import Values
from headrace.formats.columns import Builders

class Wrapping(IntEnum):
    PLAIN = 0
    JSONB = 1
    BITS = 2

class Decoder(Builders):
    def __init__(self, schema: pa.Schema) -> None: ...
    def feed(self, data: bytes | memoryview) -> int: ...

class Encoder:
    def __init__(self, columns: Iterable[Values], wrappings: bytes) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> memoryview: ...
