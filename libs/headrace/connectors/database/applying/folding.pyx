"""Folds a table's images into what they come to. Keys are numbers from 0, below the number of images.

The result has, for each row to stage: its `part`, the `origin` image that holds the key under which the
target has it, its `last` image, and then, if any value is absent, the image to take each column from.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

import pyarrow as pa

from headrace.formats.changes cimport BEFORE, DELETE, GIVEN, INSERT, UPDATE
from headrace.formats.columns cimport (
    Builder,
    Builders,
    Output,
    View,
    Views,
    append,
    bytes_at,
    end_value,
    integer_at,
    is_null,
    malformed,
    put_integer,
    put_null,
    reserve,
)

cdef enum:
    DOOM = 4

DOOMED_OP = DOOM  # Of a DELETE that waits until all else is done. Its key cannot be used again before.

cdef enum:  # As `Part`.
    FRESH = 0
    CHANGED = 1
    GONE = 2
    DOOMED = 3

cdef enum:
    UNSEEN = 0
    LIVE = 1
    VACANT = 2

cdef struct Slot:
    int32_t era  # What it says holds only until the next cut.
    int32_t origin  # The key under which the target has its row; -1 if the row is new.
    int32_t image  # One that has the key.
    int32_t last
    uint8_t state
    bint occupied  # Before the first image.
    bint moved  # A row has moved from it or to it.
    bint doomed
    bint continued  # The row that it had lives on, here or elsewhere.

_HEAD = [("part", pa.int16()), ("origin", pa.int32()), ("last", pa.int32()), ("absent", pa.string())]


cdef class Folder:
    cdef Views views
    cdef Slot* slots
    cdef int32_t* picks  # For each key and column, the image with its newest value; -1 if none has.
    cdef int32_t era
    cdef int width
    cdef bint apart, cascaded

    def __cinit__(self, arrays, int width, bint apart, bint cascaded):
        self.views = Views(arrays)
        self.width, self.apart, self.cascaded, self.era = width, apart, cascaded, 1
        self.slots = <Slot*>calloc(self.views.rows + 1, sizeof(Slot))
        self.picks = <int32_t*>calloc(self.views.rows * width + 1, sizeof(int32_t))
        if self.slots == NULL or self.picks == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.slots)
        free(self.picks)

    cdef Slot* slot(self, int64_t image) except NULL nogil:
        cdef int64_t key = integer_at(self.views.columns + 1, image)
        if not 0 <= key < self.views.rows:
            malformed("a key's number is out of range")
        cdef Slot* slot = self.slots + key
        if slot.era != self.era:
            slot[0] = Slot(self.era, -1, <int32_t>image, -1, UNSEEN, False, False, False, False)
        return slot

    cdef inline int32_t* picks_of(self, const Slot* slot) noexcept nogil:
        return self.picks + (slot - self.slots) * self.width

    cdef int take_values(self, Slot* slot, int64_t image) except -1 nogil:
        cdef const View* absent = self.views.columns + 2
        cdef const uint8_t* presence = NULL
        cdef size_t size = 0
        cdef int column
        slot.state, slot.last = LIVE, image
        if self.width and not is_null(absent, image):
            presence = bytes_at(absent, image, &size)
            if size < <size_t>self.width:
                malformed("an image does not tell of every column")
        for column in range(self.width):
            if presence == NULL or presence[column] == GIVEN:
                self.picks_of(slot)[column] = image
        return 0

    cdef int add(self, int64_t image) except -1 nogil:
        """Take in the change that starts at `image`. 0 if it cannot go with those before it."""
        cdef int op = integer_at(self.views.columns, image), column
        cdef Slot* old = self.slot(image)
        cdef Slot* new = old
        if op == BEFORE:
            if image + 1 == self.views.rows or integer_at(self.views.columns, image + 1) != UPDATE:
                malformed("an update lacks its new row")
            image += 1
            new = self.slot(image)
        if old.doomed or new.doomed:
            return 0

        if op == INSERT:
            if old.state == LIVE and self.cascaded or old.state == VACANT and old.moved and self.apart:
                return 0
            if old.state != LIVE:
                old.origin = old - self.slots if old.occupied and not old.moved else -1
            self.take_values(old, image)
        elif op == DOOM:
            old.doomed = True
        elif op == DELETE:
            old.occupied |= old.state == UNSEEN
            old.state = VACANT
        else:
            if old.state == VACANT or new != old and (new.state == LIVE or new.state and self.apart):
                return 0
            if old.state == UNSEEN:
                old.occupied, old.origin = True, old - self.slots
                for column in range(self.width):
                    self.picks_of(old)[column] = -1
            if new != old:
                memcpy(self.picks_of(new), self.picks_of(old), self.width * sizeof(int32_t))
                new.origin, new.moved = old.origin, True
                old.state, old.moved = VACANT, True
            self.take_values(new, image)
        return 2 if op == BEFORE else 1

    cdef list cuts(self):
        cdef int64_t image = 0
        cdef int taken
        found = []
        with nogil:
            while image < self.views.rows:
                taken = self.add(image)
                image += taken
                if not taken:
                    self.era += 1
                    with gil:
                        found.append(image)
        return found

    cdef int put(self, Builders out, int part, int32_t origin, const Slot* slot) except -1 nogil:
        cdef Builder* columns = out.columns
        cdef const int32_t* picks = NULL if slot == NULL else self.picks_of(slot)
        cdef bint lacks = False
        cdef int column
        put_integer(columns, part)
        put_integer(columns + 1, origin)
        put_null(columns + 2) if slot == NULL else put_integer(columns + 2, slot.last)
        for column in range(self.width):
            if picks == NULL or picks[column] < 0:
                lacks |= picks != NULL
                put_null(columns + 4 + column)
            else:
                put_integer(columns + 4 + column, picks[column])
        for column in range(self.width if lacks else 0):
            append(&columns[3].heap, b"1" if picks[column] < 0 else b"0", 1)
        end_value(columns + 3) if lacks else put_null(columns + 3)
        out.rows += 1
        return 0

    cdef object result(self):
        cdef Builders out = Builders(pa.schema(_HEAD + [(str(n), pa.int32()) for n in range(self.width)]))
        cdef Slot* slot
        cdef int64_t key
        with nogil:
            for key in range(self.views.rows):
                if self.slots[key].state == LIVE and self.slots[key].origin >= 0:
                    self.slots[self.slots[key].origin].continued = True
            for key in range(self.views.rows):
                slot = self.slots + key
                # Also of a row that came and went: a later snapshot may have caught it.
                if not slot.continued and (slot.state == VACANT or slot.occupied):
                    self.put(out, GONE, slot.image, NULL)
                if slot.state == LIVE and slot.origin < 0:
                    self.put(out, FRESH, slot.image, slot)
                elif slot.state == LIVE:
                    self.put(out, CHANGED, self.slots[slot.origin].image, slot)
                if slot.doomed:
                    self.put(out, DOOMED, slot.image, NULL)
        return out.take()


def fold(ops, keys, absent, width, *, apart, cascaded):
    """For a table with an identity. If the images cannot go together, gives those that must start a new set.

    With `apart`, no key that a move touches serves two rows. With `cascaded`, rows may go without an image.
    """
    merged = width if absent.null_count < len(absent) else 0
    cdef Folder folder = Folder([ops, keys, absent], merged, apart, cascaded)
    return folder.cuts() or folder.result()


def net(ops, keys):
    """For a table without one: its key is the whole row, and what comes and goes cancels out."""
    cdef Folder folder = Folder([ops, keys], 0, False, False)
    cdef Builders out = Builders(pa.schema(_HEAD))
    cdef int64_t image
    cdef int op, copies, _copy
    cdef Slot* slot
    with nogil:
        for image in range(folder.views.rows):
            op, slot = integer_at(folder.views.columns, image), folder.slot(image)
            slot.origin += 1 if op == INSERT or op == UPDATE else -1
            slot.last = image
        for image in range(folder.views.rows):
            slot = folder.slots + image
            copies = slot.origin + 1 if slot.era else 0  # It counted from -1.
            for _copy in range(copies if copies > 0 else -copies):
                folder.put(out, FRESH if copies > 0 else GONE, slot.image, slot)
    return out.take()


def numbered(integers):
    """The keys for `fold` and `net`: each image gets the number of the first with its value."""
    cdef Views views = Views([integers])
    cdef const View* column = views.columns
    cdef Output output = Output()
    cdef int bits = int(2 * views.rows + 1).bit_length()
    cdef int32_t* keys = <int32_t*>reserve(&output.content, 4 * views.rows)
    cdef int32_t* firsts = <int32_t*>calloc(<size_t>1 << bits, 4)  # Each is one more than its image.
    cdef int32_t first_null = 0
    cdef int32_t* first
    cdef int64_t row
    if firsts == NULL:
        raise MemoryError()
    with nogil:
        for row in range(views.rows):
            first = &first_null if is_null(column, row) else place_of(firsts, bits, column, row)
            first[0] = first[0] or <int32_t>row + 1
            keys[row] = first[0] - 1
    free(firsts)
    output.content.size = 4 * views.rows
    return pa.Array.from_buffers(pa.int32(), views.rows, [None, output.take()], 0)


cdef inline int32_t* place_of(int32_t* firsts, int bits, const View* column, int64_t row) noexcept nogil:
    cdef int64_t value = integer_at(column, row)
    cdef uint64_t mixed = <uint64_t>value * 0x9E3779B97F4A7C15ULL
    cdef uint64_t place = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - bits)
    while firsts[place] and integer_at(column, firsts[place] - 1) != value:
        place = (place + 1) & ((<uint64_t>1 << bits) - 1)
    return &firsts[place]
