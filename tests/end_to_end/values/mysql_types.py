"""Every built-in type of MySQL and MariaDB, with its extreme and random values."""

import ipaddress
import uuid
from datetime import datetime

from tests.end_to_end.values import random_values as draw
from tests.end_to_end.values.random_values import Values

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_LABELS = ("2", "1", "a,b", "it's", "(x)", "back\\slash", "é中", " lead", "NULL", 'q"', "line\nfeed")
_MEMBERS = ("r", "w", "it's", "é中", "3")
_ALPHABETS = {
    "ascii": "abc \\'\t",
    "latin1": "aé€ÿŒ\x81\x9d \\",
    "cp1251": "aЖя№ \\",
    "utf8mb3": "aé中\uffff \\",
    "ucs2": "aé中\u0a5c\u5c0a\u0909 \\",
    "utf16": "aé中😀\u5c09 \\",
    "utf32": "aé中😀 \\",
    # The second byte of some of these is a backslash.
    "sjis": "a表ソ能あ ",
    "gbk": "a中乗俓 \\",
    "big5": "a功許蓋 ",
}
_SHAPES = {
    "point": "POINT({0} {1})",
    "linestring": "LINESTRING({0} {1}, {1} {0}, 0 0)",
    "polygon": "POLYGON((0 0, {0} 0, {0} {1}, 0 0))",
    "multipoint": "MULTIPOINT({0} {1}, 1 2)",
    "multilinestring": "MULTILINESTRING(({0} {1}, 0 0), (1 1, 2 2))",
    "multipolygon": "MULTIPOLYGON(((0 0, {0} 0, {0} {1}, 0 0)))",
    "geometrycollection": "GEOMETRYCOLLECTION(POINT({0} {1}), LINESTRING(0 0, {1} {0}))",
}


def _string(value):
    return f"_utf8mb4 x'{value.encode().hex()}'"


def _label(value):
    return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


def _quoted(*values):
    return [f"'{value}'" for value in values]


def _integer(name, low, high):
    return Values(name, [str(low), str(high), "0", "1"], lambda rng: str(draw.integer(rng, low, high)))


def _decimal(precision, scale):
    extremes = draw.decimal_extremes(precision, scale)
    return Values(f"decimal({precision},{scale})", extremes, lambda rng: draw.decimal(rng, precision, scale))


def _bits(width):
    extremes = ["0", "1", str(2**width - 1), str(2 ** (width - 1))]
    return Values(f"bit({width})", extremes, lambda rng: str(rng.getrandbits(width)))


def _text(name, longest):
    extremes = [value for value in draw.AWKWARD_TEXTS if len(value) <= longest] + ["😀" * longest]
    return Values(
        name,
        [_string(value) for value in extremes],
        lambda rng: _string(draw.text(rng, min(longest, 300))),
        native=[_string("\0")],
    )


def _encoded(name, charset):
    return Values(
        f"{name} CHARACTER SET {charset}",
        [_string(""), _string(_ALPHABETS[charset])],
        lambda rng: _string(draw.text(rng, 20, [_ALPHABETS[charset]])),
    )


def _binary(name, longest):
    extremes = [b"", b"\0", b" ", b"\\N", b"NULL", b"\xff" * longest, b"\xe4\\", bytes(range(256))]
    return Values(
        name,
        [f"x'{value[:longest].hex()}'" for value in extremes],
        lambda rng: f"x'{rng.randbytes(rng.randint(0, min(longest, 300))).hex()}'",
    )


def _times(digits):
    nines = f".{'9' * digits}" if digits else ""
    tick = f"00:00:00.{'1'.zfill(digits)}" if digits else "00:00:01"
    epoch, end = datetime(1970, 1, 1, 0, 0, 1), datetime(2038, 1, 19, 3, 14, 7)
    return [
        Values(
            f"datetime({digits})",
            _quoted("0001-01-01", f"9999-12-31 23:59:59{nines}", f"1969-12-31 23:59:59{nines}", "1582-10-10"),
            lambda rng: f"'{draw.moment(rng, digits)}'",
            native=_quoted("0000-00-00", "2019-07-00 01:02:03", "2019-02-31", "0000-01-01"),
        ),
        Values(
            f"timestamp({digits}) NULL",
            _quoted(epoch, f"{end}{nines}"),
            lambda rng: f"'{draw.moment(rng, digits, epoch, end)}'",
            native=_quoted("0000-00-00"),
        ),
        Values(
            f"time({digits})",
            _quoted("838:59:59", "-838:59:59", "00:00:00", "24:00:00", tick, f"-{tick}"),
            lambda rng: f"'{rng.choice(('', '-'))}{rng.randrange(838)}{draw.moment(rng, digits)[13:]}'",
        ),
    ]


def _shape(name, forms, srid=0):
    def one(rng):
        wkt = rng.choice(forms).format(rng.uniform(1, 80), rng.uniform(-80, -1))
        return f"ST_GeomFromText('{wkt}', {srid})"

    return Values(name, draw=one)


