"""Every built-in type of PostgreSQL that a table can hold, with its extreme and random values."""

import ipaddress
import uuid

from tests.end_to_end.values import random_values as draw
from tests.end_to_end.values.random_values import Values

_OWN_TYPES = r"""
    CREATE TYPE mood AS ENUM ('2', '1', 'a,b', 'it''s', 'back\slash', 'é中', 'A', 'a', 'NULL');
    CREATE TYPE pair AS (n int, label text, at timestamptz, mood mood);
    CREATE TYPE span AS RANGE (subtype = float8);
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE DOMAIN small AS positive CHECK (VALUE < 1000);
    CREATE DOMAIN price AS numeric(7, 2);
    CREATE DOMAIN tags AS text[];
"""
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_MOODS = ("2", "1", "a,b", "it's", "back\\slash", "é中", "A", "a", "NULL")
_FIXED = {
    "timetz": ("00:00+15:59", "24:00-15:59", "12:34:56.789012+05:30:15"),
    "interval year to month": ("1-2", "-178000000 years"),
    "cidr": ("0.0.0.0/0", "192.0.2.0/24", "2001:db8::/32"),
    "macaddr": ("00:00:00:00:00:00", "08:00:2b:01:02:ff"),
    "macaddr8": ("08:00:2b:01:02:03:04:ff",),
    "line": ("{1,-1,0.1}",),
    "lseg": ("[(0.1,0),(1e300,-1)]",),
    "box": ("(1,1),(0.1,-0.30000000000000004)",),
    "path": ("[(0,0),(1,1.5)]", "((0,0),(1,1),(2,0))"),
    "polygon": ("((0,0),(1,1),(2,0.1))",),
    "circle": ("<(0.1,2),3>",),
    "tsvector": ("", "a:1A fat:2B,4C 'it''s' 'é 中'"),
    "tsquery": ("fat & (rat | !cat:*AB)", "a <2> b"),
    "xml": ("", "<a b='1'>é &amp; <c/></a>", "text <b/> only", '<?xml version="1.1"?><a/>'),
    "jsonpath": ("$.a[*] ? (@ > 1.50)", 'strict $."é"'),
    "int4range": ("empty", "(,)", "[-2147483648,2147483647)"),
    "int8range": ("empty", "(1,9223372036854775806]"),
    "numrange": ("(1.10,2.200]", "[0,Infinity]"),
    "daterange": ("[0300-06-01 BC,infinity]", "[2024-01-01,)"),
    "tsrange": ("[2024-01-01 01:02:03.5,2025-01-01)",),
    "tstzrange": ("[2024-01-01 00:00+05:30,)", "empty"),
    "int4multirange": ("{}", "{[1,3),[5,)}"),
    "int8multirange": ("{[1,3)}",),
    "nummultirange": ("{[1.0,3.50]}",),
    "datemultirange": ("{[2024-01-01,2024-02-01)}",),
    "tsmultirange": ("{[2024-01-01,2024-02-01)}",),
    "tstzmultirange": ("{[2024-01-01,2024-02-01),[2025-01-01,)}",),
    "span": ("[0.1,1e300)", "empty"),
    "pair": ("(,,,)", '(1,"a,""b"" \\\\",2024-01-01 00:00+02,it\'s)', '(2,"",infinity,)'),
    "pg_lsn": ("0/0", "FFFFFFFF/FFFFFFFF"),
    "pg_snapshot": ("10:20:10,14,15",),
    "txid_snapshot": ("10:20:",),
    "oid": ("0", "4294967295"),
    "xid": ("3", "4294967295"),
    "xid8": ("18446744073709551615",),
    "cid": ("7",),
    "tid": ("(4294967295,65535)",),
    "name": ("", "é" * 31),
    '"char"': ("a", "", "\\"),
    "int2vector": ("1 2 3",),
    "oidvector": ("1 2",),
    "refcursor": ("a cursor",),
    "regclass": ("pg_class",),
    # Objects of the user's own have other numbers in another database.
    "regtype": ("integer", "mood"),
    "regconfig": ("english",),
    "regproc": ("now",),
    "aclitem": ("=r/pg_monitor",),
}
_FIXED_ARRAYS = {
    "int[]": ("{}", "{{1,NULL},{3,4}}", "[0:1]={5,6}", "{{{1}},{{2}}}", "[1:1][-2:-1]={{1,2}}", "{NULL}"),
    "numeric[]": ("{1.10,NaN,1e40,NULL}",),
    "box[]": ("{(1,1),(0,0);(2,2),(1,1)}",),
    "char(3)[]": ('{a,""}',),
    "pair[]": ('{"(1,a,,A)",NULL,"(,,,)"}',),
    "positive[]": ("{1,NULL}",),
    "tags": ("{}", '{a,"b c"}'),
    "int4range[]": ('{empty,"[1,2)"}',),
}


def _literal(value):
    return "'" + str(value).replace("'", "''") + "'"


def _values(name, extremes, one=None, native=()):
    return Values(
        name,
        [_literal(value) for value in extremes],
        one and (lambda rng: _literal(one(rng))),
        [_literal(value) for value in native],
    )


def _integer(name, bits):
    low, high = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    return _values(name, [low, high, 0, -1], lambda rng: draw.integer(rng, low, high))


def _numeric(precision, scale):
    return _values(
        f"numeric({precision},{scale})",
        draw.decimal_extremes(precision, scale),
        lambda rng: draw.decimal(rng, precision, scale),
        ["NaN"],
    )


def _text(name, longest):
    extremes = [value for value in draw.AWKWARD_TEXTS if len(value) <= longest] + ["😀" * longest]
    return _values(name, extremes, lambda rng: draw.text(rng, min(longest, 300)))


