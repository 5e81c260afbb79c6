"""The definition of a column in ADD, MODIFY and CHANGE."""

from dataclasses import dataclass, field

from headrace.connectors.mysql import structure
from headrace.connectors.mysql.binlog.ddl import defaults
from headrace.connectors.mysql.binlog.ddl.spelling import BLOBS, TEXTS, Server, native_type
from headrace.connectors.mysql.binlog.ddl.tokens import Tokens, Unclear, quoted
from headrace.connectors.mysql.show_create import CreateTable
from headrace.tables import Column, Expression, Kind, Table

_TEXTUAL = ("char", "varchar", "enum", "set", *TEXTS)
_MOST_VARCHAR_BYTES = 65_532


@dataclass
class Definition:
    name: str
    native: str
    nullable: bool | None = None
    default: defaults.Given | None = None
    on_update: str = ""
    formula: Tokens | None = None
    charset: str = ""
    collation: str = ""
    binary: bool = False  # Whether it asks for its character set's binary collation.
    comment: str = ""
    words: list[str] = field(default_factory=list)  # Those that SHOW CREATE TABLE would print too.
    unique: bool = False
    checks: list[tuple[str, Tokens]] = field(default_factory=list)
    first: bool = False
    after: str = ""


def definition(tokens: Tokens, server: Server) -> Definition:
    found = Definition(tokens.name(), native_type(tokens, server))
    while tokens:
        if not (_take_value_rule(tokens, found) or _take_option(tokens, found, server)):
            raise tokens.unclear()
    if found.native.startswith("timestamp") and not (
        found.nullable or (found.nullable is False and found.default)
    ):
        raise Unclear(f"a setting decides on the default of {found.name}")
    return found


def _take_value_rule(tokens: Tokens, found: Definition) -> bool:
    if word := tokens.take("NULL", "NOT NULL"):
        found.nullable = word == "NULL"
    elif tokens.take("DEFAULT"):
        found.default = defaults.given(tokens)
    elif tokens.take("ON UPDATE"):
        found.on_update = defaults.now(tokens)
    elif tokens.take("GENERATED ALWAYS AS", "AS"):
        found.formula = tokens.brackets()
    elif word := tokens.take("VIRTUAL", "STORED", "PERSISTENT", "AUTO_INCREMENT"):
        found.words.append(word.replace("PERSISTENT", "STORED"))
    elif tokens.take("UNIQUE KEY", "UNIQUE"):
        found.unique = True
    elif tokens.has("CONSTRAINT", "CHECK"):
        name = tokens.name() if tokens.take("CONSTRAINT") and not tokens.has("CHECK") else ""
        tokens.need("CHECK")
        found.checks.append((name, tokens.brackets()))
    else:
        return False
    return True


def _take_option(tokens: Tokens, found: Definition, server: Server) -> bool:
    if tokens.take("CHARACTER SET", "CHAR SET", "CHARSET"):
        found.charset = tokens.value().lower()
    elif tokens.take("COLLATE"):
        found.collation = tokens.value().lower()
    elif tokens.take("BINARY"):
        found.binary = True
    elif tokens.take("COMMENT"):
        found.comment = tokens.value()
    elif tokens.take("INVISIBLE"):
        found.words.append("INVISIBLE" if server.is_mariadb else "/*!80023 INVISIBLE */")
    elif tokens.take("SRID"):
        found.words.append(f"/*!80003 SRID {tokens.value()} */")
    elif tokens.take("FIRST"):
        found.first = True
    elif tokens.take("AFTER"):
        found.after = tokens.name()
    else:
        return bool(tokens.take("VISIBLE"))
    return True


def bare(found: Definition, table: Table, server: Server) -> Column:
    """Without what may name other columns."""
    is_text = found.native == "json" and server.is_mariadb
    column = structure.plain_column(found.name, "longtext" if is_text else found.native, table.name)
    nullable = found.nullable is not False and "AUTO_INCREMENT" not in found.words
    column = column.but(nullable=nullable, comment=found.comment)
    if is_text:
        return column.but(type=column.type.but(kind=Kind.JSON, verbatim=True), native_type="json")
    if column.base_type in _TEXTUAL:
        charset, collation = server.collation(found.charset, found.collation, table.collation)
        column = column.but(charset=charset, collation=f"{charset}_bin" if found.binary else collation)
    if (column.type.length or 0) * _unit(column, server) > _MOST_VARCHAR_BYTES:
        raise Unclear(f"the server chooses the type of {column.name}")
    return column


