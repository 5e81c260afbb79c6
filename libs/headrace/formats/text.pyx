"""Values as the text that databases read: one column at a time, or as whole rows."""

from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy

from headrace.formats.columns cimport (
    BINARY, DATE, DAY, DECIMAL, DECIMAL_NAN, DURATION, INSTANT, LATE_DAYS, OFF_CALENDAR_DAYS, TEXT, TIME,
    TIMESTAMP, UINT64, Builders, Bytes, View, Views, bytes_at, decimal_at, end_value, int128,
    integer_at, is_late, is_null, reserve, take_digits, uint128,
)

import cython
import pyarrow as pa

cdef extern from *:
    const uint64_t ZEROS "0x3030303030303030ULL"
    int trailing_zeros "__builtin_ctzll"(uint64_t) noexcept nogil

cdef enum:
    TOKEN_BYTES = 16
    FIELD_BYTES = 64 + 4 * TOKEN_BYTES  # The longest scalar, and the tokens around it.


cdef inline uint8_t* word(uint8_t* out, const char* text, size_t size) noexcept nogil:
    memcpy(out, text, size)
    return out + size


cdef inline uint64_t eight_digits(uint32_t number) noexcept nogil:
    """A byte for each, the first lowest. Halves, then pairs, then digits are split side by side."""
    cdef uint64_t parts = number // 10000 | <uint64_t>(number % 10000) << 32
    cdef uint64_t high = (parts * 10486 >> 20) & 0x7F0000007FULL
    parts = high | (parts - 100 * high) << 16
    high = (parts * 103 >> 10) & 0x000F000F000F000FULL
    return high | (parts - 10 * high) << 8


