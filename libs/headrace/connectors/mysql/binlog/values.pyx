"""A value of a row event, as the Arrow value that a load gives."""

import zlib

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from headrace.connectors.mysql.binlog.cursor cimport big_endian, number, skip
from headrace.connectors.mysql.binlog.documents cimport print_document
from headrace.connectors.mysql.binlog.numbers cimport print_decimal, put_packed_decimal
from headrace.connectors.mysql.binlog.texts cimport (
    print_inet4, print_inet6, print_mapped, print_uuid, print_wide,
)
from headrace.connectors.mysql.result_rows cimport decode_bits, decode_geometry, little_endian
from headrace.formats.columns cimport (
    DECIMAL, append, date_of, end_value, malformed, put_integer, reserve, timestamp_of,
)

cdef int64_t[4] MICROSECONDS = [0, 10000, 100, 1]  # In one unit of a fraction of so many bytes.


cdef inline int64_t clock(uint64_t packed) noexcept nogil:
    return <int64_t>((packed >> 12) * 3600 + (packed >> 6 & 63) * 60 + (packed & 63)) * 1000000


cdef inline int64_t fraction(const uint8_t* at, int size) noexcept nogil:
    return <int64_t>big_endian(at, size) * MICROSECONDS[size]


cdef inline int64_t time_of(const uint8_t* at, int width) noexcept nogil:
    # With its fraction it is one number, counted from the middle of its range.
    cdef int64_t span = <int64_t>big_endian(at, width) - (<int64_t>1 << (8 * width - 1))
    cdef int64_t size = -span if span < 0 else span
    cdef int bits = 8 * (width - 3)
    size = clock(size >> bits) + (size & ((1 << bits) - 1)) * MICROSECONDS[width - 3]
    return -size if span < 0 else size


cdef inline int64_t datetime_of(const uint8_t* at, int width) noexcept nogil:
    cdef uint64_t packed = big_endian(at, 5)
    cdef int months = packed >> 22 & 0x1FFFF
    cdef int64_t time = clock(packed & 0x1FFFF) + fraction(at + 5, width - 5)
    return timestamp_of(months // 13, months % 13, packed >> 17 & 31, time)


cdef inline int64_t integer_of(const Field* field, const uint8_t* at) noexcept nogil:
    cdef int spare = 64 - 8 * field.width
    cdef int64_t value
    if field.form == PACKED_DATETIME:
        return datetime_of(at, field.width)
    if field.form == PACKED_TIME:
        return time_of(at, field.width)
    if field.form == EPOCH:
        value = <int64_t>big_endian(at, 4) * 1000000 + fraction(at + 4, field.width - 4)
        return value if value else timestamp_of(0, 0, 0, 0)
    value = <int64_t>little_endian(at, field.width)
    if field.form == SIGNED:
        return <int64_t>(<uint64_t>value << spare) >> spare
    if field.form == PACKED_DATE:
        return date_of(value >> 9, value >> 5 & 15, value & 31)
    return value + 1900 if field.form == YEAR and value else value


cdef int print_label(Bytes* out, const Field* field, uint64_t index) except -1 nogil:
    if index >= <uint64_t>field.size:
        malformed("an ENUM or SET has more labels than the table that is known")
    cdef const int32_t* bounds = field.label_bounds + index
    return append(out, field.labels + bounds[0], bounds[1] - bounds[0])


cdef int print_labels(Bytes* out, const Field* field, uint64_t chosen) except -1 nogil:
    cdef size_t start = out.size
    cdef int index = 0
    if field.form == ENUM:
        return print_label(out, field, chosen - 1) if chosen else 0
    while chosen:
        if chosen & 1:
            append(out, b",", out.size > start)
            print_label(out, field, index)
        chosen, index = chosen >> 1, index + 1
    return 0


cdef int inflate(Bytes* out, Cursor data, uint64_t size, bint raw) except -1 with gil:
    try:
        plain = zlib.decompressobj(-15 if raw else 15).decompress(data.at[:data.end - data.at], size + 1)
    except zlib.error:
        plain = None
    if plain is None or <uint64_t>len(plain) != size:
        raise ValueError("a compressed value is damaged")
    return append(out, <const char*>plain, size)


cdef int expand(Cursor* value, Bytes* scratch) except -1 nogil:
    """Of a COMPRESSED column. Its first byte is 0 where compressing did not pay."""
    cdef int header = <int>number(value, 1)
    if header == 0:
        return 0
    if header >> 4 != 8 or header & 7 > 4:
        malformed("a value is compressed in an unknown way")
    cdef uint64_t size = big_endian(skip(value, header & 7), header & 7)
    scratch.size = 0
    inflate(scratch, value[0], size, header & 8)
    value[0] = Cursor(scratch.data, scratch.data + scratch.size)
    return 0


cdef int print_fixed(Bytes* out, Form form, Cursor value) except -1 nogil:
    cdef uint8_t[16] whole
    if value.end - value.at > 16:
        malformed("a UUID or an address is too long")
    memset(whole, 0, 16)
    memcpy(whole, value.at, value.end - value.at)
    if form == UUID:
        return print_uuid(out, whole)
    return print_inet4(out, whole) if form == INET4 else print_inet6(out, whole)


cdef int put_value(Builder* column, const Field* field, Cursor value, Bytes* scratch) except -1 nogil:
    cdef Form form = field.form
    cdef Bytes* out = &column.heap
    if form <= EPOCH and form != PACKED_DECIMAL:
        return put_integer(column, integer_of(field, value.at))
    if field.compressed and value.at < value.end:
        expand(&value, scratch)
    cdef size_t size = value.end - value.at
    if form == PLAIN:
        append(out, value.at, size)
        if field.padded and size < <size_t>field.size:  # The log leaves out the zeros that end a BINARY.
            memset(reserve(out, field.size - size), 0, field.size - size)
            out.size += field.size - size
    elif form == PACKED_DECIMAL:
        if column.carrier == DECIMAL:
            return put_packed_decimal(column, value.at, size, field.size)
        print_decimal(out, value.at, size, field.size, field.scale, field.padded)
    elif form == BITS:
        return decode_bits(column, field.size, value.at, size)
    elif form == GEOMETRY:
        return decode_geometry(column, value.at, size)
    elif form == ENUM or form == SET:
        print_labels(out, field, little_endian(value.at, field.width))
    elif form == MAPPED:
        print_mapped(out, value, field.letters)
    elif form == WIDE or form == UTF16 or form == UTF16_LITTLE:
        print_wide(out, value, field.size, form != WIDE, form == UTF16_LITTLE)
    elif form == JSON:
        print_document(out, value)
    else:
        print_fixed(out, form, value)
    return end_value(column)