def completed(found: Definition, column: Column, table: Table, mode: int) -> Column:
    words = [quoted(column.name), column.native_type, *found.words]
    if found.formula is not None:
        words += ["GENERATED", "ALWAYS", "AS", defaults.expression(found.formula, table)]
    if found.default:
        words += ["DEFAULT", defaults.spelt(found.default, column, table, mode)]
    if found.on_update:
        words += ["ON", "UPDATE", found.on_update]
    return described(table, words).columns[0]


def described(table: Table, words: list[str]) -> Table:
    """With only the one column, key or constraint that SHOW CREATE TABLE would print so."""
    return structure.completed(table, CreateTable([words], [], ""))


def default_of(column: Column, text: str, table: Table) -> Expression | None:
    return described(table, [quoted(column.name), column.native_type, "DEFAULT", text]).columns[0].default


def fill(found: Definition, column: Column, table: Table) -> Expression | None:
    """The constant that the old rows get in a new column, unless NULL."""
    if not (column.generated or column.sequence or found.default) and column.nullable:
        return None
    if found.default:
        text = found.default.constant and defaults.stored(found.default.constant, column)
    else:
        text = None if column.generated or column.sequence else defaults.implicit(column)
    constant = default_of(column, text, table) if text else None
    if not constant or not constant.portable:
        raise Unclear(f"the log does not tell what its rows hold in the new column {column.name}")
    return constant


def _unit(column: Column, server: Server) -> int:
    return server.charsets[column.charset].unit if column.charset else 1


def converted(column: Column, charset: str, collation: str, server: Server) -> Column:
    """As CONVERT TO CHARACTER SET leaves it: with room for as many letters."""
    if column.type.verbatim and (column.charset or charset != "utf8mb4"):
        raise Unclear(f"the JSON column {column.name} has another character set")
    if not column.charset:
        return column
    new = column.but(charset=charset, collation=collation)
    if column.base_type in TEXTS:
        size = TEXTS[column.base_type] // _unit(column, server) * _unit(new, server)
        name = next((name for name, most in TEXTS.items() if most >= size), "longtext")
        return new.but(native_type=name, base_type=name)
    if (column.type.length or 0) * _unit(new, server) > _MOST_VARCHAR_BYTES:
        raise Unclear(f"the server chooses the type of {column.name}")
    return new


def keeps_values(old: Column, new: Column, server: Server, *, strict: bool) -> bool:
    """Whether every row surely holds the same afterwards. A strict session fails on a misfit."""
    was, now = old.type, new.type
    if old.generated or new.generated or (new.sequence and not old.sequence) or was.kind != now.kind:
        return False
    if old.nullable and not new.nullable and (not strict or now.kind is Kind.INSTANT):
        return False
    if old.charset != new.charset and new.charset != "utf8mb4":
        return False
    match now.kind:
        case Kind.INTEGER if "year" not in (old.base_type, new.base_type):
            return was == now or (now.bits > was.bits and was.unsigned >= now.unsigned)
        case Kind.DECIMAL if ("unsigned" in old.native_type) >= ("unsigned" in new.native_type):
            more = (now.scale or 0) - (was.scale or 0)
            return 0 <= more <= (now.precision or 0) - (was.precision or 0)
        case Kind.TEXT | Kind.BINARY if not (was.fixed or now.fixed):
            trims = new.base_type == "char" != old.base_type
            return not trims and _holds(old, new, server, strict=strict)
        case Kind.DURATION | Kind.TIMESTAMP | Kind.INSTANT:
            return (now.scale or 0) >= (was.scale or 0)
        case Kind.ENUM:
            return set(was.labels) <= set(now.labels)
        case Kind.SET:
            return now.labels[: len(was.labels)] == was.labels
    return old.native_type == new.native_type


def _holds(old: Column, new: Column, server: Server, *, strict: bool) -> bool:
    sizes = TEXTS | BLOBS
    if new.base_type not in sizes:
        return old.type.length is not None and old.type.length <= (new.type.length or 0)
    if old.base_type not in sizes:
        return (old.type.length or 0) * _unit(new, server) <= sizes[new.base_type]
    room = sizes[new.base_type] - sizes[old.base_type]
    return room > 0 or (room == 0 and (strict or old.charset in (new.charset, "utf8mb3")))
