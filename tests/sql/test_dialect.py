"""The rules of the dialect that the planner keeps. Those of windows and state are with the operators."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from headrace.errors import Refused
from headrace.formats import schemas
from headrace.formats.records import RecordWriter
from headrace.sql.planning import plan
from tests.sql.harness import SECOND, Job, Stub, run

TEST = "WITH (connector = 'test')"
T = f"CREATE TABLE t (k TEXT, v INT, ts TIMESTAMP, WATERMARK FOR ts) {TEST};"
ROWS = [("a", 1, 1 * SECOND), ("b", 0, 2 * SECOND), ("a", 3, 11 * SECOND)]
TEN = "tumble(INTERVAL '10 seconds')"
SUMS = f"CREATE VIEW sums AS SELECT k, {TEN} AS window, sum(v) AS n FROM t GROUP BY k, window;"


def at(second: int) -> datetime:
    return datetime(1970, 1, 1, 0, 0, second)


def rows(script: str) -> list[tuple]:
    return sorted(run(T + SUMS + script, t=ROWS).rows, key=repr)


ONE = f"""CREATE TABLE one (i INT, zero INT, big BIGINT, u BIGINT UNSIGNED, k TEXT,
    d DECIMAL(5, 2), ts TIMESTAMP, l INT[], s STRUCT<a INT, b STRUCT<c TEXT>>, j JSON) {TEST};"""
ROW = (7, 0, 2**63 - 1, 2**64 - 1, "ab", Decimal("1.25"), 1_500_000_000, [4, 5], {"a": 1, "b": {"c": "x"}})
DOCUMENT = '{"n": 7, "s": "ok", "ab": [1, {"x": true}], "none": null}'
VALUES = {
    "-i / 2": -3,
    "-i % 2": -1,
    "i / 2.0": 3.5,
    "u / 2": 2**63 - 1,
    "u % 10": 5,
    "i * 2147483647": 7 * 2147483647,
    "-9223372036854775808": -(2**63),
    "round(i)": 7.0,
    "round(d, 1)": 1.3,
    "extract(epoch FROM ts)": 1.5,
    "extract(epoch FROM ts - TIMESTAMP '1970-01-01')": 1.5,
    "0.0 / zero > 1e300 AND -(0.0 / zero) > 1e300 AND least(0.0 / zero, 1) = 1": True,
    "i::DECIMAL(38, 1) * d": Decimal("8.750"),
    "NULL::FLOAT < i::FLOAT": None,
    "0.1::DECIMAL(38, 30)": Decimal("0.100000000000000000000000000000"),
    "i == 7 IS NOT NULL": True,
    "NOT i = 8 AND i BETWEEN 7 AND 8 AND i NOT IN (1, 2) AND k ILIKE 'A%' AND k ~ '^a' AND k !~ 'x'": True,
    "i IS DISTINCT FROM NULL": True,
    "i = '7' AND ts < '1970-01-02' AND ts > DATE '1970-01-01'": True,
    "big NOT IN (2, NULL::BIGINT) AND big IN (9223372036854775807, 1)": None,
    "1 + 2 * 3 - 4": 3,
    "k || '''s {} \\' || i": "ab's {} \\7",
    "substring(k FROM 2 FOR 1) || trim(LEADING 'a' FROM k) || position('b' IN k)": "bb2",
    "md5('')": "d41d8cd98f00b204e9800998ecf8427e",
    "regexp_replace(k, '(a)', '<\\1>')": "<a>b",
    "repeat(k, 2) || lpad(k, 3, '0')": "abab0ab",
    "generate_series(5, i)": [5, 6, 7],
    "to_char(ts, '%Y-%m')": "1970-01",
    "ts + INTERVAL '5 minutes' = ts + INTERVAL '5' MINUTE": True,
    "INTERVAL '5 minute' = INTERVAL '300 seconds'": True,
    "(ts + INTERVAL '1 month')::DATE": date(1970, 2, 1),
    "TIMESTAMP '1970-01-04' - ts BETWEEN INTERVAL '2 days' AND '3 days'": True,
    "(i || ' days')::INTERVAL = INTERVAL '168 hours' AND INTERVAL '1 day' < INTERVAL '25 hours'": True,
    "least(TIMESTAMP '1970-01-04' - ts, INTERVAL '1 day')::TEXT": "1 days 0 hours 0 mins 0.000000000 secs",
    "ts + i * INTERVAL '1 second' - INTERVAL '1 second' / 2": at(8),
    "ts::DATE + INTERVAL '2 seconds'": at(2),
    "ts::DATE + INTERVAL '1 day' + i": date(1970, 1, 9),
    "ts::TIMESTAMP(0) + INTERVAL '500 ms' = ts": True,
    "ts::TIMESTAMP(3) < '1970-01-01T00:00:01.5005'": True,
    "(i + 253402214400)::TIMESTAMP(0) > TIMESTAMP '2026-01-01'": True,
    "to_timestamp(1772352000.116 + i / 1000.0)": datetime(2026, 3, 1, 8, 0, 0, 123000),
    "[i::TIMESTAMP, TRY_CAST(i + 1 AS TIMESTAMP), TRY_CAST(big AS TIMESTAMP)]": [at(7), at(8), None],
    "d::INT = 1 AND d::DECIMAL(2, 1) = 1.3::DECIMAL(2, 1) AND d < '1.251'": True,
    "-(zero * 1.0) IN (0.0, 1.0)": True,
    "[l[3] ^ l[3]]": [None],
    "coalesce(nullif(k, k) ~ '.*', regexp_like(nullif(k, k), '.*'))": None,
    "(l[3] = 1 OR l[3] = 2) AND (l[3] = 3 OR l[3] = 4)": None,
    "nullif(d, '1.251')": Decimal("1.25"),
    "nvl2(k, 1, 2)": 1,
    "4 = ANY(l) AND l @> [5] AND NOT l <@ [5]": True,
    "x'00ff'": b"\0\xff",
    "TRY_CAST(k AS INT)": None,
    "CASE i WHEN 6 THEN 'six' WHEN 7 THEN 'seven' END": "seven",
    "l[1]": 4,
    "l[3]": None,
    "l[2:2]": [5],
    "one.S.b.C": "x",
    "CAST(s AS STRUCT<B STRUCT<c TEXT>, a DOUBLE>)": {"B": {"c": "x"}, "a": 1.0},
    "CAST(struct(i, k) AS STRUCT<x BIGINT, y TEXT>)": {"x": 7, "y": "ab"},
    "zero <> 0 AND i / zero > 1": False,
    "zero = 0 OR i / zero > 1": True,
    "j -> 'n'": "7",
    "j -> 's'": '"ok"',
    "j -> 'missing'": "null",
    "j -> 'missing' IS NULL": True,
    "j ->> 's'": "ok",
    "(j -> 's')::TEXT": "ok",
    "(j -> 'none')::INT": None,
    "CAST(j -> 'ab' -> 1 -> 'x' AS BOOLEAN)": True,
    "j -> k -> zero": "1",
    "j -> 'n' = 7 AND j -> 's' = 'ok' AND j ->> 'n' > 6": True,
    "j ? 'none' AND NOT j ? 'missing'": True,
    "json_get_int(j, 'ab', 0) + json_length(j, 'ab')": 3,
    "extract_json(j, '$.ab[*]')": ["1", '{"x":true}'],
}


@pytest.mark.parametrize("expression", VALUES)
def test_an_expression_has_the_value_and_type_of_the_reference(expression):
    found = run(f"{ONE} SELECT {expression} FROM one", one=[(*ROW, DOCUMENT)]).rows
    assert repr(found) == repr([(VALUES[expression],)])


@pytest.mark.parametrize(
    "expression",
    ["big + 1", "big * 2", "-big - 2", "-(-big - 1)", "u + 1", "u - 1", "2147483647::INT + i", "big::INT"],
)
def test_integer_overflow_fails_the_job(expression):
    job = Job(f"{ONE} SELECT {expression} FROM one")
    with pytest.raises(Refused, match=r"overflow|Can't cast"):
        job.feed("one", [(*ROW, DOCUMENT)])


@pytest.mark.parametrize(
    ("expression", "remedy"),
    [("big / (big - big)", "nullif"), ("concat('x', big)::INT", "TRY_CAST"), ("big + 1", "wider type")],
)
def test_a_value_that_fails_the_job_comes_with_a_remedy(expression, remedy):
    job = Job(f"{ONE} SELECT {expression} FROM one")
    with pytest.raises(Refused, match=remedy):
        job.feed("one", [(*ROW, DOCUMENT)])


@pytest.mark.parametrize(
    "expression",
    ["to_timestamp(big * 1.0)", "to_timestamp(0.0 / zero)", "ts::DATE + big", "INTERVAL '1 day' * big"],
)
def test_a_time_out_of_range_fails_the_job(expression):
    job = Job(f"{ONE} SELECT {expression} FROM one")
    with pytest.raises(Refused, match=r"overflow|Can't cast"):
        job.feed("one", [(*ROW, DOCUMENT)])


@pytest.mark.parametrize(
    ("column", "value", "path"),
    [
        ("n INT NOT NULL", "nullif(v, 0)", "n"),
        ("s STRUCT<a INT NOT NULL>[]", "[struct(nullif(v, 0)::INT AS a)]", "s.a"),
    ],
)
def test_a_null_for_a_sinks_not_null_fails_the_job(column, value, path):
    script = f"CREATE TABLE o ({column}) {TEST}; INSERT INTO o SELECT {value} FROM t"
    assert len(rows(f"{script} WHERE v > 0")) == 2
    with pytest.raises(Refused, match=f"NULL for {path} of o, which is NOT NULL"):
        rows(script)


def test_a_null_struct_may_go_to_a_sink_whose_field_is_not_null():
    sink = f"CREATE TABLE o (s STRUCT<a INT NOT NULL>) {TEST};"
    job = run(f"{T}{sink} INSERT INTO o SELECT CASE WHEN v > 1 THEN struct(v) END FROM t", t=ROWS[1:])
    writer = RecordWriter(job.graph.nodes[-1].work.endpoint)
    assert bytes(writer.lines(*job.output().batches)) == b'{"s":null}\n{"s":{"a":3}}\n'


def test_a_join_by_commas_takes_its_equalities_from_where():
    assert rows("SELECT a.v, c.v FROM t a, t b, t c WHERE b.k = c.k AND a.v = b.v + 2") == [(3, 1), (3, 3)]


def test_the_two_zeros_are_one_value_to_a_window_function():
    zero = "(n - 0.5) * 0"
    assert rows(f"SELECT rank() OVER (PARTITION BY window ORDER BY {zero}) FROM sums") == [(1,)] * 3
    assert rows(f"SELECT count(*) OVER (PARTITION BY window, {zero}) FROM sums") == [(1,), (2,), (2,)]


def test_a_json_value_that_is_grouped_by_can_be_cast_and_compared():
    query = "SELECT (j->'n')::INT, last_value(k IGNORE NULLS) FROM one GROUP BY j->'n' HAVING j->'n' > 6"
    assert run(ONE + query, one=[(*ROW, DOCUMENT)]).rows == [(7, "ab")]


def test_a_decimal_never_has_more_digits_than_its_type():
    with pytest.raises(Refused, match="too large"):
        rows(f"SELECT {'9' * 38} + v FROM t")


def test_a_sum_with_over_fails_rather_than_wraps():
    script = "SELECT sum(n + 4611686018427387904) OVER (PARTITION BY window) FROM sums"
    with pytest.raises(Refused, match="range"):
        rows(script)


def test_a_function_cannot_be_made_to_fill_the_memory_by_a_row():
    with pytest.raises(Refused, match="at most 1,000,000"):
        rows("SELECT range(v * 1000000) FROM t")


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("SELECT 6 / v FROM t WHERE v <> 0 AND 6 / v > 2", [(6,)]),
        ("SELECT v FROM t WHERE CASE WHEN v <> 0 THEN 6 / v > 2 ELSE false END", [(1,)]),
        ("SELECT v FROM t WHERE coalesce(v = 0 OR NULL, 6 / v > 2)", [(0,), (1,)]),
        ("SELECT * FROM (SELECT 6 / v AS x FROM t WHERE v <> 0) WHERE x > 2", [(6,)]),
        ("SELECT a.v FROM t a JOIN t b ON a.v <> 0 AND 3 / a.v = b.v", [(1,), (3,)]),
        ("SELECT a.v FROM t a, t b WHERE a.v <> 0 AND 3 / a.v = b.v", [(1,), (3,)]),
        ("SELECT a.n FROM sums a, sums b WHERE a.n <> 0 AND 1 / a.n = b.n", [(1,)]),
        ("SELECT b.n FROM sums a LEFT JOIN sums b ON a.n <> 0 AND 1 / a.n = b.n", [(1,), (None,), (None,)]),
        ("SELECT sum(6 / v) FILTER (WHERE v <> 0) FROM t", [(8,)]),
        ("SELECT a.v FROM t a JOIN t b ON a.v = b.v + 2 WHERE 6 / a.v > 1", [(3,)]),
    ],
)
def test_a_guard_keeps_rows_from_what_would_fail_on_them(query, wanted):
    assert rows(query) == wanted


def test_the_fields_of_a_null_struct_are_null_whatever_lies_beneath():
    hiding = pa.StructArray.from_arrays([pa.array([5], pa.int32())], ["a"], mask=pa.array([True]))
    script = f"CREATE TABLE n (s STRUCT<a INT>) {TEST}; SELECT s.a, [s][1].a, s IS NULL FROM n"
    assert run(script, n=pa.record_batch({"s": hiding})).rows == [(None, None, True)]


def test_names_ignore_case_and_go_out_as_they_were_declared():
    script = f"""\ufeffcreate table Trips (FareId INT, "Tip" INT, "tip" INT, Car STRUCT<Plate TEXT>) {TEST};
        -- A comment; with a semicolon.
        select FAREID, "Tip", tip, TRIPS.car.plate, fareid AS Again, /* and */ fareid  +  1 from trips;;"""
    found = run(script, Trips=[(1, 2, 3, {"Plate": "x"})]).dicts
    assert found == [{"FareId": 1, "Tip": 2, "tip": 3, "Plate": "x", "Again": 1, "fareid + 1": 2}]


def test_words_of_sql_work_as_names():
    words = (
        "window start end rows offset timestamp date text count interval minute key order left _time c1 c0"
    )
    names = words.split()
    table = f"CREATE TABLE range ({', '.join(f'{name} INT' for name in names)}) {TEST};"
    listed = ", ".join(names)
    script = f"{table} SELECT {listed}, CASE WHEN end > 0 THEN end END rows2 FROM range GROUP BY {listed}"
    assert run(script, range=[tuple(range(len(names)))]).rows == [(*range(len(names)), 2)]


def test_each_type_has_its_arrow_type():
    kinds = {
        "BOOLEAN": pa.bool_(),
        "INT UNSIGNED": pa.uint32(),
        "BIGINT": pa.int64(),
        **dict.fromkeys(["FLOAT", "REAL"], pa.float32()),
        "DOUBLE": pa.float64(),
        "DECIMAL(7, 2)": pa.decimal128(7, 2),
        **dict.fromkeys(["TEXT", "VARCHAR(3)", "CHAR", "STRING", "JSON"], pa.string()),
        "BYTEA": pa.binary(),
        "TIMESTAMP": pa.timestamp("ns"),
        "TIMESTAMP(0)": pa.timestamp("s"),
        "TIMESTAMP(3)": pa.timestamp("ms"),
        "TIMESTAMP(6)": pa.timestamp("us"),
        "DATE": pa.date32(),
        "INT[][]": pa.list_(pa.list_(pa.int32())),
        "STRUCT<a INT, b STRUCT<c TEXT[]>>": pa.struct(
            {"a": pa.int32(), "b": pa.struct({"c": pa.list_(pa.string())})}
        ),
    }
    columns = ", ".join(f"c{index} {kind}" for index, kind in enumerate(kinds))
    schema = Job(f"CREATE TABLE x ({columns}) {TEST}; SELECT * FROM x").output().schema
    assert schema.types == list(kinds.values())
    assert [field.name for field in schema if field.metadata == schemas.JSON] == ["c11"]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("SELECT upper(k), sum(v) FROM t GROUP BY upper(K)", [("A", 4), ("B", 0)]),
        ("SELECT v % 2 AS odd, count(*) AS n FROM t GROUP BY odd HAVING n > 1", [(1, 2)]),
        ("SELECT k, sum(v) AS v FROM t GROUP BY 1 HAVING v > 3 AND max(v) = 3", [("a", 4)]),
        ("SELECT v / 2 AS v, count(*) FROM t GROUP BY v", [(0, 1), (0, 1), (1, 1)]),
        ("SELECT k, 'x', mean(v) FROM t GROUP BY ALL", [("a", "x", 2.0), ("b", "x", 0.0)]),
        (f"SELECT count(*) FROM t GROUP BY {TEN}", [(1,), (2,)]),
        (
            f"SELECT {TEN}.end, count(*) FROM t GROUP BY tumble(INTERVAL '10' SECOND)",
            [(at(10), 2), (at(20), 1)],
        ),
        ("SELECT sum(n) FROM sums", [(1,), (3,)]),
        ("SELECT window.start, sum(n) FROM sums GROUP BY window", [(at(0), 1), (at(10), 3)]),
        (f"SELECT sum(n) FROM sums GROUP BY {TEN}", [(1,), (3,)]),
        ("SELECT DISTINCT 1 FROM sums", [(1,), (1,)]),
        ("SELECT row_time() + INTERVAL '1 nanosecond' = window.end FROM sums", [(True,)] * 3),
        ("SELECT approx_percentile_cont(0.25) WITHIN GROUP (ORDER BY v DESC) FROM t", [(2.0,)]),
        ("SELECT last_value(nullif(v, 3) ORDER BY ts) IGNORE NULLS FROM t", [(0,)]),
        (
            f"SELECT k, r FROM (SELECT k, rank() OVER (PARTITION BY w ORDER BY sum(v)) r, {TEN} w "
            "FROM t GROUP BY k, w)",
            [("a", 1), ("a", 2), ("b", 1)],
        ),
        (
            "SELECT k, lag(n, 1, -1) OVER (PARTITION BY window ORDER BY k) FROM sums",
            [("a", -1), ("a", -1), ("b", 1)],
        ),
        (
            "SELECT a.k, b.k, b.window.end FROM sums a LEFT JOIN sums b "
            "ON a.window.start = b.window.start AND a.n > b.n",
            [("a", "b", at(10)), ("a", None, None), ("b", None, None)],
        ),
        (
            "SELECT a.k, b.k FROM sums a FULL JOIN sums b ON a.n > b.n WHERE b.k IS NULL",
            [("a", None), ("b", None)],
        ),
        ("SELECT b.k FROM sums a LEFT JOIN sums b ON a.k = b.k AND a.n > 0", [("a",), ("a",), (None,)]),
        ("SELECT a.v FROM t a JOIN t b ON a.v::DOUBLE = b.v JOIN t c ON c.v = b.v + 1", [(0,)]),
        ("WITH t AS (SELECT v + 1 FROM t), u (x) AS (SELECT * FROM t) SELECT x FROM u", [(1,), (2,), (4,)]),
        (
            "SELECT v * 2 v FROM (SELECT v * 2 v FROM (SELECT v * 2 v FROM "
            "(SELECT v * 2 v FROM t WHERE v = 1)))",
            [(16,)],
        ),
        ("SELECT unnest([x, 1]) FROM (SELECT v + 1 AS x FROM t WHERE v = 3)", [(1,), (4,)]),
        ("SELECT CASE WHEN z <> 0 THEN 6 / z END FROM (SELECT 0 AS z FROM t)", [(None,)] * 3),
        ("SELECT * EXCEPT (ts, k) FROM (SELECT t.* FROM t) WHERE v = 3", [(3,)]),
        (
            "SELECT k FROM t UNION SELECT k FROM t UNION ALL SELECT 'a' FROM t WHERE v = 0",
            [("a",), ("a",), ("b",)],
        ),
        ("SELECT v FROM t WHERE v = 1 UNION ALL SELECT 0.5 FROM t WHERE v = 1", [(0.5,), (1.0,)]),
        ("SELECT sum(n) FROM (SELECT n FROM sums UNION ALL SELECT n FROM sums)", [(2,), (6,)]),
        (f"SELECT sum(n) FROM (SELECT n FROM sums UNION ALL SELECT v FROM t) GROUP BY {TEN}", [(2,), (6,)]),
        ("SELECT v, unnest(range(v)) + 1 FROM t", [(1, 1), (3, 1), (3, 2), (3, 3)]),
        ("CREATE TABLE c AS SELECT * FROM sums; SELECT max(n) FROM c", [(1,), (3,)]),
        (
            "CREATE TABLE m (x DOUBLE); INSERT INTO m SELECT n FROM sums;"
            "SELECT a.x FROM m a JOIN m b ON a.x > b.x",
            [(1.0,)],
        ),
    ],
)
def test_a_query_gives_its_rows(query, wanted):
    assert rows(query) == wanted


def test_insert_matches_by_position_and_casts_and_the_sinks_names_go_out():
    sink = f"CREATE TABLE out (Amount DOUBLE, label TEXT, other INT) {TEST};"
    inserts = """INSERT INTO out SELECT v AS label, v AS amount, '5' FROM t WHERE v = 1;
        INSERT INTO out (LABEL, amount) SELECT k, n FROM sums WHERE n = 3"""
    assert run(T + SUMS + sink + inserts, t=ROWS).dicts == [
        {"Amount": 1.0, "label": "1", "other": 5},
        {"Amount": 3.0, "label": "a", "other": None},
    ]


def test_sinks_without_columns_take_those_of_their_queries_from_one_source():
    sinks = f"CREATE TABLE a {TEST}; CREATE TABLE b {TEST};"
    job = run(
        T + sinks + "INSERT INTO a SELECT v AS Low FROM t; INSERT INTO b SELECT k, NULL n FROM t", t=ROWS
    )
    assert job.output("a").schema == pa.schema({"Low": pa.int32()})
    assert job.output("b").schema == pa.schema({"k": pa.string(), "n": pa.string()})
    assert len(job.output("a").rows) == len(job.output("b").rows) == 3


def test_generated_columns_keep_their_place_and_are_cast():
    columns = "twice TEXT GENERATED ALWAYS AS (v * 2) STORED, v INT, half FLOAT GENERATED ALWAYS AS (v / 2.0)"
    assert run(f"CREATE TABLE g ({columns}) {TEST}; SELECT * FROM g", g=[(3,)]).rows == [("6", 3, 1.5)]


@pytest.mark.parametrize(
    ("element", "options", "time", "watermark"),
    [
        ("", "", 50, 49),
        (", WATERMARK FOR ts", "", 30, 30),
        (", WATERMARK FOR ts AS ts - INTERVAL '15 seconds'", "", 30, 15),
        (", WATERMARK FOR early AS early - INTERVAL '1 second'", "", 25, 24),
        ("", ", event_time_field = 'ts'", 30, 29),
        ("", ", event_time_field = 'ts', watermark_field = 'early'", 30, 25),
        ("", ", watermark_delay = '30 seconds'", 50, 20),
        (", WATERMARK FOR ts", ", 'watermark_delay' = INTERVAL '3' SECOND", 30, 27),
    ],
)
def test_each_declaration_sets_the_event_time_and_the_watermark(element, options, time, watermark):
    columns = f"ts TIMESTAMP(3), early TIMESTAMP GENERATED ALWAYS AS (ts - INTERVAL '5 seconds'){element}"
    job = Job(f"CREATE TABLE e ({columns}) WITH (connector = 'test'{options}); SELECT row_time() FROM e")
    job.feed("e", [{"ts": 30_000, "_time": 50 * SECOND}] * 2)
    assert job.rows == [(at(time),)] * 2
    assert job.output().batches[0].column(schemas.WATERMARK.name)[1].value == watermark * SECOND


def test_rows_that_a_filter_drops_still_move_the_watermark():
    job = Job(f"{T} SELECT count(*) FROM t WHERE v = 1 GROUP BY {TEN}")
    job.feed("t", ROWS)
    assert job.rows == [(1,)]


def test_a_null_watermark_moves_nothing():
    table = f"CREATE TABLE e (ts TIMESTAMP, w TIMESTAMP, WATERMARK FOR ts AS w) {TEST};"
    job = run(f"{table} SELECT count(*) FROM e GROUP BY {TEN}", e=[(-50 * SECOND, None)] * 3)
    assert (job.rows, job.late_rows) == ([(3,)], 0)


def test_an_event_time_that_is_null_or_out_of_range_is_bad_data():
    columns = (
        "raw TEXT, ts TIMESTAMP(3) GENERATED ALWAYS AS (TRY_CAST(raw AS TIMESTAMP(3))), WATERMARK FOR ts"
    )
    script = f"CREATE TABLE e ({columns}) WITH (connector = 'test', bad_data = '{{}}'); SELECT ts FROM e"
    given = [("soon",), ("1970-01-01 00:00:05",), ("9999-01-01 00:00:00",)]
    job = run(script.format("drop"), e=given)
    assert (job.rows, job.dropped_rows) == ([(at(5),)], 2)
    with pytest.raises(Refused, match="event time"):
        run(script.format("fail"), e=given)


def changes(query: str) -> list[tuple]:
    job = Job(T + query)
    for row in ROWS:
        job.feed("t", [row])
        job.wait(1)
    return job.finish().log


def test_an_update_that_the_projection_hides_emits_nothing():
    counts = "SELECT k, count(*) AS n FROM t GROUP BY k"
    assert changes(f"SELECT [k], n > 5 FROM ({counts})") == [("c", None, ([k], False)) for k in "ab"]
    both = changes(f"SELECT n > 5 FROM ({counts}) UNION ALL SELECT n > 6 FROM ({counts})")
    assert both == [("c", None, (False,))] * 4


def test_a_row_that_enters_or_leaves_a_filter_is_created_or_deleted():
    assert changes("SELECT count(*) AS n FROM t HAVING n = 2") == [("c", None, (2,)), ("d", (2,), None)]


def test_updating_rows_stay_apart_through_unions_and_unnest():
    lists = "SELECT unnest(array_agg(v / 5)) FROM t GROUP BY k"
    job = Job(f"{T} {lists} UNION ALL {lists} UNION ALL SELECT 0 FROM t")
    for row in ROWS:
        job.feed("t", [row])
        job.wait(1)
    assert job.rows == [(0,)] * 9


def test_a_coarse_timestamp_in_a_zone_is_compared_with_every_digit_of_a_constant():
    zoned, later = "a AT TIME ZONE 'UTC'", "TIMESTAMP '1970-01-01 00:00:01.0005'"
    script = f"CREATE TABLE t (a TIMESTAMP(3)) {TEST}; SELECT {zoned} = {later}, {zoned} < {later} FROM t"

    assert run(script, t=[(1000,)]).rows == [(False, True)]


def test_a_sink_without_columns_finds_its_key_among_those_of_its_query():
    def script(key):
        return f"{T} CREATE TABLE o (PRIMARY KEY ({key})) {TEST}; INSERT INTO o SELECT k, v FROM t"

    assert plan(script("K"), Stub()).nodes[-1].work.endpoint.key == ("k",)
    with pytest.raises(Refused, match=r"key of o has kk, which its query lacks\. .* are k, v"):
        plan(script("kk"), Stub())


@pytest.mark.parametrize(("of", "far"), [("DATE", 2_932_896), ("TIMESTAMP(6)", 253_402_214_400_000_000)])
def test_a_time_that_nanoseconds_cannot_hold_fails_with_a_remedy(of, far):
    with pytest.raises(Refused, match=r"outside the years 1678 to 2261.*TIMESTAMP\(6\)"):
        run(f"CREATE TABLE t (a {of}) {TEST}; SELECT CAST(a AS TIMESTAMP) FROM t", t=[(far,)])
