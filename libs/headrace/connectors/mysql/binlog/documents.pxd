from headrace.connectors.mysql.binlog.cursor cimport Cursor
from headrace.formats.columns cimport Bytes


cdef int print_document(Bytes* out, Cursor document) except -1 nogil
