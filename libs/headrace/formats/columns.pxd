# Arrow columns for the codecs: building them, and reading them, without the GIL.
#
# Values that Arrow has no place for:
#   infinity, -infinity     the largest and the smallest value of a date or timestamp
#   a date off the calendar the smallest value, plus 1, plus (year * 16 + month) * 32 + day days
#   a time past 64 bits     (from the year 294247 on) LATE_DAYS earlier: between -2^62 and -2^61
#   a decimal NaN           the smallest integer of its width, 64 or 128 bits

from libc.stdint cimport INT32_MIN, INT64_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport realloc
from libc.string cimport memcpy, memset

cdef extern from *:
    """
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "The codecs need a little-endian machine."
    #endif
    #define HR_DECIMAL_NAN ((__int128)((unsigned __int128)1 << 127))
    #define HR_DAY INT64_C(86400000000)
    #define HR_OFF_CALENDAR_DAYS INT64_C(33554432)
    #define HR_LATE_DAYS UINT64_C(150000000)
    #define HR_IS_LATE(time) ((time) >> 61 == -2)
    """
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"
    const int128 DECIMAL_NAN "HR_DECIMAL_NAN"
    const int64_t DAY "HR_DAY"  # In microseconds.
    const int64_t OFF_CALENDAR_DAYS "HR_OFF_CALENDAR_DAYS"
    const uint64_t LATE_DAYS "HR_LATE_DAYS"
    bint is_late "HR_IS_LATE"(int64_t time) noexcept nogil


cdef enum:
    DAYS_PAST_28 = 0b11_10_11_10_11_11_10_11_10_11_00_11_00  # Two bits for each month, December first.


cdef enum Carrier:
    BOOLEAN
    INT16
    INT32
    INT64
    UINT64
    FLOAT32
    FLOAT64
    DECIMAL
    DATE
    TIME
    DURATION
    TIMESTAMP
    INSTANT
    TEXT
    BINARY


cdef struct Bytes:
    uint8_t* data
    size_t size
    size_t capacity


cdef struct Builder:
    Carrier carrier
    int width  # Of a value, or of an offset.
    int scale
    Bytes valid  # A byte for each row up to the last NULL, until the column is taken.
    Bytes values
    Bytes heap  # The bytes of TEXT and BINARY values.


cdef struct View:
    Carrier carrier
    int width
    int scale
    int64_t offset
    const uint8_t* valid  # NULL if every value is there.
    const uint8_t* values
    const uint8_t* heap
    const uint8_t* heap_end


cdef class Builders:
    cdef Builder* columns
    cdef int count
    cdef object schema
    cdef readonly int64_t rows
    cpdef size_t size(self)
    cpdef object take(self)


cdef class Views:
    cdef View* columns
    cdef int count
    cdef int64_t rows
    cdef object arrays


cdef class Output:
    cdef Bytes content
    cdef object take(self)


cdef inline int malformed(const char* what) except -1 with gil:
    raise ValueError(what.decode("ascii"))


cdef inline int out_of_memory() except -1 with gil:
    raise MemoryError()


