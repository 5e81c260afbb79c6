"""One connection to a database, and how its SQL is spelt."""

import ssl
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from enum import Enum, auto
from typing import Any, Literal, Self

from headrace.connectors.contract import Tag
from headrace.errors import HeadraceError, LoginFailed, Refused
from headrace.messages.connections import Server
from headrace.tables import Column, Table

Purpose = Literal["browse", "source", "target"]


class Fault(Enum):
    DENIED = auto()
    EXISTS = auto()
    VALUE = auto()  # One row is at fault by itself.
    CONFLICT = auto()  # A row is at odds with others: a repeated key, a missing parent.
    OTHER = auto()


class ServerRefused(Refused):
    """The server's own no. `detail` may name a column."""

    def __init__(self, message: str, fault: Fault, detail: str = "", code: int = 0) -> None:
        self.code = code
        self.message, self.fault, self.detail = message.rstrip(". "), fault, detail
        remedy = "Grant that to the connection's user." if fault is Fault.DENIED else ""
        super().__init__(f"The server answered: {self.message}.", remedy=remedy)


@contextmanager
def explained(problem: str, *, remedy: str, if_denied: str = "") -> Iterator[None]:
    """Say what we were doing when the server refused."""
    try:
        yield
    except ServerRefused as refusal:
        fix = (if_denied or refusal.remedy) if refusal.fault is Fault.DENIED else remedy
        raise Refused(f"{problem}: {refusal.message}.", remedy=fix) from refusal


class Session(ABC):
    """Never reconnects: a lost connection ends the attempt."""

    dialect: str
    has_namespaces: bool
    default_namespace: str
    identity: str  # Equal for the same database of the same server, however it was reached.
    user: str  # As a GRANT names it.
    may_truncate: str  # The privilege.
    long_text: str  # The type.
    share_lock: str  # Ends a SELECT that keeps its rows from changing.

    @abstractmethod
    async def fetch(self, sql: str) -> list[Any]:
        """The rows of a query, as sequences."""

    @abstractmethod
    async def execute(self, sql: str) -> None: ...

    @abstractmethod
    async def change(self, sql: str) -> int:
        """Run a statement, and tell how many rows it inserted, matched or deleted."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def fence(self, tag: Tag, *, own: bool) -> None:
        """End the other connections of this purpose and lineage, of earlier attempts or `own` too."""

    @abstractmethod
    async def require_writable(self, table: Table, *, update: bool, empty: bool) -> None:
        """Raise `ServerRefused` unless we may insert, and update or truncate as asked. Changes nothing."""

    @abstractmethod
    async def require_creatable(self, namespace: str, name: str) -> None:
        """Raise `ServerRefused` unless we may create that table. Changes nothing."""

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def literal(self, text: str) -> str: ...

    @abstractmethod
    def value(self, column: Column, text: str) -> str:
        """A literal to compare with `column`, from a value as a user types it."""

    @abstractmethod
    def like(self, column: Column, pattern: str) -> str:
        """A match that ignores letter case. A backslash escapes."""

    @abstractmethod
    def key_text(self, column: Column) -> str:
        """An expression for the column's value as text, which `key_value` reads back."""

    @abstractmethod
    def key_value(self, column: Column, text: str) -> str: ...

    @abstractmethod
    def compare_keys(self, columns: list[str], operator: Literal["<", ">", ">="], values: list[str]) -> str:
        """Compare two lists in dictionary order, in a way that uses the index."""

    @abstractmethod
    def name_fits(self, name: str) -> bool:
        """Whether the name is within the engine's limit of length."""

    def require_fitting_name(self, name: str) -> None:
        if not self.name_fits(name):
            raise Refused(f"The name {name} is too long for {self.dialect}.", remedy="Choose a shorter one.")

    def fold(self, table_name: str) -> str:
        """A table's name as the server stores it."""
        return table_name

    def rows_of(self, table: Table) -> str:
        """What follows FROM."""
        return self.path(table.namespace, table.name)

    def path(self, namespace: str, name: str) -> str:
        return f"{self.quote(namespace)}.{self.quote(name)}"

    def names(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.quote, names))

    async def savepoint(self, *, again: bool) -> None:
        """Set the savepoint `batch`. With `again`, it replaces one that the transaction has."""
        await self.execute("SAVEPOINT batch")

    async def try_together(self, statements: Iterable[str]) -> bool:
        """Outside a transaction, run all in one round trip and one commit, or none. Tell which.

        An engine may always choose none. The caller then runs each by itself, and learns of any refusal.
        """
        return False

    async def scalar(self, sql: str) -> Any:
        """The first value of a query, or None if it has no rows."""
        rows = await self.fetch(sql)
        return rows[0][0] if rows else None

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        await self.execute("BEGIN")
        try:
            yield
        except Exception:
            with suppress(HeadraceError):
                await self.execute("ROLLBACK")
            raise
        await self.execute("COMMIT")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def tls_context(server: Server) -> ssl.SSLContext | None:
    tls = server.tls
    if tls.mode == "disabled":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls.mode == "verify-full"
    try:
        if tls.mode == "require":
            context.verify_mode = ssl.CERT_NONE
        elif tls.ca:
            context.load_verify_locations(cadata=tls.ca)
        else:
            context.load_default_certs()
        if tls.client_cert:
            # The ssl module takes a key only from a file; this one is private and gone at once.
            with tempfile.NamedTemporaryFile("w") as pem:
                pem.write(f"{tls.client_cert}\n{tls.client_key.get_secret_value()}")
                pem.flush()
                context.load_cert_chain(pem.name, password="")
    except (ssl.SSLError, ValueError, TypeError) as error:
        raise LoginFailed(
            f"The TLS certificates for {server.host} cannot be used: {error}.",
            remedy="Give ssl.ca, ssl.client_cert and an unencrypted ssl.client_key as PEM.",
        ) from None
    return context
