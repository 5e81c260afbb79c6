"""PostgreSQL's binary rows, as COPY and queries have them, to and from Arrow."""

from libc.stdint cimport (
    INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
    uint64_t,
)
from libc.string cimport memcpy, memmove, memset

from headrace.formats.columns cimport (
    BOOLEAN, DATE, DAY, DECIMAL, DECIMAL_NAN, DURATION, FLOAT32, INSTANT, INT16, INT32, LATE_DAYS, TEXT,
    TIMESTAMP, Builder, Builders, Bytes, Output, View, Views, append, bytes_at, decimal_at, int128,
    integer_at, is_late, is_null, malformed, put_bytes, put_decimal, put_integer, put_null, reserve,
    take_digits, uint128,
)

import pyarrow as pa

cdef extern from *:
    """
    #define HR_EPOCH_MICROSECONDS INT64_C(946684800000000)
    """
    uint32_t swap32 "__builtin_bswap32"(uint32_t) noexcept nogil
    uint64_t swap64 "__builtin_bswap64"(uint64_t) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(uint64_t) noexcept nogil
    const int64_t EPOCH_MICROSECONDS "HR_EPOCH_MICROSECONDS"

cdef enum:
    EPOCH_DAYS = 10957  # PostgreSQL counts from the year 2000.
    NEGATIVE = 0x4000
    NOT_A_NUMBER = 0xC000
    MOST_FIELDS = 1664
    # In packed rows, a field that is not short starts with one of the three.
    SHORT = 14
    MIDDLE_FIELD = 253  # Its length follows in one byte.
    LONG_FIELD = 254  # In four.
    NULL_FIELD = 255
    SLACK = 16

cdef struct Field:
    const uint8_t* start
    int32_t size

# The types whose binary form is more than the text that carries them.
cpdef enum Wrapping:
    PLAIN
    JSONB
    BITS

cdef int[5] POWERS = [1, 10, 100, 1000, 10000]
cdef int64_t[5] RECIPROCALS = [1 << 28, 26843546, 2684355, 268436, 26844]  # Exact for four digits.


cdef inline int64_t read_integer(const uint8_t* at, int size) noexcept nogil:
    cdef uint64_t value = 0
    if size == 8:
        memcpy(&value, at, 8)
        return <int64_t>swap64(value)
    if size == 4:
        memcpy(&value, at, 4)
        return <int32_t>swap32(<uint32_t>value)
    return <int16_t>(at[0] << 8 | at[1]) if size == 2 else at[0] != 0


cdef inline uint8_t* write_integer(uint8_t* at, int64_t value, int size) noexcept nogil:
    """Needs room for eight bytes, whatever `size` is."""
    cdef uint64_t swapped = swap64(<uint64_t>value << (64 - 8 * size))
    memcpy(at, &swapped, 8)
    return at + size


cdef inline int32_t field_size(const uint8_t* at, const uint8_t* end) except -2 nogil:
    """The size of the field whose length word is at `at`, or -1 for NULL."""
    cdef int32_t size = <int32_t>read_integer(at, 4) if end - at >= 4 else -2
    if size < -1 or size > end - at - 4:
        malformed("a COPY field runs past the end of its data")
    return size


cdef inline const uint8_t* row_start(const uint8_t* at, const uint8_t* end, int fields) except NULL nogil:
    if end - at < 2 or read_integer(at, 2) != fields:
        malformed("a COPY row has the wrong number of fields")
    return at + 2


def unwrap_rows(uint8_t[::1] data, size_t rows, size_t most):
    """Move what the messages from `rows` on carry down to there. Gives where the rows and the rest now end.

    It halts at a message that is cut short or calls for an answer, and at further rows once there are `most`.
    """
    if rows > <size_t>data.shape[0]:
        raise ValueError("the offset is past the data")
    cdef uint8_t* start = &data[0]
    cdef const uint8_t* at = start + rows
    cdef const uint8_t* end = start + data.shape[0]
    cdef int64_t length
    # Besides rows: the statement is parsed, bound or done; a notice; a setting.
    while end - at >= 5 and (at[0] == c'D' and rows < most or at[0] in b"12CNS"):
        length = read_integer(at + 1, 4)
        if length < 4:
            malformed("a message has an impossible length")
        if length >= end - at:
            break
        if at[0] == c'D':
            memmove(start + rows, at + 5, length - 4)
            rows += length - 4
        at += 1 + length
    if at != start + rows:
        memmove(start + rows, at, end - at)
    return rows, rows + (end - at)


