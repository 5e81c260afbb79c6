"""Each target gives bytes to some codecs. Their valid inputs are in `samples.py` and `recording.py`."""

import struct
from contextlib import suppress
from functools import cache

import pyarrow as pa

from headrace.connectors.database.applying import folding
from headrace.connectors.database_sinks import hashing
from headrace.connectors.files.reading import records as csv
from headrace.connectors.mysql import conversions, result_rows
from headrace.connectors.mysql.binlog.places import Resume
from headrace.connectors.mysql.binlog.reader import Reader
from headrace.connectors.mysql.binlog.rows import Mapping
from headrace.connectors.mysql.binlog.walker import Walker
from headrace.connectors.nats import wire
from headrace.connectors.postgres import binary_copy, verbatim
from headrace.connectors.postgres.wal import pgoutput
from headrace.connectors.shaping import digests
from headrace.errors import Refused
from headrace.formats import literals, numerals, parsing, text
from headrace.formats.arrow import VERBATIM
from headrace.formats.avro import containers
from headrace.formats.avro import records as avro
from headrace.formats.changes import DETAILS
from headrace.formats.columns import Builders
from headrace.formats.json import decoding, picking, spelling
from headrace.formats.json.encoding import Encoder
from headrace.formats.json.results import TooMuch
from headrace.formats.parts import delimited, murmur
from headrace.formats.protobuf import records as protobuf
from headrace.formats.records import RecordReader, RecordWriter
from headrace.lanes import squeezing
from headrace.sql.operators.state import packing
from headrace.sql.operators.state.arrays import hash_buckets
from headrace.sql.operators.state.bags import Bags, entries
from headrace.sql.operators.state.cells import Cells
from headrace.sql.operators.state.deadlines import Deadlines
from headrace.sql.operators.state.index import Index
from headrace.sql.operators.state.sums import Sums
from tests.fuzz import blocks

_STYLES = [
    text.Style(separator=b"\t", null=b"\\N", escapes={"\\": "\\", "\n": "n", "\0": "0"}, end=b"\n"),
    text.Style(separator=b",", null=b"NULL", escapes={"'": "'"}, quote=b"'", binary_start=b"x", in_hex=True),
]


class BadRecord(Exception):
    """Stands for a decoder's count of bad records, where it raises nothing."""


def raises(*errors):
    """All that a target may raise."""

    def marked(target):
        target.raises = errors
        return target

    return marked


def _sound(*results):
    """Reads every byte. Text from a database is not checked for UTF-8 here, but by whoever takes it."""
    for result in results:
        for values in result.columns if isinstance(result, pa.RecordBatch) else [result]:
            is_text = values.type in (pa.string(), pa.binary())
            (values.view(pa.binary()) if is_text else values).validate(full=is_text)
            for each in filter(None, values.buffers()):
                each.to_pybytes()


def _judged(decoded):
    decoded.rows.validate(full=True)
    if decoded.bad:
        raise BadRecord(decoded.fault.cause)


# What servers send


@raises(ValueError)
def mysql_rows(data, chance, schema, fields):
    decoder = result_rows.Decoder(schema, fields)
    if chance.random() < 0.5:
        decoder.feed_row(blocks.view(data))
    else:
        packets = chance.choice([2, 9]) * (len(data).to_bytes(4, "little") + data)
        decoder.feed_packets(blocks.view(packets[: chance.choice([None, chance.randrange(len(packets))])]))
    _sound(decoder.take())


class _Log:
    """Stands in for a connection, with each event in a block of its own."""

    def __init__(self, events):
        self._events, self.unread = list(events), blocks.view(b"")

    def drop(self, size):
        self.unread = self.unread[size:]

    def needs_more(self):
        return True

    is_drained = needs_more

    def fill(self):
        if not self._events:
            raise EOFError
        event = self._events.pop(0)
        event = event[:9] + struct.pack("<I", len(event)) + event[13:]
        self.unread = blocks.view((len(event) + 1).to_bytes(3, "little") + b"\0\0" + event)


