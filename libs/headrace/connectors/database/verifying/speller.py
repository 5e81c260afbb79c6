"""What an engine supplies to have its rows verified: SQL that spells values as every other engine does."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from headrace.connectors.contract import Snapshot
from headrace.connectors.database.session import Session
from headrace.tables import Column, Kind, Table

LONGEST = 255  # Of a longer value, that many characters are followed by the digest of the whole.

UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"

Joined = tuple[int, str | None]  # How many lines, and the digest of them all.


class Form(Enum):
    NUMBER = auto()  # Digits, with all the decimals of its type. A boolean is 0 or 1.
    TRIMMED = auto()  # The same without zeros at the end of the decimals.
    FLOAT = auto()  # The bytes of a double, in hex.
    DATE = auto()  # 2024-02-29
    MOMENT = auto()  # 2024-02-29 01:02:03.5, in UTC if it has a zone.
    CLOCK = auto()  # -838:02:03.5
    TEXT = auto()  # As its engine prints it.
    UNPADDED = auto()  # The same without spaces at the end.
    BYTES = auto()  # In hex, and cut as by `LONGEST`. A geometry is extended WKB.
    ARRAY = auto()  # As the JSON that stands for it in another engine.
    COMPACT_ARRAY = auto()  # The same without spaces.

    @property
    def is_free(self) -> bool:
        """Whether it may be empty, or hold any character."""
        return self in (Form.TEXT, Form.UNPADDED, Form.BYTES, Form.ARRAY, Form.COMPACT_ARRAY)


class Part(NamedTuple):
    """One value's share of a row's line."""

    value: str
    end: str  # Text that follows the value, also if that is NULL. May be empty.
    is_solid: bool = False  # A column as it stands, which is never NULL.


class Speller(ABC):
    """Its expressions are NULL for NULL."""

    def __init__(self, session: Session) -> None:
        self.session = session

    @property
    def deepest_json(self) -> int | None:
        """How many arrays and objects may lie inside one another."""
        return None

    @abstractmethod
    async def open(self, pads: tuple[bytes, bytes] | None) -> None:
        """Set the connection up. `pads` are for `hashed`, and stay out of SQL's text."""

    @abstractmethod
    def reader(self) -> Snapshot:
        """Reads on this connection, whatever it sees at the time."""

    @abstractmethod
    async def log_end(self) -> int:
        """An order that a stream reaches after all changes made until now."""

    @abstractmethod
    def spelt(self, value: str, column: Column, form: Form) -> str:
        """An expression that CONCAT_WS prints in that form."""

    @abstractmethod
    def text(self, spelt: str) -> str:
        """As text that compares by its bytes."""

    @abstractmethod
    def digest(self, text: str) -> str:
        """The SHA-256 of its UTF-8, in lower-case hex."""

    @abstractmethod
    def number(self, digest: str, digits: int) -> str:
        """What its first digits, 15 at most, stand for."""

    def line(self, parts: Sequence[Part]) -> str:
        """The values that are not NULL and the ends, with commas between."""
        literal = self.session.literal
        pieces = (each for value, end, _ in parts for each in (value, end and literal(end)) if each)
        return f"CONCAT_WS({self.text(literal(','))}, {', '.join(pieces)})"

    @abstractmethod
    async def joined(self, parts: Sequence[Part], rows: str, order: str, most: int) -> Joined | None:
        """The rows' lines, each with a comma after it, if it can in that order. None if too many or long."""

    @abstractmethod
    def hashed(self, value: str, column: Column) -> str:
        """What the mask `hash` makes of it."""

    @abstractmethod
    def matches(self, text: str, pattern: str) -> str: ...

    @abstractmethod
    def contains(self, text: str, part: str) -> str: ...

    @abstractmethod
    def bytes_literal(self, digits: str) -> str: ...

    @abstractmethod
    def delete(self, origin: str, where: str) -> str:
        """The table is called `t`."""

    def off_calendar(self, value: str) -> str:
        """For a column with `zero_dates`."""
        raise NotImplementedError

    def malformed(self, text: str) -> str | None:
        """Whether it is no Unicode. None if the server has no such text."""
        return None

    def lacks_letters(self, value: str) -> str:
        """Whether a code of its character set has no letter in Unicode."""
        return "FALSE"

    async def number_past(self, table: Table) -> None:
        """See that the table's new rows get numbers that no row has, unless the server does."""
        return

    def text_literal(self, column: Column, text: str) -> str | None:
        return self.session.literal(text)

    def sought(self, column: Column, form: Form, text: str) -> str | None:
        """A literal that equals the value which is spelt so. None unless the server is sure to take it."""
        of, literal = column.type, self.session.literal(text)
        match of.kind:
            case Kind.INTEGER | Kind.DECIMAL if form is not Form.FLOAT and column.base_type != "money":
                return text if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) else None
            case Kind.BINARY if re.fullmatch("([0-9a-f]{2})*", text):
                return self.bytes_literal(text)
            case Kind.DATE | Kind.TIMESTAMP | Kind.INSTANT if re.match("[0-9]{4}-", text):
                with suppress(ValueError):
                    datetime.fromisoformat(text)
                    return literal
            case Kind.UUID if re.fullmatch(UUID, text):
                return literal
            case Kind.ENUM if text in of.labels and not text.isdigit():
                return literal
            case Kind.TEXT:
                return self.text_literal(column, text)
        return None
