"""What a lane carries. As bytes: a JSON header's length, the header, and an Arrow stream for each batch."""

import struct
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from headrace.formats.changes import Changes, Images, Stamp, Truncation
from headrace.messages.log import Position
from headrace.messages.progress import Mark
from headrace.tables import Model

_LENGTH = struct.Struct("<Q")
_OPTIONS = pa.ipc.IpcWriteOptions()  # Or each stream would look for them in the environment.


@dataclass(frozen=True)
class Rows:
    table: int
    chunk: int
    batch: pa.RecordBatch


@dataclass(frozen=True)
class End:
    """Nothing follows in this lane."""


@dataclass(frozen=True)
class Flush:
    """The sender waits for its marks to be settled."""


@dataclass(frozen=True)
class EdgeRows:
    """For one input of a pipeline's node."""

    node: int
    edge: int
    batch: pa.RecordBatch


@dataclass(frozen=True)
class Watermark:
    node: int
    edge: int
    time: int
    idle: bool


@dataclass(frozen=True)
class Barrier:
    """A pipeline's mark: what came before it belongs to that checkpoint."""

    epoch: int
    last: bool


Frame = Rows | Mark | Changes | Flush | EdgeRows | Watermark | Barrier | End


class _Stretch(Model):
    tables: tuple[int, ...]
    truncations: tuple[Truncation, ...]
    position: Position | None
    ahead: frozenset[int]
    replayed: frozenset[int]
    stamp: Stamp | None


class _Header(Model):
    version: Literal[1] = 1
    rows_of: tuple[int, int] | None = None
    mark: Mark | None = None
    stretch: _Stretch | None = None
    flush: bool = False
    edge: tuple[int, int] | None = None
    watermark: Watermark | None = None
    barrier: Barrier | None = None


def _parts(frame: Frame) -> tuple[_Header, list[pa.RecordBatch]]:
    match frame:
        case Rows():
            return _Header(rows_of=(frame.table, frame.chunk)), [frame.batch]
        case EdgeRows():
            return _Header(edge=(frame.node, frame.edge)), [frame.batch]
        case Watermark():
            return _Header(watermark=frame), []
        case Barrier():
            return _Header(barrier=frame), []
        case Changes():
            stretch = _Stretch.model_validate(vars(frame) | {"tables": tuple(frame.images)})
            return _Header(stretch=stretch), [images.batch for images in frame.images.values()]
    return _Header(mark=frame if isinstance(frame, Mark) else None, flush=isinstance(frame, Flush)), []


def encode(frame: Frame) -> memoryview:
    header, batches = _parts(frame)
    text = header.model_dump_json().encode()
    text = text.ljust(-(-len(text) // 8) * 8)  # Arrow's buffers must stay aligned.

    def write(sink: pa.NativeFile) -> None:
        sink.write(_LENGTH.pack(len(text)) + text)
        for batch in batches:
            with pa.ipc.new_stream(sink, batch.schema, options=_OPTIONS) as stream:
                stream.write_batch(batch)

    write(counter := pa.MockOutputStream())
    buffer = pa.allocate_buffer(counter.size())
    write(pa.FixedSizeBufferWriter(buffer))
    return memoryview(buffer).cast("B")


def decode(data: bytes | memoryview) -> Frame:
    end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    header = _Header.model_validate_json(bytes(data[_LENGTH.size : end]))
    rest = pa.BufferReader(pa.py_buffer(data).slice(end))

    def batch() -> pa.RecordBatch:
        [only] = pa.ipc.open_stream(rest)
        return only

    if header.rows_of:
        return Rows(*header.rows_of, batch())
    if header.edge:
        return EdgeRows(*header.edge, batch())
    if told := header.stretch:
        images = {table: Images(batch()) for table in told.tables}
        return Changes(
            images,
            told.truncations,
            told.position,
            ahead=told.ahead,
            replayed=told.replayed,
            stamp=told.stamp,
        )
    return header.mark or header.watermark or header.barrier or (Flush() if header.flush else End())