cdef inline uint8_t* digits(uint8_t* out, uint128 number, int least, int scale=0) noexcept nogil:
    """At least `least` digits, with a point before the last `scale`. Needs room for eight bytes more."""
    if number >= 100000000 or least > 8:
        return many_digits(out, number, least, scale)
    cdef uint64_t text = eight_digits(<uint32_t>number)
    cdef int count = max(least, 8 - trailing_zeros(text | 1ULL << 56) // 8)
    text = (text | ZEROS) >> 8 * (8 - count)
    memcpy(out, &text, 8)
    if not scale:
        return out + count
    text >>= 8 * (count - scale)
    memcpy(word(out + count - scale, ".", 1), &text, 8)
    return out + count + 1


cdef uint8_t* many_digits(uint8_t* out, uint128 number, int least, int scale) noexcept nogil:
    cdef uint8_t[40] reversed_digits
    cdef int count = 0
    while number or count < least:
        reversed_digits[count] = c'0' + take_digits(&number, 10)
        count += 1
    while count:
        if count == scale:
            out = word(out, ".", 1)
        count -= 1
        out[0] = reversed_digits[count]
        out += 1
    return out


cdef inline uint8_t* signed_number(uint8_t* out, int128 number, int scale) noexcept nogil:
    if number < 0:
        return digits(word(out, "-", 1), -<uint128>number, scale + 1, scale)
    return digits(out, number, scale + 1, scale)


cdef uint8_t* clock(uint8_t* out, int64_t microseconds) noexcept nogil:
    cdef uint64_t span = microseconds
    if microseconds < 0:
        out, span = word(out, "-", 1), -span
    out = word(digits(out, span // 1000000 // 3600, 2), ":", 1)
    out = word(digits(out, span // 1000000 // 60 % 60, 2), ":", 1)
    out = digits(out, span // 1000000 % 60, 2)
    if span % 1000000:
        out = digits(word(out, ".", 1), span % 1000000, 6)
        while (out - 1)[0] == c'0':
            out -= 1
    return out


cdef inline uint8_t* calendar(
    uint8_t* out, int64_t days, bint off_calendar, bint* before_christ
) noexcept nogil:
    cdef int64_t year = days // 512
    cdef uint32_t month = days // 32 % 16, day = days % 32, quarters
    cdef uint64_t since
    if not off_calendar:
        # Years start in March, far enough back to stay positive. In quarter days, they are of one length.
        since = 4 * (days + 719468 + 146097 * <int64_t>20000) + 3
        quarters = since % 146097 | 3
        day = quarters % 1461 // 4
        month = (5 * day + 2) // 153
        day += 1 - (153 * month + 2) // 5
        year = 100 * <int64_t>(since // 146097) + quarters // 1461 - 400 * 20000 + (month >= 10)
        month = month - 9 if month >= 10 else month + 3
        if year < 1:
            before_christ[0], year = True, 1 - year
    if year > 9999:
        out, year = digits(out, year // 10000, 1), year % 10000
    cdef uint64_t text = eight_digits(<uint32_t>year * 10000 + month * 100 + day) | ZEROS
    word(word(word(out, <char*>&text, 4), "-", 1), <char*>&text + 4, 2)
    return word(word(out + 7, "-", 1), <char*>&text + 6, 2)


cdef inline uint8_t* moment(uint8_t* out, const View* column, int64_t value) noexcept nogil:
    cdef bint is_date = column.carrier == DATE, before_christ = False
    cdef int64_t unit = 1 if is_date else DAY
    cdef int64_t least = INT32_MIN if is_date else INT64_MIN
    cdef bint off_calendar = value <= least + OFF_CALENDAR_DAYS * unit
    if value == least:
        return word(out, "-infinity", 9)
    if value == (INT32_MAX if is_date else INT64_MAX):
        return word(out, "infinity", 8)
    if off_calendar:
        value -= least + 1
    cdef int64_t days = value if is_date else value // DAY - (value % DAY < 0)
    out = calendar(out, days + (<int64_t>LATE_DAYS if is_late(value) else 0), off_calendar, &before_christ)
    if not is_date:
        out = clock(word(out, " ", 1), value - days * DAY)
    if column.carrier == INSTANT:
        out = word(out, "+00", 3)
    return word(out, " BC", 3) if before_christ else out


cdef inline uint8_t* scalar(uint8_t* out, const View* column, int64_t row) noexcept nogil:
    if column.carrier == DECIMAL:
        if decimal_at(column, row) == DECIMAL_NAN:
            return word(out, "NaN", 3)
        return signed_number(out, decimal_at(column, row), column.scale)
    if column.carrier == DATE or column.carrier == TIMESTAMP or column.carrier == INSTANT:
        return moment(out, column, integer_at(column, row))
    if column.carrier == TIME or column.carrier == DURATION:
        return clock(out, integer_at(column, row))
    if column.carrier == UINT64:
        return digits(out, <uint64_t>integer_at(column, row), 1)
    return signed_number(out, integer_at(column, row), 0)


cdef uint8_t* hexadecimal(uint8_t* out, const uint8_t* value, size_t size) noexcept nogil:
    cdef const char* alphabet = "0123456789abcdef"
    cdef size_t index
    for index in range(size):
        out[2 * index], out[2 * index + 1] = alphabet[value[index] >> 4], alphabet[value[index] & 15]
    return out + 2 * size


cdef struct Token:
    char[TOKEN_BYTES] text
    size_t size


cdef Token token(bytes text) except *:
    cdef Token made
    if len(text) > TOKEN_BYTES:
        raise ValueError("a token has 16 bytes at most")
    made.size = len(text)
    memcpy(made.text, <const char*>text, made.size)
    return made


cdef inline uint8_t* put_token(uint8_t* out, const Token* piece) noexcept nogil:
    memcpy(out, piece.text, TOKEN_BYTES)
    return out + piece.size


@cython.final
cdef class Style:
    """How rows are spelt. `escapes` maps a byte to the one that stands for it after a backslash."""

    cdef Token start, end, separator, null, quote, binary_start
    cdef bint in_hex
    cdef uint8_t[256] escapes
    cdef bytes escaped

    def __init__(
        self, *, separator, null, escapes, start=b"", end=b"", quote=b"", binary_start=b"", in_hex=False
    ):
        self.start, self.end, self.separator = token(start), token(end), token(separator)
        self.null, self.quote, self.binary_start = token(null), token(quote), token(binary_start)
        self.in_hex, self.escaped = in_hex, bytes(map(ord, escapes))
        for plain, escaped in escapes.items():
            self.escapes[<uint8_t>ord(plain)] = ord(escaped)

    def rows(self, columns):
        """Each row of `columns` as one binary value."""
        cdef Views views = Views([printable(values) for values in columns])
        cdef Builders built = Builders(pa.schema([("row", pa.binary())]))
        cdef Bytes* buffer = &built.columns[0].heap
        cdef const View* fields = views.columns
        cdef int index, count = views.count
        cdef bytes found = bytes([holds_any(fields + at, views.rows, self.escaped) for at in range(count)])
        cdef const char* escapes = found
        cdef size_t size = 0, room = FIELD_BYTES * (count + 1)  # For a row, without its texts.
        cdef uint8_t* out
        cdef int64_t row
        with nogil:
            for row in range(views.rows):
                out = reserve(buffer, room)
                for index in range(count):
                    out = put_token(out, &self.separator if index else &self.start)
                    if is_null(&fields[index], row):
                        out = put_token(out, &self.null)
                        continue
                    if fields[index].carrier >= TEXT:
                        bytes_at(&fields[index], row, &size)
                        buffer.size = out - buffer.data
                        out = reserve(buffer, 2 * size + room)
                    out = put_value(out, self, &fields[index], row, escapes[index])
                buffer.size = put_token(out, &self.end) - buffer.data
                end_value(built.columns)
        built.rows = views.rows
        return built.take().column(0)


cdef inline uint8_t* put_value(
    uint8_t* out, Style style, const View* column, int64_t row, bint escapes
) noexcept nogil:
    """Needs room for `FIELD_BYTES`, and twice the value's own bytes."""
    cdef size_t size = 0, index
    cdef const uint8_t* value
    cdef uint8_t byte
    if column.carrier == BINARY:
        out = put_token(out, &style.binary_start)
    if style.quote.size:
        out = put_token(out, &style.quote)
    if column.carrier < TEXT:
        out = scalar(out, column, row)
    else:
        value = bytes_at(column, row, &size)
        if column.carrier == BINARY and style.in_hex:
            out = hexadecimal(out, value, size)
        elif not escapes:
            out = word(out, <const char*>value, size)
        else:
            for index in range(size):
                byte = value[index]
                if style.escapes[byte]:
                    out, byte = word(out, "\\", 1), style.escapes[byte]
                out[0] = byte
                out += 1
    return put_token(out, &style.quote) if style.quote.size else out


cdef bint holds_any(const View* column, int64_t rows, bytes sought):
    """Whether any value may hold one of those bytes. Much quicker than looking at each."""
    if column.carrier < TEXT or not rows:
        return False
    cdef size_t size = 0
    cdef const uint8_t* first = bytes_at(column, 0, &size)
    cdef const uint8_t* last = bytes_at(column, rows - 1, &size)
    cdef uint8_t byte
    for byte in sought:
        if last + size > first and memchr(first, byte, last + size - first):
            return True
    return False


cdef Style PLAIN = Style(separator=b"", null=b"", escapes={}, in_hex=True)


cdef printable(values):
    # The shortest digits of the double are exact for a reader of either width; a float's own are not.
    return values.cast(pa.float64()).cast(pa.string()) if pa.types.is_floating(values.type) else values


def as_text(values):
    """The column as strings, with booleans as 1 and 0, and binary values in hex."""
    values = printable(values)
    if values.type == pa.string():
        return values
    _, offsets, text = PLAIN.rows([values]).buffers()
    valid = values.is_valid().buffers()[1] if values.null_count else None
    return pa.Array.from_buffers(pa.string(), len(values), [valid, offsets, text], values.null_count)


def joined(rows):
    """The values of a binary array one after another, without a copy."""
    cdef Views views = Views([rows.view(pa.binary())])
    cdef size_t size = 0
    if not views.rows:
        return memoryview(b"")
    cdef const uint8_t* first = bytes_at(views.columns, 0, &size)
    cdef const uint8_t* last = bytes_at(views.columns, views.rows - 1, &size)
    return memoryview(rows.buffers()[2].slice(first - views.columns.heap, last + size - first)).cast("B")


def has_nul(values):
    cdef Views views = Views([values])
    return holds_any(views.columns, views.rows, b"\0")
