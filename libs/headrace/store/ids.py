"""Identifiers."""

import secrets
import string

_BASE62 = string.digits + string.ascii_letters


def new_id(prefix: str) -> str:
    return f"{prefix}_{''.join(secrets.choice(_BASE62) for _ in range(27))}"
