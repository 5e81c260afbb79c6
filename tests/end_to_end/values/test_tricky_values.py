"""Values that other tools have garbled. Results are spelled out, in case the comparison is at fault too."""

import json
import struct
from datetime import UTC, date, datetime, timedelta

import psutil
import pytest

from tests.end_to_end.values.routes import MYSQLS, POSTGRES, routes, server_setting
from tests.support.catalogs import column_types, foreign_keys
from tests.support.oracle import assert_same_values
from tests.support.stacks import FAR_ZONE


@routes(MYSQLS)
@pytest.mark.routine("mariadb-postgres")
def test_the_largest_unsigned_key_stays_exact_and_keeps_its_foreign_key(loads, source, target):
    source.execute("""
        CREATE TABLE p (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY);
        CREATE TABLE c (pid BIGINT UNSIGNED, FOREIGN KEY (pid) REFERENCES p (id));
        INSERT INTO p VALUES (1), (18446744073709551615); INSERT INTO c VALUES (18446744073709551615)
    """)

    loads.run(source, target).finished()

    assert target.rows("SELECT id, pid FROM p JOIN c ON id = pid") == [(2**64 - 1, 2**64 - 1)]
    assert foreign_keys(target) == {("c", ("pid",), "p", ("id",), "RESTRICT", "RESTRICT")}


@routes(MYSQLS)
@pytest.mark.routine("mysql-postgres")
def test_bits_labels_durations_and_padding_mean_what_they_meant(loads, source, target):
    source.execute(r"""
        SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
        CREATE TABLE bits (id INT PRIMARY KEY, a BIT(64), b BIT(1) DEFAULT b'1', c TINYINT(1));
        INSERT INTO bits (id, a, c) VALUES (1, x'8000000000000001', 0), (2, 2, 1), (3, 0, 7), (4, NULL, NULL);
        CREATE TABLE labels (
            id INT PRIMARY KEY, e ENUM('2', '1', 'a,b', 'it''s', '(x)'), s SET('r', 'w', 'x')
        );
        INSERT INTO labels VALUES
            (1, '2', 'r,x'), (2, '1', ''), (3, 'a,b', 'w'),
            (4, 'it''s', NULL), (5, '(x)', 'r'), (6, 'nope', 'x');
        CREATE TABLE durations (id INT PRIMARY KEY, v TIME(2));
        INSERT INTO durations VALUES (1, '-00:00:00.25'), (2, '-838:59:59'), (3, '100:15:00.50');
        CREATE TABLE western (id INT PRIMARY KEY, v VARCHAR(9), w TEXT) CHARACTER SET latin1;
        INSERT INTO western VALUES (1, x'80E981', x'80E981');
        CREATE TABLE padded (k BINARY(4) PRIMARY KEY);
        INSERT INTO padded VALUES (x'AB000000'), (x'00000000');
        CREATE TABLE counted (id INT AUTO_INCREMENT PRIMARY KEY);
        INSERT INTO counted VALUES (-1), (0), (1)
    """)

    loads.run(source, target).finished()

    assert_same_values(source, target)
    in_postgres = target.engine == "postgres"
    target.execute("INSERT INTO bits (id) VALUES (5)")
    assert target.column("SELECT c FROM bits ORDER BY id") == [0, 1, 7, None, None]
    assert target.value("SELECT b FROM bits WHERE id = 5") == ("1" if in_postgres else b"\1")
    assert target.value("SELECT a FROM bits WHERE id = 1") == (
        f"1{'0' * 62}1" if in_postgres else b"\x80\0\0\0\0\0\0\1"
    )
    assert target.rows("SELECT e, s FROM labels ORDER BY id") == [
        ("2", "r,x"), ("1", ""), ("a,b", "w"), ("it's", None), ("(x)", "r"), ("", "x")
    ]  # fmt: skip
    assert target.column("SELECT v FROM durations ORDER BY id") == [
        -timedelta(seconds=0.25),
        -timedelta(hours=838, minutes=59, seconds=59),
        timedelta(hours=100, minutes=15, seconds=0.5),
    ]
    assert target.rows("SELECT v, w FROM western") == [("€é\x81", "€é\x81")]
    assert target.column("SELECT k FROM padded ORDER BY k") == [b"\0\0\0\0", b"\xab\0\0\0"]
    assert target.column("SELECT id FROM counted ORDER BY id") == [-1, 0, 1]