cdef inline uint8_t* reserve(Bytes* buffer, size_t more) except NULL nogil:
    """Make room for `more` bytes and point at it. The caller adds what it wrote to `size`."""
    cdef size_t capacity
    cdef uint8_t* moved
    if buffer.size + more >= buffer.capacity:
        capacity = max(buffer.size + more + 256, buffer.capacity + buffer.capacity // 2)
        moved = <uint8_t*>realloc(buffer.data, capacity)
        if moved == NULL:
            out_of_memory()
        buffer.data, buffer.capacity = moved, capacity
    return buffer.data + buffer.size


cdef inline int append(Bytes* buffer, const void* data, size_t size) except -1 nogil:
    memcpy(reserve(buffer, size), data, size)
    buffer.size += size
    return 0


cdef inline int put(Builder* column, const void* value, size_t size) except -1 nogil:
    """Add a value of fixed width."""
    return append(&column.values, value, size)


cdef inline int put_integer(Builder* column, int64_t value) except -1 nogil:
    # All eight bytes are copied, which is quicker than a choice; the low ones count.
    memcpy(reserve(&column.values, 8), &value, 8)
    column.values.size += column.width
    return 0


cdef inline int put_decimal(Builder* column, int128 value) except -1 nogil:
    if column.width == 16:
        return put(column, &value, 16)
    if value != <int64_t>value and value != DECIMAL_NAN:
        malformed("a decimal has more digits than its column")
    return put_integer(column, INT64_MIN if value == DECIMAL_NAN else <int64_t>value)


cdef inline int end_value(Builder* column) except -1 nogil:
    """Close the TEXT or BINARY value that was appended to the heap."""
    cdef int32_t end = <int32_t>column.heap.size
    if column.heap.size > 0x7FFFFFFF:
        malformed("a batch holds 2 GB at most in one column")
    return put(column, &end, 4)


cdef inline int put_bytes(Builder* column, const uint8_t* value, size_t size) except -1 nogil:
    append(&column.heap, value, size)
    return end_value(column)


cdef inline int64_t fill_valid(Builder* column) except -1 nogil:
    """Mark the values since the last NULL as present. Returns how many there are in all."""
    cdef size_t count = column.values.size // column.width - (column.carrier >= TEXT)
    memset(reserve(&column.valid, count - column.valid.size), 1, count - column.valid.size)
    column.valid.size = count
    return count


cdef inline int put_null(Builder* column) except -1 nogil:
    cdef int128 zero = 0
    if column.carrier >= TEXT:
        end_value(column)
    else:
        put(column, &zero, column.width)
    cdef int64_t last = fill_valid(column) - 1
    column.valid.data[last] = 0
    return 0


cdef inline bint bit_at(const uint8_t* bits, int64_t index) noexcept nogil:
    return (bits[index >> 3] >> (index & 7)) & 1


cdef inline bint is_null(const View* column, int64_t row) noexcept nogil:
    return column.valid != NULL and not bit_at(column.valid, column.offset + row)


cdef inline int64_t integer_at(const View* column, int64_t row) noexcept nogil:
    """The bits of any value of up to eight bytes."""
    row += column.offset
    if column.carrier == BOOLEAN:
        return bit_at(column.values, row)
    if column.carrier == INT16:
        return (<const short*>column.values)[row]
    if column.carrier == INT32 or column.carrier == DATE or column.carrier == FLOAT32:
        return (<const int32_t*>column.values)[row]
    return (<const int64_t*>column.values)[row]


cdef inline int128 decimal_at(const View* column, int64_t row) noexcept nogil:
    cdef int128 value = 0
    if column.width == 8:
        value = (<const int64_t*>column.values)[column.offset + row]
        return DECIMAL_NAN if value == INT64_MIN else value
    memcpy(&value, column.values + 16 * (column.offset + row), 16)
    return value


cdef inline const uint8_t* bytes_at(const View* column, int64_t row, size_t* size) noexcept nogil:
    cdef const int32_t* bounds = <const int32_t*>column.values + column.offset + row
    size[0] = bounds[1] - bounds[0]
    return column.heap + bounds[0]


cdef inline uint64_t take_digits(uint128* number, uint64_t base) noexcept nogil:
    """Divide by `base` and give the remainder, in 64 bits where that is enough."""
    cdef uint64_t low = <uint64_t>number[0]
    if number[0] == low:
        number[0] = low // base
        return low % base
    low = <uint64_t>(number[0] % base)
    number[0] //= base
    return low


cdef inline bint on_calendar(int year, int month, int day) noexcept nogil:
    if year < 1 or month < 1 or month > 12 or day < 1:
        return False
    if day <= 28 + (DAYS_PAST_28 >> 2 * month & 3):
        return True
    return month == 2 and day == 29 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)


cdef inline int64_t days_since_1970(int year, int month, int day) noexcept nogil:
    """Of a day on the calendar. Years are counted from March, so that the leap day comes last."""
    cdef uint32_t is_early = month < 3
    cdef uint64_t years = <uint32_t>(year - is_early), centuries = <uint32_t>years // 100
    cdef uint32_t months = month + 12 * is_early - 3
    return 1461 * years // 4 - centuries + centuries // 4 + (153 * months + 2) // 5 + day - 719469


cdef inline int64_t date_of(int year, int month, int day) noexcept nogil:
    if on_calendar(year, month, day):
        return days_since_1970(year, month, day)
    return INT32_MIN + 1 + (year * 16 + month) * 32 + day


cdef inline int64_t timestamp_of(int year, int month, int day, int64_t time) noexcept nogil:
    if on_calendar(year, month, day):
        return days_since_1970(year, month, day) * DAY + time
    return INT64_MIN + 1 + ((year * 16 + month) * 32 + day) * DAY + time
