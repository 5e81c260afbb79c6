"""The words for a connection that fails, the same for every engine."""

from headrace.errors import ConnectionFailed, HeadraceError, Interrupted, LoginFailed, NoRoom, Retry
from headrace.messages.connections import Server


class Contended(HeadraceError):
    """A deadlock, a lock that did not come, or a lack of memory."""


class Crowded(ConnectionFailed):
    """The server takes no more connections. The next attempt has fewer lanes."""

    retry = Retry.COUNTED


def _named(engine: str, server: Server) -> str:
    return f"{engine} at {server.host}:{server.port}"


def _cause(cause: object) -> str:
    return (str(cause) or "it did not answer in time").rstrip(". ")


def unreachable(engine: str, server: Server, cause: object) -> HeadraceError:
    return ConnectionFailed(
        f"Cannot connect to {_named(engine, server)}: {_cause(cause)}.",
        remedy="Check the host and port, and that the server runs and can be reached from Headrace.",
    )


def crowded(engine: str, server: Server, cause: object) -> HeadraceError:
    return Crowded(
        f"{_named(engine, server)} takes no more connections: {_cause(cause)}.",
        remedy="Raise its limit, or that of the user. A load needs three connections at least.",
    )


def login_refused(engine: str, server: Server, cause: object) -> HeadraceError:
    return LoginFailed(
        f"{_named(engine, server)} refused the login of {server.username}: {_cause(cause)}.",
        remedy="Check the user name, the password, the user's grants, and whether the server wants TLS.",
    )


def no_database(engine: str, server: Server, database: str) -> HeadraceError:
    return LoginFailed(
        f"{_named(engine, server)} has no database {database}.",
        remedy="Check its name, or create it first.",
    )


def tls_failed(engine: str, server: Server, cause: object) -> HeadraceError:
    return LoginFailed(
        f"TLS with {_named(engine, server)} failed: {_cause(cause)}.",
        remedy="Check ssl.mode, and that the certificates belong to this server and host name.",
    )


def lost(engine: str, server: Server, cause: object) -> HeadraceError:
    return Interrupted(f"The connection to {_named(engine, server)} was lost: {_cause(cause)}.")


def full(engine: str, server: Server, cause: object) -> HeadraceError:
    return NoRoom(f"{_named(engine, server)} has no room: {_cause(cause)}.")


def contended(engine: str, server: Server, cause: object) -> HeadraceError:
    return Contended(
        f"{_named(engine, server)} gave up a statement: {_cause(cause)}.",
        remedy="See what else holds locks or uses up resources there.",
    )
