"""The Arrow type that carries each column type.

Values that Arrow has no place for ride outside the range that any engine uses; `columns.pxd` has the scheme.
"""

from collections.abc import Iterable
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from headrace.tables import Column, Kind, Type

Values: TypeAlias = pa.Array  # One column of a batch.

BATCH_BYTES = 3 << 20

# Of a batch whose rows stay in an engine's own wire format. It may be cut short, but not filtered.
VERBATIM = pa.schema([pa.field("row", pa.binary(), nullable=False)])

_PLAIN = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.BINARY: pa.binary(),
    Kind.GEOMETRY: pa.binary(),  # Extended WKB.
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("us"),
    Kind.DURATION: pa.duration("us"),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.INSTANT: pa.timestamp("us", "UTC"),
}


def carrier(of: Type) -> pa.DataType:
    match of:
        case Type(kind=Kind.INTEGER) if of.signed_bits > 64:
            return pa.uint64()
        case Type(kind=Kind.INTEGER):
            return pa.int16() if of.signed_bits <= 16 else pa.int32() if of.signed_bits <= 32 else pa.int64()
        case Type(kind=Kind.FLOAT):
            return pa.float32() if of.bits == 32 else pa.float64()
        case Type(kind=Kind.DECIMAL, precision=int(digits), scale=int(scale)) if 0 <= scale <= digits <= 38:
            return (pa.decimal64 if digits <= 18 else pa.decimal128)(digits, scale)
    return _PLAIN.get(of.kind, pa.string())


def regrouped(elements: Values, lengths: Values) -> Values:
    """Lists of those lengths, and NULL where the length is."""
    ends = pc.cumulative_sum(lengths.fill_null(0)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.ListArray.from_arrays(offsets, elements, mask=lengths.is_null())


def schema_of(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema([(column.name, carrier(column.type)) for column in columns])
