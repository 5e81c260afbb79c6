"""The codecs at their edges. Against real servers they are tested by the loads themselves."""

import datetime as dt
import itertools
import json
import random
import re
import struct
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace.connectors.mysql import conversions, result_rows
from headrace.formats.columns import OFF_CALENDAR_DATES
from headrace.formats.text import Style, as_text
from tests.formats.test_postgres_codecs import survivors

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


def decode_mysql(row):
    decoder = result_rows.Decoder(MYSQL_SCHEMA, MYSQL_FIELDS)
    decoder.feed_row(row)
    return decoder.take()


def packets(rows):
    return b"".join(struct.pack("<I", len(row)) + row for row in rows)


def decode_column(kind, field, values):
    """Among other rows, and alone, as each has a way of its own."""
    rows = [b"\0\0" + value for value in values]
    decoder = result_rows.Decoder(pa.schema({"v": kind}), [field])
    decoder.feed_packets(packets(rows))
    together = decoder.take()
    for row in rows:
        decoder.feed_row(row)
    assert decoder.take() == together
    return together[0]


def counted(data):
    return (bytes([len(data)]) if len(data) < 251 else struct.pack("<BH", 0xFC, len(data))) + data


@pytest.mark.parametrize("kind", [pa.decimal64, pa.decimal128])
@pytest.mark.parametrize("scale", range(10))
def test_mysql_decimals_of_every_length_are_read(kind, scale):
    chance = random.Random(scale)
    numbers = [10**length + step for length in range(18) for step in (-1, 0, 1)]
    numbers += [chance.randrange(10**length) for length in range(1, 12) for _ in range(200)]
    decimals = [Decimal(f"{sign * number}e-{scale}") for number in numbers for sign in (1, -1)]

    values = decode_column(kind(18, scale), (246, False, 0), [counted(f"{d:f}".encode()) for d in decimals])

    assert values.to_pylist() == decimals


def test_a_mysql_decimal_with_any_wrong_byte_is_refused():
    good = b"12345.67"
    for place, byte in itertools.product(range(len(good)), range(256)):
        text = good[:place] + bytes([byte]) + good[place + 1 :]
        if not re.fullmatch(rb"[-0-9][0-9]{4}\.[0-9]{2}", text):
            decoder = result_rows.Decoder(pa.schema({"v": pa.decimal64(7, 2)}), [(246, False, 0)])
            with pytest.raises(ValueError, match="decimal"):
                decoder.feed_packets(packets(b"\0\0" + counted(each) for each in [text, *[good] * 9]))


def test_mysql_dates_are_read_on_and_off_the_calendar():
    days = list(itertools.product([0, 1, 4, 100, 400, 1900, 1969, 2000, 2023, 9999], range(13), range(32)))

    values = decode_column(pa.date32(), (10, False, 0), [counted(struct.pack("<HBB", *day)) for day in days])

    assert as_text(values).to_pylist() == [f"{year:04}-{month:02}-{day:02}" for year, month, day in days]
    for value, parts in zip(values.view(pa.int32()).to_pylist(), days, strict=True):
        try:
            assert value == (dt.date(*parts) - dt.date(1970, 1, 1)).days
        except ValueError:
            assert OFF_CALENDAR_DATES[0] < value <= OFF_CALENDAR_DATES[1]


def test_mysql_texts_of_every_length_are_read():
    texts = [random.Random(size).randbytes(size) for size in (*range(300), *range(60))]

    assert decode_column(pa.binary(), (253, False, 0), map(counted, texts)).to_pylist() == texts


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


def test_damaged_bytes_give_an_error_or_a_sound_batch():
    assert 0 < survivors(decode_mysql, MYSQL_ROW) < 3000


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
        (2**31 - 1, "infinity"),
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
