"""Valid inputs for the targets that need no server."""

import json
import struct
from decimal import Decimal

import pyarrow as pa

from headrace.formats.json.decoding import ANY_VALUE
from headrace.formats.schemas import JSON
from headrace.formats.text import joined
from headrace.lanes.squeezing import squeeze
from headrace.sql.operators.state.bags import Bags
from headrace.sql.operators.state.packing import pack
from headrace.sql.operators.state.sums import Sums
from tests.connectors.nats.test_wire import SENT
from tests.formats import test_avro, test_codecs, test_protobuf
from tests.formats import test_postgres_codecs as postgres
from tests.fuzz.targets import WAL_BEGIN, wal_frames
from tests.sql.operators.test_packing import ORDERED
from tests.support.records import defined, table

_INSTANT, _MONEY = pa.timestamp("us", "UTC"), pa.decimal128(38, 5)
# As PostgreSQL prints them.
_TEXTS = {
    pa.bool_(): [b"t"],
    pa.int16(): [b"-32768"],
    pa.int32(): [b"7"],
    pa.int64(): [b"-9223372036854775808"],
    pa.float32(): [b"1.5e-07", b"NaN"],
    pa.float64(): [b"-Infinity", b"2.2250738585072011e-308"],
    pa.decimal64(9, 2): [b"-1234.50"],
    _MONEY: [b"NaN", b"9" * 33 + b".00001"],
    pa.date32(): [b"0044-03-15 BC", b"infinity"],
    pa.time64("us"): [b"23:59:59.5"],
    pa.timestamp("us"): [b"9999-12-31 23:59:59.999999"],
    _INSTANT: [b"2024-02-29 01:02:03.000004+00"],
    pa.binary(): [b"\\x00ff"],
    pa.string(): [b"text"],
}
_CARRIERS = [*_TEXTS, pa.uint64(), pa.duration("us"), pa.decimal128(38, 38), pa.decimal128(38, 0)]
_NESTED = pa.struct({"a": pa.int32(), "tags": pa.list_(pa.struct({"b": pa.string()}))})
_SQL_TYPES = [
    *(pa.bool_(), pa.int32(), pa.int64(), pa.uint64(), pa.float32(), pa.float64(), _MONEY, pa.date32()),
    *(pa.timestamp("ns"), pa.timestamp("ms"), pa.string(), pa.binary(), pa.list_(pa.int64()), _NESTED),
]
_BITS = [bytes(15) + b"\x80", b"\xff" * 15 + b"\x7f", b"\1" + bytes(15), "a\"\\\n\0é😀',".encode() * 8]
_RECORD = (
    '{"c0":true,"c1":-10,"c2":1.20e2,"c3":18446744073709551615,"c4":16777217.0000001,"c5":5e-324,"c6":"0.100",'
    '"c7":"2024-02-29","c8":"2026-03-01 09:30:00.25+01:30","c9":1500,"c10":"é😀\\u00e9\\ud83d\\ude00\\n",'
    '"c11":"AP\\/+AA==","c12":[1,null],"c13":{"a":1,"tags":[{"b":"x"},{}]},"a":[{"y":false}, 2, "z"]}'
).encode()


def plain_samples():
    return _of_servers() | _of_wal() | _of_json() | _of_binary_formats() | _of_texts() | _of_state()


