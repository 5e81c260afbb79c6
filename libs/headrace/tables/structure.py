"""Tables and their parts. Fields named `native` hold SQL of the table's own dialect."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    WrapSerializer,
)

from headrace.tables.expressions import Expression
from headrace.tables.model import Model
from headrace.tables.notes import Note
from headrace.tables.types import Kind, Type

FILES = "files"  # The dialect of tables that are read from files.
NO_LETTER = "\ufffd"  # Stands for a code of a character set that has no letter in Unicode.
_WITHOUT_SUCH_CODES = ("", "binary", "latin1", "ucs2", "gb18030")  # The last has that mark as a letter.

Event = Literal["delete", "update"]


class Sequence(Model):
    """What numbers a column's new rows."""

    next_value: int | None = None  # None if we may not read it.
    increment: int = 1
    # `serial` belongs to its column; `shared` stands alone, and has a Definition.
    style: Literal["identity", "identity_always", "serial", "shared"] = "identity"
    namespace: str = ""
    name: str = ""
    native_options: str = ""


class Doubt(Model):
    problem: str
    remedy: str


class Spelling(Model):
    """How a file writes a column whose type is inferred. A doubt counts only where that reading is needed."""

    date_order: Literal["dmy", "mdy"] = "dmy"
    decimal_separator: Literal[".", ","] = "."
    as_dates: Doubt | None = None
    as_numbers: Doubt | None = None
    as_inferred: Doubt | None = None


class Column(Model):
    name: str
    type: Type
    native_type: str
    nullable: bool = True
    default: Expression | None = None
    on_update: Expression | None = None
    generated: Expression | None = None
    stored: bool = True
    sequence: Sequence | None = None
    comment: str = ""
    charset: str = ""
    collation: str = ""
    native_options: str = ""
    zero_dates: bool = False  # May hold dates that are not on the calendar, such as 2019-07-00.
    base_type: str = ""  # The engine's name for the type, without namespace, beneath any domain.
    verbatim: bool = False  # Its wire format means the same on every server of the engine.
    spelling: Spelling | None = None

    @property
    def may_lack_letters(self) -> bool:
        unicode = self.charset in _WITHOUT_SUCH_CODES or self.charset.startswith("utf")
        return self.type.kind is Kind.TEXT and not unicode


class Pool(dict[int, tuple[int, Column]]):
    """Columns and their numbers, by identity: the catalogs share equal ones, and comparing is slow."""


def _numbered(
    columns: tuple[Column, ...], dump: SerializerFunctionWrapHandler, info: SerializationInfo
) -> Any:
    if not isinstance(pool := info.context, Pool):
        return dump(columns)
    return [pool.setdefault(id(column), (len(pool), column))[0] for column in columns]


def _looked_up(stored: Any, info: ValidationInfo) -> Any:
    return tuple(map(info.context.__getitem__, stored)) if info.context else stored


# In a `Pooled` document they are stored as numbers.
Columns = Annotated[tuple[Column, ...], BeforeValidator(_looked_up), WrapSerializer(_numbered)]


class IndexPart(Model):
    column: str | None  # None for an expression.
    descending: bool = False
    prefix: int | None = None


class Index(Model):
    name: str
    parts: tuple[IndexPart, ...]
    unique: bool = False
    method: str = "btree"
    partial: bool = False
    constraint: bool = False
    uses: tuple[str, ...] = ()  # Every column that it names, in expressions and conditions too.
    native: str = ""
    comment: str = ""
    constraint_comment: str = ""
    replica_identity: bool = False  # Its columns name a row in the change log.

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(part.column for part in self.parts if part.column is not None)


class ForeignKey(Model):
    name: str
    columns: tuple[str, ...]
    parent_namespace: str
    parent: str
    parent_columns: tuple[str, ...]
    on_update: str = "NO ACTION"
    on_delete: str = "NO ACTION"
    native_options: str = ""
    validated: bool = True
    comment: str = ""
    left_out: str = ""  # Why no target is to have it. Its cascades in the source still count.

    def acts_on(self, event: Event) -> bool:
        """Whether that happening to a parent row changes its children."""
        return (self.on_delete if event == "delete" else self.on_update) not in ("NO ACTION", "RESTRICT")


class Check(Model):
    name: str
    condition: Expression
    comment: str = ""
    validated: bool = True


class Alteration(Model):
    """A setting that only the table's own engine has, and that is made once the table is there."""

    subject: str
    native: str  # What follows the name in ALTER TABLE.
    column: str | None = None


class Table(Model):
    dialect: str
    origin: str = ""  # Of a table in files: the dialect that it was exported from.
    namespace: str  # PostgreSQL's schema, MySQL's database.
    name: str
    identity: str = ""  # Equal for the same table of the same server, however it was reached.
    columns: Columns = ()
    primary_key: Index | None = None
    indexes: tuple[Index, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    checks: tuple[Check, ...] = ()
    comment: str = ""
    collation: str = ""  # For columns that are added later.
    partitioned: bool = False
    partition_by: Expression | None = None  # None too where a column that it needs is not selected.
    partitions: tuple["Table", ...] = ()  # Their rows belong to this table.
    native_bound: str = ""  # Of a partition.
    native_options: str = ""
    alterations: tuple[Alteration, ...] = ()
    is_view: bool = False
    transactional: bool = True
    triggers: tuple[str, ...] = ()
    estimated_rows: int = 0
    estimated_bytes: int = 0
    notes: tuple[Note, ...] = ()  # What the table has and this model cannot hold.

    @property
    def key(self) -> tuple[str, ...]:
        return self.primary_key.columns if self.primary_key else ()

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def find_column(self, name: str) -> Column | None:
        """The column of that name, else the only one that differs from it in letter case."""
        alike = [column for column in self.columns if column.name.lower() == name.lower()]
        return alike[0] if len(alike) == 1 else next((c for c in alike if c.name == name), None)

    def family(self) -> Iterator["Table"]:
        """The table and its partitions, parents first."""
        yield self
        for partition in self.partitions:
            yield from partition.family()


class View(Model):
    namespace: str
    name: str
    columns: tuple[Column, ...]
    definition: str
    materialized: bool = False


class Definition(Model):
    """A named thing that is no table, and that tables may need."""

    kind: Literal["extension", "type", "domain", "sequence"]
    namespace: str
    name: str
    native: str = ""  # What follows the name in its CREATE statement.
    next_value: int | None = None
    used: bool = True  # By a selected table.
    owner: tuple[str, str] | None = None  # The table and column of its namespace that it is dropped with.
    comment: str = ""
    notes: tuple[Note, ...] = ()  # What it has and `native` lacks.
