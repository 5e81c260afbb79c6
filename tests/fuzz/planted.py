"""Targets with faults, for the fuzzer to find. Each behaves on the sample, which has `SIZE` bytes."""

import ctypes

import pyarrow as pa

from headrace.formats import literals
from headrace.formats.columns import Builders
from tests.fuzz import blocks

SIZE = 5


def reads_past_its_input(data, chance):
    """A real codec is told of one byte more than the block has."""
    block, more = blocks.buffer(data), len(data) != SIZE
    bounds = pa.array([0, len(data) + more], pa.int32()).buffers()[1]
    longer = pa.foreign_buffer(block.address, block.size + more, block)
    literals.unhex(pa.Array.from_buffers(pa.string(), 1, [None, bounds, longer]))


def reads_past_a_column(data, chance):
    values = blocks.column(data, chance)
    ctypes.string_at(values.buffers()[2].address + values.buffers()[2].size, 2 * (len(data) != SIZE))


def writes_past_its_output(data, chance):
    """By one byte, within the room that a growing buffer has to spare."""
    offsets = Builders(pa.schema({"v": pa.binary()})).take().column(0).buffers()[1]
    ctypes.memset(offsets.address, 0, offsets.size + (len(data) != SIZE))


def hangs(data, chance):
    while len(data) != SIZE:
        pass


def allocates(data, chance):
    bytearray(0 if len(data) == SIZE else 1 << 30)


def raises_another_error(data, chance):
    assert len(data) == SIZE


for target in (
    reads_past_its_input,
    reads_past_a_column,
    writes_past_its_output,
    hangs,
    allocates,
    raises_another_error,
):
    target.raises = (ValueError, MemoryError)
