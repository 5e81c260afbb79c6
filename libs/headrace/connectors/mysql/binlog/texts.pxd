from libc.stdint cimport uint8_t, uint32_t

from headrace.connectors.mysql.binlog.cursor cimport Cursor
from headrace.formats.columns cimport Bytes


cdef int print_mapped(Bytes* out, Cursor text, const uint32_t* letters) except -1 nogil
cdef int print_wide(Bytes* out, Cursor text, int unit, bint pairs, bint little) except -1 nogil
cdef int print_uuid(Bytes* out, const uint8_t* at) except -1 nogil
cdef int print_inet4(Bytes* out, const uint8_t* at) except -1 nogil
cdef int print_inet6(Bytes* out, const uint8_t* at) except -1 nogil
