"""What a lane carries. As bytes: the length of a JSON header, the header, and rows as an Arrow stream."""

import struct
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from headrace.messages.progress import Mark
from headrace.tables import Model

_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Rows:
    table: int
    chunk: int
    batch: pa.RecordBatch


@dataclass(frozen=True)
class End:
    """Nothing follows in this lane."""


Frame = Rows | Mark | End


class _Header(Model):
    version: Literal[1] = 1
    rows_of: tuple[int, int] | None = None
    mark: Mark | None = None


def encode(frame: Frame) -> memoryview:
    header = _Header(
        rows_of=(frame.table, frame.chunk) if isinstance(frame, Rows) else None,
        mark=frame if isinstance(frame, Mark) else None,
    ).model_dump_json()
    text = header.encode().ljust(-(-len(header.encode()) // 8) * 8)  # Arrow's buffers must stay aligned.

    def write(sink: pa.NativeFile) -> None:
        sink.write(_LENGTH.pack(len(text)) + text)
        if isinstance(frame, Rows):
            with pa.ipc.new_stream(sink, frame.batch.schema) as stream:
                stream.write_batch(frame.batch)

    write(counter := pa.MockOutputStream())
    buffer = pa.allocate_buffer(counter.size())
    write(pa.FixedSizeBufferWriter(buffer))
    return memoryview(buffer).cast("B")


def decode(data: bytes) -> Frame:
    end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    header = _Header.model_validate_json(data[_LENGTH.size : end])
    if header.rows_of:
        return Rows(*header.rows_of, pa.ipc.open_stream(pa.py_buffer(data).slice(end)).read_next_batch())
    return header.mark or End()