@raises(Refused)
def binlog_events(data, chance, before, after, place, followed, is_mariadb):
    followed._images.clear()
    reader = Reader(place, Resume(server="", stamp=0), followed, is_mariadb=is_mariadb)
    with suppress(EOFError):
        for _ in reader.steps(_Log([*before, data, *after])):
            pass
    _sound(*(images.batch for images in reader.cut().values()))
    reader.position()


def _event(kind, body):
    return struct.pack("<IBIIIH8x", 0, kind, 0, 27 + len(body), 0, 0) + body


def _walk_row(kind, row, field, carrier):
    walker, images = Walker(), Builders(pa.schema([("value", carrier), *DETAILS]))
    walker.most_bytes = 1 << 30
    walker.learn(Mapping(b"t", None, images, [field]))
    walker.begin(b"", 1, 1)
    walker.walk(blocks.view(_event(19, b"t") + _event(kind, row)), False, True)
    assert images.rows == 1
    _sound(images.take())


def _sized(data, field):
    if not field.prefix:
        return data.ljust(field.width, b"\0")[: field.width]
    data = data[: 256**field.prefix - 1]
    return len(data).to_bytes(field.prefix, "little") + data


@raises(ValueError)
def binlog_values(data, chance, field, carrier):
    """Alone in its row, so that a read past the value is one past the block."""
    _walk_row(23, b"\1\1\0" + _sized(data, field), field, carrier)


binlog_documents = binlog_values


@raises(ValueError)
def binlog_patches(data, chance, field, document):
    row = b"\2\0\1\1\1\0" + _sized(document, field) + b"\1\1\0" + _sized(data, field)
    _walk_row(39, row, field, pa.string())


def _walk_wal(data, types, keyed):
    rows = pgoutput.Rows(pa.schema([*((f"c{n}", each) for n, each in enumerate(types)), *DETAILS]))
    decoder, key = pgoutput.Decoder(0), [0] * keyed
    decoder.bind(1, rows, pgoutput.Binding(len(types), range(len(types)), key, key))
    data = blocks.view(data)
    while decoder.walk(data, decoder.offset, 9) not in (pgoutput.Halt.DRAINED, pgoutput.Halt.REACHED):
        pass
    _sound(rows.take())


def wal_frames(*messages):
    return b"".join(b"d" + struct.pack(">i", len(each) + 29) + b"w" + bytes(24) + each for each in messages)


WAL_BEGIN = b"B" + struct.pack(">qqI", 100, 1, 7)


@raises(ValueError)
def wal_stream(data, chance, types):
    _walk_wal(data, types, keyed=True)


@raises(ValueError)
def wal_changes(data, chance, types, keyed):
    _walk_wal(wal_frames(WAL_BEGIN, data), types, keyed)


@raises(ValueError)
def wal_values(data, chance, carrier):
    insert = b"I\0\0\0\1N\0\1t" + struct.pack(">i", len(data)) + data
    _walk_wal(wal_frames(WAL_BEGIN, insert), [carrier], keyed=True)


@raises(ValueError)
def copy_rows(data, chance, schema):
    with suppress(ValueError):
        packer = verbatim.Packer(VERBATIM, len(schema))
        used, rows = packer.feed(blocks.view(data)), packer.take()[0]
        unpacked = b"".join(verbatim.Unpacker(blocks.view(text.joined(rows)), len(rows), len(schema)))
        assert unpacked == b"".join(_bodies(data[:used]))
    decoder = binary_copy.Decoder(schema)
    decoder.feed(blocks.view(data))
    _sound(decoder.take())


def _bodies(messages):
    while messages:
        end = 1 + int.from_bytes(messages[1:5])
        yield messages[5:end]
        messages = messages[end:]


@raises(ValueError)
def packed_copy_rows(data, chance, rows, fields):
    b"".join(verbatim.Unpacker(blocks.view(data), rows, fields))


@raises(ValueError)
def squeezed_parts(data, chance):
    whole = data * chance.choice([1, 9])
    assert squeezing.expand([blocks.view(squeezing.squeeze(blocks.view(whole)))]) == whole
    bytes(squeezing.expand([blocks.view(data)]))


@raises(ValueError)
def nats_messages(data, chance):
    messages, _, used = wire.split(blocks.view(data))
    _sound(messages)
    assert used <= len(data)


