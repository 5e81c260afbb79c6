"""Packed decimals, and numbers as the server prints them."""

from libc.float cimport DBL_MIN
from libc.math cimport fabs, frexp, isfinite, rint, signbit
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, strtod

from headrace.connectors.mysql.binlog.cursor cimport append_digits, big_endian
from headrace.formats.columns cimport append, int128, malformed, put_decimal

cdef int[10] GROUP_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4]
cdef uint32_t[10] TENS = [1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000]


cdef struct Groups:  # Of up to nine digits each.
    uint32_t[12] values
    int[12] digits
    int count
    int whole  # How many stand before the point.
    bint negative


cdef inline void add_group(Groups* groups, int digits) noexcept nogil:
    groups.digits[groups.count] = digits
    groups.count += digits > 0


cdef int unpack(Groups* groups, const uint8_t* at, size_t size, int precision, int scale) except -1 nogil:
    cdef int index, width, _
    cdef uint64_t value
    cdef const uint8_t* end = at + size
    if not 0 <= scale <= precision <= 81 or size == 0:
        malformed("a decimal has no possible size")
    groups.count = 0
    add_group(groups, (precision - scale) % 9)
    for _ in range((precision - scale) // 9):
        add_group(groups, 9)
    groups.whole = groups.count
    for _ in range(scale // 9):
        add_group(groups, 9)
    add_group(groups, scale % 9)
    # The first bit is set in a positive number, and all bits are inverted in a negative one.
    groups.negative = not at[0] & 0x80
    for index in range(groups.count):
        width = GROUP_BYTES[groups.digits[index]]
        if width > end - at:
            malformed("a decimal is cut short")
        value = big_endian(at, width) ^ (<uint64_t>(index == 0) << (8 * width - 1))
        if groups.negative:
            value ^= (<uint64_t>1 << 8 * width) - 1
        if value >= TENS[groups.digits[index]]:
            malformed("a decimal is not a number")
        groups.values[index] = <uint32_t>value
        at += width
    return 0


cdef int put_packed_decimal(Builder* column, const uint8_t* at, size_t size, int precision) except -1 nogil:
    cdef Groups groups
    cdef int128 value = 0
    cdef int index
    if precision > 38:
        malformed("a decimal has more digits than its column")
    unpack(&groups, at, size, precision, column.scale)
    for index in range(groups.count):
        value = value * TENS[groups.digits[index]] + groups.values[index]
    return put_decimal(column, -value if groups.negative else value)


cdef int print_decimal(
    Bytes* out, const uint8_t* at, size_t size, int precision, int scale, bint zerofill
) except -1 nogil:
    cdef Groups groups
    cdef int index
    unpack(&groups, at, size, precision, scale)
    append(out, b"-", groups.negative)
    cdef size_t start = out.size
    for index in range(groups.whole):
        append_digits(out, groups.values[index], groups.digits[index] if zerofill or out.size > start else 0)
    append(out, b"0", out.size == start)
    append(out, b".", scale > 0)
    for index in range(groups.whole, groups.count):
        append_digits(out, groups.values[index], groups.digits[index])
    return 0


cdef bint reads_back(uint64_t digits, int exponent, double value) noexcept nogil:
    cdef char[40] text
    snprintf(text, 40, "%llue%d", <unsigned long long>digits, exponent)
    return strtod(text, NULL) == value


cdef uint64_t shortest(double value, int* exponent) noexcept nogil:
    """The fewest digits that, times ten to `exponent`, are read as `value`."""
    cdef double unit = 1
    cdef char[40] text
    cdef char* letter
    cdef uint64_t digits = 0
    cdef int count, power
    for count in range(16):  # Both sides of this division are exact, so it rounds as reading does.
        if value * unit < 1e15 and rint(value * unit) / unit == value:
            exponent[0] = -count
            return <uint64_t>rint(value * unit)
        unit *= 10
    for count in range(1 if value < DBL_MIN else 15, 18):
        snprintf(text, 40, "%.*e", count - 1, value)
        digits, letter = 0, &text[0]
        while letter[0] != c'e':
            if c'0' <= letter[0] <= c'9':
                digits = digits * 10 + (letter[0] - c'0')
            letter += 1
        exponent[0] = atoi(letter + 1) - count + 1
        if reads_back(digits, exponent[0], value):
            break
        # More numbers round to a power of two from above than from below.
        if frexp(value, &power) == 0.5 and reads_back(digits + 1, exponent[0], value):
            return digits + 1
    return digits


cdef int print_double(Bytes* out, double value) except -1 nogil:
    """As in a JSON document."""
    cdef char[24] text
    cdef int exponent = 0
    if not isfinite(value):
        malformed("a JSON number is not finite")
    append(out, b"-", signbit(value) != 0)
    cdef uint64_t digits = shortest(fabs(value), &exponent)
    while digits and digits % 10 == 0:
        digits, exponent = digits // 10, exponent + 1
    cdef int count = snprintf(text, 24, "%llu", <unsigned long long>digits)
    cdef int point = count + exponent
    if point < -14 or (point > 15 and count <= point):
        append(out, text, 1)
        append(out, b".", count > 1)
        append(out, &text[1], count - 1)
        append(out, b"e-", 1 + (point < 1))
        return append_digits(out, point - 1 if point > 0 else 1 - point, 1)
    if point <= 0:
        append(out, b"0.", 2)
        append_digits(out, 0, -point)
        return append(out, text, count)
    if exponent >= 0:
        append(out, text, count)
        append_digits(out, 0, exponent)
        return append(out, b".0", 2)
    append(out, text, point)
    append(out, b".", 1)
    return append(out, &text[point], count - point)
