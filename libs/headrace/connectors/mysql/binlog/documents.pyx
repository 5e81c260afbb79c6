"""MySQL's binary JSON, as the text that the server prints."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from headrace.connectors.mysql.binlog.cursor cimport append_digits, big_endian, number, part, skip
from headrace.connectors.mysql.binlog.numbers cimport print_decimal, print_double
from headrace.formats.columns cimport append, malformed, reserve

cdef enum:
    SMALL_OBJECT = 0
    LARGE_OBJECT = 1
    LARGE_ARRAY = 3
    LITERAL = 4
    INT16 = 5
    UINT16 = 6
    INT32 = 7
    UINT32 = 8
    INT64 = 9
    UINT64 = 10
    DOUBLE = 11
    STRING = 12
    OPAQUE = 15

# The column types of opaque values.
cdef enum:
    MY_TIMESTAMP = 7
    MY_DATE = 10
    MY_TIME = 11
    MY_DATETIME = 12
    MY_DECIMAL = 246
    MY_VAR_STRING = 253

cdef enum:
    DEEPEST = 150  # The server allows 100.

cdef const char* BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
cdef const char* HEX = b"0123456789abcdef"
cdef const char* ESCAPES = b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu"


cdef int print_string(Bytes* out, Cursor text) except -1 nogil:
    cdef const uint8_t* plain = text.at
    cdef uint8_t letter
    append(out, b'"', 1)
    while text.at < text.end:
        letter = text.at[0]
        if letter < 0x20 or letter == c'"' or letter == c'\\':
            append(out, plain, text.at - plain)
            append(out, b"\\", 1)
            plain = text.at + (letter < 0x20)
            if letter < 0x20:
                append(out, ESCAPES + letter, 1)
                if ESCAPES[letter] == c'u':
                    append_digits(out, letter >> 4, 3)
                    append(out, HEX + (letter & 15), 1)
        text.at += 1
    append(out, plain, text.end - plain)
    return append(out, b'"', 1)


cdef int sized(Cursor* cursor, Cursor* into) except -1 nogil:
    """Bytes behind their length, which has seven bits in each byte."""
    cdef uint64_t size = 0, byte
    cdef int index
    for index in range(5):
        byte = number(cursor, 1)
        size |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return part(cursor, size, into)
    return malformed("a length in a JSON document does not end")


cdef int print_integer(Bytes* out, int64_t value) except -1 nogil:
    append(out, b"-", value < 0)
    return append_digits(out, -<uint64_t>value if value < 0 else <uint64_t>value, 1)


cdef int print_part(Bytes* out, const char* before, uint64_t value, int digits) except -1 nogil:
    append(out, before, before[0] != 0)
    return append_digits(out, value, digits)


cdef int print_time(Bytes* out, int kind, int64_t packed) except -1 nogil:
    cdef uint64_t size = -<uint64_t>packed if packed < 0 else <uint64_t>packed
    cdef uint64_t seconds = size >> 24, day = seconds >> 17
    append(out, b'"-', 1 + (packed < 0))
    if kind == MY_TIME:
        print_part(out, b"", seconds >> 12 & 1023, 2)
    else:
        print_part(out, b"", (day >> 5) // 13, 4)
        print_part(out, b"-", (day >> 5) % 13, 2)
        print_part(out, b"-", day & 31, 2)
        if kind == MY_DATE:
            return append(out, b'"', 1)
        print_part(out, b" ", seconds >> 12 & 31, 2)
    print_part(out, b":", seconds >> 6 & 63, 2)
    print_part(out, b":", seconds & 63, 2)
    print_part(out, b".", size & 0xFFFFFF, 6)
    return append(out, b'"', 1)


cdef int print_base64(Bytes* out, int kind, Cursor data) except -1 nogil:
    cdef uint64_t bits, groups = 0
    cdef int size, index
    cdef uint8_t* letters
    append(out, b'"base64:type', 12)
    append_digits(out, kind, 1)
    append(out, b":", 1)
    while data.at < data.end:
        if groups and groups % 19 == 0:
            append(out, b"\\n", 2)
        size = <int>min(3, data.end - data.at)
        bits = big_endian(skip(&data, size), size) << 8 * (3 - size)
        letters = reserve(out, 4)
        for index in range(4):
            letters[index] = BASE64[bits >> (18 - 6 * index) & 63] if index <= size else c'='
        out.size += 4
        groups += 1
    return append(out, b'"', 1)


cdef int print_opaque(Bytes* out, Cursor value) except -1 nogil:
    cdef int kind = <int>number(&value, 1)
    cdef const uint8_t* digits
    cdef Cursor data
    sized(&value, &data)
    if kind == MY_DECIMAL:
        digits = skip(&data, 2)
        return print_decimal(out, data.at, data.end - data.at, digits[0], digits[1], False)
    if kind == MY_DATE or kind == MY_TIME or kind == MY_DATETIME or kind == MY_TIMESTAMP:
        return print_time(out, kind, <int64_t>number(&data, 8))
    if kind == MY_VAR_STRING:
        return print_string(out, data)
    return print_base64(out, kind, data)


cdef int print_container(Bytes* out, int kind, Cursor whole, int depth) except -1 nogil:
    """A count and a size, the places of the keys, those of the values, and then keys and values."""
    cdef int width = 4 if kind & 1 else 2
    cdef bint is_object = kind <= LARGE_OBJECT
    cdef Cursor head = whole, keys, rest, item
    cdef uint64_t index, count = number(&head, width)
    cdef int inner
    part(&whole, number(&head, width), &rest)
    whole = rest
    part(&head, count * (width + 2) * is_object, &keys)
    if depth > DEEPEST or out.size > 0x7FFFFFFF:
        malformed("a JSON document is too deep or too long")
    append(out, b"{" if is_object else b"[", 1)
    for index in range(count):
        append(out, b", ", 2 if index else 0)
        if is_object:
            rest = whole
            skip(&rest, number(&keys, width))
            part(&rest, number(&keys, 2), &item)
            print_string(out, item)
            append(out, b": ", 2)
        inner = <int>number(&head, 1)
        part(&head, width, &item)
        if not LITERAL <= inner <= (UINT32 if width == 4 else UINT16):  # Those stand in place of an offset.
            rest = whole
            if skip(&rest, number(&item, width)) == rest.at:
                malformed("a JSON document holds itself")
            item = rest
        print_value(out, inner, item, depth + 1)
    return append(out, b"}" if is_object else b"]", 1)


cdef int print_value(Bytes* out, int kind, Cursor value, int depth) except -1 nogil:
    cdef Cursor text
    cdef double real = 0
    cdef uint64_t literal
    if kind <= LARGE_ARRAY:
        return print_container(out, kind, value, depth)
    if kind == LITERAL:
        literal = number(&value, 1)
        if literal == 2:
            return append(out, b"false", 5)
        if literal < 2:
            return append(out, b"true" if literal else b"null", 4)
    elif kind == INT16:
        return print_integer(out, <int16_t>number(&value, 2))
    elif kind == INT32:
        return print_integer(out, <int32_t>number(&value, 4))
    elif kind == INT64:
        return print_integer(out, <int64_t>number(&value, 8))
    elif kind == UINT16 or kind == UINT32 or kind == UINT64:
        return append_digits(out, number(&value, 2 if kind == UINT16 else 4 if kind == UINT32 else 8), 1)
    elif kind == DOUBLE:
        memcpy(&real, skip(&value, 8), 8)
        return print_double(out, real)
    elif kind == STRING:
        sized(&value, &text)
        return print_string(out, text)
    elif kind == OPAQUE:
        return print_opaque(out, value)
    return malformed("a JSON value has an unknown type")


cdef int print_document(Bytes* out, Cursor document) except -1 nogil:
    if document.at == document.end:  # What a NOT NULL column holds where it was given no value.
        return append(out, b"null", 4)
    cdef int kind = <int>number(&document, 1)
    return print_value(out, kind, document, 0)