@routes()
@pytest.mark.routine("mysql-mariadb")
def test_empty_text_a_space_and_null_stay_three_values(loads, source, target):
    source.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v varchar(5)); INSERT INTO t VALUES (1, ''), (2, NULL), (3, ' ');
        CREATE TABLE keyless (v text); INSERT INTO keyless VALUES (''), (''), (NULL), (NULL), (' ');
        CREATE TABLE no_rows (id int PRIMARY KEY)
    """)

    loads.run(source, target).finished()

    assert target.column("SELECT v FROM t ORDER BY id") == ["", None, " "]
    assert_same_values(source, target)


def test_instants_and_wall_clocks_ignore_the_zones_of_the_servers_and_of_headrace(loads, new_database):
    assert psutil.Process(loads.stack.pids["writer"]).environ()["TZ"] == FAR_ZONE
    mysql, postgres, back = new_database("mysql"), new_database("postgres"), new_database("mariadb")
    postgres.execute(f"ALTER DATABASE {postgres.name} SET TimeZone = 'America/New_York'")
    # In New York both instants read 01:30, and the clock skipped 02:30.
    mysql.execute("""
        CREATE TABLE t (id INT PRIMARY KEY, instant TIMESTAMP NULL, clock DATETIME);
        INSERT INTO t VALUES
            (1, '2025-11-02 05:30:00', '2025-03-09 02:30:00'), (2, '2025-11-02 06:30:00', NULL)
    """)

    with server_setting(mysql, "time_zone", "-04:00"):
        loads.run(mysql, postgres).finished()
    loads.run(postgres, back).finished()

    first, second, clock = (
        datetime(2025, 11, 2, 5, 30),
        datetime(2025, 11, 2, 6, 30),
        datetime(2025, 3, 9, 2, 30),
    )
    query = "SELECT instant, clock FROM t ORDER BY id"
    assert postgres.rows(query) == [(first.replace(tzinfo=UTC), clock), (second.replace(tzinfo=UTC), None)]
    assert back.rows(query) == [(first, clock), (second, None)]


@routes(POSTGRES, ("postgres", "mysql"))
@pytest.mark.routine("postgres-mysql")
def test_the_styles_of_a_postgres_database_do_not_change_its_values(loads, source, target):
    source.execute(r"""
        CREATE TABLE t (
            id int PRIMARY KEY, r tstzrange, i interval DEFAULT '-1 day +2 hours', p point, b bytea[],
            d date DEFAULT '2024-02-01', s text DEFAULT 'a\b'
        );
        INSERT INTO t (id, r, p, b)
        VALUES (1, '[2024-02-01,)', '(0.30000000000000004,1)', ARRAY['\x00ff'::bytea])
    """)
    for setting in (
        "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "TimeZone = 'Asia/Kolkata'",
        "extra_float_digits = -3", "bytea_output = escape", "standard_conforming_strings = off",
        "client_encoding = LATIN1", "search_path = nowhere",
    ):  # fmt: skip
        source.execute(f"ALTER DATABASE {source.name} SET {setting}")

    loads.run(source, target).finished()

    source.execute(f"ALTER DATABASE {source.name} RESET ALL")
    assert_same_values(source, target)
    target.execute("INSERT INTO t (id) VALUES (2)")
    assert target.rows("SELECT d, s FROM t WHERE id = 2") == [(date(2024, 2, 1), "a\\b")]


@routes(MYSQLS, ("mysql",))
@pytest.mark.routine("mysql-mysql")
def test_the_modes_of_a_mysql_server_do_not_change_values(loads, source, target):
    source.execute(r"""
        CREATE TABLE t (id INT PRIMARY KEY, c CHAR(5), v VARCHAR(9) DEFAULT 'a\\b', e ENUM('a\\b', 'c'));
        INSERT INTO t VALUES (1, 'a', '\\n', 'a\\b'), (2, '', '', 'c')
    """)
    modes = "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH"

    with (
        server_setting(source, "sql_mode", modes),
        server_setting(target, "sql_mode", modes),
        server_setting(source, "sql_select_limit", 1),
    ):
        loads.run(source, target).finished()

    assert_same_values(source, target)


@routes(POSTGRES, MYSQLS)
@pytest.mark.routine("postgres-mariadb")
def test_arrays_and_ranges_keep_their_nesting_bounds_and_emptiness(loads, source, target):
    source.execute("""
        CREATE TABLE t (id int PRIMARY KEY, nested int[], shifted int[], nothing int4range, open tstzrange);
        INSERT INTO t VALUES (1, '{{1,NULL},{3,4}}', '[0:1]={5,6}', 'empty', '[2024-01-01,)')
    """)

    loads.run(source, target).finished()

    [(nested, shifted, *ranges)] = target.rows("SELECT nested, shifted, nothing, open FROM t")
    assert json.loads(nested) == [[1, None], [3, 4]]
    assert json.loads(shifted) == "[0:1]={5,6}"
    assert ranges == ["empty", '["2024-01-01 00:00:00+00",)']


@routes(("mysql",))
@pytest.mark.routine("mysql-mysql")
def test_a_point_on_earth_keeps_its_srid_latitude_and_longitude(loads, source, target):
    source.execute("""
        CREATE TABLE t (id INT PRIMARY KEY, g POINT SRID 4326);
        INSERT INTO t VALUES (1, ST_GeomFromText('POINT(10 70)', 4326))
    """)

    loads.run(source, target).finished()

    if target.engine == "postgres":
        assert target.value("SELECT g FROM t") == struct.pack("<BIIdd", 1, 0x20000001, 4326, 70, 10)
    else:
        axes = "ST_Longitude(g), ST_Latitude(g)" if target.engine == "mysql" else "ST_X(g), ST_Y(g)"
        assert target.rows(f"SELECT ST_SRID(g), {axes} FROM t") == [(4326, 70, 10)]


@routes(POSTGRES, MYSQLS)
@pytest.mark.routine("postgres-mysql")
def test_text_keys_that_differ_only_in_case_accents_or_spaces_stay_apart(loads, source, target):
    source.execute("""
        CREATE TABLE t (k text PRIMARY KEY, u varchar(5) UNIQUE);
        INSERT INTO t SELECT v, v FROM unnest(ARRAY['a', 'A', 'á', 'a ', '', ' ', '😀', '😁', 'ss', 'ß']) v
    """)

    run = loads.run(source, target).finished()

    assert_same_values(source, target)
    assert run.notes("left_out") == []


@routes(("mysql",))
@pytest.mark.routine("mysql-mysql")
def test_doubles_inside_json_keep_their_last_digit(loads, source, target):
    # Built from doubles, as parsing text is where digits get lost.
    source.execute("CREATE TABLE t (id INT PRIMARY KEY, j JSON)")
    numbers = [n / 7 * 10.0 ** (n % 40 - 20) for n in range(1, 200)]
    rows = ", ".join(f"({n}, JSON_ARRAY({number:.17e}))" for n, number in enumerate(numbers))
    source.execute(f"INSERT INTO t VALUES {rows}")

    run = loads.run(source, target, onBadValue="skip").finished()

    arrived = {n: float(json.loads(j)[0]) for n, j in target.rows("SELECT id, CONCAT(j, '') FROM t")}
    assert arrived == {n: numbers[n] for n in arrived}
    assert len(arrived) + run.table("t")["skippedRows"] == len(numbers)


@pytest.mark.parametrize(
    ("source", "target", "types"),
    [
        (
            "mysql",
            "postgres",
            {
                "TINYINT(1)": "smallint", "SMALLINT UNSIGNED": "integer", "INT UNSIGNED": "bigint",
                "BIGINT UNSIGNED": "numeric(20,0)", "YEAR": "smallint", "BIT(9)": "bit(9)",
                "DECIMAL(9,2)": "numeric(9,2)", "FLOAT": "real", "CHAR(3)": "character varying(3)",
                "MEDIUMTEXT": "text", "BINARY(2)": "bytea", "DATETIME(3)": "timestamp(3) without time zone",
                "TIMESTAMP(6)": "timestamp(6) with time zone", "SET('a')": "text", "JSON": "jsonb",
                "POINT": "bytea",
            },
        ),
        ("mariadb", "postgres", {"JSON": "json", "UUID": "uuid", "INET6": "text"}),
        (
            "postgres",
            "mysql",
            {
                "boolean": "tinyint(1)", "char(3)": "varchar(3)", "text": "longtext", "bytea": "longblob",
                "numeric": "decimal(65,30)", "numeric(9,2)": "decimal(9,2)", "timestamptz": "datetime(6)",
                "time": "time(6)", "uuid": "char(36)", "bit(9)": "bit(9)", "jsonb": "json",
                "json": "longtext", "int[]": "json",
            },
        ),
    ],
    indirect=["source", "target"],
)  # fmt: skip
def test_columns_get_the_documented_types(loads, source, target, types):
    source.execute(f"CREATE TABLE t ({', '.join(f'c{n} {name}' for n, name in enumerate(types))})")

    loads.run(source, target).finished()

    made = column_types(target, "t")
    assert {name: made[f"c{n}"] for n, name in enumerate(types)} == types