def _mariadb_types():
    return [
        Values(
            "uuid",
            _quoted(uuid.UUID(int=0), uuid.UUID(int=2**128 - 1)),
            lambda rng: f"'{uuid.UUID(int=rng.getrandbits(128), version=rng.choice((1, 4)))}'",
        ),
        Values(
            "inet4",
            _quoted("0.0.0.0", "255.255.255.255"),
            lambda rng: f"'{ipaddress.IPv4Address(rng.getrandbits(32))}'",
        ),
        Values(
            "inet6",
            _quoted("::", "::ffff:192.0.2.1", "2001:db8::"),
            lambda rng: f"'{ipaddress.IPv6Address(rng.getrandbits(128))}'",
        ),
        _text("text COMPRESSED", 1000),
    ]


def _vector():
    return Values(
        "vector(3)",
        draw=lambda rng: f"STRING_TO_VECTOR('[{', '.join(str(rng.uniform(-9, 9)) for _ in range(3))}]')",
    )


def tables(database):
    """Prepare the connection for odd values, and return the columns by table."""
    database.execute("SET sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'")
    has_vectors = database.engine == "mysql" and not database.value("SELECT version()").startswith("8.")
    return {
        "numbers": [
            *(_integer(name, -(2 ** (n - 1)), 2 ** (n - 1) - 1) for name, n in _INTEGER_BITS.items()),
            *(_integer(f"{name} unsigned", 0, 2**n - 1) for name, n in _INTEGER_BITS.items()),
            _integer("tinyint(1)", -128, 127),
            _integer("int(6) zerofill", 0, 2**32 - 1),
            *(_decimal(*size) for size in ((1, 0), (5, 5), (10, 2), (18, 9), (19, 0), (38, 10), (39, 1))),
            *(_decimal(*size) for size in ((65, 0), (65, 30), (30, 30))),
            Values("decimal(8,2) zerofill", ["0", "1.5", "999999.99"]),
            Values("float", draw.FLOAT_EXTREMES, lambda rng: draw.floating(rng, "f")),
            Values("double", draw.DOUBLE_EXTREMES, lambda rng: draw.floating(rng, "d")),
            Values("float(7,3)", ["9999.999"], lambda rng: draw.decimal(rng, 7, 3)),
            Values("double(16,4)", ["0"], lambda rng: draw.decimal(rng, 15, 4)),
            *map(_bits, (1, 7, 8, 9, 33, 63, 64)),
        ],
        "texts": [
            *(_text(f"{name}({n})", n) for name in ("char", "varchar") for n in (1, 20, 255)),
            _text("varchar(3000)", 3000),
            _text("tinytext", 63),
            _text("text", 16_383),
            _text("mediumtext", 20_000),
            _text("longtext", 70_000),
            Values(f"enum({', '.join(map(_label, _LABELS))})", [str(n + 1) for n in range(len(_LABELS))]),
            Values("enum('', 'a')", ["''", "'a'"]),
            Values(
                f"set({', '.join(map(_label, _MEMBERS))})", ["0", "31"], lambda rng: str(rng.randrange(32))
            ),
            Values(
                f"set({', '.join(_quoted(*(f'm{n}' for n in range(64))))})",
                [str(2**64 - 1)],
                lambda rng: str(rng.getrandbits(63)),
            ),
            Values(
                "json",
                [_string(value) for value in draw.DOCUMENTS],
                lambda rng: _string(draw.document(rng)),
                native=[_string('"a\\u0000b"')],
            ),
        ],
        "charsets": [_encoded(name, charset) for charset in _ALPHABETS for name in ("varchar(20)", "text")],
        "binaries": [
            *(_binary(f"{name}({n})", n) for name in ("binary", "varbinary") for n in (1, 16, 255)),
            _binary("tinyblob", 255),
            _binary("blob", 65_535),
            _binary("mediumblob", 70_000),
            _binary("longblob", 300_000),
        ],
        "times": [
            Values(
                "date",
                _quoted("0001-01-01", "0099-12-31", "9999-12-31", "1582-10-10", "2000-02-29", "1969-12-31"),
                lambda rng: f"'{draw.moment(rng)[:10]}'",
                native=_quoted("0000-00-00", "2019-00-00", "2019-02-31", "0000-01-01"),
            ),
            Values("year", ["0", "1901", "2000", "2155"], lambda rng: str(rng.randint(1901, 2155))),
            *(column for digits in (0, 1, 3, 6) for column in _times(digits)),
        ],
        "others": [
            *(_shape(name, [form]) for name, form in _SHAPES.items()),
            _shape("geometry", list(_SHAPES.values()), 4326),
            *(_mariadb_types() if database.engine == "mariadb" else ()),
            *([_vector()] if has_vectors else ()),
        ],
    }