cdef inline int decode_numeric(Builder* column, const uint8_t* at, int32_t size) except -1 nogil:
    if size < 8 or size != 8 + 2 * read_integer(at, 2):
        malformed("a numeric has the wrong length")
    cdef int count = (size - 8) // 2, sign = <uint16_t>read_integer(at + 4, 2), index, step
    # How many decimal places the present digit stands above the column's last one.
    cdef int places = 4 * <int>read_integer(at + 2, 2) + 4 + column.scale
    cdef int64_t digit, kept
    cdef int128 value = 0
    if sign == NOT_A_NUMBER:
        return put_decimal(column, DECIMAL_NAN)
    if (sign != 0 and sign != NEGATIVE) or (count and places > 41):
        malformed("a numeric is out of its column's range")
    for index in range(count):
        digit, step = read_integer(at + 8 + 2 * index, 2), max(0, min(places, 4))
        kept = digit * RECIPROCALS[4 - step] >> 28  # A division would take as long as all the rest.
        if digit < 0 or digit > 9999 or kept * POWERS[4 - step] != digit:
            malformed("a numeric has more decimals than its column")
        value = <uint128>value * POWERS[step] + kept
        places -= 4
    while count and places > 0:
        value = <uint128>value * POWERS[min(places, 4)]
        places -= 4
    if sign == NEGATIVE:
        value = -<uint128>value
    return put_decimal(column, value)


cdef inline int decode_field(Builder* column, const uint8_t* at, int32_t size) except -1 nogil:
    if column.carrier >= TEXT:
        return put_bytes(column, at, size)
    if column.carrier == DECIMAL:
        return decode_numeric(column, at, size)
    if size != column.width:
        malformed("a COPY field has the wrong length for its type")
    cdef int64_t value = read_integer(at, size)
    if column.carrier == DATE and value != INT32_MIN and value != INT32_MAX:
        value += EPOCH_DAYS
    elif (column.carrier == TIMESTAMP or column.carrier == INSTANT) and INT64_MIN < value < INT64_MAX:
        if value >= INT64_MAX - EPOCH_MICROSECONDS:
            value = <uint64_t>value - LATE_DAYS * DAY
        value += EPOCH_MICROSECONDS
    return put_integer(column, value)


cdef class Decoder(Builders):
    def feed(self, const uint8_t[::1] data):
        """Add whole rows."""
        cdef const uint8_t* at = &data[0]
        cdef const uint8_t* end = at + data.shape[0]
        cdef Builder* columns = self.columns
        cdef int32_t size
        cdef int index, count = self.count
        with nogil:
            while at < end:
                at = row_start(at, end, count)
                for index in range(count):
                    size = field_size(at, end)
                    if size < 0:
                        put_null(&columns[index])
                    else:
                        decode_field(&columns[index], at + 4, size)
                    at += 4 + max(size, 0)
                self.rows += 1


cdef inline uint8_t* copy_field(
    uint8_t* out, const uint8_t* at, int32_t size, const uint8_t* end
) noexcept nogil:
    """Needs room for `SLACK` bytes at least. Most fields are short, and a copy of a fixed size is no call."""
    if size <= SLACK and end - at >= SLACK:
        memcpy(out, at, SLACK)
    else:
        memcpy(out, at, size)
    return out + size


cdef inline int32_t shared_start(const uint8_t* one, const uint8_t* other) noexcept nogil:
    """How many of their first `SLACK` bytes agree, up to 15."""
    cdef uint64_t[2] ours, theirs
    memcpy(ours, one, SLACK)
    memcpy(theirs, other, SLACK)
    cdef uint64_t low = ours[0] ^ theirs[0], high = ours[1] ^ theirs[1] | <uint64_t>1 << 63
    return (trailing_zeros(low) if low else 64 + trailing_zeros(high)) // 8


