"""Makes names, values and numbers fit to print."""

import re

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# Up to the last @, because a password that should have been percent-encoded may hold anything.
_URL_PASSWORD = re.compile(r"(://[^:/\s]*:).*(?=@)|(password=)[^&\s]*", re.IGNORECASE)


def printable(text: str) -> str:
    """Spell out the control characters that would drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def without_passwords(text: str) -> str:
    """Hide the passwords of any URLs in a message."""
    return _URL_PASSWORD.sub(r"\1\2***", text)


def count(number: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
