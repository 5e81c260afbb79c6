"""The digest of a whole range, by which a verification calls it equal without a look at any row."""

import hashlib

import pytest

from headrace.connectors import connectors
from headrace.connectors.database.verifying.ends import End
from headrace.connectors.database.verifying.fields import field_of
from headrace.connectors.database.verifying.sides import SOURCE, Side
from headrace.messages.connections import Server
from headrace.messages.shaping import ColumnShape
from tests.end_to_end.values.random_values import fill
from tests.end_to_end.values.test_every_type import create_every_type

TOKEN = "token"


@pytest.fixture
async def sides(database, connection_to):
    """Gives a side for each column of the tables, which has that column, the key and the column again."""
    connection = connection_to(database)
    engine = connectors()[connection.connector]

    async def each(*, nullable):
        catalog = engine.catalog(session)
        home = await catalog.enter(None)
        await (speller := engine.speller(session)).open(None)
        paths = [path for path in await catalog.relations() if path.namespace == home]
        for table in (await catalog.tables(paths)).values():
            for column in table.columns[1:] if table.key else ():
                columns = [column.but(nullable=nullable), table.columns[0], column.but(nullable=nullable)]
                fields = tuple(
                    field_of(c, c, ColumnShape(), same_dialect=True, deepest_json=None) for c in columns
                )
                values = tuple(
                    speller.spelt(f"t.{session.quote(f.name)}", f.source, f.forms[0]) for f in fields
                )
                present = () if nullable else (f"{values[0]} IS NOT NULL",)
                end = End(speller, None, 1)
                yield Side(end, SOURCE, table, session.rows_of(table), present, fields, values, (1,), TOKEN)

    async with await engine.connect(connection.read(Server), database.name, "source", None) as session:
        yield each


async def expected(side):
    """Joined here, of values that the server has spelt one by one."""
    cells = ", ".join(map(side._cell, range(3)))
    rows = await side.end.session.fetch(f"SELECT {cells} {side.rows()} ORDER BY t.id")
    ends = [side._part(place).end or None for place in range(3)]
    pieces = (piece for row in rows for pair in zip(row, ends, strict=True) for piece in pair)
    text = "".join(f"{piece}," for piece in pieces if piece is not None)
    return len(rows), hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.exhaustive
@pytest.mark.parametrize("nullable", [True, False])
async def test_the_digest_of_a_range_takes_in_all_of_every_value(database, sides, nullable):
    fill(database, create_every_type(database), native=True)

    right = {
        side.fields[0].name: joined == await expected(side)
        async for side in sides(nullable=nullable)
        if (joined := await side.joined(""))  # None where MySQL warns of a character set.
    }

    assert len(right) > 30
    assert [name for name in right if not right[name]] == []


@pytest.mark.parametrize("database", ["mysql", "mariadb"], indirect=True)
async def test_a_value_that_is_longer_than_the_server_expects_is_not_cut(database, sides):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, v decimal(2, 2)); INSERT INTO t VALUES (1, -0.25)")
    [side] = [side async for side in sides(nullable=True)]

    assert await side.joined("") == (1, hashlib.sha256(b"-0.25,;,1,-0.25,;,").hexdigest())


@pytest.mark.parametrize("database", ["mysql", "mariadb"], indirect=True)
async def test_a_range_that_the_server_cuts_short_has_no_digest(database, sides):
    rows = ", ".join(f"({n}, repeat('x', 200))" for n in range(9))
    database.execute(f"CREATE TABLE t (id int PRIMARY KEY, v varchar(200)); INSERT INTO t VALUES {rows}")
    [side] = [side async for side in sides(nullable=False)]
    whole = 9 * len(f"{'x' * 200},{TOKEN},0,{'x' * 200},{TOKEN},")

    await side.end.session.execute(f"SET group_concat_max_len = {whole - 1}")
    assert await side.joined("") is None
    await side.end.session.execute(f"SET group_concat_max_len = {whole}")
    assert await side.joined("") == await expected(side)
