from collections.abc import Sequence

import pyarrow as pa

from headrace.formats.columns import Builders

class Decoder(Builders):
    def __init__(self, schema: pa.Schema, fields: Sequence[tuple[int, bool, int]]) -> None: ...
    def feed_packets(self, data: bytes | memoryview) -> int: ...
    def feed_row(self, row: bytes | bytearray) -> None: ...
