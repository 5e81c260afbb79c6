"""The numbering of keys. What images fold to is judged by the differential tests."""

import random

import pyarrow as pa
import pytest

from headrace.connectors.database.applying.folding import numbered


@pytest.mark.parametrize("kind", [pa.int16(), pa.int32(), pa.int64(), pa.uint64()], ids=str)
@pytest.mark.parametrize("rows", [0, 1, 2, 5000])
def test_each_key_gets_the_number_of_its_first_image(kind, rows):
    chance, top = random.Random(rows), 2 ** (kind.bit_width - 1)
    least = 0 if kind == pa.uint64() else -top
    some = [None, 0, least, least + 2 * top - 1, *(least + chance.randrange(2 * top) for _ in range(rows))]
    keys = chance.choices([*some, *[None, 0] * (rows // 100)], k=rows)
    firsts = {}

    numbers = numbered(pa.array([7, *keys], kind)[1:])

    assert numbers.to_pylist() == [firsts.setdefault(key, row) for row, key in enumerate(keys)]
