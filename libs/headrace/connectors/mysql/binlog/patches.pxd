from headrace.connectors.mysql.binlog.cursor cimport Cursor
from headrace.formats.columns cimport Bytes


cdef int print_patched(Bytes* out, Cursor document, Cursor patches, Bytes* scratch) except -1 nogil
