"""The commands that PyMySQL has no call for. Only this module reaches into the driver. Its calls block."""

import select
import socket
import ssl
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa
from pymysql.constants import COMMAND, FIELD_TYPE, FLAG
from pymysql.err import raise_mysql_exception
from pymysql.protocol import FieldDescriptorPacket, OKPacketWrapper

from headrace.connectors.database.snapshot import NAP_SECONDS, TRICKLE_BYTES
from headrace.connectors.mysql.result_rows import Decoder
from headrace.formats.arrow import BATCH_BYTES

Driver = Any  # A `pymysql.Connection`, with its private parts.

_CONTINUED = 0xFFFFFF
_READ_BYTES = 256 << 10
_WRITE_BYTES = 512 << 10
_END_OF_ROWS = 0xFE
_FIELD_END = struct.Struct("<IBH3x")  # A column's packet ends with its length, type and flags.


class Outcome(NamedTuple):
    rows: int
    warnings: int


def prepare(driver: Driver, sql: str) -> tuple[int, list[Any]]:
    """The statement's number, and a packet for each of its columns."""
    driver._execute_command(COMMAND.COM_STMT_PREPARE, sql)
    statement, columns, parameters = driver._read_packet().read_struct("<xIHH")
    _packets(driver, parameters)
    return statement, _packets(driver, columns)


def describe(driver: Driver, sql: str) -> list[Any]:
    """The columns that a statement would give. The server checks its syntax and our grants."""
    statement, packets = prepare(driver, sql)
    _release(driver, statement)
    return [FieldDescriptorPacket(packet.get_all_data(), driver.encoding) for packet in packets]


def run_with(driver: Driver, sql: str, values: Sequence[bytes]) -> None:
    """Run a statement that gives no rows. Its parameters, each below 251 bytes, stay out of its text."""
    (statement, _), count = prepare(driver, sql), len(values)
    head = struct.pack("<IBI", statement, 0, 1) + bytes(-(-count // 8)) + b"\1"
    kinds = bytes([FIELD_TYPE.BLOB, 0]) * count
    data = b"".join(bytes([len(value)]) + value for value in values)
    driver._execute_command(COMMAND.COM_STMT_EXECUTE, head + kinds + data)
    driver._read_packet()
    _release(driver, statement)


def _release(driver: Driver, statement: int) -> None:
    driver._execute_command(COMMAND.COM_STMT_CLOSE, struct.pack("<I", statement))


def _packets(driver: Driver, count: int) -> list[Any]:
    packets = [driver._read_packet() for _ in range(count)]
    if count:
        driver._read_packet()
    return packets


def read_batches(driver: Driver, sql: str, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Run a query as a prepared statement: its binary rows cost the server less, and keep floats exact."""
    statement, _ = prepare(driver, sql)
    driver._execute_command(COMMAND.COM_STMT_EXECUTE, struct.pack("<IBI", statement, 0, 1))
    packets = _packets(driver, driver._read_packet().read_length_encoded_integer())
    fields = (_FIELD_END.unpack(packet.get_all_data()[-_FIELD_END.size :]) for packet in packets)
    decoder = Decoder(schema, [(kind, bool(flags & FLAG.UNSIGNED), length) for length, kind, flags in fields])
    stream = Stream(driver)
    while True:
        stream.drop(decoder.feed_packets(stream.unread))
        if decoder.size() >= BATCH_BYTES:
            yield decoder.take()
        if stream.needs_more():
            stream.fill()
            continue
        packet = stream.packet()
        if packet[0] == _END_OF_ROWS:
            break
        if packet[0] != 0:
            raise_mysql_exception(bytes(packet))
        decoder.feed_row(packet)
        del packet
    _release(driver, statement)
    if decoder.rows:
        yield decoder.take()


class Stream:
    """The bytes that have arrived and are not yet decoded."""

    def __init__(self, driver: Driver) -> None:
        self._file, self._socket = driver._rfile, driver._sock
        self.unread = memoryview(b"")
        # TLS hands over one small record at a time, however many have come.
        self._may_nap, self._trickles = not isinstance(driver._sock, ssl.SSLSocket), False

    def drop(self, size: int) -> None:
        self.unread = self.unread[size:]

    def needs_more(self) -> bool:
        """Whether the next packet is cut short, and small enough to wait for."""
        size = len(self.unread)
        return size < 4 or size < 4 + int.from_bytes(self.unread[:3], "little") <= _READ_BYTES

    def is_drained(self) -> bool:
        """Whether the server has sent nothing more, as far as can be told without waiting."""
        if self.unread:
            return False
        waiting = select.poll()
        waiting.register(self._socket, select.POLLIN)
        return not waiting.poll(0)

    def fill(self) -> None:
        if self._may_nap and self._trickles:
            time.sleep(NAP_SECONDS)
        got = self._file.read1(_READ_BYTES)
        self._trickles = len(got) < TRICKLE_BYTES
        if not got:
            raise ConnectionResetError("the server closed the connection")
        self.unread = memoryview(b"".join((self.unread, got)) if self.unread else got)

    def packet(self) -> bytearray:
        """The next packet of any size, with those that continue it."""
        payload, size = bytearray(), _CONTINUED
        while size == _CONTINUED:
            header = bytearray()
            self._take(header, 4)
            size = int.from_bytes(header[:3], "little")
            self._take(payload, size)
        return payload

    def _take(self, into: bytearray, size: int) -> None:
        while size:
            if not self.unread:
                self.fill()
            part = self.unread[:size]
            into += part
            size -= len(part)
            self.drop(len(part))


def dump_log(driver: Driver, file: str, offset: int, flags: int, server_id: int, seconds: float) -> Stream:
    """Ask for the binary log. A read fails once the server has been silent for `seconds`."""
    request = struct.pack("<IHI", offset, flags, server_id) + file.encode()
    driver._execute_command(COMMAND.COM_BINLOG_DUMP, request)
    driver._sock.settimeout(seconds)
    return Stream(driver)


def run(driver: Driver, sql: bytes) -> Outcome:
    driver._execute_command(COMMAND.COM_QUERY, sql)
    return _outcome(driver)


def load_data(driver: Driver, sql: str, data: memoryview, most_packet_bytes: int) -> Outcome:
    """Answer the server's request for a file with `data`, whichever file it names."""
    driver._execute_command(COMMAND.COM_QUERY, sql)
    driver._read_packet()
    size = min(_WRITE_BYTES, most_packet_bytes // 2)
    for start in range(0, len(data), size):
        _write_packet(driver, data[start : start + size])
    driver.write_packet(b"")
    return _outcome(driver)


def _write_packet(driver: Driver, payload: memoryview) -> None:
    """The driver's own would copy it twice."""
    driver._write_bytes(struct.pack("<I", len(payload) | driver._next_seq_id << 24))
    driver._write_bytes(payload)
    driver._next_seq_id = (driver._next_seq_id + 1) % 256


def _outcome(driver: Driver) -> Outcome:
    answer: Any = OKPacketWrapper(driver._read_packet())
    return Outcome(answer.affected_rows, answer.warning_count)


def link(driver: Driver) -> socket.socket:
    found: socket.socket = driver._sock
    return found


def interrupt(driver: Driver) -> None:
    """Wake the thread that waits for the server. May be called from any thread."""
    if (open_socket := driver._sock) is not None:  # The driver drops it as soon as the connection is lost.
        with suppress(OSError):
            socket.socket.shutdown(open_socket, socket.SHUT_RDWR)


def wait_without_limit(driver: Driver) -> None:
    driver._read_timeout = None
    driver._sock.settimeout(None)