def _bits(name, width, varying=False):
    def one(rng):
        return "".join(rng.choices("01", k=rng.randint(0, width) if varying else width))

    return _values(name, ["0" * width, "1" * width, "1".ljust(width, "0"), "1".zfill(width)], one)


def _times(digits):
    nines = f".{'9' * digits}" if digits else ""
    moments = ["0001-01-01", f"9999-12-31 23:59:59{nines}", f"1999-12-31 23:59:59{nines}", "1582-10-10"]
    beyond = ["infinity", "-infinity", "4713-01-01 BC", "0001-12-31 BC", "10000-01-01", "294276-12-31"]
    return [
        _values(f"timestamp({digits})", moments, lambda rng: draw.moment(rng, digits), beyond),
        _values(f"timestamptz({digits})", moments, lambda rng: draw.moment(rng, digits), beyond),
        _values(
            f"time({digits})",
            ["00:00", "24:00", f"23:59:59{nines}"],
            lambda rng: draw.moment(rng, digits)[11:],
        ),
    ]


def _array(element):
    def one(rng):
        cells = [*element.extremes, *element.native, "NULL"]
        width = rng.randint(1, 4)

        def row():
            items = (
                element.draw(rng) if element.draw and rng.random() < 0.5 else rng.choice(cells)
                for _ in range(width)
            )
            return f"[{', '.join(f'{item}::{element.type}' for item in items)}]"

        return f"ARRAY{row()}" if rng.random() < 0.7 else f"ARRAY[{row()}, {row()}]"

    return Values(f"{element.type}[]", ["'{}'"], one)


def _interval(rng):
    months, days, micros = (draw.integer(rng, -(2**bits), 2**bits) for bits in (30, 30, 50))
    # PostgreSQL 14 takes no more than 32 bits in one field.
    seconds, micros = divmod(micros, 1_000_000)
    return f"{months} months {days} days {seconds} seconds {micros} microseconds"


def tables(database):
    """Create the user-defined types, and return the columns by table."""
    database.execute(_OWN_TYPES)
    arrayed = [
        _values("boolean", ["t", "f"]),
        _integer("smallint", 16),
        _integer("bigint", 64),
        _values("real", draw.FLOAT_EXTREMES, lambda rng: draw.floating(rng, "f"), [*_NOT_FINITE, "-0"]),
        _values("float8", draw.DOUBLE_EXTREMES, lambda rng: draw.floating(rng, "d"), [*_NOT_FINITE, "-0"]),
        _text("varchar(20)", 20),
        _values(
            "bytea",
            ["", "\\x00", "\\x5c4e", f"\\x{bytes(range(256)).hex()}"],
            lambda rng: f"\\x{rng.randbytes(rng.randrange(300)).hex()}",
        ),
        _values(
            "date",
            ["0001-01-01", "0099-12-31", "9999-12-31", "1582-10-10", "2000-02-29", "1969-12-31"],
            lambda rng: draw.moment(rng)[:10],
            ["infinity", "-infinity", "4713-01-01 BC", "5874897-12-31"],
        ),
        *_times(6),
        _values("interval", ["0", "1 month -1 day", "-0.000001 s", "24:00:00", "1 day"], _interval),
        _values(
            "uuid",
            [uuid.UUID(int=0), uuid.UUID(int=2**128 - 1)],
            lambda rng: uuid.UUID(int=rng.getrandbits(128)),
        ),
        _values("mood", _MOODS),
        _values("json", draw.DOCUMENTS, draw.document),
        _values("jsonb", draw.DOCUMENTS, draw.document, ["1e1000", "0.12345678901234567890123"]),
        _values(
            "inet",
            ["192.0.2.1", "192.0.2.1/24", "::", "::ffff:192.0.2.1/100"],
            lambda rng: ipaddress.IPv6Address(rng.getrandbits(128)),
        ),
    ]
    return {
        "common": arrayed,
        "numbers": [
            _integer("integer", 32),
            *(_numeric(*size) for size in ((1, 0), (5, 5), (10, 2), (18, 9), (19, 0), (38, 10), (39, 1))),
            *(_numeric(*size) for size in ((65, 30), (66, 0), (40, 35), (77, 3), (1000, 500))),
            _values(
                "numeric",
                [*draw.decimal_extremes(65, 30), "1.500", "10000", "0.0001"],
                lambda rng: draw.decimal(rng, 35, rng.randint(0, 30)),
                [*_NOT_FINITE, "1e1000", "1e-1000"],
            ),
            _values(
                "money",
                ["92233720368547758.07", "-92233720368547758.08", "0", "-0.01"],
                lambda rng: draw.decimal(rng, 18, 2),
            ),
            _values("small", [1, 999]),
            _values("price", draw.decimal_extremes(7, 2)),
            *(_bits(f"bit({width})", width) for width in (1, 7, 8, 9, 63, 64, 65)),
            _bits("varbit(12)", 12, varying=True),
            _bits("varbit", 200, varying=True),
        ],
        "texts": [
            *(_text(f"{name}({n})", n) for name in ("char", "varchar") for n in (1, 255, 300)),
            _text("varchar(20000)", 20_000),
            _text("varchar", 100),
            _text("bpchar", 100),
            _text("text", 70_000),
            _text('text COLLATE "C"', 100),
        ],
        "times": [column for digits in (0, 1, 3) for column in _times(digits)],
        "others": [
            *(_values(name, values) for name, values in _FIXED.items()),
            _values("point", ["(NaN,-0)"], lambda rng: f"({draw.floating(rng, 'd')},{rng.random()})"),
        ],
        "arrays": [*map(_array, arrayed), *(_values(name, values) for name, values in _FIXED_ARRAYS.items())],
    }
