"""Applies the partial JSON updates of the log to a document, in the text that the server prints."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memmove

from headrace.connectors.mysql.binlog.cursor cimport number, packed_number, part, skip
from headrace.connectors.mysql.binlog.documents cimport print_document
from headrace.formats.columns cimport append, malformed, reserve

cdef enum:
    REPLACE = 0
    INSERT = 1
    REMOVE = 2


cdef struct Spot:  # A member or an element, or where it would stand.
    const uint8_t* start
    Cursor value
    Cursor key  # Without its quotes. NULL in an array.
    bint found


cdef int pass_string(Cursor* text, Cursor* inside) except -1 nogil:
    skip(text, 1)
    inside.at = text.at
    while skip(text, 1)[0] != c'"':
        if (text.at - 1)[0] == c'\\':
            skip(text, 1)
    inside.end = text.at - 1
    return 0


cdef int pass_value(Cursor* text) except -1 nogil:
    cdef int depth = 0
    cdef uint8_t letter
    cdef Cursor _inside
    while text.at < text.end:
        letter = text.at[0]
        if letter == c'"':
            pass_string(text, &_inside)
            continue
        if depth == 0 and letter in b",]}":
            break
        depth += (letter in b"[{") - (letter in b"]}")
        text.at += 1
    return 0


cdef int next_byte(Cursor* key) except -1 nogil:
    cdef const uint8_t* code
    cdef int letter = skip(key, 1)[0]
    if letter != c'\\':
        return letter
    letter = skip(key, 1)[0]
    if letter == c'u':
        code = skip(key, 4)
        return (code[2] & 1) * 16 + (code[3] & 15) + 9 * (code[3] > c'9')
    if letter in b"btn":
        return 8 if letter == c'b' else 9 if letter == c't' else 10
    return 12 if letter == c'f' else 13 if letter == c'r' else letter


cdef int compare_keys(Cursor one, Cursor other) except -2 nogil:
    """Members stand in the order of their keys' lengths, and then of their bytes."""
    cdef int order = 0, difference
    while one.at < one.end and other.at < other.end:
        difference = next_byte(&one) - next_byte(&other)
        if order == 0:
            order = (difference > 0) - (difference < 0)
    return 1 if one.at < one.end else -1 if other.at < other.end else order


cdef int64_t read_index(Cursor* path, Cursor array) except -2 nogil:
    """`last` and `last-2` count from the end. Any place before the first is -1."""
    cdef int64_t index = 0, count = 0
    cdef bint from_end = path.at < path.end and path.at[0] == c'l'
    if from_end and skip(path, 5)[4] == c']':
        path.at -= 1
    while skip(path, 1)[0] != c']':
        if not c'0' <= (path.at - 1)[0] <= c'9' or index >> 32:
            malformed("a partial JSON update has an unknown path")
        index = index * 10 + (path.at - 1)[0] - c'0'
    while from_end and array.end - array.at > 2:
        array.at += 1
        pass_value(&array)
        count += 1
    return max(count - 1 - index, -1) if from_end else index


cdef int step(Spot* spot, Cursor* path) except -1 nogil:
    """Go from a value to the part of it that the next leg of the path names."""
    cdef Cursor text = spot.value, key
    cdef int64_t index = 0
    cdef int order
    cdef bint in_object = skip(path, 1)[0] == c'.'
    spot.key = Cursor(NULL, NULL)
    if not in_object:
        index = read_index(path, text)
    elif path.at < path.end and path.at[0] == c'"':
        pass_string(path, &spot.key)
    else:
        spot.key.at = path.at
        while path.at < path.end and path.at[0] not in b".[":
            path.at += 1
        spot.key.end = path.at
    if not spot.found or skip(&text, 1)[0] != (c'{' if in_object else c'['):
        malformed("a partial JSON update does not fit its document")
    while text.end - text.at > 1:
        spot.start = text.at
        if in_object:
            pass_string(&text, &key)
            skip(&text, 2)
            order = compare_keys(key, spot.key)
        else:
            order, index = (index < 0) - (index > 0), index - 1
        spot.value.at = text.at
        pass_value(&text)
        spot.value.end = text.at
        if order >= 0:
            spot.found = order == 0
            return 0
        skip(&text, 2 if text.end - text.at > 1 else 0)
    spot.start, spot.found = text.at, False
    return 0


cdef int splice(Bytes* out, const uint8_t* start, const uint8_t* end, const Bytes* new) except -1 nogil:
    cdef size_t first = start - out.data, last = end - out.data
    reserve(out, new.size)
    memmove(out.data + first + new.size, out.data + last, out.size - last)
    memcpy(out.data + first, new.data, new.size)
    out.size += new.size - (last - first)
    return 0


cdef int patch(Bytes* out, size_t origin, Cursor* patches, Bytes* new) except -1 nogil:
    cdef uint64_t operation = number(patches, 1)
    cdef Cursor path, value
    cdef Spot spot
    part(patches, packed_number(patches), &path)
    if operation != REMOVE:
        part(patches, packed_number(patches), &value)
    if operation > REMOVE or skip(&path, 1)[0] != c'$' or (path.at == path.end and operation != REPLACE):
        malformed("a partial JSON update is of an unknown kind")
    spot.value, spot.found = Cursor(out.data + origin, out.data + out.size), True
    while path.at < path.end:
        step(&spot, &path)
    new.size = 0
    reserve(new, 0)
    if operation == INSERT and not (spot.found and spot.key.at != NULL):
        if spot.start[0] in b"]}" and (spot.start - 1)[0] not in b"[{":
            append(new, b", ", 2)
        if spot.key.at != NULL:
            append(new, b'"', 1)
            append(new, spot.key.at, spot.key.end - spot.key.at)
            append(new, b'": ', 3)
        print_document(new, value)
        append(new, b", ", 0 if spot.start[0] in b"]}" else 2)
        return splice(out, spot.start, spot.start, new)
    if not spot.found:
        malformed("a partial JSON update does not fit its document")
    if operation != REMOVE:
        print_document(new, value)
        return splice(out, spot.value.at, spot.value.end, new)
    if out.data + out.size - spot.value.end > 2 and spot.value.end[0] == c',':
        return splice(out, spot.start, spot.value.end + 2, new)
    return splice(out, spot.start - (2 if (spot.start - 1)[0] == c' ' else 0), spot.value.end, new)


cdef int print_patched(Bytes* out, Cursor document, Cursor patches, Bytes* scratch) except -1 nogil:
    cdef size_t origin = out.size
    print_document(out, document)
    while patches.at < patches.end:
        patch(out, origin, &patches, scratch)
    return 0
