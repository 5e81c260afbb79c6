"""The codecs at their edges. Against real servers they are tested by the loads themselves."""

import datetime as dt
import json
import random
import struct
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace.connectors.mysql import conversions, result_rows
from headrace.connectors.postgres import binary_copy
from headrace.formats.text import Style, as_text, joined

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
COPY_ROWS = bytes(binary_copy.encode_rows(BATCH.columns, bytes(BATCH.num_columns)))

MYSQL_SCHEMA = pa.schema(
    {
        "n": pa.int32(),
        "d": pa.decimal128(5, 2),
        "at": pa.timestamp("us"),
        "bits": pa.string(),
        "g": pa.binary(),
    }
)
MYSQL_FIELDS = [(3, False, 0), (246, False, 0), (12, False, 0), (16, True, 9), (255, False, 0)]
MYSQL_ROW = (
    b"\0\0" + struct.pack("<i", -7) + b"\5-1.50" + b"\4\xe4\7\2\x1d" + b"\2\1\2" + b"\x09\0\0\0\0\1\7\0\0\0"
)


def decode_copy(data):
    decoder = binary_copy.Decoder(BATCH.schema)
    decoder.feed(data)
    return decoder.take()


def unpack(data, rows=1, fields=6):
    return binary_copy.unpack_rows(data, rows, fields)


def decode_mysql(row):
    decoder = result_rows.Decoder(MYSQL_SCHEMA, MYSQL_FIELDS)
    decoder.feed_row(row)
    return decoder.take()


def test_copy_rows_decode_to_what_was_encoded_also_from_a_slice():
    assert decode_copy(COPY_ROWS) == BATCH
    assert decode_copy(binary_copy.encode_rows(BATCH[1:].columns, bytes(6))) == BATCH[1:]
    assert decode_copy(unpack(joined(binary_copy.pack_rows(COPY_ROWS, 6)[:2]), 2)) == BATCH[:2]


def test_packed_rows_unpack_to_the_same_bytes_whatever_their_lengths():
    values = pa.array([None, *(random.Random(size).randbytes(size) for size in (*range(300), 70_000))])
    rows = binary_copy.encode_rows([values, values[::-1]], bytes(2))

    packed = binary_copy.pack_rows(rows, 2)

    assert packed[3].as_py().startswith(b"\x20" + values[3].as_py() + b"\xfe" + (297).to_bytes(4))
    assert unpack(joined(packed), len(values), 2) == rows


def test_packed_fields_leave_out_what_they_share_with_those_above():
    chance = random.Random(1)
    values = [bytes(chance.choices(b"\0\1", (30, 1), k=chance.randrange(18))) for _ in range(5000)]
    columns = [
        pa.array(values),
        pa.array([chance.choice([None, each]) for each in values]),
        pa.arange(0, 5000),
    ]
    rows = binary_copy.encode_rows(columns, bytes(3))

    packed = binary_copy.pack_rows(rows, 3)

    assert packed[2].as_py().endswith(b"\x87\2")
    assert unpack(joined(packed), 5000, 3) == rows
    with pytest.raises(ValueError, match="COPY"):
        unpack(joined(packed[2:]), 4998, 3)


def test_a_mysql_row_cut_short_anywhere_is_refused():
    assert decode_mysql(MYSQL_ROW).to_pylist() == [
        {
            "n": -7,
            "d": Decimal("-1.5"),
            "at": dt.datetime(2020, 2, 29),
            "bits": "100000010",
            "g": b"\1\7\0\0\0",
        }
    ]
    for size in range(len(MYSQL_ROW)):
        with pytest.raises(ValueError, match="row"):
            decode_mysql(MYSQL_ROW[:size])


def test_a_copy_row_cut_short_anywhere_is_refused():
    packed = binary_copy.pack_rows(COPY_ROWS, 6)[0].as_py()
    row = unpack(packed)
    for damaged in (packed + b"\0", *(packed[:size] for size in range(len(packed)))):
        with pytest.raises(ValueError, match="COPY"):
            unpack(damaged)
    for size in range(1, len(row)):
        for read in (decode_copy, lambda data: binary_copy.pack_rows(data, 6)):
            with pytest.raises(ValueError, match="COPY"):
                read(row[:size])


