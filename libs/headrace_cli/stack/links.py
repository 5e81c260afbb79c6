"""The link that opens a stack's console and signs in."""

import os
import stat
from typing import IO
from urllib.parse import quote, urljoin

from headrace_cli.stack.folder import Address


def console_url(address: Address) -> str:
    return urljoin(address.api_url, "/")


def sign_in_link(address: Address) -> str:
    """A browser sends no fragment, so the key stays out of every log of requests."""
    return f"{console_url(address)}#key={quote(address.api_key, safe='')}"


def may_show_key(output: IO[str], *, users_own: bool) -> bool:
    """On a terminal, yes. In a pipe, only a key that we made. Never in a file or a journal, which last."""
    return output.isatty() or (not users_own and stat.S_ISFIFO(os.fstat(output.fileno()).st_mode))
