import random

import pyarrow as pa
import pytest

from headrace.lanes.squeezing import expand, expanded_size, squeeze

COUNT = 5000


def numbers(width, low, high):
    chance = random.Random(high)
    return b"".join(chance.randint(low, high).to_bytes(width, "little", signed=True) for _ in range(COUNT))


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
def test_numbers_of_any_range_come_back_from_any_offset(width):
    for bits in range(8 * width):
        for low in (0, -(1 << bits)):
            data = bytes(bits % 17) + numbers(width, low, (1 << bits) - 1)

            assert expand([squeeze(data)]) == data


def test_one_odd_byte_survives_wherever_it_stands():
    for place in range(4100):
        data = bytearray(b"\x07" * 4100)
        data[place] ^= 0x80

        assert expand([squeeze(data)]) == data


def test_small_numbers_shrink_and_noise_hardly_grows():
    noise = random.Random(1).randbytes(1 << 20)

    assert len(squeeze(numbers(16, 0, 60_000))) < 3 * COUNT
    assert len(squeeze(noise)) == len(noise) + 516


def test_parts_expand_end_to_end_and_tell_their_sizes():
    parts = [b"", b"abc", bytes(4096), pa.arange(0, 1000).buffers()[1].to_pybytes()]

    squeezed = [squeeze(part) for part in parts]

    assert expand(squeezed) == b"".join(parts)
    assert list(map(expanded_size, squeezed)) == list(map(len, parts))


def test_a_part_that_is_cut_short_or_too_long_is_refused():
    whole = bytes(squeeze(numbers(8, 0, 200)[:4096] + random.Random(1).randbytes(4100)))
    for damaged in (whole + b"\0", *(whole[:size] for size in range(len(whole)))):
        with pytest.raises(ValueError, match="squeezed"):
            expand([memoryview(damaged)])
