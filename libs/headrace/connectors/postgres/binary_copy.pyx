"""PostgreSQL's binary rows, as COPY and queries have them, to and from Arrow."""

from libc.stdint cimport (
    INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcpy, memmove, memset

from headrace.connectors.postgres.binary_fields cimport (
    MESSAGE_HEAD, PIECE_BYTES, field_size, leading_zeros, read_integer, row_message, trailing_zeros,
    write_integer,
)
from headrace.formats.columns cimport (
    BOOLEAN, DATE, DAY, DECIMAL, DECIMAL_NAN, DURATION, FLOAT32, INSTANT, INT16, INT32, LATE_DAYS, TEXT,
    TIMESTAMP, Builder, Builders, Bytes, Output, View, Views, bytes_at, decimal_at, int128, integer_at,
    is_late, is_null, malformed, put_bytes, put_decimal, put_integer, put_null, reserve, take_digits, uint128,
)

cdef extern from *:
    """
    #define HR_EPOCH_MICROSECONDS INT64_C(946684800000000)
    #define HR_SMALL_NUMERIC INT64_C(10000000000000)
    """
    const int64_t EPOCH_MICROSECONDS "HR_EPOCH_MICROSECONDS"
    const int64_t SMALL_NUMERIC "HR_SMALL_NUMERIC"

cdef enum:
    EPOCH_DAYS = 10957  # PostgreSQL counts from the year 2000.
    NEGATIVE = 0x4000
    NOT_A_NUMBER = 0xC000
    SHORT_TEXT = 48  # It is copied with what follows it, as a copy of a fixed size is no call.
    BLOCK_ROWS = 64
    BLOCK_BYTES = 64 << 10

# The types whose binary form is more than the text that carries them.
cpdef enum Wrapping:
    PLAIN
    JSONB
    BITS

cdef int[5] POWERS = [1, 10, 100, 1000, 10000]
cdef int64_t[5] RECIPROCALS = [1 << 28, 26843546, 2684355, 268436, 26844]  # Exact for four digits.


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
        malformed("a field has the wrong length for its type")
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
        """Add rows up to the first message that is cut short, or no row. Returns the bytes used."""
        cdef const uint8_t* at = &data[0]
        cdef const uint8_t* end = at + data.shape[0]
        cdef int64_t size
        with nogil:
            while size := row_message(at, end, self.count):
                self.add_row(at + MESSAGE_HEAD + 2, at + size)
                at += size
        return at - &data[0]

    cdef int add_row(self, const uint8_t* at, const uint8_t* end) except -1 nogil:
        cdef Builder* column = self.columns
        cdef int32_t size
        for _ in range(self.count):
            size = field_size(at, end)
            if size < 0:
                put_null(column)
            else:
                decode_field(column, at + 4, size)
            at += 4 + max(size, 0)
            column += 1
        if at != end:
            malformed("a row is not as long as its fields")
        self.rows += 1
        return 0


cdef inline uint8_t* numeric_head(uint8_t* out, int count, int weight, int sign, int scale) noexcept nogil:
    cdef uint64_t head = <uint64_t>count << 48 | <uint64_t><uint16_t>weight << 32 | <uint32_t>sign << 16
    return write_integer(write_integer(out, 8 + 2 * count, 4), head | <uint16_t>scale, 8)


cdef inline uint8_t* encode_small_numeric(uint8_t* out, int64_t value, int scale) noexcept nogil:
    """Up to 13 decimal digits, without a branch. Each group of four costs the server, so no zero is sent."""
    cdef uint64_t number = <uint64_t>(-value if value < 0 else value) * POWERS[-scale & 3]
    cdef uint64_t halves = number // 100000000 << 32 | number % 100000000
    cdef uint64_t upper = (halves >> 32) // 10000 << 32 | <uint32_t>halves // 10000
    cdef uint64_t digits = halves + upper * (0x10000 - 10000)
    cdef int before = leading_zeros(digits | 1) // 16
    cdef int after = trailing_zeros(digits | <uint64_t>1 << 63) // 16
    cdef int count = max(0, 4 - before - after)
    out = numeric_head(out, count, 3 - before - (scale + 3) // 4, NEGATIVE if value < 0 else 0, scale)
    write_integer(out, digits << 16 * before, 8)
    return out + 2 * count


cdef inline uint8_t* encode_numeric(uint8_t* out, int128 value, int scale) noexcept nogil:
    if -SMALL_NUMERIC < value < SMALL_NUMERIC:
        return encode_small_numeric(out, <int64_t>value, scale)
    cdef uint128 rest = -<uint128>value if value < 0 else <uint128>value
    cdef uint16_t[12] digits  # In base 10,000, the last first.
    cdef int count = 0, odd = scale % 4, sign = NEGATIVE if value < 0 else 0
    if value == DECIMAL_NAN:
        rest, odd, sign = 0, 0, NOT_A_NUMBER
    if odd:
        digits[0], count = take_digits(&rest, POWERS[odd]) * POWERS[4 - odd], 1
    while rest:
        digits[count] = take_digits(&rest, 10000)
        count += 1
    out = numeric_head(out, count, count - (scale + 3) // 4 - 1, sign, scale)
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


cdef size_t widest(View column, int64_t first, int rows) noexcept nogil:
    """The room that a field of those rows may need."""
    cdef const int32_t* bounds = <const int32_t*>column.values + column.offset + first
    cdef int32_t longest = 0
    cdef int row
    if column.carrier < TEXT:
        return 40 if column.carrier == DECIMAL else 20 if column.carrier == DURATION else 12
    for row in range(rows):
        longest = max(longest, bounds[row + 1] - bounds[row])
    return 8 + <size_t>longest


cdef void add_fields(View column, int64_t first, int rows, uint8_t wrapping, uint8_t** ends) noexcept nogil:
    """One to each of the rows that end at `ends`."""
    cdef const uint8_t* value
    cdef size_t size = 0
    cdef int64_t row
    column.offset += first
    if column.carrier == DECIMAL:
        for row in range(rows):
            if is_null(&column, row):
                ends[row] = write_integer(ends[row], -1, 4)
            else:
                ends[row] = encode_numeric(ends[row], decimal_at(&column, row), column.scale)
    elif column.carrier < TEXT:
        for row in range(rows):
            if is_null(&column, row):
                ends[row] = write_integer(ends[row], -1, 4)
            else:
                ends[row] = encode_fixed(ends[row], &column, integer_at(&column, row))
    else:
        for row in range(rows):
            value = bytes_at(&column, row, &size)
            if is_null(&column, row):
                ends[row] = write_integer(ends[row], -1, 4)
            elif size <= SHORT_TEXT <= column.heap_end - value and wrapping == Wrapping.PLAIN:
                ends[row] = <uint8_t*>memcpy(write_integer(ends[row], size, 4), value, SHORT_TEXT) + size
            else:
                ends[row] = encode_bytes(ends[row], value, size, wrapping)


cdef class Encoder:
    """Gives the rows of `columns` for COPY, in pieces. Each value has the binary form of its Arrow type."""

    cdef Views views
    cdef const uint8_t[::1] wrappings
    cdef int64_t row

    def __cinit__(self, columns, const uint8_t[::1] wrappings):
        self.views, self.wrappings = Views(columns), wrappings
        if wrappings.shape[0] != self.views.count:
            raise ValueError("each column needs one wrapping")

    def __iter__(self):
        return self

    def __next__(self):
        if self.row == self.views.rows:
            raise StopIteration
        cdef Output piece = Output()
        with nogil:
            reserve(&piece.content, PIECE_BYTES + BLOCK_BYTES)
            while self.row < self.views.rows and piece.content.size < PIECE_BYTES:
                self.row += self.encode_block(&piece.content)
        return memoryview(piece)

    cdef int encode_block(self, Bytes* piece) except -1 nogil:
        """Some rows are filled side by side, a column at a time, and then close up. Gives how many."""
        cdef (uint8_t*)[BLOCK_ROWS] ends
        cdef int rows = min(<int64_t>BLOCK_ROWS, self.views.rows - self.row), index
        cdef size_t room = 2 + SHORT_TEXT, size
        for index in range(self.views.count):
            room += widest(self.views.columns[index], self.row, rows)
        rows = max(1, min(rows, <int>(BLOCK_BYTES // room)))
        cdef uint8_t* start = reserve(piece, rows * room)
        for index in range(rows):
            ends[index] = write_integer(start + index * room, self.views.count, 2)
        for index in range(self.views.count):
            add_fields(self.views.columns[index], self.row, rows, self.wrappings[index], ends)
        for index in range(rows):
            size = ends[index] - (start + index * room)
            memmove(piece.data + piece.size, start + index * room, size)
            piece.size += size
        return rows
