"""Leaves out the high bytes that neighbouring numbers share. That halves most frames, at a copy's speed.

A block is 256 rows of four 32-bit words, so each word's place holds the same part of Arrow's values, whatever
their width. It is stored as how many low bytes vary in each place, its first row, and then those bytes.
"""

from libc.stdint cimport INT32_MAX, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from headrace.formats.columns cimport Output, malformed, reserve

cdef enum:
    PLACES = 4
    ROW = 16
    ROWS = 256
    BLOCK = ROW * ROWS
    WHOLE = 0x4444  # All four bytes vary in every place, so the block follows as it is.
    SLACK = 4  # A word is moved whole, however few of its bytes count.


cdef inline uint32_t word(const uint8_t* at) noexcept nogil:
    cdef uint32_t value = 0
    memcpy(&value, at, 4)
    return value


cdef inline uint16_t widths_of(const uint8_t* block) noexcept nogil:
    cdef uint64_t[2] first, other, varying = [0, 0]
    cdef uint16_t widths = 0
    cdef uint32_t bits
    cdef int row, place
    memcpy(first, block, ROW)
    for row in range(ROWS):
        memcpy(other, block + ROW * row, ROW)
        varying[0] |= other[0] ^ first[0]
        varying[1] |= other[1] ^ first[1]
    for place in range(PLACES):
        bits = word(<uint8_t*>varying + 4 * place)
        while bits:
            widths += 1 << 4 * place
            bits >>= 8
    return widths


cdef inline uint8_t* squeeze_block(uint8_t* out, const uint8_t* block) noexcept nogil:
    cdef uint16_t widths = widths_of(block)
    cdef int row, place, width
    memcpy(out, &widths, 2)
    if widths == WHOLE:
        memcpy(out + 2, block, BLOCK)
        return out + 2 + BLOCK
    memcpy(out + 2, block, ROW)
    out += 2 + ROW
    for place in range(PLACES):
        width = widths >> 4 * place & 15
        if width:
            for row in range(ROWS):
                memcpy(out, block + ROW * row + 4 * place, 4)
                out += width
    return out


def squeeze(const uint8_t[::1] data):
    """The size, the blocks, and then the rest as it is. At worst it grows by 2 bytes a block, and 4."""
    if data.shape[0] > INT32_MAX:
        raise OverflowError("a message holds 2 GB at most")
    cdef uint32_t size = data.shape[0], block, rest = size % BLOCK
    cdef Output output = Output()
    cdef uint8_t* out = reserve(&output.content, 4 + size + 2 * (size // BLOCK) + SLACK)
    with nogil:
        memcpy(out, &size, 4)
        out += 4
        for block in range(size // BLOCK):
            out = squeeze_block(out, &data[BLOCK * block])
        memcpy(out, &data[size - rest], rest)
        output.content.size = out + rest - output.content.data
    return memoryview(output.take()).cast("B")


cdef inline const uint8_t* expand_block(
    uint8_t* block, const uint8_t* at, const uint8_t* end
) except NULL nogil:
    cdef uint16_t widths = at[0] | at[1] << 8 if end - at >= 2 + ROW else WHOLE
    cdef const uint8_t* first = at + 2
    cdef uint32_t high, value
    cdef int row, place, width, unused
    if widths == WHOLE:
        if end - at < 2 + BLOCK:
            malformed("a squeezed block is cut short")
        memcpy(block, first, BLOCK)
        return first + BLOCK
    for row in range(ROWS):
        memcpy(block + ROW * row, first, ROW)
    at = first + ROW
    for place in range(PLACES):
        width = widths >> 4 * place & 15
        if width > 4 or end - at < width * ROWS:
            malformed("a squeezed block is cut short")
        if width:
            unused = 32 - 8 * width
            high = <uint64_t>word(first + 4 * place) >> 8 * width << 8 * width
            for row in range(ROWS):
                at += width
                value = high | word(at - 4) >> unused  # Read backwards, so as never to pass the end.
                memcpy(block + ROW * row + 4 * place, &value, 4)
    return at


cpdef size_t expanded_size(const uint8_t[::1] part) except? 0:
    if part.shape[0] < 4 or word(&part[0]) // BLOCK > part.shape[0] // (2 + ROW):
        malformed("a squeezed message is cut short")
    return word(&part[0])


def expand(list parts):
    """What `squeeze` was given for each, end to end."""
    cdef Output output = Output()
    cdef const uint8_t[::1] part
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef size_t size, total = 0
    for part in parts:
        total += expanded_size(part)
    cdef uint8_t* out = reserve(&output.content, total)
    for part in parts:
        size, at, end = expanded_size(part), &part[0] + 4, &part[0] + part.shape[0]
        with nogil:
            for _ in range(size // BLOCK):
                at = expand_block(out, at, end)
                out += BLOCK
            if <size_t>(end - at) != size % BLOCK:
                malformed("a squeezed message has the wrong length")
            memcpy(out, at, end - at)
            out += end - at
    output.content.size = total
    return memoryview(output.take()).cast("B")
