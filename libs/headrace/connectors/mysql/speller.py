"""MySQL's values in the forms in which a verification compares them."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from headrace.connectors.contract import Snapshot
from headrace.connectors.database.verifying.speller import LONGEST, Form, Joined, Part, Speller
from headrace.connectors.mysql import wire
from headrace.connectors.mysql.binlog.places import end_of_log
from headrace.connectors.mysql.letters import has_all_letters
from headrace.connectors.mysql.session import MySQLSession
from headrace.connectors.mysql.snapshot import MySQLSnapshot
from headrace.tables import Column, Kind

_SHOWN_BYTES = LONGEST // 2
_JOINED_BYTES = 16 << 20
_WITH_SURROGATES = ("ucs2", "utf32")
_ALL_UNICODE = ("", "utf8mb4", "utf8mb3", "utf8", "utf16", "utf16le", "latin1")
# These have two codes for some letters, so a letter does not lead back to its code.
_AMBIGUOUS = ("sjis", "cp932", "ujis", "eucjpms", "big5", "armscii8", "tis620")


class MySQLSpeller(Speller):
    session: MySQLSession

    @property
    def deepest_json(self) -> int:
        return 31 if self.session.is_mariadb else 100

    async def open(self, pads: tuple[bytes, bytes] | None) -> None:
        await self.session.execute(f"SET SESSION group_concat_max_len = {_JOINED_BYTES}")
        if pads:
            sql = "SET @headrace_inner = CAST(? AS BINARY), @headrace_outer = CAST(? AS BINARY)"
            await self.session.call(partial(wire.run_with, sql=sql, values=pads))

    def reader(self) -> Snapshot:
        return MySQLSnapshot([self.session], self.session, [], [], {})

    async def log_end(self) -> int:
        return (await end_of_log(self.session)).order

    def spelt(self, value: str, column: Column, form: Form) -> str:
        of = column.type
        match form:
            case Form.NUMBER | Form.TRIMMED:
                if of.kind is Kind.BITS or column.base_type == "year" or "zerofill" in column.native_type:
                    value = f"CAST({value} AS UNSIGNED)" if of.kind is Kind.BITS else f"({value} + 0)"
                return _trimmed(value) if form is Form.TRIMMED and of.scale else value
            case Form.FLOAT:  # A point is the one thing that shows the bytes of a double.
                return f"LOWER(HEX(REVERSE(SUBSTRING(ST_AsBinary(POINT({value}, 0)), 6, 8))))"
            case Form.MOMENT if of.kind is Kind.DATE:
                return f"CONCAT({value}, ' 00:00:00')"
            case Form.DATE | Form.MOMENT | Form.CLOCK:
                return _trimmed(value) if of.scale else value
            case Form.BYTES:
                value = _extended(value) if of.kind is Kind.GEOMETRY else value
                start = f"LOWER(HEX(LEFT({value}, {_SHOWN_BYTES})))"
                return f"CONCAT({start}, IF(LENGTH({value}) > {_SHOWN_BYTES}, SHA2({value}, 256), ''))"
        if of.kind is Kind.BITS:
            return f"LPAD(BIN(CAST({value} AS UNSIGNED)), {of.length}, '0')"
        as_it_is = of.kind is Kind.TEXT and column.charset == "utf8mb4"
        text = value if as_it_is else f"CONVERT({value} USING utf8mb4)"
        if whole := _converts_whole(value, text, column):
            text = f"IF({whole}, {text}, CONCAT(CHAR(0 USING utf8mb4), CONVERT(HEX({value}) USING utf8mb4)))"
        return f"RTRIM({text})" if form is Form.UNPADDED and column.base_type != "char" else text

    def text(self, spelt: str) -> str:
        exact = "utf8mb4_nopad_bin" if self.session.is_mariadb else "utf8mb4_0900_bin"
        return f"(CONVERT({spelt} USING utf8mb4) COLLATE {exact})"

    def digest(self, text: str) -> str:
        return f"SHA2({text}, 256)"

    def number(self, digest: str, digits: int) -> str:
        return f"CAST(CONV(LEFT({digest}, {digits}), 16, 10) AS SIGNED)"

    async def joined(self, parts: Sequence[Part], rows: str, order: str, most: int) -> Joined | None:
        # Columns cost a quarter less as GROUP_CONCAT's own arguments, where a NULL would drop the row.
        arguments = [self.text("''")]
        for is_solid, run in groupby(parts, lambda part: part.is_solid):
            for value, end, _ in run if is_solid else [self._uncut(list(run))]:
                arguments += [value, self.session.literal(f",{end}," if end else ",")]
        # InnoDB reads a range of keys in their order anyway, and sorting would cost all that this saves.
        whole = f"GROUP_CONCAT({', '.join(arguments)} SEPARATOR '')"
        [(count, digest)] = await self.session.fetch(f"SELECT COUNT(*), {self.digest(whole)} {rows}")
        was_cut = await self.session.scalar("SELECT @@warning_count")
        return None if was_cut else (count, digest)

    def _uncut(self, parts: list[Part]) -> Part:
        """GROUP_CONCAT cuts an expression, with no warning, to the length that the server expects of it.

        That may be too little, as for -0.25 in a decimal(2, 2). A wide NULL raises it, and adds no text.
        """
        room = Part(f"CAST(NULL AS CHAR({2 * LONGEST * len(parts)}))", "")
        return Part(self.line([*parts, room]), "")

    def hashed(self, value: str, column: Column) -> str:
        if column.type.kind is not Kind.BINARY:
            form = Form.NUMBER if column.type.kind is Kind.INTEGER else Form.TEXT
            value = f"CAST({self.text(self.spelt(value, column, form))} AS BINARY)"
        return f"SHA2(CONCAT(@headrace_outer, UNHEX(SHA2(CONCAT(@headrace_inner, {value}), 256))), 256)"

    def matches(self, text: str, pattern: str) -> str:
        return f"({text} REGEXP {self.session.literal(pattern)})"

    def contains(self, text: str, part: str) -> str:
        return f"(LOCATE({self.bytes_literal(part.encode().hex())}, CAST({text} AS BINARY)) > 0)"

    def malformed(self, text: str) -> str | None:
        """MariaDB lets half of a surrogate pair into UTF-8, but not into UTF-16."""
        return f"{self.text(f'CONVERT({text} USING utf16)')} <> {text}" if self.session.is_mariadb else None

    def lacks_letters(self, value: str) -> str:
        return f"NOT ({has_all_letters(value)})"

    def bytes_literal(self, digits: str) -> str:
        return f"X'{digits}'"

    def delete(self, origin: str, where: str) -> str:
        return f"DELETE t FROM {origin} t WHERE {where}"

    def text_literal(self, column: Column, text: str) -> str | None:
        if column.charset in _AMBIGUOUS and not re.fullmatch(r"[\w @]*", text, re.ASCII):
            return None
        literal = self.session.literal(text)
        if column.charset in ("", "utf8mb4") or text.isascii():
            return literal
        # A letter that the column's character set lacks would be an error.
        return f"CONVERT({literal} USING {column.charset}) COLLATE {self.session.quote(column.collation)}"

    def off_calendar(self, value: str) -> str:
        return (
            f"(YEAR({value}) = 0 OR MONTH({value}) = 0 OR DAY({value}) NOT BETWEEN 1 AND {_last_day(value)})"
        )


def _converts_whole(value: str, text: str, column: Column) -> str | None:
    """Whether `text` has all of `value`. None where it always does."""
    if column.charset in _WITH_SURROGATES:  # MySQL converts a text that has one to NULL, or to less.
        return f"CAST(CONVERT({text} USING {column.charset}) AS BINARY) <=> CAST({value} AS BINARY)"
    if column.charset in _ALL_UNICODE or column.type.kind is not Kind.TEXT:
        return None
    return has_all_letters(value)


def _last_day(value: str) -> str:
    return f"DAY(LAST_DAY(CONCAT(LEFT({value}, 8), '01')))"


def _trimmed(value: str) -> str:
    return f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {value}))"


def _extended(geometry: str) -> str:
    """MySQL keeps the SRID before the WKB. Extended WKB has it after the type, whose last byte says so."""
    stored = f"CAST({geometry} AS BINARY)"
    moved = f"CONCAT(SUBSTRING({stored}, 5, 4), X'20', LEFT({stored}, 4), SUBSTRING({stored}, 10))"
    return f"IF(LEFT({stored}, 4) = X'00000000', SUBSTRING({stored}, 5), {moved})"
