"""Copies in blocks that end where their data does. Python's bytes have one more, and Arrow's up to 63."""

import ctypes

import pyarrow as pa

_C = ctypes.CDLL(None)
_C.malloc.restype, _C.malloc.argtypes, _C.free.argtypes = (
    ctypes.c_void_p,
    [ctypes.c_size_t],
    [ctypes.c_void_p],
)


class _Block:
    def __init__(self, size):
        self.start = _C.malloc(size)

    def __del__(self, free=_C.free):
        free(self.start)


def buffer(data):
    # An empty block would have one byte, so empty data stands at the end of another.
    before = 0 if data else 16
    block = _Block(before + len(data))
    ctypes.memmove(block.start + before, bytes(data), len(data))
    return pa.foreign_buffer(block.start + before, len(data), block)


def view(data):
    return memoryview(buffer(data)).cast("B")


def array(values):
    """The same array, offset and all, with nothing behind its last value."""
    kind, end = values.type, values.offset + len(values)
    valid, *rest = values.buffers()[: kind.num_buffers]
    children, sizes = None, []
    if pa.types.is_struct(kind):
        values = pa.concat_arrays([values])
        children, valid = [array(values.field(n)) for n in range(kind.num_fields)], values.buffers()[0]
        end = len(values)
    elif pa.types.is_list(kind) or pa.types.is_map(kind):
        children, sizes = [array(values.values)], [4 * (end + 1)]
    elif len(rest) == 2:
        width = 8 if kind in (pa.large_binary(), pa.large_string()) else 4
        sizes = [width * (end + 1), int.from_bytes(rest[0][width * end : width * (end + 1)], "little")]
    else:
        sizes = [(kind.bit_width * end + 7) // 8]
    copies = [
        buffer(each[:size].to_pybytes() if size else b"") for each, size in zip(rest, sizes, strict=True)
    ]
    valid = valid and buffer(valid[: (end + 7) // 8].to_pybytes())
    return pa.Array.from_buffers(kind, len(values), [valid, *copies], offset=values.offset, children=children)


def column(data, chance, kind=None):
    """A slice that ends with `data`. NULLs and shorter texts may come first, within it or outside."""
    before = [chance.choice([None, b"", data[: len(data) // 2]]) for _ in range(chance.choice([0, 0, 1, 9]))]
    kind = kind or pa.string()
    values = pa.array([*before, data], pa.large_binary() if kind == pa.large_binary() else pa.binary())
    start = len(before) if chance.random() < 0.7 else chance.randint(0, len(before))
    return array(values.view(kind)[start:])


def filled(kind, data, rows, chance, nulls=True):
    """A slice of any type whose values are cut from `data`, whether or not they make sense."""
    start = chance.choice([0, 1, 7, 9])
    count, data = start + rows, data or b"\0"
    valid = chance.choice([None, pa.py_buffer(chance.randbytes(count // 8 + 1))]) if nulls else None
    if pa.types.is_struct(kind):
        children = [filled(field.type, data, count, chance, nulls) for field in kind]
        whole = pa.Array.from_buffers(kind, count, [valid], children=children)
    elif pa.types.is_list(kind):
        bounds = pa.array(sorted(chance.choices(range(6), k=count + 1)), pa.int32()).buffers()[1]
        items = filled(kind.value_type, data, 5, chance, nulls)
        whole = pa.Array.from_buffers(kind, count, [valid, bounds], children=[items])
    elif kind in (pa.string(), pa.binary()):
        texts = [data[chance.randrange(len(data)) :][: chance.choice([0, 3, 16, 999])] for _ in range(count)]
        if kind == pa.string():
            texts = [text.decode(errors="replace") for text in texts]
        whole = pa.Array.from_buffers(kind, count, [valid, *pa.array(texts, kind).buffers()[1:]])
    else:
        bits = data * (count * kind.bit_width // 8 // len(data) + 1)
        whole = pa.Array.from_buffers(kind, count, [valid, pa.py_buffer(bits)])
    return array(whole[start:])
