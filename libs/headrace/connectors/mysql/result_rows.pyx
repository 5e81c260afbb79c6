"""The rows of a prepared statement's result, in MySQL's binary protocol, to Arrow."""

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from headrace.formats.columns cimport (
    BINARY, DATE, DECIMAL, DURATION, FLOAT32, FLOAT64, INSTANT, INT16, INT32, INT64, TEXT, TIMESTAMP, UINT64,
    Builder, Builders, append, date_of, end_value, int128, malformed, put_bytes, put_decimal, put_integer,
    put_null, reserve, timestamp_of, uint128,
)

# The protocol's column types. All others are sent as a length and bytes.
cdef enum:
    MY_TINY = 1
    MY_SHORT = 2
    MY_LONG = 3
    MY_FLOAT = 4
    MY_DOUBLE = 5
    MY_TIMESTAMP = 7
    MY_LONGLONG = 8
    MY_INT24 = 9
    MY_DATE = 10
    MY_TIME = 11
    MY_DATETIME = 12
    MY_YEAR = 13
    MY_BIT = 16
    MY_GEOMETRY = 255

cdef enum:
    MOST_COLUMNS = 4096
    CONTINUED = 0xFFFFFF  # The length of a packet that the next one continues.
    HAS_SRID = 0x20000000
    REACH = 48  # Short values are read with what follows them, which spares the choices that a length brings.

cdef extern from *:
    """
    #define HR_EACH_BYTE UINT64_C(0x0101010101010101)
    #define HR_EACH_HALF UINT64_C(0x0000000100000001)
    """
    const uint64_t EACH_BYTE "HR_EACH_BYTE"
    const uint64_t EACH_HALF "HR_EACH_HALF"

cdef dict WIDTHS = {
    MY_TINY: 1, MY_SHORT: 2, MY_YEAR: 2, MY_LONG: 4, MY_INT24: 4, MY_FLOAT: 4, MY_LONGLONG: 8, MY_DOUBLE: 8,
}
cdef dict CARRIERS = {
    **dict.fromkeys(WIDTHS, (INT16, INT32, INT64, UINT64)),
    **dict.fromkeys((MY_DATETIME, MY_TIMESTAMP), (TIMESTAMP, INSTANT)),
    MY_FLOAT: (FLOAT32,),
    MY_DOUBLE: (FLOAT64,),
    MY_DATE: (DATE,),
    MY_TIME: (DURATION,),
    MY_BIT: (TEXT,),
    MY_GEOMETRY: (BINARY,),
}


# The values that have a shorter way.
cdef enum Common:
    NONE
    NUMBER
    BYTES
    DAY
    SHORT_DECIMAL

cdef struct Field:
    Common common
    uint8_t type
    uint8_t width  # 0 if each value has a length before it.
    bint is_unsigned
    int bits


cdef inline int decode_number(Builder* column, const Field* field, const uint8_t* at) except -1 nogil:
    cdef int64_t value = <int64_t>little_endian(at, field.width)
    if not field.is_unsigned and field.width < 8:
        value = <int32_t>value if field.width == 4 else <int16_t>value if field.width == 2 else <int8_t>value
    return put_integer(column, value)


cdef inline int64_t short_decimal(const uint8_t* at, size_t size, int scale) noexcept nogil:
    """Reads up to eight characters at once. -1 unless they are a positive number of that scale."""
    cdef uint64_t digits = (little_endian(at, 8) ^ EACH_BYTE * c'0') << 8 * (8 - size), whole
    if scale:
        if <size_t>scale >= size or at[size - scale - 1] != c'.':
            return -1
        whole = digits << 8 * (scale + 1) >> 8 * scale if scale < 7 else 0
        digits = whole | digits >> 8 * (8 - scale) << 8 * (8 - scale)
    if (digits | digits + EACH_BYTE * (0x80 - 10)) & EACH_BYTE * 0x80:
        return -1
    digits = digits * 10 + (digits >> 8)  # Every other byte now has two digits.
    digits = (digits & EACH_HALF * 0xFF) * 100 + (digits >> 16 & EACH_HALF * 0xFF)
    return <uint32_t>digits * 10000 + (digits >> 32)


