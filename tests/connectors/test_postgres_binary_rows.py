"""Binary rows, as read and written past the driver."""

import asyncio
import random
import struct
from decimal import Decimal

import pyarrow as pa
import pytest
import uvloop

from headrace.connectors.database.catalog import Path
from headrace.connectors.database.loader import Destination
from headrace.connectors.database.session import ServerRefused
from headrace.connectors.postgres.loader import PostgresLoader
from headrace.connectors.postgres.result_rows import read_rows
from headrace.connectors.postgres.session import connect
from headrace.connectors.postgres.verbatim import Packer, Unpacker
from headrace.errors import Interrupted
from headrace.formats.arrow import BATCH_BYTES, VERBATIM
from headrace.formats.text import joined
from headrace.messages.connections import Server
from headrace.tables import Column, Kind, Type
from tests.support.waiting import wait_until_async

ENDLESS = "SELECT repeat('x', 1000), generate_series(1, 2000000000)"


@pytest.fixture
def database(new_database):
    return new_database("postgres")


@pytest.fixture
async def session(database, connection_to):
    async with await connect(connection_to(database).read(Server), database.name, "source", None) as opened:
        yield opened


async def batches(session, query, fields=1):
    taken = []

    async def take(batch):
        taken.append(b"".join(Unpacker(joined(batch[0]), len(batch), fields)))

    await read_rows(session, query, [True], Packer(VERBATIM, fields), take)
    return taken


async def test_rows_of_any_size_come_as_libpq_gives_them(session, database):
    database.execute(
        "CREATE FUNCTION loud(n int) RETURNS int LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE WARNING 'row %', n; RETURN n; END $$"
    )
    filling = BATCH_BYTES - 13  # With this, the batch is full just as the rows end.
    queries = [
        "SELECT 1 WHERE false",
        "SELECT FROM generate_series(1, 3)",
        "SELECT (-1)::int2, NULL::text",
        "SELECT loud(n) FROM generate_series(1, 2000) n",
        "SELECT n, repeat(md5(n::text), n % 20) FROM generate_series(1, 40000) n",
        "SELECT repeat('x', n) FROM unnest('{1, 9000000, 2, 5000000, 3}'::int[]) n",
        *(f"SELECT repeat('x', {size})" for size in range(filling - 3, filling + 2)),
    ]
    for query in queries:
        with database.connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT binary)") as copy:
            expected = b"".join(map(bytes, copy))[19:-2]  # Without the header and the trailer.

        assert b"".join(await batches(session, query, int.from_bytes(expected[:2]))) == expected, query


async def test_a_batch_holds_whole_rows_and_is_not_much_larger_than_asked(session):
    taken = await batches(session, "SELECT repeat('x', 94) FROM generate_series(1, 100000)")

    assert len(taken) == 4
    assert all(len(batch) % 100 == 0 and len(batch) < 1.1 * BATCH_BYTES for batch in taken)


async def test_a_row_that_cannot_be_decoded_is_an_error_and_ends_the_connection(session):
    with pytest.raises(ValueError, match="wrong number of fields"):
        await batches(session, ENDLESS)

    with pytest.raises(Interrupted, match="was lost"):
        await session.scalar("SELECT 7")


@pytest.mark.parametrize("rows", [1, 50_000])
async def test_a_refusal_amid_rows_is_raised_and_leaves_the_connection_usable(session, rows):
    with pytest.raises(ServerRefused, match="division by zero"):
        await batches(session, f"SELECT repeat('x', 100 + 1 / ({rows} - n)) FROM generate_series(1, 60000) n")

    assert await session.scalar("SELECT 7") == 7
    assert await batches(session, "SELECT 7") == [struct.pack(">hii", 1, 4, 7)]


async def test_a_connection_that_is_ended_amid_rows_is_an_outage(session, database):
    pid = await session.scalar("SELECT pg_backend_pid()")

    async def take(_):
        database.admin.execute("SELECT pg_terminate_backend(%s)", [pid])

    for _ in range(2):
        with pytest.raises(Interrupted, match="was lost"):
            await read_rows(session, ENDLESS, [True], Packer(VERBATIM, 2), take)


async def test_breaking_off_ends_the_connection(session):
    async def take(_):
        raise KeyError

    with pytest.raises(KeyError):
        await read_rows(session, ENDLESS, [True], Packer(VERBATIM, 2), take)

    with pytest.raises(Interrupted, match="was lost"):
        await session.scalar("SELECT 7")


async def send(session, bodies, kind=Kind.TEXT, base="text"):
    columns = [Column(name="body", type=Type(kind=kind), native_type=base, base_type=base)]
    to = Destination(
        label="t",
        path=Path("public", "t"),
        sources=columns,
        targets=columns,
        source_key=(),
        upsert_key=(),
        created=True,
        in_one_chunk=True,
        verbatim=False,
    )
    await PostgresLoader(session, None, None).send(to, pa.record_batch([bodies], names=["body"]))


async def test_decimals_of_every_length_and_scale_arrive_as_they_are(database, connection_to):
    database.execute("CREATE TABLE t (n serial, body numeric)")
    chance, sent = random.Random(1), []
    numbers = [10**length + step for length in range(38) for step in (-1, 0, 1)]
    numbers += [chance.randrange(10**length) * 10**zeros for length in range(1, 20) for zeros in range(19)]

    async with await connect(connection_to(database).read(Server), database.name, "target", None) as session:
        for kind, digits in ((pa.decimal64, 18), (pa.decimal128, 38)):
            for scale in range(digits + 1):
                values = [Decimal(f"{s * n}e-{scale}") for n in numbers if n < 10**digits for s in (1, -1)]
                await send(session, pa.array(values, kind(digits, scale)), Kind.DECIMAL, "numeric")
                sent += (f"{value:f}" for value in values)

    assert database.column("SELECT body::text FROM t ORDER BY n") == sent


@pytest.mark.parametrize("base", ["text", "xml"], ids=["in binary", "as text"])
async def test_a_large_batch_is_written_whole_and_in_order(database, connection_to, base):
    database.execute("CREATE TABLE t (n serial, body text)")
    bodies = [f"{number:05}" * 200 for number in range(10_001)]

    async with await connect(connection_to(database).read(Server), database.name, "target", None) as session:
        await send(session, pa.array(bodies), base=base)

    assert database.column("SELECT body FROM t ORDER BY n") == bodies


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("when", ["at once", "once it is full"])
def test_a_connection_that_is_ended_under_a_large_batch_is_an_outage(database, connection_to, run, when):
    database.execute("CREATE TABLE t (body text)")

    async def scene():
        session = await connect(connection_to(database).read(Server), database.name, "target", None)
        pid = await session.scalar("SELECT pg_backend_pid()")
        sending = asyncio.create_task(send(session, pa.repeat("x" * 1000, 60_000)))
        if when == "once it is full":
            await wait_until_async(session.transport.get_write_buffer_size)
        database.admin.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
        await asyncio.wait_for(sending, 60)

    with database.connect() as other, other.transaction():
        other.execute("LOCK TABLE t")
        with pytest.raises(Interrupted, match="was lost"):
            run(scene())
