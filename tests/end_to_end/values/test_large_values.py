"""A value far larger than a message, a batch or MySQL's default packet."""

import hashlib
import random
from contextlib import nullcontext

import pytest

from tests.end_to_end.values.routes import server_setting
from tests.support import ENGINES
from tests.support.oracle import assert_same_values

# Of a length that no buffer's size is a multiple of, with every byte that needs escaping.
_PIECE = bytes(range(256)) + random.Random(0).randbytes(9745)
_TEXT_PIECE = "é中😀\\\t\n'" + "x" * 9988
_REPEATS = 10_000


def fill(source, *, binary):
    """Put 100 MB into row 7001, between two small rows, and return its digest."""
    piece = _PIECE if binary else _TEXT_PIECE
    if source.engine == "postgres":
        column, room = "bytea" if binary else "text", nullcontext()
        value = f"(SELECT string_agg(%s::{column}, '') FROM generate_series(1, {_REPEATS}))"
    else:
        column, room = (
            "longblob" if binary else "longtext",
            server_setting(source, "max_allowed_packet", 2**30),
        )
        value = f"REPEAT(%s, {_REPEATS})"
    source.execute(f"CREATE TABLE files (id int PRIMARY KEY, body {column})")
    with room, source.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO files VALUES (1, 'a'), (7001, {value}), (9000, 'z')", [piece])
    return hashlib.sha256((piece if binary else piece.encode()) * _REPEATS).hexdigest()


def digest(target, *, binary):
    body = "body" if binary else "convert_to(body, 'UTF8')"
    expression = f"encode(sha256({body}), 'hex')" if target.engine == "postgres" else "SHA2(body, 256)"
    return target.value(f"SELECT {expression} FROM files WHERE id = 7001")


@pytest.mark.parametrize(
    ("source", "target", "binary"),
    [
        (source, target if target == "postgres" else f"{target}+infile", (n + m) % 2 == 0)
        for n, source in enumerate(ENGINES)
        for m, target in enumerate(ENGINES)
    ],
    indirect=["source", "target"],
)
@pytest.mark.routine("mysql-postgres-False")
def test_a_value_of_100_megabytes_arrives(loads, source, target, binary):
    wanted = fill(source, binary=binary)

    loads.run(source, target).finished()

    assert digest(target, binary=binary) == wanted
    assert target.column("SELECT length(body) FROM files ORDER BY id") in (
        [1, 100_010_000, 1],
        [1, len(_TEXT_PIECE) * _REPEATS, 1],  # PostgreSQL counts characters.
    )


@pytest.mark.parametrize(("source", "target"), [("postgres", "mysql+insert")], indirect=True)
def test_a_value_too_large_for_an_insert_stops_the_run_and_names_the_limit(loads, source, target):
    fill(source, binary=True)

    error = loads.run(source, target).failure()

    for word in ("files", "body", "7001", "max_allowed_packet"):
        assert word in error


@pytest.mark.exhaustive
@pytest.mark.parametrize(("source", "target"), [("postgres", "mysql+insert")], indirect=True)
def test_a_value_past_the_packet_limit_can_be_skipped_and_arrives_once_that_is_raised(loads, source, target):
    source.execute("""
        CREATE TABLE files (id int PRIMARY KEY, body text);
        INSERT INTO files VALUES (1, repeat('a', 900000)), (2, repeat('b', 1100000)), (3, repeat('c', 900000))
    """)

    with server_setting(target, "max_allowed_packet", 2**20):
        run = loads.run(source, target, onBadValue="skip").finished()

    assert target.column("SELECT id FROM files ORDER BY id") == [1, 3]
    assert [reject["row"] for reject in run.rejects] == [{"id": "2", "body": "b" * 1_100_000}]

    loads.run(source, target, db={"writeMode": "upsert"}).finished()

    assert_same_values(source, target)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("source", "target"), [("postgres", "mysql+infile"), ("postgres", "mariadb+infile")], indirect=True
)
def test_load_data_keeps_to_a_small_packet_limit(loads, source, target):
    source.execute("CREATE TABLE t AS SELECT n, repeat('x', 1000) AS body FROM generate_series(1, 1000) n")

    with server_setting(target, "max_allowed_packet", 2**17):
        loads.run(source, target).finished()

    assert_same_values(source, target)
