import pyarrow as pa

OFF_CALENDAR_DATES: tuple[int, int]
OFF_CALENDAR_TIMESTAMPS: tuple[int, int]

class Builders:
    @property
    def rows(self) -> int: ...
    def size(self) -> int: ...
    def take(self) -> pa.RecordBatch: ...