cdef int decode_decimal(Builder* column, const uint8_t* at, size_t size) except -1 nogil:
    cdef bint negative = size > 0 and at[0] == c'-'
    cdef uint128 number = 0
    cdef size_t index, point = size - column.scale - 1 if column.scale else size
    # ZEROFILL pads to 38 digits at most, and a number below 1 starts with a zero.
    if size > 41 or (column.scale and (point >= size or at[point] != c'.')):
        malformed("a decimal is too long, or does not have its column's scale")
    for index in range(negative, size):
        if index == point:
            continue
        if <uint8_t>(at[index] - c'0') > 9:
            malformed("a decimal is not a number")
        number = number * 10 + (at[index] - c'0')
    return put_decimal(column, <int128>(-number if negative else number))


cdef inline int64_t time_of_day(const uint8_t* at) noexcept nogil:
    """From hours, minutes, seconds and four bytes of microseconds."""
    return (at[0] * 3600 + at[1] * 60 + at[2]) * <int64_t>1000000 + <int64_t>little_endian(at + 3, 4)


cdef int decode_time(Builder* column, const uint8_t* at, size_t size) except -1 nogil:
    # Trailing parts that are zero are not sent.
    cdef uint8_t[12] whole = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    cdef int64_t span
    if size > 12:
        malformed("a date or time is too long")
    memcpy(whole, at, size)
    if column.carrier == DURATION:
        if little_endian(whole + 1, 4) > 0xFFFF:
            malformed("a time is out of range")
        span = <int64_t>little_endian(whole + 1, 4) * 86400 * 1000000 + time_of_day(whole + 5)
        return put_integer(column, -span if whole[0] else span)
    cdef int year = <int>little_endian(whole, 2)
    if whole[2] > 15 or whole[3] > 31:
        malformed("a date is out of range")
    if column.carrier == DATE:
        return put_integer(column, date_of(year, whole[2], whole[3]))
    return put_integer(column, timestamp_of(year, whole[2], whole[3], time_of_day(whole + 4)))


