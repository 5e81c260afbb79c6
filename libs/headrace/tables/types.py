"""Column types that mean the same in every engine."""

from enum import StrEnum

from headrace.tables.model import Model


class Kind(StrEnum):
    BOOLEAN = "boolean"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    TEXT = "text"
    BINARY = "binary"
    BITS = "bits"
    DATE = "date"
    TIME = "time"  # A time of day.
    DURATION = "duration"
    INTERVAL = "interval"  # Months, days and seconds, each kept apart.
    TIMESTAMP = "timestamp"  # Digits on a wall clock, in no zone.
    INSTANT = "instant"
    ENUM = "enum"
    SET = "set"
    JSON = "json"
    UUID = "uuid"
    GEOMETRY = "geometry"
    ARRAY = "array"
    OTHER = "other"  # Travels as the text that its engine prints and reads back.


class Type(Model):
    kind: Kind
    bits: int = 0  # Of an integer or a float.
    unsigned: bool = False
    precision: int | None = None  # A decimal's digits; None if unbounded.
    scale: int | None = None  # Digits after the point, of a decimal or of a time's seconds.
    length: int | None = None  # In characters, bytes or bits; None if unbounded.
    fixed: bool = False  # Values are padded to `length`.
    verbatim: bool = False  # JSON that keeps its spelling, key order and repeated keys.
    labels: tuple[str, ...] = ()
    element: "Type | None" = None

    @property
    def signed_bits(self) -> int:
        """The width of the signed integer that holds every value of this integer type."""
        return self.bits + self.unsigned
