"""Other character sets, and MariaDB's own types, as the UTF-8 that the server prints."""

from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf

from headrace.connectors.mysql.binlog.cursor cimport append_digits, big_endian, number, skip
from headrace.formats.columns cimport append, malformed, reserve

# `charsets.py` describes a table of letters.
cdef enum:
    PAIRS = 0
    LONGER = 0x10000
    STARTS_PAIR = 0x200000
    STARTS_TRIPLE = 0x200001
    STARTS_PAIR_OR_FOUR = 0x200002
    FIRST_ASTRAL = 189000  # Among the four-byte letters of GB18030.

cdef const char* HEX = b"0123456789abcdef"


cdef inline int print_letter(Bytes* out, uint64_t code) except -1 nogil:
    cdef uint8_t* at = reserve(out, 4)
    cdef int index, size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    if code > 0x10FFFF:
        malformed("a text holds a letter that Unicode lacks")
    for index in range(size - 1, 0, -1):
        at[index] = 0x80 | (code & 0x3F)
        code >>= 6
    at[0] = <uint8_t>(code if size == 1 else 0xF00 >> size | code)
    out.size += size
    return 0


cdef uint32_t of_four(const uint8_t* at, const uint32_t* letters) noexcept nogil:
    cdef uint32_t place = (((at[0] - 0x81) * 10 + at[1] - 0x30) * 126 + at[2] - 0x81) * 10 + at[3] - 0x30
    if place < 0x10000:
        return letters[LONGER + place]
    return place - FIRST_ASTRAL + 0x10000 if FIRST_ASTRAL <= place < FIRST_ASTRAL + 0x100000 else c'?'


cdef int print_mapped(Bytes* out, Cursor text, const uint32_t* letters) except -1 nogil:
    cdef uint32_t code
    while text.at < text.end:
        code = letters[text.at[0]]
        if code < STARTS_PAIR:
            text.at += 1
        elif code == STARTS_TRIPLE:
            code = letters[LONGER + big_endian(skip(&text, 3) + 1, 2)]
        elif code == STARTS_PAIR_OR_FOUR and text.end - text.at > 1 and text.at[1] < 0x40:
            code = of_four(skip(&text, 4), letters)
        else:
            code = letters[PAIRS + big_endian(skip(&text, 2), 2)]
        print_letter(out, code)
    return 0


cdef int print_wide(Bytes* out, Cursor text, int unit, bint pairs, bint little) except -1 nogil:
    """UCS-2, UTF-16 or UTF-32. Only UTF-16 has `pairs`; in the others the server lets a surrogate pass."""
    cdef uint64_t code, low
    while text.at < text.end:
        code = number(&text, unit) if little else big_endian(skip(&text, unit), unit)
        if pairs and 0xD800 <= code < 0xE000:
            low = number(&text, unit) if little else big_endian(skip(&text, unit), unit)
            if code >= 0xDC00 or not 0xDC00 <= low < 0xE000:
                malformed("a text holds half of a surrogate pair")
            code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF)
        print_letter(out, code)
    return 0


cdef int print_uuid(Bytes* out, const uint8_t* at) except -1 nogil:
    cdef int index
    for index in range(16):
        append(out, b"-", index in (4, 6, 8, 10))
        append(out, HEX + (at[index] >> 4), 1)
        append(out, HEX + (at[index] & 15), 1)
    return 0


cdef int print_inet4(Bytes* out, const uint8_t* at) except -1 nogil:
    cdef int index
    for index in range(4):
        append(out, b".", index > 0)
        append_digits(out, at[index], 1)
    return 0


cdef int print_inet6(Bytes* out, const uint8_t* at) except -1 nogil:
    cdef int index, run = 0, gap = -1, gap_size = 0
    cdef char[8] word
    for index in range(8):
        run = 0 if big_endian(at + 2 * index, 2) else run + 1
        if run > gap_size:
            gap, gap_size = index + 1 - run, run
    if gap == 0 and (gap_size == 6 or (gap_size == 5 and big_endian(at + 10, 2) == 0xFFFF)):
        append(out, b"::ffff:", 2 if gap_size == 6 else 7)
        return print_inet4(out, at + 12)
    for index in range(8):
        if index == gap:
            append(out, b"::", 1 + (index == 0))
        elif not gap < index < gap + gap_size:
            append(out, word, snprintf(word, 8, "%x", <unsigned int>big_endian(at + 2 * index, 2)))
            append(out, b":", index < 7)
    return 0
