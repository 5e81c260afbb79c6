"""The log gives the very values that a load gives."""

import json
import math
import random

import pyarrow as pa
import pytest

from headrace.formats.changes import Op
from tests.end_to_end.values import mysql_types, random_values


def assert_same(logged, loaded):
    logged, loaded = logged.sort_by("id"), loaded.sort_by("id")
    assert logged.schema == loaded.schema
    for name, one, other in zip(loaded.schema.names, logged.columns, loaded.columns, strict=True):
        if pa.types.is_temporal(one.type):
            plain = pa.int32() if pa.types.is_date(one.type) else pa.int64()
            one, other = one.view(plain), other.view(plain)
        pairs = zip(one.to_pylist(), other.to_pylist(), strict=True)
        assert [(name, a, b) for a, b in pairs if repr(a) != repr(b)][:3] == []


async def assert_inserts_match(follower, *tables):
    read = await follower.read(listed=False)
    for table in tables:
        assert_same(read.rows(follower.number(table), Op.INSERT), await follower.load(table))


async def test_every_type_is_inserted_updated_and_deleted(database, follow):
    tables = mysql_types.tables(database)
    random_values.create(database, tables)
    follower = await follow(database)
    random_values.fill(database, tables, native=True)

    await assert_inserts_match(follower, *tables)

    before = {table: await follower.load(table) for table in tables}
    database.execute(";".join(f"UPDATE {table} SET id = id + 1000" for table in tables))
    after = {table: await follower.load(table) for table in tables}
    database.execute(";".join(f"DELETE FROM {table}" for table in tables))
    read = await follower.read(listed=False)
    for table in tables:
        assert_same(read.rows(follower.number(table), Op.BEFORE), before[table])
        assert_same(read.rows(follower.number(table), Op.UPDATE), after[table])
        assert_same(read.rows(follower.number(table), Op.DELETE), after[table])


async def test_rare_forms_of_types(database, follow):
    columns = {
        "decimal(50,2) zerofill": ["1.5", "0"],
        "decimal(45,30) zerofill": ["0.25"],
        "enum('a', 'b')": ["'nope'"],
        f"enum({', '.join(repr(str(n)) for n in range(300))})": ["'299'", "'0'"],
        "enum('é', '€') CHARACTER SET latin1": ["'€'"],
        "set('', 'a', 'b')": ["1", "3", "6", "7"],
        "char(100) CHARACTER SET ucs2": ["'é  '", "''"],
        "char(5) CHARACTER SET utf16le": ["'😀 '"],
        "char(5) CHARACTER SET latin1": ["x'80E98120'"],
        "binary(4)": ["x'AB000000'", "x'00000000'", "x'20202020'"],
        **{f"time({n})": ["'-00:00:00.25'", "'-1:02:03.99999'", "'100:15:00.5'"] for n in (2, 4, 5)},
        **{f"datetime({n})": ["'2025-03-09 02:30:00.98765'"] for n in (2, 4, 5)},
        "timestamp(2) NULL": ["'2025-11-02 05:30:00.01'", "'2025-11-02 06:30:00'"],
        "int AS (id * 2) VIRTUAL": ["DEFAULT"],
        "int AS (id * 3) STORED": ["DEFAULT"],
    }
    if database.engine == "mariadb":
        columns |= {
            "varchar(255) CHARACTER SET latin1 COMPRESSED": ["REPEAT('é', 255)", "''", "'a'"],
            "varbinary(3000) COMPRESSED": ["REPEAT('ab', 1000)"],
            "longtext CHARACTER SET latin1 CHECK (json_valid({}))": ["""'["é€"]'"""],
            "longblob COMPRESSED": ["REPEAT('ab', 100000)"],
            "inet6": ["'1:0:2:3:4:5:6:7'", "'::1.2.3.4'", "'::1'", "'1:0:0:2:0:0:0:3'", "'1:2:3:4:5:6:7:0'"],
            "uuid": ["'01234567-89ab-7def-8123-456789abcd00'", "'01234567-89ab-1def-8123-456789ab0000'"],
        }
    definitions = ", ".join(f"c{n} {kind.format(f'c{n}')}" for n, kind in enumerate(columns))
    database.execute(f"SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, {definitions})")
    follower = await follow(database)
    for n in range(5):
        database.execute(f"INSERT INTO t VALUES ({n}, {', '.join(v[n % len(v)] for v in columns.values())})")

    await assert_inserts_match(follower, "t")


