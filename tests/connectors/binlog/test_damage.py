"""Damaged events are refused, and never read beyond their end."""

import random
import struct
import zlib
from contextlib import suppress

import pytest

from headrace.connectors.mysql.binlog import dump
from headrace.connectors.mysql.binlog.followed import Followed
from headrace.connectors.mysql.binlog.places import Place, Resume
from headrace.connectors.mysql.binlog.reader import Reader
from headrace.errors import Refused
from tests.end_to_end.values import mysql_types, random_values


class Recorded:
    """Stands in for a connection."""

    def __init__(self, events):
        self.unread = memoryview(b"".join((len(e) + 1).to_bytes(3, "little") + b"\0\0" + e for e in events))

    def drop(self, size):
        self.unread = self.unread[size:]

    def needs_more(self):
        raise EOFError


async def recording(follower):
    """The events up to the end of the log, and a function that reads such."""
    place, capture, events = Place.of(follower.position.text), follower.capture, []
    async with follower.log() as log, await capture._connect() as session:
        end, stream = await log.end() - place.order + place.offset, await dump.request(session, place)
        while not events or struct.unpack_from("<I", events[-1], 13)[0] < end:
            events.append(bytes(await session.call(lambda _: stream.packet()))[1:])
    followed = await Followed.of(capture._session, follower.survey, {})

    def read(events):
        followed._images.clear()
        reader = Reader(place, Resume(server="", stamp=0), followed, is_mariadb=session.is_mariadb)
        with suppress(EOFError):
            for _ in reader.steps(Recorded(events)):
                pass
        return reader.cut()

    return events, read


def sealed(event):
    event = event[:9] + struct.pack("<I", len(event)) + event[13:-4]
    return event + struct.pack("<I", zlib.crc32(event))


@pytest.mark.routine("mysql")
async def test_damaged_events(database, follow):
    rng, tables = random.Random(1), mysql_types.tables(database)
    random_values.create(database, tables)
    database.execute(
        """CREATE TABLE j (id int PRIMARY KEY, j json); INSERT INTO j VALUES (1, '{"a": [1, {}]}')"""
    )
    follower = await follow(database)
    for table, columns in tables.items():
        values = (column.draw(rng) if column.draw else column.extremes[-1] for column in columns)
        database.execute(f"INSERT INTO {table} VALUES (1, {', '.join(values)})")
    if database.engine == "mysql":
        database.admin.execute("SET binlog_row_value_options = 'PARTIAL_JSON'")
    database.admin.execute("UPDATE j SET j = JSON_SET(j, '$.a[last]', 2)")
    events, read = await recording(follower)
    ours = [n for n, event in enumerate(events) if event[4] == 19 and database.name.encode() in event]
    start = max(n for n in range(ours[0]) if events[n][4] in (33, 34, 162))
    assert sum(map(len, read(events).values())) == len(tables) + 1

    with pytest.raises(Refused, match="does not match its checksum"):
        read([*events[:start], events[start][:-1] + bytes([events[start][-1] ^ 1])])
    with pytest.raises(Refused, match=r"event of the unknown type 99 after binlog\.\d+:\d+"):
        read([*events[:start], sealed(events[start][:4] + b"c" + events[start][5:])])
    for _ in range(600):
        at = rng.choice(ours)
        begun = max(n for n in range(at) if events[n][4] in (33, 34, 162))
        some, victim = events[begun : at + 3], rng.choice((-2, -2, -2, -2, -3, 0, 1))
        event = bytearray(some[victim])
        if rng.random() < 0.2:
            del event[rng.randrange(23, len(event)) :]
        for _ in range(rng.randrange(4)):
            event[rng.randrange(19, len(event))] = rng.choice((0, 1, 0xFF, rng.randrange(256)))
        some[victim] = sealed(bytes(event))
        with suppress(Refused):
            for images in read([*events[:2], *some]).values():
                images.batch.validate()
