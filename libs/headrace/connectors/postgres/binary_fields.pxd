# PostgreSQL's binary rows: a count of fields, and then each field's length and bytes.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from headrace.formats.columns cimport malformed

cdef extern from *:
    uint32_t swap32 "__builtin_bswap32"(uint32_t) noexcept nogil
    uint64_t swap64 "__builtin_bswap64"(uint64_t) noexcept nogil
    int leading_zeros "__builtin_clzll"(uint64_t) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(uint64_t) noexcept nogil

cdef enum:
    MOST_FIELDS = 1664
    MESSAGE_HEAD = 5
    PIECE_BYTES = 512 << 10  # Of rows for COPY. They are still in the cache when they are sent.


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
        malformed("a field runs past the end of its row")
    return size


cdef inline int64_t row_message(const uint8_t* at, const uint8_t* end, int fields) except -1 nogil:
    """The size of the DataRow at `at`. 0 if that is cut short, or another message."""
    if end - at < MESSAGE_HEAD or at[0] != c'D':
        return 0
    cdef int64_t size = 1 + read_integer(at + 1, 4)
    if size > end - at:
        return 0
    if size < MESSAGE_HEAD + 2 or read_integer(at + MESSAGE_HEAD, 2) != fields:
        malformed("a row has the wrong number of fields")
    return size
