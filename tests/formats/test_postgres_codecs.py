"""PostgreSQL's binary rows at their edges. tests/connectors has them against a server."""

import datetime as dt
import random
import struct
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace.connectors.postgres.binary_copy import Decoder, Encoder
from headrace.connectors.postgres.verbatim import Packer, Unpacker
from headrace.formats.arrow import VERBATIM
from headrace.formats.text import Style, joined

BATCH = pa.record_batch(
    {
        "flag": [True, None, False],
        "small": pa.array([-32768, 1, None], pa.int16()),
        "price": pa.array([Decimal("-0.00001"), Decimal("9" * 33 + ".99999"), 0], pa.decimal128(38, 5)),
        "day": [dt.date(1, 1, 1), None, dt.date(9999, 12, 31)],
        "at": pa.array([dt.datetime(1969, 12, 31, 23, 59, 59, 999999), None, dt.datetime.max]),
        "text": ["", None, "é\t"],
    }
)


def encode(columns):
    return b"".join(Encoder(columns, bytes(len(columns))))


def message(row):
    return b"D" + struct.pack(">i", len(row) + 4) + row


def messages(columns):
    return b"".join(message(encode([each[n : n + 1] for each in columns])) for n in range(len(columns[0])))


def decode(data, schema=BATCH.schema):
    decoder = Decoder(schema)
    decoder.feed(data)
    return decoder.take()


def pack(data, fields=6):
    packer = Packer(VERBATIM, fields)
    packer.feed(data)
    return packer.take()[0]


def unpack(data, rows=1, fields=6):
    return b"".join(Unpacker(data, rows, fields))


MESSAGES = messages(BATCH.columns)


def test_rows_decode_to_what_was_encoded():
    assert decode(MESSAGES) == BATCH
    assert encode(BATCH.columns) == encode(BATCH[:1].columns) + encode(BATCH[1:].columns)
    assert unpack(joined(pack(MESSAGES)[:2]), 2) == encode(BATCH[:2].columns)


def test_texts_of_every_length_are_encoded_as_they_are():
    values = [random.Random(size).randbytes(size) for size in (*range(100), 3_000_000, *range(100, 0, -1))]

    rows = encode([pa.array(values)])

    assert rows == b"".join(struct.pack(">hi", 1, len(each)) + each for each in values)


@pytest.mark.parametrize("decoder", [lambda: Decoder(BATCH.schema), lambda: Packer(VERBATIM, 6)])
def test_only_whole_rows_are_taken_and_none_after_another_message(decoder):
    ends = [len(messages(BATCH[:rows].columns)) for rows in range(4)]
    for size in range(len(MESSAGES) + 1):
        taker = decoder()
        assert taker.feed(MESSAGES[:size]) == ends[taker.rows] == max(end for end in ends if end <= size)
    assert decoder().feed(MESSAGES + b"N\0\0\0\4" + MESSAGES) == len(MESSAGES)


def test_packed_rows_unpack_to_the_same_bytes_whatever_their_lengths():
    values = pa.array([None, *(random.Random(size).randbytes(size) for size in (*range(300), 700_000))])

    packed = pack(messages([values, values[::-1]]), 2)

    assert packed[3].as_py().startswith(b"\x20" + values[3].as_py() + b"\xfe" + (297).to_bytes(4))
    assert unpack(joined(packed), len(values), 2) == encode([values, values[::-1]])


@pytest.mark.parametrize("longest", [14, 17, 70])
def test_packed_fields_leave_out_what_they_share_with_those_above(longest):
    chance = random.Random(longest)
    values = [bytes(chance.choices(b"\0\1", (30, 1), k=chance.randint(0, longest))) for _ in range(20_000)]
    with_nulls = [chance.choice([None, each]) for each in values]
    columns = [pa.array(values), pa.array(with_nulls), pa.arange(0, len(values))]

    packed = pack(messages(columns), 3)

    assert packed[2].as_py().endswith(b"\x17\2")
    assert unpack(joined(packed), len(values), 3) == encode(columns)


def test_packed_rows_are_refused_without_those_before_them():
    packed = pack(messages([pa.array([10**12, None, *range(10**12, 10**12 + 20)])]), 1)

    for start in range(1, len(packed)):
        with pytest.raises(ValueError, match="lacks those before it"):
            unpack(joined(packed[start:]), len(packed) - start, 1)


def test_each_batch_of_packed_rows_stands_alone():
    numbers, packer = pa.arange(0, 100), Packer(VERBATIM, 1)
    for _ in range(2):
        packer.feed(messages([numbers]))

        assert unpack(joined(packer.take()[0]), 100, 1) == encode([numbers])


@pytest.mark.parametrize("followed_by", [b"", MESSAGES * 3], ids=["nothing", "more"])
def test_a_row_cut_short_anywhere_is_refused(followed_by):
    row, packed = encode(BATCH[:1].columns), pack(MESSAGES + followed_by)[0].as_py()
    assert unpack(packed) == row
    for damaged in (packed + b"\0", *(packed[:size] for size in range(len(packed)))):
        with pytest.raises(ValueError, match="row"):
            unpack(damaged)
    for damaged in (row + b"\0", *(row[:size] for size in range(len(row)))):
        for read in (decode, pack):
            with pytest.raises(ValueError, match="row"):
                read(message(damaged) + followed_by)


def test_damaged_bytes_give_an_error_or_a_sound_batch():
    assert 0 < survivors(decode, MESSAGES) < 3000


def survivors(decode, good):
    """Of 3,000 damaged copies."""
    chance, count = random.Random(1), 0
    for _ in range(3000):
        data = bytearray(good)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice(
                [0, 0x7F, 0xFC, 0xFE, 0xFF, chance.randrange(256)]
            )
        with suppress(ValueError):
            batch = decode(bytes(data))
            count += len(Style(separator=b",", null=b"", escapes={}).rows(batch.columns)) > 0
    return count
