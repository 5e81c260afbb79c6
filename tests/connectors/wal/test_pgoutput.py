"""The codec, on messages that are made by hand and then spoilt."""

import random
import struct
from contextlib import suppress

import pyarrow as pa
import pytest

from headrace.connectors.postgres.wal.pgoutput import Binding, Decoder, Halt, Rows
from headrace.connectors.postgres.wal.relations import Relation, truncated
from headrace.formats.changes import DETAILS, Images

OID = 70000
VALUES = {
    pa.int16(): b"-32768",
    pa.bool_(): b"t",
    pa.float32(): b"1.5e-07",
    pa.decimal64(9, 2): b"-$1,234.50",
    pa.date32(): b"0044-03-15 BC",
    pa.time64("us"): b"23:59:59.5",
    pa.timestamp("us", "UTC"): b"2024-02-29 01:02:03.000004+00",
    pa.binary(): b"\\x00ff",
    pa.string(): b"text",
}


def frame(message):
    return b"d" + struct.pack(">i", len(message) + 29) + b"w" + bytes(24) + message


def row(values):
    return struct.pack(">H", len(values)) + b"".join(b"t" + struct.pack(">i", len(v)) + v for v in values)


def begin(commit, xid=7):
    return frame(b"B" + struct.pack(">qqI", commit, 1, xid))


def transaction(*changes, commit=100, xid=7):
    end = b"C\0" + struct.pack(">qqq", commit, commit + 40, 1)
    return begin(commit, xid) + b"".join(map(frame, [*changes, end]))


def insert(*values):
    return b"I" + struct.pack(">I", OID) + b"N" + row(values)


def decoder_of(*types, position=0):
    rows = Rows(pa.schema([*((f"c{n}", each) for n, each in enumerate(types)), *DETAILS]))
    decoder = Decoder(position)
    decoder.bind(OID, rows, Binding(len(types), range(len(types)), [0], {0}))
    return decoder, rows


def test_a_walk_goes_on_wherever_the_bytes_were_cut():
    data = transaction(insert(*VALUES.values()))
    for cut in range(len(data)):
        decoder, rows = decoder_of(*VALUES)

        assert decoder.walk(data[:cut], 0, 9) == Halt.DRAINED
        assert (decoder.position, decoder.offset + decoder.wanted > cut) == (0, True)
        assert decoder.walk(data[decoder.offset :], 0, 9) == Halt.DRAINED
        assert (decoder.position, rows.rows) == (140, 1)


def test_a_change_that_is_cut_short_or_too_long_is_refused():
    update = b"U" + struct.pack(">I", OID) + b"O" + row(VALUES.values()) + b"N" + row(VALUES.values())
    for change in (*(update[:cut] for cut in range(len(update))), update + b"n"):
        with pytest.raises(ValueError, match=r"cut short|past the end|longer than"):
            decoder_of(*VALUES)[0].walk(transaction(change), 0, 9)


def test_garbage_is_refused_or_gives_sound_columns():
    data, rng = transaction(insert(*VALUES.values())), random.Random(1)
    for _ in range(3000):
        spoilt = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            spoilt[rng.randrange(len(data))] = rng.choice(b"\0\xff09-.:tunBCIUDRTKO" + rng.randbytes(9))
        decoder, rows = decoder_of(*VALUES)
        with suppress(ValueError):
            decoder.walk(bytes(spoilt), 0, 9)
            assert rows.take().num_rows <= 1
        for read in (Relation.of, truncated):
            with suppress(ValueError):
                read(bytes(spoilt[rng.randrange(len(data)) :]))


@pytest.mark.parametrize(
    ("of", "text"),
    [
        (pa.int16(), b"32768"),
        (pa.int64(), b"9223372036854775808"),
        (pa.int64(), b"1.0"),
        (pa.int32(), b""),
        (pa.bool_(), b"true"),
        (pa.float64(), b"1,5"),
        (pa.decimal64(9, 2), b"1.005"),
        (pa.decimal64(18, 0), b"1" + b"0" * 19),
        (pa.decimal128(38, 2), b"9" * 37),
        (pa.date32(), b"15.03.2024"),
        (pa.timestamp("us", "UTC"), b"2024-01-01 00:00:00+01"),
        (pa.binary(), b"\\x0"),
        (pa.binary(), b"\\001"),
    ],
)
def test_a_value_that_does_not_fit_its_column_is_refused(of, text):
    with pytest.raises(ValueError, match=r"^an? "):
        decoder_of(of)[0].walk(transaction(insert(text)), 0, 9)


def test_an_unknown_message_stops_the_walk_before_the_position_passes_it():
    decoder, _ = decoder_of(pa.int16())

    with pytest.raises(ValueError, match="message 'Z' is unknown"):
        decoder.walk(transaction(insert(b"1")) + transaction(b"Z", commit=200), 0, 9)

    assert decoder.position == 140


def test_commits_that_the_position_or_a_snapshot_has_are_left_out():
    decoder, rows = decoder_of(pa.int16(), position=140)
    wrap = 1 << 32
    rows.leave_out(0, 600, wrap + 5, [wrap - 2])
    xids = {100: 9, 200: wrap - 3, 300: wrap - 2, 400: 4, 500: 5, 600: 3}

    decoder.walk(b"".join(transaction(insert(b"%d" % n), commit=n, xid=xid) for n, xid in xids.items()), 0, 9)

    assert Images(rows.take()).rows.column(0).to_pylist() == [300, 500, 600]