def _of_servers():
    batch, rows = postgres.BATCH, postgres.MESSAGES
    long = postgres.messages([pa.array([bytes(300), bytes(20), b"short", bytes(70)])])
    alone = [
        (pa.int64(), (8, False, 0), bytes(8)),
        (pa.float64(), (5, False, 0), bytes(8)),
        (_MONEY, (246, False, 0), b"\x28-" + b"9" * 33 + b".00001"),
        (pa.decimal64(7, 2), (246, False, 0), b"\x0812345.67"),
        (pa.date32(), (10, False, 0), b"\4\xe4\7\2\x1d"),
        (pa.duration("us"), (11, False, 0), b"\x0c\1\x22\0\0\0\x16\x3b\x3b\1\0\0\0"),
        (pa.string(), (16, True, 64), b"\x08" + bytes(8)),
        (pa.string(), (253, False, 0), b"\xfc\3\0abc"),
        (pa.binary(), (255, False, 0), b"\x09\xe6\x10\0\0\1\7\0\0\0"),
    ]
    return {
        "mysql_rows": [
            (test_codecs.MYSQL_ROW, test_codecs.MYSQL_SCHEMA, test_codecs.MYSQL_FIELDS),
            *((b"\0\0" + value, pa.schema({"v": kind}), [field]) for kind, field, value in alone),
        ],
        "copy_rows": [
            (rows, batch.schema),
            (long, pa.schema({"v": pa.binary()})),
            *((postgres.messages([each[:1]]), pa.schema({"v": each.type})) for each in batch.columns),
        ],
        "packed_copy_rows": [
            (bytes(joined(postgres.pack(rows * 3))), 9, 6),
            (bytes(joined(postgres.pack(long, 1))), 4, 1),
        ],
        "squeezed_parts": [
            (bytes(squeeze(struct.pack(f"<{count}q", *range(count)))),) for count in (1, 512, 1030)
        ],
        "nats_messages": [(SENT,), (b"HMSG c 0 r 12 14\r\nNATS/1.0\r\n\r\nhi\r\n",)],
        "database_encoders": [(bits, kind) for bits in _BITS for kind in _CARRIERS],
        "folded_images": [(bytes.fromhex("00000000 03000000 01010100 01010001 02010000 00020000"),)],
    }


def _of_wal():
    types = list(_TEXTS)
    given = [b"t" + struct.pack(">i", len(texts[0])) + texts[0] for texts in _TEXTS.values()]
    row, key, unchanged = (
        struct.pack(">H", len(types)) + b"".join(fields)
        for fields in (given, [given[0], b"n" * (len(types) - 1)], [*given[:-2], b"uu"])
    )
    table = b"\0\0\0\1"
    whole = [
        b"I" + table + b"N" + row,
        b"U" + table + b"O" + row + b"N" + unchanged,
        b"D" + table + b"O" + row,
    ]
    keyed = [
        b"U" + table + b"K" + key + b"N" + row,
        b"U" + table + b"N" + unchanged,
        b"D" + table + b"K" + key,
    ]
    commit, alive = b"C\0" + struct.pack(">qqq", 100, 140, 1), b"d\0\0\0\x16k" + bytes(17)
    return {
        "wal_stream": [
            (wal_frames(WAL_BEGIN, b"R", keyed[2], b"T\0\0\0\1\0" + table, commit) + alive, types)
        ],
        "wal_changes": [*((each, types, True) for each in keyed), *((each, types, False) for each in whole)],
        "wal_values": [
            *((text, kind) for kind, texts in _TEXTS.items() for text in texts),
            (b"-$1,234.50", pa.decimal64(9, 2)),
        ],
    }


def _of_json():
    schema = pa.schema({f"c{n}": kind for n, kind in enumerate(_SQL_TYPES)})
    document = pa.schema([pa.field("v", pa.string(), metadata=JSON)])
    members = [(json.dumps(json.loads(_RECORD)[field.name]).encode(), field) for field in schema]
    return {
        "json_records": [
            (_RECORD, schema, {}),
            (b'{"schema":{},"payload":%s}' % _RECORD, schema, {"layout": "envelope"}),
            (_RECORD, document, {"layout": "value"}),
            (_RECORD, pa.schema([pa.field("c13", pa.string(), metadata=ANY_VALUE)]), {}),
            ("é😀 raw".encode(), pa.schema({"v": pa.string()}), {"layout": "raw"}),
            (b'"AP8="', pa.schema({"v": _MONEY}), {"layout": "value", "decimal_bytes": True}),
            # Alone, so that the value ends where the block does.
            *((text, pa.schema([field]), {"layout": "value"}) for text, field in members),
        ],
        "json_texts": [(_RECORD,), (b'[ {"a": 1} ,{} ] {"\\u00e9":[]}',), *((text,) for text, _ in members)],
        "json_encoder": [(_BITS[2], kind) for kind in _SQL_TYPES],
    }


