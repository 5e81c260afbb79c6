from libc.stdint cimport uint8_t

from headrace.formats.columns cimport Builder, Bytes


cdef int put_packed_decimal(Builder* column, const uint8_t* at, size_t size, int precision) except -1 nogil
cdef int print_decimal(
    Bytes* out, const uint8_t* at, size_t size, int precision, int scale, bint zerofill
) except -1 nogil
cdef int print_double(Bytes* out, double value) except -1 nogil
