from libc.stdint cimport uint8_t, uint32_t


cdef uint32_t crc32(const uint8_t* at, size_t size) noexcept nogil