# What files and messages hold


@raises(BadRecord)
def csv_records(data, chance):
    syntax = {"delimiter": 44, "quote": 34, "width": chance.randrange(5), "padded": chance.randrange(2)}
    rows, used, _, fault = csv.cut(blocks.view(data), chance.random() < 0.8, syntax, 1, 100)
    _sound(rows)
    assert used <= len(data)
    if fault:
        raise BadRecord(fault)


@raises(BadRecord)
def json_records(data, chance, schema, options):
    decoder = decoding.Decoder(schema, **options)
    if chance.random() < 0.5:
        _judged(decoder.lines(blocks.view(data)))
    else:
        _judged(decoder.records(blocks.array(pa.array([b"x", data])[1:])))


@raises(TooMuch, Refused)
def json_texts(data, chance):
    values = blocks.column(data, chance)
    keys = pa.repeat(chance.choice(["a", "é", "", 0, 2, -1, 2**63 - 1, -(2**63)]), len(values))
    _sound(picking.step(values, blocks.array(keys)), picking.children(values)[0])
    _sound(*decoding.documents(values.view(pa.binary()), 1000))
    for each in (picking.checked, picking.lengths, picking.unquoted):
        _sound(each(values))
    for each in (spelling.quoted, spelling.embedded, spelling.compact, spelling.base64):
        _sound(each(values))


def _exactly(decoder):
    class Exact(decoder):
        def decode(self, values, *more):
            return super().decode(blocks.array(values), *more)

    return Exact


@cache
def _guard_binary_formats():
    """Their readers cut and inflate messages on the way, into Arrow's padded blocks."""
    avro.Decoder, protobuf.Decoder = _exactly(avro.Decoder), _exactly(protobuf.Decoder)
    for module, name in ((containers, "blocks"), (protobuf, "headed")):
        codec = getattr(module, name)
        setattr(module, name, lambda values, *more, codec=codec: codec(blocks.array(values), *more))


_made = {}


def _once(kind, endpoint):
    if id(endpoint) not in _made:
        _guard_binary_formats()
        _made[id(endpoint)] = kind(endpoint)
    return _made[id(endpoint)]


@raises(BadRecord)
def avro_records(data, chance, endpoint):
    for decoded in _once(RecordReader, endpoint).batches(blocks.array(pa.array([data]))):
        _judged(decoded)


@raises(BadRecord)
def protobuf_records(data, chance, endpoint):
    _sound(*protobuf.headed(blocks.column(data, chance, pa.binary()), chance.randrange(6)))
    avro_records(data, chance, endpoint)


@raises(ValueError)
def typed_texts(data, chance, carrier):
    _sound(parsing.parse(blocks.column(data, chance), carrier, trusted=chance.random() < 0.5))


@raises()
def numbers(data, chance):
    values = blocks.column(data, chance)
    numerals.measure(values, chance.random() < 0.5)
    _sound(numerals.in_full(values), literals.unhex(values))


def _last(data, chance):
    """A slice with no other value, for the codecs that refuse a whole column for one."""
    return blocks.array(pa.array([b"x", None, data])[chance.randint(1, 2) :])


@raises(ValueError)
def array_literals(data, chance, kind):
    _sound(literals.split(_last(data, chance).view(pa.string())))


@raises(ValueError)
def mysql_arrays(data, chance, kind):
    _sound(conversions.arrays(_last(data, chance).view(pa.string()), kind))


@raises(ValueError)
def mysql_forms(data, chance, name):
    _sound(getattr(conversions, name)(_last(data, chance)))


# Encoders, on slices of any bits


@raises()
def database_encoders(data, chance, kind):
    rows = chance.choice([0, 1, 9])
    columns = [blocks.filled(kind, data, rows, chance) for _ in range(2)]
    wrappings = bytes(chance.choices(range(3), k=2))
    b"".join(binary_copy.Encoder(columns, blocks.view(wrappings)))
    lines, texts = chance.choice(_STYLES).rows(columns), blocks.array(text.as_text(columns[0]))
    _sound(lines, texts, delimited.lines([texts, texts], 44, 34))
    text.has_nul(texts)
    _sound(
        hashing.parts(texts, 7), murmur.buckets(texts, 7), digests.hmac_sha256(texts, bytes(64), bytes(64))
    )
    if kind == pa.int64() or pa.types.is_decimal(kind):
        _sound(murmur.buckets(columns[0], 7))