def pack_rows(const uint8_t[::1] data, int fields):
    """Whole rows as a binary array with one value each. Only all of them from the first can be unpacked.

    A short field starts with one byte: its length, and how many bytes it shares with the field above.
    """
    cdef const uint8_t* at = &data[0]
    cdef const uint8_t* end = at + data.shape[0]
    cdef Output offsets = Output(), packed = Output()
    cdef Field[MOST_FIELDS] above
    cdef int32_t offset = 0, size, shared
    cdef int index
    cdef size_t most = data.shape[0] + data.shape[0] // 256
    if most > INT32_MAX or not 0 <= fields <= MOST_FIELDS:
        raise OverflowError("a batch holds 2 GB at most, in as many fields as a query can have")
    cdef uint8_t* out = reserve(&packed.content, most + SLACK)
    with nogil:
        for index in range(fields):
            above[index] = Field(at, 0)
        append(&offsets.content, &offset, 4)
        while at < end:
            at = row_start(at, end, fields)
            for index in range(fields):
                size, shared = field_size(at, end), 0
                at += 4
                if size < 0:
                    out[0] = NULL_FIELD
                    out += 1
                    continue
                if size <= SHORT:
                    if end - at >= SLACK:
                        shared = min(shared_start(at, above[index].start), size, above[index].size)
                    out[0] = size << 4 | shared
                    out += 1
                elif size < 256:
                    out[0], out[1] = MIDDLE_FIELD, size
                    out += 2
                else:
                    out[0] = LONG_FIELD
                    out = write_integer(out + 1, size, 4)
                out = copy_field(out, at + shared, size - shared, end)
                above[index] = Field(at, size)
                at += size
            offset = <int32_t>(out - packed.content.data)
            append(&offsets.content, &offset, 4)
        packed.content.size = offset
    rows = offsets.content.size // 4 - 1
    return pa.Array.from_buffers(pa.binary(), rows, [None, offsets.take(), packed.take()], 0)


def unpack_rows(const uint8_t[::1] data, int64_t rows, int fields):
    """The COPY rows that `pack_rows` was given, from its values end to end."""
    cdef const uint8_t* at = &data[0]
    cdef const uint8_t* end = at + data.shape[0]
    cdef Output output = Output()
    cdef Field[MOST_FIELDS] above
    cdef int32_t size, shared
    cdef int index, head
    if not 0 <= fields <= MOST_FIELDS:
        malformed("a COPY row has the wrong number of fields")
    cdef size_t most = data.shape[0] + rows * (2 + (3 + SHORT) * fields)
    cdef uint8_t* out = reserve(&output.content, most + 2 * SLACK)
    with nogil:
        for index in range(fields):
            above[index] = Field(out, 0)
        for _ in range(rows):
            out = write_integer(out, fields, 2)
            for index in range(fields):
                head = at[0] if at < end else LONG_FIELD
                at += at < end
                size, shared = head >> 4, head & 15
                if head == NULL_FIELD:
                    out = write_integer(out, -1, 4)
                    continue
                if head == MIDDLE_FIELD and at < end:
                    size, shared = at[0], 0
                    at += 1
                elif size > SHORT:
                    size, shared = field_size(at, end), 0
                    at += 4
                if shared > size or shared > above[index].size or size - shared > end - at:
                    malformed("a COPY field runs past the end of its data")
                out = write_integer(out, size, 4)
                memmove(out, above[index].start, SLACK)
                above[index] = Field(out, size)
                out = copy_field(out + shared, at, size - shared, end)
                at += size - shared
        if at != end:
            malformed("a COPY row has the wrong number of fields")
        output.content.size = out - output.content.data
    return memoryview(output.take()).cast("B")


