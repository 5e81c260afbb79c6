"""Valid binlog events and values, as a real server logs them."""

import random
import struct
from contextlib import AsyncExitStack
from dataclasses import replace

from headrace.connectors.mysql.binlog import dump, fields
from headrace.connectors.mysql.binlog.events import HEADER, Event, Reading
from headrace.connectors.mysql.binlog.followed import Followed
from headrace.connectors.mysql.binlog.places import Place
from headrace.connectors.mysql.binlog.states import whole_table
from headrace.formats.changes import images_schema
from headrace.messages.connections import Connection, Server
from tests.connectors.binlog.following import Follower
from tests.end_to_end.values import mysql_types, random_values

_BEGINNINGS, _INSERTS = (33, 34, 162), (23, 30)
_DOCUMENT = """JSON_OBJECT(
    'a', JSON_ARRAY(1, JSON_OBJECT(), 'é\\n', -70000, 1e300, 18446744073709551615, NULL, true),
    'b c', JSON_OBJECT('d', 1.50, 'e', TIMESTAMP '2026-03-01 08:00:00.5', 'f', TIME '-1:02:03'),
    'g', x'41')"""


async def binlog_samples(database):
    server = Server(
        host=database.host, port=database.port, username=database.user, password=database.password
    )
    tables = mysql_types.tables(database)
    random_values.create(database, tables)
    database.execute("CREATE TABLE j (id int PRIMARY KEY, j json)")
    database.let_replicate()
    async with AsyncExitStack() as stack:
        follower = await Follower.attached(
            stack, Connection.of("test", "mysql", server), database.name, (), {}
        )
        _change(database, tables)
        place, events = await _events(follower)
        followed = await Followed.of(follower.capture._session, follower.survey, {})
    followed._fold, followed._copied = str, ()  # So that it can be pickled.
    start, transactions = events[:2], _ours(events, database.name)
    values = [each for events in transactions for each in _values(events, followed)]
    samples = {
        "binlog_events": [
            (event, [*start, *events[:at]], events[at + 1 :], place, followed, database.engine == "mariadb")
            for events in transactions
            for at, event in enumerate(events)
        ],
        "binlog_values": values,
    }
    if documents := [each for each in values if each[1].form is fields.Form.JSON]:
        # Most of what can go wrong is within these, so they are a target of their own.
        samples["binlog_documents"] = documents
        document, field, _ = next(each for each in documents if b"b c" in each[0])
        samples["binlog_patches"] = [(patch, field, document) for patch in _patches(document)]
    return samples


def _change(database, tables):
    chance = random.Random(1)
    for table, columns in tables.items():
        short = [[each for each in column.extremes if len(each) < 200] or ["NULL"] for column in columns]
        rows = (f"({n}, {', '.join(map(chance.choice, short))})" for n in range(3))
        database.execute(f"INSERT INTO {table} VALUES {', '.join(rows)}")
    database.execute(f"INSERT INTO j VALUES (1, {_DOCUMENT})")
    database.execute(
        "BEGIN; UPDATE j SET id = 2; SAVEPOINT s; DELETE FROM j; ROLLBACK TO s;"
        "INSERT INTO j VALUES (3, '[]');"
        f"COMMIT; XA START '{database.name}'; DELETE FROM j WHERE id = 3; XA END '{database.name}';"
        f"XA COMMIT '{database.name}' ONE PHASE"
    )
    if database.engine == "mysql":
        database.admin.execute(
            "SET binlog_row_value_options = 'PARTIAL_JSON'; UPDATE j SET j = JSON_SET(j, '$.a[last]', 2);"
            "SET binlog_transaction_compression = ON; INSERT INTO j SELECT 4, j FROM j"
        )


async def _events(follower):
    """As a server without checksums gives them, since no changed event would pass."""
    place, events = Place.of(follower.position.text), []
    async with follower.log() as log, await follower.capture._connect() as session:
        end, stream = await log.end() - place.order + place.offset, await dump.request(session, place)
        while not events or struct.unpack_from("<I", events[-1], 13)[0] < end:
            events.append(bytes(await session.call(lambda _: stream.packet()))[1:])
    rotate, form, *rest = events
    return place, [rotate, form[:-5] + bytes(5), *(event[:-4] for event in rest)]


def _ours(events, name):
    starts = [at for at, event in enumerate(events) if event[4] in _BEGINNINGS]
    transactions = [events[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    return [
        each
        for each in transactions
        if any(name.encode() in event or (event[4] == Event.PAYLOAD and len(event) < 1000) for event in each)
    ]


def _values(events, followed):
    """Those of each inserted row, with how they are read."""
    for event in events:
        if event[4] == Event.TABLE_MAP:
            body = Reading(event, HEADER + 8)
            _, extract, _ = followed._extracts[fields.names_in(body)]
            read = fields.fields_of(body, extract, whole_table(extract), followed._letters, followed._units)
        elif event[4] in _INSERTS:
            body, schema = Reading(event, HEADER + 8), images_schema(extract.logged)
            body.take(body.number(2) - 2 if event[4] == 30 else 0)
            body.take(size := (body.packed() + 7) // 8)
            while body.rest:
                nulls = body.number(size)
                for field in (field for at, field in enumerate(read) if not nulls >> at & 1):
                    value = bytes(body.take(body.number(field.prefix) if field.prefix else field.width))
                    if field.output >= 0 and len(value) < 1000:
                        yield value, replace(field, output=0, watched=False), schema.types[field.output]


def _patches(document):
    """Each is a replacement, an insertion or a removal, with its path and its value."""
    value = b"\xfc" + len(document).to_bytes(2, "little") + document
    changes = [(0, b"$.a[last]"), (1, b'$."b c".new'), (1, b"$.a[1]"), (2, b"$.a[last-1]"), (2, b'$."b c"')]
    patches = [bytes([op, len(path)]) + path + value * (op < 2) for op, path in changes]
    return [*patches, b"".join(patches), b"\0\3$.a\2\4\1"]