@raises(Refused)
def json_encoder(data, chance, kind):
    encoder = Encoder(chance.random() < 0.5, chance.choice(["number", "string", "bytes"]))
    _sound(encoder.rows(pa.record_batch({"v": blocks.filled(kind, data, chance.choice([0, 1, 9]), chance)})))


@raises(Refused)
def binary_encoders(data, chance, endpoint, schema):
    rows, nulls = chance.choice([1, 9]), any(data)  # Protobuf refuses most NULLs, and a sample must pass.
    batch = pa.record_batch(
        [blocks.filled(field.type, data, rows, chance, nulls) for field in schema], schema=schema
    )
    _sound(_once(RecordWriter, endpoint).messages(batch))


@raises(ValueError)
def folded_images(data, chance):
    """Each image is an operation, a key's number, and what it lacks of two columns."""
    images = [data[at : at + 4] for at in range(0, len(data) - 3, 4)]
    ops, keys, absent = (
        blocks.array(pa.array([first, *rest], kind)[1:])
        for first, rest, kind in (
            (0, [each[0] % (folding.DOOMED_OP + 1) for each in images], pa.int16()),
            (0, [each[1] for each in images], pa.int32()),
            (b"", [each[2:].rstrip(b"\xff") if any(each[2:]) else None for each in images], pa.binary()),
        )
    )
    _sound(folding.net(ops, keys), folding.numbered(keys))
    folded = folding.fold(ops, keys, absent, 2, apart=chance.random() < 0.5, cascaded=chance.random() < 0.5)
    if not isinstance(folded, list):
        _sound(folded)


# SQL's state, which comes back from the store


@raises(ValueError)
def packed_rows(data, chance, kind):
    values = blocks.filled(kind, data, 3, chance)
    _sound(packing.pack([values], 3, order=[(chance.random() < 0.5, chance.random() < 0.5)]))
    _sound(*packing.unpack(packing.pack([values], 3), [kind]))
    _sound(*packing.unpack(blocks.array(pa.array([None, data], pa.large_binary())[1:]), [kind]))


def _slots(*numbers):
    return blocks.array(pa.array([0, *numbers], pa.int32())[1:])


@raises(ValueError, OverflowError)
def stored_sums(data, chance):
    sums, slot = Sums(), _slots(1)
    sums.load(_slots(1, 1), blocks.array(pa.array([data, data], pa.large_binary())))
    sums.add(slot, blocks.array(pa.array(struct.unpack("d", data.ljust(8)[-8:]))))
    _sound(sums.dump(slot), sums.floats(slot), sums.comoments(slot, pa.array([3]), sums, sums))
    with suppress(OverflowError):
        _sound(sums.decimals(slot, pa.decimal128(38, 0), 10, pa.array([7])))


@raises(ValueError)
def stored_bags(data, chance):
    bags, slot, dumped = Bags(), _slots(1), blocks.array(pa.array([data], pa.large_binary()))
    _sound(*entries(slot, dumped))
    bags.load(slot, dumped)
    bags.trim(slot, data[:1])
    _sound(bags.totals(slot), bags.at(slot, pa.array([0.0])), bags.save(slot, whole=False), bags.dump(slot))
    bags.clear(slot)


@raises()
def keyed_stores(data, chance):
    index, cells, deadlines = Index(), Cells(chance.choice(["least", "latest"])), Deadlines()
    for _ in range(3):
        keys = blocks.array(pa.array([b"", *data.split(b" ")], pa.large_binary())[chance.randrange(2) :])
        slots = blocks.array(index.add(keys))
        cells.load(slots, keys)
        deadlines.load(slots, blocks.array(pa.array([chance.randrange(9) for _ in keys])))
        _sound(hash_buckets(keys, 7), index.find(keys), index.keys(slots), cells.dump(slots))
        due = blocks.array(deadlines.due(4, 100))
        for store in (index, cells, deadlines):
            store.clear(due)