cdef int decode_bits(Builder* column, int bits, const uint8_t* at, size_t size) except -1 nogil:
    cdef uint8_t* out = reserve(&column.heap, bits)
    cdef int place
    if size != <size_t>(bits + 7) // 8:
        malformed("a bit value does not have its column's length")
    for place in range(bits):
        out[bits - 1 - place] = c'0' + (at[size - 1 - place // 8] >> place % 8 & 1)
    column.heap.size += bits
    return end_value(column)


cdef int decode_geometry(Builder* column, const uint8_t* at, size_t size) except -1 nogil:
    """MySQL puts the SRID before the WKB; extended WKB has it after the type."""
    if size == 0:  # What a NOT NULL column holds where it was added to existing rows.
        return end_value(column)
    if size < 9 or at[4] != 1:
        malformed("a geometry is not little-endian WKB")
    if little_endian(at, 4) == 0:
        return put_bytes(column, at + 4, size - 4)
    cdef uint32_t kind = <uint32_t>little_endian(at + 5, 4) | HAS_SRID
    append(&column.heap, at + 4, 1)
    append(&column.heap, &kind, 4)
    append(&column.heap, at, 4)
    return put_bytes(column, at + 9, size - 9)


cdef const uint8_t* decode_field(
    Builder* column, const Field* field, const uint8_t* at, const uint8_t* end
) except NULL nogil:
    cdef uint64_t size = field.width
    cdef int prefix
    if not size:
        prefix = 1 if at >= end or at[0] < 0xFC else 3 if at[0] == 0xFC else 4 if at[0] == 0xFD else 9
        if end - at < prefix:
            malformed("a value's length runs past the end of its row")
        size = at[0] if prefix == 1 else little_endian(at + 1, prefix - 1)
        at += prefix
    if at > end or size > <uint64_t>(end - at):
        malformed("a value runs past the end of its row")
    if field.width:
        decode_number(column, field, at)
    elif column.carrier == DECIMAL:
        decode_decimal(column, at, size)
    elif column.carrier < TEXT:
        decode_time(column, at, size)
    elif field.type == MY_BIT:
        decode_bits(column, field.bits, at, size)
    elif field.type == MY_GEOMETRY:
        decode_geometry(column, at, size)
    else:
        put_bytes(column, at, size)
    return at + size


cdef inline const uint8_t* decode_common(
    Builder* column, const Field* field, const uint8_t* at, const uint8_t* end
) except NULL nogil:
    """As `decode_field`, where more than `REACH` bytes can be read. It may pass `end`."""
    cdef size_t size = at[0]
    cdef int64_t number
    if field.common == Common.NUMBER:
        put_integer(column, <int64_t>little_endian(at, 8))
        return at + field.width
    if field.common == Common.BYTES and size <= REACH:
        memcpy(reserve(&column.heap, REACH), at + 1, REACH)
        column.heap.size += size
        end_value(column)
    elif field.common == Common.DAY and size == 4 and at[3] <= 15 and at[4] <= 31:
        put_integer(column, date_of(at[1] | at[2] << 8, at[3], at[4]))
    elif (
        field.common == Common.SHORT_DECIMAL
        and 0 < size <= 8
        and (number := short_decimal(at + 1, size, column.scale)) >= 0
    ):
        put_decimal(column, number)
    else:
        return decode_field(column, field, at, end)
    return at + 1 + size


cdef Common common_of(const Builder* column, int code, int width) noexcept:
    if width:
        return Common.NUMBER if width == column.width else Common.NONE
    if column.carrier >= TEXT:
        return Common.NONE if code in (MY_BIT, MY_GEOMETRY) else Common.BYTES
    if column.carrier == DECIMAL:
        return Common.SHORT_DECIMAL
    return Common.DAY if column.carrier == DATE else Common.NONE


cdef class Decoder(Builders):
    """`fields` has the protocol's type, whether it is unsigned, and its length, for each column."""

    cdef Field[MOST_COLUMNS] fields

    def __cinit__(self, schema, fields):
        if len(fields) != self.count or self.count > MOST_COLUMNS:
            raise ValueError("the result has another number of columns")
        for index, (code, is_unsigned, length) in enumerate(fields):
            width = WIDTHS.get(code, 0)
            fits = self.columns[index].carrier in CARRIERS.get(code, (DECIMAL, TEXT, BINARY))
            if not fits or self.columns[index].width < width or (code == MY_BIT and not 0 < length <= 64):
                raise ValueError(f"column {schema.names[index]} is sent as another type")
            common = common_of(&self.columns[index], code, width)
            self.fields[index] = Field(common, code, width, is_unsigned, length if code == MY_BIT else 0)

    cdef int decode_row(self, const uint8_t* at, const uint8_t* end, const uint8_t* safe) except -1 nogil:
        # A zero byte, then a bitmap of NULLs whose first two bits are unused.
        cdef const uint8_t* nulls = at + 1
        cdef Builder* column = self.columns
        cdef const Field* field = self.fields
        cdef size_t bit
        if end - at < 1 + (self.count + 9) // 8:
            malformed("a row is shorter than its NULL bitmap")
        at += 1 + (self.count + 9) // 8
        for bit in range(2, <size_t>self.count + 2):
            if nulls[bit >> 3] >> (bit & 7) & 1:
                put_null(column)
            elif at < safe:
                at = decode_common(column, field, at, end)
            else:
                at = decode_field(column, field, at, end)
            column, field = column + 1, field + 1
        if at != end:
            malformed("a row is not as long as its values")
        self.rows += 1
        return 0

    def feed_packets(self, const uint8_t[::1] data):
        """Add rows up to the first packet that is cut short, continued, or no row. Returns the bytes used."""
        cdef const uint8_t* at = &data[0]
        cdef const uint8_t* end = at + data.shape[0]
        cdef int64_t size
        with nogil:
            while end - at > 4:
                size = <int64_t>little_endian(at, 3)
                if size == CONTINUED or size > end - at - 4 or at[4] != 0:
                    break
                self.decode_row(at + 4, at + 4 + size, end - REACH)
                at += 4 + size
        return at - &data[0]

    def feed_row(self, const uint8_t[::1] row):
        with nogil:
            self.decode_row(&row[0], &row[0] + row.shape[0], &row[0])