@pytest.mark.parametrize(("decode", "good"), [(decode_copy, COPY_ROWS), (decode_mysql, MYSQL_ROW)])
def test_damaged_bytes_give_an_error_or_a_sound_batch(decode, good):
    chance, survivors = random.Random(1), 0
    for _ in range(3000):
        data = bytearray(good)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice(
                [0, 0x7F, 0xFC, 0xFE, 0xFF, chance.randrange(256)]
            )
        with suppress(ValueError):
            batch = decode(bytes(data))
            survivors += len(Style(separator=b",", null=b"", escapes={}).rows(batch.columns)) > 0
    assert 0 < survivors < 3000


@pytest.mark.parametrize("scale", [*range(11), 19, 37])
def test_numbers_of_every_length_are_printed_as_python_prints_them(scale):
    chance = random.Random(scale)
    numbers = [10**length + step for length in range(38) for step in (-1, 0, 1)]
    numbers += [chance.randrange(10**length) for length in range(1, 39) for _ in range(200)]
    numbers += range(0, 10**8, 10_001)  # Each half of eight digits takes every value.
    decimals = [Decimal(f"{sign * number}e-{scale}") for number in numbers for sign in (1, -1)]
    printed = as_text(pa.array(decimals, pa.decimal128(38, scale)))
    assert printed.to_pylist() == [f"{each:f}" for each in decimals]


def test_every_day_of_the_years_1_to_9999_is_printed_as_arrow_prints_it():
    days = pa.arange(-719_162, 2_932_897).cast(pa.int32()).view(pa.date32())

    assert as_text(days) == days.cast(pa.string())


@pytest.mark.parametrize(
    ("days", "text"),
    [
        (2_932_897, "10000-01-01"),
        (2_145_042_905, "5874897-12-31"),
        (-719_163, "0001-12-31 BC"),
        (-2_440_588, "4714-11-24 BC"),
    ],
)
def test_far_dates_are_printed_as_postgresql_prints_them(days, text):
    assert as_text(pa.array([days], pa.date32())).to_pylist() == [text]


def test_a_slice_is_printed_with_its_own_nulls_and_escapes():
    style = Style(separator=b",", null=b"N", escapes={",": "c", "\0": "0"})
    texts, numbers = pa.array(["a,", "b", None, "\0", "c"]), pa.array([None, 2, None, 4, 5])

    for start in range(6):
        for stop in range(start, 6):
            rows = style.rows([texts[start:stop], numbers[start:stop]])
            assert rows.to_pylist() == [b"a\\c,N", b"b,2", b"N,N", b"\\0,4", b"c,5"][start:stop]
            assert as_text(numbers[start:stop]).to_pylist() == [None, "2", None, "4", "5"][start:stop]


def test_dates_are_printed_as_python_prints_them():
    days = [dt.date.fromordinal(number) for number in range(1, dt.date.max.toordinal() + 1, 97)]
    assert as_text(pa.array(days)).to_pylist() == [day.isoformat() for day in days]
    assert as_text(pa.array([-719163, 2**31 - 1], pa.date32())).to_pylist() == ["0001-12-31 BC", "infinity"]


@pytest.mark.parametrize(
    ("literal", "kind", "expected"),
    [
        ("{{1,NULL},{-3,4}}", "integer", [[1, None], [-3, 4]]),
        ("{t,f,NULL}", "boolean", [True, False, None]),
        ('{a,"NULL",NULL,"b,\\"}\\\\","","x\ny"}', "text", ["a", "NULL", None, 'b,"}\\', "", "x\ny"]),
        ("{1.10,NaN}", "decimal", ["1.10", "NaN"]),
        ('[0:1]={"a b",c}', "text", '[0:1]={"a b",c}'),
        ("{}", "text", []),
    ],
)
def test_an_array_becomes_json_from_which_it_can_be_recovered(literal, kind, expected):
    assert json.loads(conversions.arrays(pa.array([literal]), kind)[0].as_py()) == expected