@pytest.mark.exhaustive
async def test_every_letter_of_every_character_set(database, follow):
    charsets = [name for name in database.column("SHOW CHARACTER SET") if name != "binary"]
    columns = ", ".join(f"`{name}` mediumtext CHARACTER SET {name}" for name in charsets)
    database.execute(f"SET sql_mode = ''; CREATE TABLE t (id int PRIMARY KEY, {columns})")
    follower = await follow(database)
    codes = [*range(0xD800), *range(0xE000, 0x10100), 0x20087, 0x10FFFF]
    for start in range(0, len(codes), 500):
        database.execute("SET @text = %s", ["".join(map(chr, codes[start : start + 500]))])
        database.execute(f"INSERT INTO t VALUES ({start}{', @text' * len(charsets)})")
    single = [row[0] for row in database.rows("SHOW CHARACTER SET") if row[3] == 1 and row[0] != "binary"]
    every_byte = ", ".join(f"`{name}` = x'{bytes(range(256)).hex()}'" for name in single)
    database.execute(f"INSERT INTO t SET id = -1, {every_byte}")

    await assert_inserts_match(follower, "t")


async def test_json_is_printed_as_the_server_prints_it(mysql, follow):
    mysql.execute("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, j json NOT NULL)")
    follower = await follow(mysql)
    rng = random.Random(1)
    numbers = [
        *(math.ldexp(1, power) for power in range(-1074, 1024)),
        *(float(f"{digits}e{n}") for n in range(-30, 30) for digits in (1, 1.5, -1.2345678901234567, 9.99)),
        *(float(random_values.floating(rng, "d")) for _ in range(1000)),
        *(round(rng.uniform(-1e6, 1e6), rng.randrange(12)) for _ in range(1000)),
        *(0.0, -0.0, 32767, -32768, 65535, 2**31, -(2**31), 2**32, 2**63, -(2**63)),
    ]
    large = {f"key {n}": [n, -70000, "x" * 50, None] for n in range(2000)}
    texts = [*map(json.dumps, (*numbers, large, "".join(map(chr, range(200))), "x" * 20000))]
    mysql.execute(f"INSERT INTO t (j) VALUES {', '.join(['(%s)'] * len(texts))}", texts)
    for value in (
        "1.50", "-0.001", "CAST(7 AS DECIMAL(40, 0))", "123456789012345678901234567890.123456789012", "0.00",
        "DATE '2015-01-15'", "TIME '-838:59:59'", "TIME '01:02:03.5'", "TIMESTAMP '0015-01-15 23:24:25.01'",
        "x'cafe'", "x''", "b'101'", "CAST(REPEAT('a', 57) AS BINARY)", "CAST(REPEAT('ab', 100) AS BINARY)",
        "POINT(1, 2)", "CAST(5 AS UNSIGNED)",
    ):  # fmt: skip
        mysql.execute(
            f"INSERT INTO t (j) VALUES (JSON_ARRAY({value})), (JSON_EXTRACT(JSON_ARRAY({value}), '$[0]'))"
        )
    mysql.execute("SET sql_mode = ''; INSERT INTO t () VALUES ()")

    await assert_inserts_match(follower, "t")


async def test_rows_are_judged_by_the_server_as_its_own(database, follow):
    tables = mysql_types.tables(database)
    random_values.create(database, tables)
    random_values.fill(database, tables, native=True)
    follower = await follow(database)
    for table in tables:
        columns = [c for c in follower.extract(table).table.columns if c.type.kind != "geometry"]
        columns = [column for column in columns if column.base_type != "vector"]
        rows = await follower.capture.select(follower.extract(table), columns)
        inline = await follower.capture.inline(columns, rows, "number")
        alike = ", ".join(f"SUM(t.`{c.name}` <=> given.`{c.name}`)" for c in columns)
        [counts] = await follower.capture._session.fetch(
            f"SELECT {alike}, MAX(number) + 1 FROM {table} t JOIN ({inline} LIMIT 999) given USING (id)"
        )
        assert {c.name: count for c, count in zip(columns, counts, strict=False) if count != len(rows)} == {}
        assert counts[-1] == len(rows)


async def test_a_label_that_the_catalog_cannot_show_is_not_guessed(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, e enum('a', '😀'))")
    follower = await follow(database)
    database.execute("INSERT INTO t VALUES (1, 'a'), (2, '😀')")

    first, second = (await follower.read()).changes

    assert (first[-1], second[-1]) in [("a", "unknown"), ("a", "😀")]
