"""CRC-32, eight bytes at a time. Python's own needs the GIL."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef uint32_t[8][256] TABLES


cdef void fill_tables() noexcept:
    cdef uint32_t value
    cdef int byte, table, _bit
    for byte in range(256):
        value = byte
        for table in range(8):
            for _bit in range(8):
                value = value >> 1 ^ (0xEDB88320U if value & 1 else 0)
            TABLES[table][byte] = value


fill_tables()


cdef uint32_t crc32(const uint8_t* at, size_t size) noexcept nogil:
    cdef uint32_t value = 0xFFFFFFFFU
    cdef uint64_t word = 0
    cdef size_t index
    while size >= 8:
        memcpy(&word, at, 8)
        word ^= value
        value = 0
        for index in range(8):
            value ^= TABLES[7 - index][word >> 8 * index & 0xFF]
        at, size = at + 8, size - 8
    for index in range(size):
        value = value >> 8 ^ TABLES[0][(value ^ at[index]) & 0xFF]
    return ~value
