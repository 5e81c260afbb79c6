"""Packs binary rows that go from PostgreSQL to PostgreSQL unread. That about halves narrow ones.

Each field starts with one byte. A short field's holds how many bytes follow, and how many of its first eight
it shares with the last short field above. So rows can only be unpacked from the first.
"""

from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from headrace.connectors.postgres.binary_fields cimport (
    MESSAGE_HEAD, MOST_FIELDS, PIECE_BYTES, field_size, read_integer, row_message, trailing_zeros,
    write_integer,
)
from headrace.formats.columns cimport Builders, Bytes, Output, end_value, malformed, reserve

from headrace.formats.arrow import VERBATIM

cdef enum:
    # Fields up to these sizes are copied with what follows them, as a copy of a fixed size is no call.
    SHORT = 14
    MIDDLE = 64
    REACH = 4 + MIDDLE
    FIRST_ROW = 252  # Stands before it.
    MIDDLE_FIELD = 253  # Its length follows in one byte.
    LONG_FIELD = 254  # In four.
    NULL_FIELD = 255

cdef uint64_t[16] FIRST_BYTES = [(1 << 8 * min(count, 8)) - 1 for count in map(int, range(16))]

cdef struct Above:
    uint64_t start
    uint32_t size
    uint32_t too_long  # For a short field. A column keeps to one form, or the processor would guess wrong.


cdef inline uint8_t* pack_short(uint8_t* out, const uint8_t* at, uint32_t size, Above* above) noexcept nogil:
    cdef uint64_t start = 0
    memcpy(&start, at, 8)
    cdef uint64_t differing = start ^ above.start | (size != above.size) | ~FIRST_BYTES[size]
    cdef uint32_t shared = (trailing_zeros(differing | <uint64_t>1 << 63) + (differing == 0)) >> 3
    above.start, above.size = start, size
    out[0] = (size - shared) << 4 | shared
    memcpy(out + 1, at + shared, 16)
    return out + 1 + (size - shared)


cdef class Packer(Builders):
    """Its batches are `VERBATIM`."""

    cdef Above[MOST_FIELDS] above
    cdef int fields

    def __cinit__(self, schema, int fields):
        if schema != VERBATIM or not 0 <= fields <= MOST_FIELDS:
            raise ValueError("a row has the wrong number of fields")
        self.fields = fields

    def feed(self, const uint8_t[::1] data):
        """Add rows up to the first message that is cut short, or no row. Returns the bytes used."""
        cdef const uint8_t* at = &data[0]
        cdef const uint8_t* end = at + data.shape[0]
        cdef int64_t size
        cdef int index
        with nogil:
            for index in range(0 if self.rows else self.fields):
                self.above[index] = Above(0, MIDDLE, SHORT + 1)
            while size := row_message(at, end, self.fields):
                self.add_row(at + MESSAGE_HEAD + 2, at + size, end - REACH)
                at += size
        return at - &data[0]

    cdef int add_row(self, const uint8_t* at, const uint8_t* end, const uint8_t* safe) except -1 nogil:
        cdef Bytes* heap = &self.columns.heap
        cdef uint8_t* out = reserve(heap, end - at + REACH * (self.fields + 1))
        cdef Above* above = self.above
        cdef uint32_t size
        out[0] = FIRST_ROW
        out += not self.rows
        for _ in range(self.fields):
            size = <uint32_t>read_integer(at, 4) if at < safe else INT32_MAX
            if size < above.too_long:
                out = pack_short(out, at + 4, size, above)
            elif size <= MIDDLE:
                out[0], out[1], above.too_long = MIDDLE_FIELD, size, 0
                memcpy(out + 2, at + 4, MIDDLE)
                out += 2 + size
            elif field_size(at, end) < 0:
                out[0], size = NULL_FIELD, 0
                out += 1
            else:
                out[0], size = LONG_FIELD, <uint32_t>read_integer(at, 4)
                memcpy(out + 1, at, 4 + size)
                out += 5 + size
            at += 4 + size
            above += 1
        if at != end:
            malformed("a row is not as long as its fields")
        heap.size = out - heap.data
        self.rows += 1
        return end_value(self.columns)


cdef class Unpacker:
    """Gives the rows for COPY, in pieces. `data` has the packed ones end to end."""

    cdef const uint8_t[::1] data
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef const uint8_t* safe
    cdef uint8_t[2 * REACH] tail  # The last bytes, with room to read past them.
    cdef uint64_t[MOST_FIELDS] above
    cdef int64_t rows, unpacked
    cdef int fields

    def __cinit__(self, const uint8_t[::1] data, int64_t rows, int fields):
        if not 0 <= fields <= MOST_FIELDS:
            raise ValueError("a row has the wrong number of fields")
        if rows > 0 and (not data.shape[0] or data[0] != FIRST_ROW):
            raise ValueError("a row lacks those before it")
        self.data, self.rows, self.fields = data, rows, fields
        self.at, self.end = &data[0] + (rows > 0), &data[0] + data.shape[0]
        self.safe = self.end - REACH

    def __iter__(self):
        return self

    def __next__(self):
        if self.unpacked >= self.rows:
            if self.at != self.end:
                malformed("a row is not as long as its fields")
            raise StopIteration
        cdef Output piece = Output()
        cdef size_t room = REACH * (self.fields + 1)  # For a row, without its long fields.
        with nogil:
            reserve(&piece.content, PIECE_BYTES + room)
            while self.unpacked < self.rows and piece.content.size < PIECE_BYTES:
                self.unpack_row(&piece.content, room)
        return memoryview(piece)

    cdef const uint8_t* in_tail(self, const uint8_t* at) except NULL nogil:
        if at >= self.end:
            malformed("a field runs past the end of its row")
        memcpy(self.tail, at, self.end - at)
        self.end = self.safe = self.tail + (self.end - at)
        return self.tail

    cdef int unpack_row(self, Bytes* piece, size_t room) except -1 nogil:
        cdef uint8_t* out = write_integer(reserve(piece, room), self.fields, 2)
        cdef const uint8_t* at = self.at
        cdef uint64_t* above = self.above
        cdef uint64_t start = 0
        cdef size_t head, size, shared
        for _ in range(self.fields):
            if at >= self.safe:
                at = self.in_tail(at)
            head = at[0]
            if head >> 4 <= SHORT:
                size, shared = head >> 4, head & 15
                out = write_integer(out, size + shared, 4)
                memcpy(out, above, 8)
                memcpy(out + shared, at + 1, 16)
                memcpy(&start, at + 1, 8)  # Not from `out`, which would wait for the two copies.
                above[0] = above[0] & FIRST_BYTES[shared] | start << (8 * shared & 63) & ~FIRST_BYTES[shared]
                out, at = out + shared + size, at + 1 + size
            elif head == MIDDLE_FIELD and at[1] <= MIDDLE:
                size = at[1]
                memcpy(write_integer(out, size, 4), at + 2, MIDDLE)
                out, at = out + 4 + size, at + 2 + size
            elif head == NULL_FIELD:
                out, at = write_integer(out, -1, 4), at + 1
            else:
                size = 4 + max(0, field_size(at + 1, self.end))
                piece.size = out - piece.data
                out = <uint8_t*>memcpy(reserve(piece, size + room), at + 1, size) + size
                at += 1 + size
            above += 1
        if at > self.end:
            malformed("a field runs past the end of its row")
        self.at, self.unpacked, piece.size = at, self.unpacked + 1, out - piece.data
        return 0
