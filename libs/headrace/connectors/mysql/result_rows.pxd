# What the binary log spells as a result does.

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from headrace.formats.columns cimport Builder


cdef inline uint64_t little_endian(const uint8_t* at, int size) noexcept nogil:
    cdef uint64_t value = 0
    if size == 8:
        memcpy(&value, at, 8)
    elif size == 4:
        memcpy(&value, at, 4)
    else:
        while size:
            size -= 1
            value = value << 8 | at[size]
    return value


cdef int decode_bits(Builder* column, int bits, const uint8_t* at, size_t size) except -1 nogil
cdef int decode_geometry(Builder* column, const uint8_t* at, size_t size) except -1 nogil
