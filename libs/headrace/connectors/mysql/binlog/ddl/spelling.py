"""A column's type as the catalog spells it, from the many ways to write it."""

from collections.abc import Mapping
from typing import NamedTuple

from headrace.connectors.mysql.binlog.ddl.tokens import Mode, Tokens, Unclear

TEXTS = {"tinytext": 255, "text": 65_535, "mediumtext": 16_777_215, "longtext": 4_294_967_295}  # In bytes.
BLOBS = {name.replace("text", "blob"): size for name, size in TEXTS.items()}

_DISPLAY_WIDTHS = {
    "tinyint": (4, 3),
    "smallint": (6, 5),
    "mediumint": (9, 8),
    "int": (11, 10),
    "bigint": (20, 20),
}
_PHRASES = {
    "DOUBLE PRECISION": "double", "CHARACTER VARYING": "varchar", "CHAR VARYING": "varchar",
    "LONG VARBINARY": "mediumblob", "LONG VARCHAR": "mediumtext",
}  # fmt: skip
_SYNONYMS = {
    "integer": "int", "int1": "tinyint", "int2": "smallint", "int3": "mediumint", "int4": "int",
    "int8": "bigint", "middleint": "mediumint", "dec": "decimal", "numeric": "decimal", "fixed": "decimal",
    "float4": "float", "float8": "double", "character": "char", "long": "mediumtext",
}  # fmt: skip
_UNSIZED = (
    "date", "json", "uuid", "inet4", "inet6", "geometry", "point", "linestring", "polygon", "multipoint",
    "multilinestring", "multipolygon", *TEXTS, *BLOBS,
)  # fmt: skip


class Charset(NamedTuple):
    collation: str  # Its default.
    unit: int  # The most bytes of a letter.


class Server(NamedTuple):
    is_mariadb: bool
    charsets: Mapping[str, Charset]

    def collation(self, charset: str, collation: str, otherwise: str) -> tuple[str, str]:
        """The character set and collation, where a statement gives either, both or none."""
        if "utf8" not in self.charsets:
            charset = "utf8mb3" if charset == "utf8" else charset
            collation = collation.replace("utf8_", "utf8mb3_")
        if not collation:
            collation = self.charsets[charset].collation if charset in self.charsets else charset or otherwise
        charset = collation.partition("_")[0]
        if charset not in self.charsets or charset == "binary":
            raise Unclear(f"the collation {collation} may mean several things")
        return charset, collation


def native_type(tokens: Tokens, server: Server) -> str:
    name = _PHRASES.get(tokens.take(*_PHRASES)) or tokens.name().lower()
    name = _SYNONYMS.get(name, name)
    if name == "real":
        name = "float" if tokens.mode & Mode.REAL_AS_FLOAT else "double"
    arguments = tokens.brackets().listed() if tokens.has("(") else []
    if name in ("enum", "set"):
        return f"{name}({','.join(map(_label, arguments))})"
    if not all(len(each.rest) == 1 and each.peek().text.isdecimal() for each in arguments):
        raise Unclear(f"the size of a {name} is no whole number")
    sizes, signs = [int(each.next().text) for each in arguments], set()
    while sign := tokens.take("SIGNED", "UNSIGNED", "ZEROFILL"):
        signs.add(sign)
    suffix = " unsigned zerofill" if "ZEROFILL" in signs else " unsigned" * ("UNSIGNED" in signs)
    if name in ("bool", "boolean"):
        return "tinyint(1)"
    if name in _DISPLAY_WIDTHS:
        width = sizes[0] if sizes and sizes[0] else _DISPLAY_WIDTHS[name][bool(suffix)]
        shown = server.is_mariadb or "ZEROFILL" in signs or (name, width, suffix) == ("tinyint", 1, "")
        return name + f"({width})" * shown + suffix
    return _sized(name, sizes, server) + suffix


def _sized(name: str, sizes: list[int], server: Server) -> str:
    match name, sizes:
        case "decimal", _:
            precision, scale, *_ = *sizes, 0, 0
            return f"decimal({precision or 10},{scale})"
        case "float", [bits]:
            return "float" if bits <= 24 else "double"
        case "float" | "double", [precision, scale]:
            return f"{name}({precision},{scale})"
        case "float" | "double" | "time" | "datetime" | "timestamp", [] | [0]:
            return name
        case "bit" | "char" | "binary", []:
            return f"{name}(1)"
        case "bit" | "char" | "binary" | "varchar" | "varbinary" | "time" | "datetime" | "timestamp", [size]:
            return f"{name}({size})"
        case "year", [] | [4]:
            return "year(4)" if server.is_mariadb else "year"
        case _, [] if name in _UNSIZED:
            return name
    raise Unclear(f"the server chooses the form of the type {name}")


def _label(tokens: Tokens) -> str:
    if [token.kind for token in tokens.rest] != ["string"]:
        raise tokens.unclear()
    text = tokens.next().text.rstrip(" ")
    for letter, escaped in (("\\", "\\\\"), ("'", "''"), ("\n", "\\n"), ("\r", "\\r"), ("\0", "\\0")):
        text = text.replace(letter, escaped)
    return f"'{text}'"
