# Values as PostgreSQL prints them under the settings of our sessions, into the carriers that a load fills.

from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.stdlib cimport strtod, strtof
from libc.string cimport memcmp, memcpy

from headrace.formats.columns cimport (
    BINARY, BOOLEAN, DATE, DAY, DECIMAL, DECIMAL_NAN, FLOAT32, FLOAT64, INSTANT, INT16, INT32, INT64,
    LATE_DAYS, TEXT, TIME, TIMESTAMP, Builder, days_since_1970, end_value, int128, malformed, put, put_bytes,
    put_decimal, put_integer, reserve,
)


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef inline bint passes(Cursor* text, const char* word, int size) noexcept nogil:
    if text.end - text.at < size or memcmp(text.at, word, size):
        return False
    text.at += size
    return True


cdef inline int64_t number(Cursor* text, int most) except -1 nogil:
    """Of one to `most` digits, which is 18 at most."""
    cdef const uint8_t* start = text.at
    cdef int64_t value = 0
    while text.at < text.end and text.at - start < most and c'0' <= text.at[0] <= c'9':
        value = value * 10 + (text.at[0] - c'0')
        text.at += 1
    if text.at == start:
        malformed("a digit is missing")
    return value


cdef inline int64_t number_after(Cursor* text, const char* separator) except -1 nogil:
    if not passes(text, separator, 1):
        malformed("a date or a time is misspelt")
    return number(text, 2)


cdef inline int64_t clock(Cursor* text) except -1 nogil:
    cdef int64_t seconds = number(text, 2) * 3600, fraction = 0
    seconds += number_after(text, ":") * 60
    seconds += number_after(text, ":")
    cdef const uint8_t* start = text.at + 1
    if passes(text, ".", 1):
        fraction = number(text, 6)
        for _ in range(6 - (text.at - start)):
            fraction *= 10
    return seconds * 1000000 + fraction


cdef inline int put_moment(Builder* column, Cursor* text) except -1 nogil:
    cdef bint is_date = column.carrier == DATE
    if text.end - text.at < 10:
        if passes(text, "infinity", 8):
            return put_integer(column, INT32_MAX if is_date else INT64_MAX)
        if passes(text, "-infinity", 9):
            return put_integer(column, INT32_MIN if is_date else INT64_MIN)
    cdef int64_t year = number(text, 7), time = 0
    cdef int month = number_after(text, "-")
    cdef int day = number_after(text, "-")
    if not is_date:
        passes(text, " ", 1)
        time = clock(text)
    if column.carrier == INSTANT and not passes(text, "+00", 3):
        malformed("an instant is not in UTC")
    if passes(text, " BC", 3):
        year = 1 - year
    if not -4800 < year < (5874898 if is_date else 294277):
        malformed("a year is out of range")
    # The calendar repeats every 400 years.
    year += 4800
    cdef int64_t days = days_since_1970(year % 400 + 400, month, day) + (year // 400 - 13) * 146097
    if is_date:
        return put_integer(column, days)
    cdef int128 value = <int128>days * DAY + time
    if value >= INT64_MAX:
        value -= <int128>LATE_DAYS * DAY
    return put_integer(column, <int64_t>value)


cdef inline int put_whole(Builder* column, Cursor* text) except -1 nogil:
    cdef bint negative = passes(text, "-", 1)
    cdef uint64_t value = number(text, 18)
    if text.at < text.end:
        value = value * 10 + number(text, 1)
    if value > (<uint64_t>1 << (8 * column.width - 1)) - 1 + negative:
        malformed("an integer is out of its column's range")
    return put_integer(column, <int64_t>(-value if negative else value))


cdef inline int put_numeric(Builder* column, Cursor* text) except -1 nogil:
    if passes(text, "NaN", 3):
        return put_decimal(column, DECIMAL_NAN)
    cdef bint negative = passes(text, "-", 1)
    cdef bint is_money = passes(text, "$", 1)
    cdef int128 value = 0
    cdef int digits = 0, decimals = -1
    cdef uint8_t letter
    if text.at == text.end:
        malformed("a digit is missing")
    while text.at < text.end:
        letter = text.at[0]
        text.at += 1
        if c'0' <= letter <= c'9':
            digits += digits > 0 or letter != c'0'
            if digits > 38:
                malformed("a numeric is out of its column's range")
            value = value * 10 + (letter - c'0')
            decimals += decimals >= 0
        elif letter == c'.' and decimals < 0:
            decimals = 0
        elif letter != c',' or not is_money:
            malformed("a numeric is misspelt")
    decimals = max(decimals, 0)
    if decimals > column.scale or digits + column.scale - decimals > 38:
        malformed("a numeric has more digits than its column")
    for _ in range(column.scale - decimals):
        value *= 10
    if negative:
        value = -value
    return put_decimal(column, value)


cdef inline int put_float(Builder* column, Cursor* text) except -1 nogil:
    cdef char[40] closed
    cdef char* end
    cdef size_t size = text.end - text.at
    cdef float single
    cdef double wide
    if not 0 < size < 40:
        malformed("a float is misspelt")
    memcpy(closed, text.at, size)
    closed[size] = 0
    if column.carrier == FLOAT32:
        single = strtof(closed, &end)
        put(column, &single, 4)
    else:
        wide = strtod(closed, &end)
        put(column, &wide, 8)
    text.at += end - <char*>closed
    return 0


cdef inline uint8_t nibble(uint8_t letter) noexcept nogil:
    """Above 15 if it is no hexadecimal digit."""
    return letter - c'0' if c'0' <= letter <= c'9' else letter - c'a' + 10 if c'a' <= letter <= c'f' else 16


cdef inline int put_hex(Builder* column, Cursor* text) except -1 nogil:
    if not passes(text, "\\x", 2):
        malformed("a bytea is not in hex")
    cdef size_t size = (text.end - text.at) // 2, index
    cdef uint8_t* out = reserve(&column.heap, size)
    cdef uint8_t high, low, seen = 0
    for index in range(size):
        high, low = nibble(text.at[2 * index]), nibble(text.at[2 * index + 1])
        seen |= high | low
        out[index] = high << 4 | low
    if seen > 15:
        malformed("a bytea is not in hex")
    text.at += 2 * size
    column.heap.size += size
    return end_value(column)


cdef inline int put_printed(Builder* column, const uint8_t* value, size_t size) except -1 nogil:
    cdef Cursor text = Cursor(value, value + size)
    if column.carrier == TEXT:
        return put_bytes(column, value, size)
    if column.carrier == INT16 or column.carrier == INT32 or column.carrier == INT64:
        put_whole(column, &text)
    elif column.carrier == DECIMAL:
        put_numeric(column, &text)
    elif column.carrier == DATE or column.carrier == TIMESTAMP or column.carrier == INSTANT:
        put_moment(column, &text)
    elif column.carrier == FLOAT32 or column.carrier == FLOAT64:
        put_float(column, &text)
    elif column.carrier == TIME:
        put_integer(column, clock(&text))
    elif column.carrier == BINARY:
        put_hex(column, &text)
    elif column.carrier == BOOLEAN and (passes(&text, "t", 1) or passes(&text, "f", 1)):
        put_integer(column, value[0] == c't')
    else:
        malformed("a value is not of its column's type")
    if text.at != text.end:
        malformed("a value is not of its column's type")
    return 0
