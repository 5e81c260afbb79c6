from libc.stdint cimport int32_t, uint8_t, uint32_t

from headrace.connectors.mysql.binlog.cursor cimport Cursor
from headrace.formats.columns cimport Builder, Bytes

# `fields.py` has the meanings, here and in `Field`.
cdef enum Form:
    SIGNED
    UNSIGNED
    YEAR
    PACKED_DECIMAL
    PACKED_DATE
    PACKED_TIME
    PACKED_DATETIME
    EPOCH
    BITS
    ENUM
    SET
    PLAIN
    MAPPED
    WIDE
    UTF16
    UTF16_LITTLE
    JSON
    GEOMETRY
    UUID
    INET4
    INET6


cdef struct Field:
    Form form
    int width
    int prefix
    int output
    int size
    int scale
    bint padded
    bint compressed
    bint needed
    bint watched
    bint doubtful
    bint has_default
    Cursor default  # NULL for NULL.
    const uint32_t* letters
    const uint8_t* labels
    const int32_t* label_bounds


cdef int put_value(Builder* column, const Field* field, Cursor value, Bytes* scratch) except -1 nogil
