"""Takes apart what SHOW CREATE TABLE prints, which alone has every detail of a table."""

import re
from dataclasses import dataclass

_QUOTED = r"""`(?:[^`]|``)*`|'(?:[^'\\]|\\.|'')*'|/\*.*?\*/"""  # Or a comment.
_BRACKET_OR_COMMA, _BRACKET_OR_SPACE = (
    re.compile(f"{_QUOTED}|(?P<bracket>[()])|(?P<cut>{cut})", re.DOTALL) for cut in (",", r"\s+")
)
_NAME = re.compile(r"`((?:[^`]|``)*)`|'(?:[^'\\]|\\.|'')*'", re.DOTALL)
_ESCAPES = {"0": "\0", "n": "\n", "r": "\r", "Z": "\x1a", "t": "\t", "b": "\b"}


@dataclass(frozen=True)
class CreateTable:
    items: list[list[str]]  # The words of each column, key and constraint.
    options: list[str]
    partitioning: str


def split(text: str, *, at_commas: bool = False) -> list[str]:
    """Cut at spaces, or at commas, that are outside quotes, comments and brackets."""
    parts, start, depth = [], 0, 0
    for found in (_BRACKET_OR_COMMA if at_commas else _BRACKET_OR_SPACE).finditer(text):
        if found.lastgroup == "bracket":
            depth += 1 if found[0] == "(" else -1
        elif found.lastgroup and depth == 0:
            parts.append(text[start : found.start()])
            start = found.end()
    return list(filter(None, map(str.strip, [*parts, text[start:]])))


def _readable(token: re.Match[str]) -> str:
    """MariaDB prints binary strings as they are. Those that are no UTF-8 become hexadecimal."""
    if token[0].startswith("'") and re.search("[\udc80-\udcff]", token[0]):
        return f" x'{string(token[0]).encode(errors='surrogateescape').hex()}'"
    return token[0]


def parse(statement: bytes) -> CreateTable:
    text = statement.decode(errors="surrogateescape")
    words = split(text if statement.isascii() else re.sub(_QUOTED, _readable, text, flags=re.DOTALL))
    body = next(number for number, word in enumerate(words) if word.startswith("("))
    options = words[body + 1 :]
    # MySQL wraps the clause in a comment that only older servers skip.
    starts = [n for n, word in enumerate(options) if re.match(r"(/\*!\d+ )?PARTITION\b", word)]
    first = starts[0] if starts else len(options)
    partitioning = re.sub(r"/\*!\d+ (.*?)\*/", r"\1", " ".join(options[first:]), flags=re.DOTALL)
    return CreateTable([split(item) for item in inside(words[body])], options[:first], partitioning.strip())


def inside(brackets: str) -> list[str]:
    return split(brackets[brackets.index("(") + 1 : brackets.rindex(")")], at_commas=True)


def names(text: str) -> tuple[str, ...]:
    """Every quoted name, outside strings."""
    return tuple(match[1].replace("``", "`") for match in _NAME.finditer(text) if match[1] is not None)


def string(literal: str) -> str:
    return re.sub(r"\\(.)|'(')", lambda m: m[2] or _ESCAPES.get(m[1], m[1]), literal[1:-1], flags=re.DOTALL)


def take(words: list[str], *phrase: str, values: int = 0) -> list[str] | None:
    """Remove `phrase` and the `values` words after it, and return those. None if it is not there."""
    for at in range(len(words)) if phrase[0] in words else ():
        if tuple(words[at : at + len(phrase)]) == phrase:
            found = words[at + len(phrase) : at + len(phrase) + values]
            del words[at : at + len(phrase) + values]
            return found
    return None