cdef inline uint8_t* encode_numeric(uint8_t* out, int128 value, int scale) noexcept nogil:
    cdef uint128 rest = -<uint128>value if value < 0 else <uint128>value
    cdef uint16_t[12] digits  # In base 10,000, the last first.
    cdef int count = 0, odd = scale % 4, sign = NEGATIVE if value < 0 else 0
    if value == DECIMAL_NAN:
        rest, odd, sign = 0, 0, NOT_A_NUMBER
    if odd and rest >> 48:
        digits[0], count = take_digits(&rest, POWERS[odd]) * POWERS[4 - odd], 1
    elif odd:  # A multiplication is much quicker, and here it cannot overflow.
        rest = <uint64_t>rest * POWERS[4 - odd]
        digits[0], count = take_digits(&rest, 10000), 1
    while rest:
        digits[count] = take_digits(&rest, 10000)
        count += 1
    out = write_integer(out, 8 + 2 * count, 4)
    cdef uint64_t weight = <uint16_t>(count - (scale + 3) // 4 - 1)
    out = write_integer(out, <uint64_t>count << 48 | weight << 32 | <uint64_t>sign << 16 | <uint16_t>scale, 8)
    while count:
        count -= 1
        out = write_integer(out, digits[count], 2)
    return out


cdef inline uint8_t* encode_fixed(uint8_t* out, const View* column, int64_t value) noexcept nogil:
    cdef int size = 8
    if column.carrier == BOOLEAN:
        size = 1
    elif column.carrier == INT16:
        size = 2
    elif column.carrier == INT32 or column.carrier == FLOAT32:
        size = 4
    elif column.carrier == DATE:
        size = 4
        value -= EPOCH_DAYS if INT32_MIN < value < INT32_MAX else 0
    elif column.carrier == TIMESTAMP or column.carrier == INSTANT:
        if INT64_MIN < value < INT64_MAX:
            value = <uint64_t>value - EPOCH_MICROSECONDS + (LATE_DAYS * DAY if is_late(value) else 0)
    elif column.carrier == DURATION:
        # An interval: microseconds, then no days and no months.
        return write_integer(write_integer(write_integer(out, 16, 4), value, 8), 0, 8)
    return write_integer(write_integer(out, size, 4), value, size)


cdef inline uint8_t* encode_bytes(
    uint8_t* out, const uint8_t* value, size_t size, uint8_t wrapping
) noexcept nogil:
    cdef size_t index, packed = (size + 7) // 8
    if wrapping == Wrapping.BITS:
        out = write_integer(write_integer(out, 4 + packed, 4), size, 4)
        memset(out, 0, packed)
        for index in range(size):
            out[index >> 3] |= (value[index] & 1) << (7 - (index & 7))
        return out + packed
    if wrapping == Wrapping.JSONB:
        out = write_integer(write_integer(out, size + 1, 4), 1, 1)
    else:
        out = write_integer(out, size, 4)
    memcpy(out, value, size)
    return out + size


def encode_rows(columns, const uint8_t[::1] wrappings):
    """The rows of `columns`, each value in the binary form that matches its Arrow type."""
    cdef Views views = Views(columns)
    cdef Output output = Output()
    cdef Bytes* buffer = &output.content
    cdef const View* column
    cdef const uint8_t* value
    cdef uint8_t* out
    cdef const View* fields = views.columns
    cdef int index, count = views.count
    cdef size_t size = 0, room = 40 * count + 16  # For a row, without its texts.
    cdef int64_t row
    if wrappings.shape[0] != views.count:
        raise ValueError("each column needs one wrapping")
    with nogil:
        reserve(buffer, views.rows * count * 14)
        for row in range(views.rows):
            out = write_integer(reserve(buffer, room), count, 2)
            for index in range(count):
                column = &fields[index]
                if is_null(column, row):
                    out = write_integer(out, -1, 4)
                elif column.carrier >= TEXT:
                    value = bytes_at(column, row, &size)
                    buffer.size = out - buffer.data
                    out = encode_bytes(reserve(buffer, size + room), value, size, wrappings[index])
                elif column.carrier == DECIMAL:
                    out = encode_numeric(out, decimal_at(column, row), column.scale)
                else:
                    out = encode_fixed(out, column, integer_at(column, row))
            buffer.size = out - buffer.data
    return memoryview(output.take()).cast("B")
