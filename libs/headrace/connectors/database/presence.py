"""Which of an image's values are given, column by column."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from headrace.formats.arrow import Values
from headrace.formats.changes import Images, Presence

_BYTES = pa.array([bytes([presence]) for presence in Presence], pa.binary())


def presence_of(images: Images) -> list[Values]:
    """A `Presence` for each value."""
    absent = images.absent
    if absent.null_count == len(absent):
        return [pa.repeat(int(Presence.GIVEN), len(absent))] * images.width
    marks = (pc.binary_slice(absent, place, place + 1) for place in range(images.width))
    return [pc.index_in(each, _BYTES).fill_null(Presence.GIVEN) for each in marks]


def with_presence(images: Images, presence: Sequence[Values]) -> Images:
    if not any(pc.max(each).as_py() for each in presence):
        return images.but(absent=pa.nulls(len(images), pa.binary()))
    marks = pc.binary_join_element_wise(*(_BYTES.take(each) for each in presence), b"")
    return images.but(absent=pc.if_else(pc.equal(marks, bytes(len(presence))), None, marks))


def spread(values: Values, where: Values) -> Values:
    """`values` in the places at which `where` is true, and NULL in the others."""
    places = pc.subtract(pc.cumulative_sum(where.cast(pa.int64())), 1)
    return values.take(pc.if_else(where, places, None))
