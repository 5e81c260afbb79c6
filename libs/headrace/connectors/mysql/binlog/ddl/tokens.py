"""A statement as words, names and literals."""

import re
from collections.abc import Sequence
from enum import IntFlag
from typing import Literal, NamedTuple

from pymysql.converters import escape_string

from headrace.connectors.database.catalog import Path

_ESCAPES = {"0": "\0", "n": "\n", "r": "\r", "Z": "\x1a", "t": "\t", "b": "\b", "%": "\\%", "_": "\\_"}
_LETTER = r"[\w$\x80-\uffff]"


class Unclear(Exception):
    """To tell what the statement did would take a guess. The text completes "… is copied anew, as"."""


class Mode(IntFlag):
    """The parts of sql_mode that change what a statement means."""

    REAL_AS_FLOAT = 1
    ANSI_QUOTES = 4
    OTHER_GRAMMAR = 1 << 9 | 1 << 12  # ORACLE and MAXDB.
    NO_BACKSLASH_ESCAPES = 1 << 20
    STRICT = 3 << 21
    EMPTY_STRING_IS_NULL = 1 << 32  # Only in MariaDB.


class Token(NamedTuple):
    kind: Literal["word", "name", "string", "number", "hex", "bits", "sign", "end"]
    text: str

    def __str__(self) -> str:
        if self.kind == "name":
            return quoted(self.text)
        if self.kind in ("hex", "bits"):
            return f"{'x' if self.kind == 'hex' else 'b'}'{self.text}'"
        return literal(self.text) if self.kind == "string" else self.text


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def literal(text: str) -> str:
    return f"'{escape_string(text)}'"


def _pattern(mode: int, is_mariadb: bool) -> re.Pattern[str]:
    def between(quote: str, *, escapes: bool) -> str:
        inside = rf"[^{quote}\\]++|\\." if escapes else f"[^{quote}]++"
        return f"{quote}(?:{inside}|{quote}{quote})*+{quote}"

    escapes, ansi = not mode & Mode.NO_BACKSLASH_ESCAPES, bool(mode & Mode.ANSI_QUOTES)
    double = between('"', escapes=escapes and not ansi)
    # A server that passes over a versioned comment logs it as a plain one.
    parts = (
        rf"\s+|/\*{'M?' * is_mariadb}!(?:\d{{5,6}})?|\*/(?!\*)|/\*.*?\*/|(?:#|--\s)[^\n]*",
        f"(?P<name>{between('`', escapes=False)}{f'|{double}' * ansi})",
        rf"(?P<string>{between(chr(39), escapes=escapes)}|{double})",
        rf"(?P<hex>[xX]'[0-9a-fA-F]*'|0x[0-9a-fA-F]+(?!{_LETTER}))",
        rf"(?P<bits>[bB]'[01]*'|0b[01]+(?!{_LETTER}))",
        rf"(?P<number>(?<![\w$`\"]\.)(?<![\w$`\"])(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!{_LETTER}))",
        f"(?P<word>{_LETTER}+)",
        r"(?P<sign><=>|->>|[<>!]=|<>|<<|>>|->|&&|\|\||.)",
    )
    return re.compile("|".join(parts), re.DOTALL)


def _token(found: re.Match[str], mode: int) -> Token:
    text, quote = found[0], found[0][0]
    match found.lastgroup:
        case "string" if not mode & Mode.NO_BACKSLASH_ESCAPES:
            escaped = re.compile(rf"\\(.)|{quote}({quote})", re.DOTALL)
            return Token("string", escaped.sub(lambda m: m[2] or _ESCAPES.get(m[1], m[1]), text[1:-1]))
        case "string" | "name" as kind:
            return Token(kind, text[1:-1].replace(quote * 2, quote))
        case "hex" | "bits" as kind:
            return Token(kind, text[2:].rstrip("'"))
        case "number" | "word" as kind:
            return Token(kind, text)
    return Token("sign", text)


class Tokens:
    """Read from the front. `database` is that of names without one."""

    def __init__(self, tokens: Sequence[Token], database: str, mode: int) -> None:
        self._tokens, self._at, self.database, self.mode = tokens, 0, database, mode

    @classmethod
    def of(cls, text: str, database: str, mode: int, *, is_mariadb: bool) -> "Tokens":
        mode &= ~0 if is_mariadb else ~int(Mode.EMPTY_STRING_IS_NULL)
        found = _pattern(mode, is_mariadb).finditer(text)
        tokens = (_token(each, mode) for each in found if each.lastgroup)
        return cls([token for token in tokens if token != ("sign", ";")], database, mode)

    def __bool__(self) -> bool:
        return self._at < len(self._tokens)

    @property
    def rest(self) -> Sequence[Token]:
        return self._tokens[self._at :]

    def like(self, tokens: Sequence[Token]) -> "Tokens":
        return Tokens(tokens, self.database, self.mode)

    def peek(self, ahead: int = 0) -> Token:
        at = self._at + ahead
        return self._tokens[at] if at < len(self._tokens) else Token("end", "")

    def next(self) -> Token:
        if not self:
            raise self.unclear()
        self._at += 1
        return self._tokens[self._at - 1]

    def unclear(self) -> Unclear:
        return Unclear(
            f"its statement has {f'the unexpected {self.peek()}' if self else 'an unexpected end'}"
        )

    def has(self, *phrases: str) -> str:
        """The first of the phrases that comes next, or nothing."""
        for phrase in phrases:
            words = enumerate(phrase.split())
            if all((t := self.peek(n)).kind in ("word", "sign") and t.text.upper() == w for n, w in words):
                return phrase
        return ""

    def take(self, *phrases: str) -> str:
        phrase = self.has(*phrases)
        self._at += len(phrase.split())
        return phrase

    def need(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise self.unclear()

    def until(self, *phrases: str) -> "Tokens":
        """All before the first of the phrases that stands outside brackets."""
        start, depth = self._at, 0
        while self and (depth or not self.has(*phrases)):
            token = self.next()
            depth += (token == ("sign", "(")) - (token == ("sign", ")"))
        return self.like(self._tokens[start : self._at])

    def brackets(self) -> "Tokens":
        self.need("(")
        inside = self.until(")")
        self.need(")")
        return inside

    def listed(self) -> list["Tokens"]:
        items = []
        while self:
            items.append(self.until(","))
            self.take(",")
        return items

    def name(self) -> str:
        if self.peek().kind not in ("word", "name"):
            raise self.unclear()
        return self.next().text

    def value(self) -> str:
        """Of an option."""
        self.take("=")
        return self.next().text

    def path(self) -> Path:
        self.take(".")
        first = self.name()
        return Path(first, self.name()) if self.take(".") else Path(self.database, first)

    def end(self) -> None:
        if self:
            raise self.unclear()