def _of_binary_formats():
    schema, values = test_avro.EVERYTHING, test_avro.everything(6)
    datums = table(direction="source", **defined("avro", json.dumps(schema), raw_datums=True))
    documents = table([test_avro.DOCUMENT], "source", "avro", into_unstructured_json=True)
    orders = table(direction="source", **test_protobuf.shop())
    columns = [pa.schema({"v": kind}) for kind in _SQL_TYPES]
    scalars = [
        field for field in test_protobuf.shop()["columns"] if len(field.name) == 1 or field.name == "numbers"
    ]
    return {
        "avro_records": [
            *((test_avro.datum(schema, each), datums) for each in values),
            (test_avro.container(schema, values[:2]), documents),
            (test_avro.container(test_avro.PLAIN, [{"id": 7}] * 9, codec="deflate"), documents),
        ],
        "protobuf_records": [
            (each.SerializeToString(deterministic=True), orders) for each in test_protobuf.orders(8)
        ],
        "binary_encoders": [
            *((bytes(8), table(each, "sink", "avro", raw_datums=True), each) for each in columns),
            *(
                (
                    bytes(8),
                    table(direction="sink", **test_protobuf.shop() | {"columns": [each]}),
                    pa.schema([each]),
                )
                for each in scalars
            ),
        ],
    }


def _of_texts():
    typed = [(text, kind) for kind, texts in _TEXTS.items() for text in texts if kind != pa.string()]
    arrays = [
        (b"{{1,NULL},{-3,4}}", "integer"),
        (b"{t,f,NULL}", "boolean"),
        (b'{a,"NULL",NULL,"b,\\"}\\\\","","x\ny"}', "text"),
        (b'[0:1]={"a b",c}', "text"),
    ]
    return {
        "csv_records": [(b'a, "b ""c""\nd",e\r\n\n,,1,2,3\r"x"',)],
        "typed_texts": [
            *typed,
            (b"-838:59:59.000001", pa.duration("us")),
            (b"18446744073709551615", pa.uint64()),
        ],
        "numbers": [(b"-001.50e+12",), (b".5",), (b"12E-30",), (b"\\x00ff",)],
        "array_literals": arrays,
        "mysql_arrays": arrays,
        "mysql_forms": [(b"100000010", "bits"), (b"\1\1\0\0\x20\xe6\x10\0\0" + bytes(16), "geometries")],
    }


def _of_state():
    slots, floats, decimals, bags = pa.array([0] * 3, pa.int32()), Sums(), Sums(), Bags()
    floats.add(slots, pa.array([1e300, -1.5, 5e-324]))
    decimals.add(slots, pa.array([Decimal("-1e30"), 1, 2], _MONEY))
    bags.add(slots, pa.array([b"a", b"a", b"a longer value" * 3], pa.large_binary()))
    ordered = [each for each in ORDERED if each.type in _SQL_TYPES]
    return {
        "packed_rows": [
            *((pack([each], len(each))[-2].as_py(), each.type) for each in ordered),
            (pack([pa.array([{"a": 1, "tags": [{"b": "x\0"}, None]}], _NESTED)], 1)[0].as_py(), _NESTED),
        ],
        "stored_sums": [(each.dump(slots)[0].as_py(),) for each in (floats, decimals)],
        "stored_bags": [(bags.dump(slots)[0].as_py(),)],
        "keyed_stores": [(b"a bb a " + b"c" * 20 + b" " + b"d" * 21 + b" " + b"e" * 60,)],
    }
