"""Servers round, trim and clamp what does not fit a column. A load into the user's own tables must not."""

from dataclasses import dataclass

import pytest

from tests.end_to_end.values.routes import routes, write_paths
from tests.support.oracle import assert_same_values

EXISTING = {"schemaPolicy": "validate_existing"}


@dataclass
class Narrowing:
    """A type is one spelling, or PostgreSQL's and MySQL's. None means that the engine has no such type."""

    wide: str | tuple
    narrow: str | tuple
    fits: list[str]
    misfits: list[str]


_MOMENT = "'2024-01-01 10:00:00{}'".format
_NARROWINGS = {
    "too_long": Narrowing("varchar(20)", "varchar(3)", ["'abc'", "'😀é中'", "'a  '"], ["'abcd'"]),
    "spaces_past_the_end": Narrowing("text", "varchar(3)", ["'abc'"], ["'abc '", "'abc\t'"]),
    "spaces_in_char": Narrowing("varchar(9)", (None, "char(3)"), ["'a'", "' a'"], ["'a '"]),
    "too_many_bytes": Narrowing("text", (None, "tinytext"), ["repeat('é', 127)"], ["repeat('é', 128)"]),
    "decimals": Narrowing("decimal(12,4)", "decimal(5,2)", ["1.25", "-999.99"], ["1.255", "0.0001", "1000"]),
    "fraction_in_integer": Narrowing("decimal(12,4)", "int", ["12"], ["1.5"]),
    "integers": Narrowing("bigint", "smallint", ["32767", "-32768"], ["32768", "-32769", "4294967297"]),
    "negative": Narrowing("int", (None, "int unsigned"), ["0"], ["-1"]),
    "single": Narrowing("double precision", ("real", "float"), ["0.5"], ["0.1", "1e300", "1e-300"]),
    "seconds": Narrowing(
        ("timestamp", "datetime(6)"),
        ("timestamp(1)", "datetime(1)"),
        [_MOMENT(""), _MOMENT(".5")],
        [_MOMENT(".55"), _MOMENT(".000001")],
    ),
    "time_of_day": Narrowing("time(6)", "time(0)", ["'10:00:00'"], ["'10:00:00.5'"]),
    "past_2038": Narrowing(
        ("timestamptz", None), (None, "timestamp NULL"), [_MOMENT("")], ["'2107-01-01'", "'1960-01-01'"]
    ),
    "required": Narrowing("int", "int NOT NULL", ["0"], ["NULL"]),
    "required_text": Narrowing("varchar(5)", "varchar(5) NOT NULL DEFAULT 'x'", ["''"], ["NULL"]),
    "labels": Narrowing(
        "varchar(9)", ("mood", "enum('ok', 'sad')"), ["'sad'"], ["'glad'", "'OK'", "'1'", "''"]
    ),
    "western": Narrowing("varchar(9)", (None, "varchar(9) CHARACTER SET latin1"), ["'é€'"], ["'中'", "'ā'"]),
    "three_bytes": Narrowing("text", (None, "text CHARACTER SET utf8mb3"), ["'中'"], ["'😀'"]),
    "padded_bytes": Narrowing(("bytea", "varbinary(9)"), (None, "binary(2)"), ["'ab'"], ["'a'", "'abc'"]),
}


def _spelling(database, spellings):
    return spellings if isinstance(spellings, str) else spellings[database.engine != "postgres"]


def prepare(source, target):
    """Make each table on both sides. Misfits have ids from 7001; return how many each table has."""
    if target.engine == "postgres":
        target.execute("CREATE TYPE mood AS ENUM ('ok', 'sad')")
    misfits = {}
    for table, case in _NARROWINGS.items():
        wide, narrow = _spelling(source, case.wide), _spelling(target, case.narrow)
        if wide and narrow:
            rows = [*enumerate(case.fits, 1), *enumerate(case.misfits, 7001)]
            source.execute(f"""
                CREATE TABLE {table} (id int PRIMARY KEY, reading {wide});
                INSERT INTO {table} VALUES {", ".join(f"({n}, {value})" for n, value in rows)}
            """)
            target.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, reading {narrow})")
            misfits[table] = len(case.misfits)
    return misfits


@write_paths(("postgres", "mysql"))
@pytest.mark.routine("postgres-mariadb+insert", "mysql-postgres")
def test_exactly_the_values_that_would_change_are_skipped(loads, source, target):
    misfits = prepare(source, target)

    run = loads.run(source, target, db=EXISTING, onBadValue="skip").finished()

    source.execute(";".join(f"DELETE FROM {table} WHERE id > 7000" for table in misfits))
    assert_same_values(source, target)
    assert {table["name"]: table["skippedRows"] for table in run.stats["tables"]} == misfits
    assert {reject["column"] for reject in run.rejects} == {"reading"}


@routes(("postgres", "mysql"), ("postgres", "mysql"))
@pytest.mark.routine("postgres-mysql")
def test_an_update_blanks_exactly_the_values_that_would_change(loads, source, target):
    misfits = {table: count for table, count in prepare(source, target).items() if "required" not in table}
    target.execute(";".join(f"INSERT INTO {table} VALUES (1, NULL), (7001, NULL)" for table in misfits))

    run = loads.run(source, target, list(misfits), db={"writeMode": "upsert"}, onBadValue="null").finished()

    source.execute(";".join(f"UPDATE {table} SET reading = NULL WHERE id > 7000" for table in misfits))
    assert_same_values(source, target, list(misfits))
    assert {table["name"]: table["nulledValues"] for table in run.stats["tables"]} == misfits


@routes(("postgres", "mysql"), ("postgres", "mysql"))
@pytest.mark.routine("postgres-postgres")
def test_a_value_that_would_change_stops_the_run_and_is_named(loads, source, target):
    prepare(source, target)

    # NULL is no way out of a column that refuses it.
    for table, rule in (("decimals", "fail"), ("required", "null")):
        error = loads.run(source, target, [table], db=EXISTING, onBadValue=rule).failure()

        for word in (table, "reading", "7001"):
            assert word in error
        assert target.column(f"SELECT id FROM {table} WHERE id > 7000") == []


@routes(("mysql",), ("mysql",))
def test_columns_that_would_reorder_or_round_in_ways_of_their_own_are_refused(loads, source, target):
    source.execute("CREATE TABLE t (members varchar(9), ratio double); INSERT INTO t VALUES ('b,a', 0.125)")
    target.execute("CREATE TABLE t (members set('a', 'b'), ratio double(8,2))")

    error = loads.run(source, target, db=EXISTING).failure()

    assert "members" in error
    assert "ratio" in error
    assert target.rows("SELECT * FROM t") == []
