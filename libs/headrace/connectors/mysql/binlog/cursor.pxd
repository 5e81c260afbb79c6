# Reading bytes whose every length is checked.

from libc.stdint cimport uint8_t, uint64_t

from headrace.connectors.mysql.result_rows cimport little_endian
from headrace.formats.columns cimport Bytes, append, malformed


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef inline const uint8_t* skip(Cursor* cursor, uint64_t size) except NULL nogil:
    """Pass `size` bytes, and point at them."""
    if size > <uint64_t>(cursor.end - cursor.at):
        malformed("a value runs past the end of its event")
    cursor.at += size
    return cursor.at - size


cdef inline uint64_t number(Cursor* cursor, int size) except? 0xFFFFFFFFFFFFFFFF nogil:
    return little_endian(skip(cursor, size), size)


cdef inline uint64_t packed_number(Cursor* cursor) except? 0xFFFFFFFFFFFFFFFF nogil:
    cdef uint64_t first = number(cursor, 1)
    return first if first < 0xFC else number(cursor, 2 if first == 0xFC else 3 if first == 0xFD else 8)


cdef inline int part(Cursor* cursor, uint64_t size, Cursor* into) except -1 nogil:
    into.at = skip(cursor, size)
    into.end = cursor.at
    return 0


cdef inline uint64_t big_endian(const uint8_t* at, int size) noexcept nogil:
    cdef uint64_t value = 0
    cdef int index
    for index in range(size):
        value = value << 8 | at[index]
    return value


cdef inline int append_digits(Bytes* out, uint64_t value, int least) except -1 nogil:
    """With zeros in front up to `least` digits, which is 20 at most."""
    cdef uint8_t[20] digits
    cdef int start = 20
    while value or 20 - start < least:
        start -= 1
        digits[start] = c'0' + value % 10
        value //= 10
    return append(out, &digits[0] + start, 20 - start)
