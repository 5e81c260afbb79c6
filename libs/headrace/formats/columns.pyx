"""Hands memory between the codecs and pyarrow."""

from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uintptr_t
from libc.stdlib cimport calloc, free

import pyarrow as pa

cdef dict CARRIERS = {
    pa.bool_(): BOOLEAN,
    pa.int16(): INT16,
    pa.int32(): INT32,
    pa.int64(): INT64,
    pa.uint64(): UINT64,
    pa.float32(): FLOAT32,
    pa.float64(): FLOAT64,
    pa.date32(): DATE,
    pa.time64("us"): TIME,
    pa.duration("us"): DURATION,
    pa.timestamp("us"): TIMESTAMP,
    pa.timestamp("us", "UTC"): INSTANT,
    pa.string(): TEXT,
    pa.binary(): BINARY,
}

# Dates and timestamps above the first and up to the second of each pair are off the calendar.
OFF_CALENDAR_DATES = (INT32_MIN, INT32_MIN + OFF_CALENDAR_DAYS)
OFF_CALENDAR_TIMESTAMPS = (INT64_MIN, INT64_MIN + OFF_CALENDAR_DAYS * DAY)


cdef tuple carrier_and_scale(arrow_type):
    if pa.types.is_decimal64(arrow_type) or pa.types.is_decimal128(arrow_type):
        if not 0 <= arrow_type.scale <= 38:
            raise TypeError(f"no codec takes {arrow_type}")
        return DECIMAL, arrow_type.scale
    return CARRIERS[arrow_type], 0


cdef void* zeroed(size_t count, size_t size) except NULL:
    cdef void* memory = calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef class Output:
    """Growing bytes that become an Arrow buffer without a copy."""

    def __dealloc__(self):
        free(self.content.data)

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.content.data, self.content.size, 1, flags)

    cdef object take(self):
        reserve(&self.content, 0)
        return pa.py_buffer(self)


cdef object hand_over(Bytes* buffer):
    """Give the bytes to pyarrow, and leave room for as many again."""
    cdef Output taken = Output()
    taken.content = buffer[0]
    buffer[0] = Bytes(NULL, 0, 0)
    reserve(buffer, min(taken.content.size + taken.content.size // 8, <size_t>4 << 20))
    return taken.take()


cdef int64_t pack_bits(Bytes* flags) noexcept nogil:
    """Turn a byte for each row into a bit for each row, in place. Returns how many are set."""
    cdef size_t index
    cdef int64_t total = 0
    cdef uint8_t packed = 0
    for index in range(flags.size):
        total += flags.data[index]
        packed = (packed if index & 7 else 0) | flags.data[index] << (index & 7)
        flags.data[index >> 3] = packed
    flags.size = (flags.size + 7) // 8
    return total


cdef int start(Builder* column) except -1:
    cdef int32_t first_offset = 0
    return append(&column.values, &first_offset, 4 if column.carrier >= TEXT else 0)


cdef class Builders:
    """The columns of a batch under construction. Decoders extend it."""

    def __cinit__(self, schema, *_more):
        cdef Builder* column
        self.schema = schema
        self.columns = <Builder*>zeroed(len(schema), sizeof(Builder))
        self.count = len(schema)
        for index, field in enumerate(schema):
            column = &self.columns[index]
            column.carrier, column.scale = carrier_and_scale(field.type)
            column.width = 4 if column.carrier >= TEXT else (field.type.bit_width + 7) // 8
            start(column)

    def __dealloc__(self):
        for index in range(self.count):
            free(self.columns[index].valid.data)
            free(self.columns[index].values.data)
            free(self.columns[index].heap.data)
        free(self.columns)

    cpdef size_t size(self):
        cdef size_t total = 0
        for index in range(self.count):
            total += self.columns[index].values.size + self.columns[index].heap.size
        return total

    cpdef object take(self):
        """The rows so far, as a batch."""
        cdef Builder* column
        arrays = []
        for index, field in enumerate(self.schema):
            column = &self.columns[index]
            has_nulls = column.valid.size > 0
            if fill_valid(column) != self.rows:
                raise ValueError("a row was left half decoded")
            nulls = self.rows - pack_bits(&column.valid) if has_nulls else 0
            if column.carrier == BOOLEAN:
                pack_bits(&column.values)
            buffers = [hand_over(&column.valid) if nulls else None, hand_over(&column.values)]
            if column.carrier >= TEXT:
                buffers.append(hand_over(&column.heap))
            column.valid.size = 0
            start(column)
            arrays.append(pa.Array.from_buffers(field.type, self.rows, buffers, nulls))
        self.rows = 0
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)


cdef const uint8_t* address_of(buffer):
    return <const uint8_t*><uintptr_t>(0 if buffer is None else buffer.address)


cdef int check_offsets(const View* column, int64_t rows) except -1 nogil:
    # pyarrow's quick validation looks only at the first and the last.
    cdef const int32_t* offsets = <const int32_t*>column.values + column.offset
    cdef int64_t row
    cdef bint falls = False
    for row in range(rows):
        falls |= offsets[row + 1] < offsets[row]
    if falls:
        malformed("a column's offsets are out of order")
    return 0


cdef class Views:
    """Arrays of one length, for an encoder to read."""

    def __cinit__(self, arrays):
        cdef View* column
        self.arrays = list(arrays)
        self.count = len(self.arrays)
        self.columns = <View*>zeroed(self.count, sizeof(View))
        self.rows = len(self.arrays[0]) if self.count else 0
        for index, array in enumerate(self.arrays):
            if len(array) != self.rows:
                raise ValueError("columns differ in length")
            array.validate()
            buffers = array.buffers()
            column = &self.columns[index]
            column.carrier, column.scale = carrier_and_scale(array.type)
            column.width = array.type.byte_width if column.carrier == DECIMAL else 0
            column.offset = array.offset
            column.valid = address_of(buffers[0]) if array.null_count else NULL
            column.values = address_of(buffers[1])
            if column.carrier >= TEXT:
                column.heap = address_of(buffers[2])
                column.heap_end = column.heap + (0 if buffers[2] is None else <size_t>buffers[2].size)
                check_offsets(column, self.rows)

    def __dealloc__(self):
        free(self.columns)
