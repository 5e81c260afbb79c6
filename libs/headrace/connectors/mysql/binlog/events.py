"""The events that the walker leaves to Python. Each comes with its header and without its checksum."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import pyarrow as pa

HEADER = 19
_IGNORABLE = 0x80
_PIECE_BYTES = 256 << 10


class Event(IntEnum):
    QUERY = 2
    ROTATE = 4
    FORMAT = 15
    LOAD_QUERY = 18
    TABLE_MAP = 19
    INCIDENT = 26
    HEARTBEAT = 27
    PREVIOUS_GTIDS = 35
    XA_PREPARE = 38
    PAYLOAD = 40  # A compressed transaction.
    HEARTBEAT_2 = 41
    TAGGED_GTID = 42
    COMPRESSED_QUERY = 165


# MariaDB's compressed row events, and the plain kinds.
COMPRESSED_ROWS = {166: 23, 167: 24, 168: 25, 169: 30, 170: 31, 171: 32}
# A stop, what statements need besides their text, and the bookkeeping of groups, recovery and encryption.
_HARMLESS = (3, 5, 9, 11, 13, 14, 17, 28, 36, 37, 161, 163, 164)
_SETTING_BYTES = {0: 4, 1: 8, 3: 4, 4: 6}  # Those that a query has up to its character set.


class Query(NamedTuple):
    text: bytes
    database: str
    sql_mode: int
    collation: int  # The number of the client's.


class Reading:
    """Bytes to take from. Raises ValueError at their end."""

    def __init__(self, data: bytes | memoryview, start: int = 0) -> None:
        self.rest = memoryview(data)
        self.take(start)

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.rest):
            raise ValueError("a value runs past the end of its event")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def packed(self) -> int:
        first = self.number(1)
        return first if first < 0xFC else self.number({0xFC: 2, 0xFD: 3}.get(first, 8))

    def varying(self) -> int:
        """The low bits that are set count the bytes that follow."""
        first = self.number(1)
        more = (first ^ (first + 1)).bit_length() - 1
        return self.number(8) if more == 8 else (first | self.number(more) << 8) >> (more + 1)


def is_harmless(event: memoryview) -> bool:
    return event[4] in _HARMLESS or bool(event[17] & _IGNORABLE)


def resized(event: bytes | memoryview, kind: int | None = None) -> memoryview:
    """With a header that states its present length, so that it can be walked again."""
    copy = bytearray(event)
    struct.pack_into("<I", copy, 9, len(copy))
    copy[4] = kind or copy[4]
    return memoryview(copy)


def next_file(rotate: memoryview) -> tuple[str, int]:
    # It may come before the event that says whether there are checksums.
    if zlib.crc32(rotate[:-4]) == int.from_bytes(rotate[-4:], "little"):
        rotate = rotate[:-4]
    body = Reading(rotate, HEADER)
    offset = body.number(8)
    return str(body.rest, "utf-8"), offset


class Format(NamedTuple):
    stamp: int  # When the file was begun.
    checksums: bool
    end: int  # 0 if the file is not read from its start.


def format_of(event: memoryview) -> Format:
    body = Reading(event)
    stamp, _, end = body.number(4), body.take(9), body.number(4)
    if body.take(2) and (body.number(2) != 4 or len(body.rest) < 60 or event[-5] > 1):
        raise ValueError("a file has an unknown format")
    return Format(stamp, event[-5] == 1, end)


def query_of(event: memoryview) -> Query:
    body = Reading(event, HEADER + 8)
    database_bytes, _, settings_bytes = body.number(1), body.take(2), body.number(2)
    body.take(13 * (event[4] == Event.LOAD_QUERY))
    settings, found = Reading(body.take(settings_bytes)), {}
    while settings.rest and ((code := settings.number(1)) in _SETTING_BYTES or code == 6):
        found[code] = settings.number(_SETTING_BYTES.get(code) or settings.number(1))
    database = str(body.take(database_bytes + 1)[:-1], "utf-8")
    text = _inflated(body) if event[4] == Event.COMPRESSED_QUERY else bytes(body.rest)
    return Query(text, database, found.get(1, 0), found.get(4, 0) & 0xFFFF)


def _inflated(body: Reading) -> bytes:
    header = body.number(1)
    size = int.from_bytes(body.take(header & 7), "big")
    try:
        plain = zlib.decompressobj().decompress(body.rest, size + 1)
    except zlib.error:
        plain = None
    if header >> 4 != 8 or plain is None or len(plain) != size:
        raise ValueError("a compressed event is damaged")
    return plain


def plain_rows(event: memoryview) -> memoryview:
    kind, body = COMPRESSED_ROWS[event[4]], Reading(event, HEADER + 8)
    if kind >= 30:
        body.take(body.number(2) - 2)
    body.take((body.packed() + 7) // 8 * (2 if kind in (24, 31) else 1))
    return resized(b"".join((event[: len(event) - len(body.rest)], _inflated(body))), kind)


def unpacked(payload: memoryview) -> Iterator[bytes]:
    """The events of a compressed transaction, in pieces that may end anywhere."""
    body, fields = Reading(payload, HEADER), {}
    while field := body.packed():
        fields[field] = Reading(body.take(body.packed())).packed()
    size, method = fields.get(3, 0), fields.get(2)
    try:
        if method == 255:
            yield bytes(body.rest)
        elif method != 0:
            raise ValueError("a transaction is compressed in an unknown way")
        elif 0 < size <= _PIECE_BYTES:
            yield pa.decompress(body.rest, size, "zstd", asbytes=True)
        else:
            stream = pa.CompressedInputStream(pa.BufferReader(body.rest), "zstd")
            yield from iter(lambda: stream.read(_PIECE_BYTES), b"")
    except OSError as error:
        raise ValueError("a compressed transaction is damaged") from error


def prepared_xid(event: memoryview) -> tuple[str, bool]:
    """As XA COMMIT spells it in the log, and whether this event commits it too."""
    body = Reading(event, HEADER)
    one_phase, form, first, second = body.number(1), body.number(4), body.number(4), body.number(4)
    return f"x'{body.take(first).hex()}',x'{body.take(second).hex()}',{form}", bool(one_phase)


def tagged_gtid(event: memoryview) -> tuple[bytes, int, int]:
    """Its UUID and tag, its number, and when it committed. Each field follows its own number."""
    body = Reading(event, HEADER)
    for _ in range(3):  # A version, a size, and the last field that may not be ignored.
        body.varying()

    def field(number: int, count: int = 1) -> list[int]:
        if body.varying() != number:
            raise ValueError("a tagged GTID has an unknown form")
        return [body.varying() for _ in range(count)]

    _, uuid, [serial], [size] = field(0), field(1, 16), field(2), field(3)
    origin = bytes(uuid) + body.take(size)
    _, _, [time] = field(4), field(5), field(6)
    return origin, serial >> 1, time
