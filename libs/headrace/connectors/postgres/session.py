"""A connection to PostgreSQL, through asyncpg."""

import asyncio
import ssl
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, Literal

import asyncpg

from headrace.connectors.contract import Tag
from headrace.connectors.database import failures
from headrace.connectors.database.session import Fault, Purpose, ServerRefused, Session, tls_context
from headrace.errors import HeadraceError, Refused
from headrace.messages.connections import Server
from headrace.tables import Column, Kind, Table
from headrace.vigil import POSTGRES_AT_WORK, Vigil

ENGINE = "PostgreSQL"
DIALECT = "postgresql"
MESSAGE_HEAD = struct.Struct(">cI")  # A message's letter, and the length of all that follows that.

# Whatever the server, the database or the role has set, values are printed and read in one way.
_SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "xmloption": "content",
    "array_nulls": "on",
    "standard_conforming_strings": "on",
    "quote_all_identifiers": "off",
    "row_security": "off",  # An error, where a policy would hide rows.
    "jit": "off",
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "default_transaction_isolation": "read committed",
    # While we wait for a lock, the application queues behind us.
    "lock_timeout": "10s",
    # The server too gives up on a peer that has vanished, and frees what it held.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
}

_EXISTS = ("42P06", "42P07", "42710", "42P04", "42P16")  # The last: a second primary key.
_CONFLICTS = ("23505", "23503", "23P01", "21000")


class PostgresSession(Session):
    dialect = DIALECT
    has_namespaces = True
    default_namespace = "public"
    may_truncate = "TRUNCATE"
    long_text = "text"
    share_lock = "FOR SHARE"

    def __init__(
        self, driver: "asyncpg.Connection[Any]", server: Server, database: str, purpose: Purpose
    ) -> None:
        self.driver, self._server, self._database, self.purpose = driver, server, database, purpose
        self.transport: asyncio.Transport = driver._transport  # type: ignore[attr-defined]
        # Or asyncpg would wait for ever for room in a connection that is lost.
        resume_writing = self.transport.get_protocol().resume_writing
        driver.add_termination_listener(lambda _: resume_writing())
        self.version = driver.get_server_version().major
        self.user, self.identity = self.quote(server.username), ""
        self._pid = driver.get_server_pid()
        self.vigil = Vigil(self.transport.get_extra_info("socket"), self._is_at_work, self.transport.abort)

    async def _is_at_work(self) -> bool:
        async with await connect(self._server, self._database, "browse", None) as other:
            [(at_work,)] = await other.fetch(POSTGRES_AT_WORK, self._pid)
        return at_work or self.identity not in ("", other.identity)  # Another replica cannot tell.

    async def configure(self, tag: Tag | None, *, replication: bool) -> None:
        name = f"{self._tag_prefix(tag)}{tag.attempt}" if tag else "headrace"
        settings = _SETTINGS | {"application_name": name}
        if self.purpose == "source":
            settings["default_transaction_read_only"] = "on"
        known = [(k, v) for k, v in settings.items() if k != "transaction_timeout" or self.version >= 17]
        query = (
            "SELECT pg_backend_pid(),"  # A pooler greets us with a number of its own.
            " extract(epoch FROM pg_postmaster_start_time())::text, current_database()::text,"
            " has_function_privilege(to_regprocedure('pg_control_system()'), 'EXECUTE'),"
            # The C locale knows the case of ASCII letters only. A server may lack ICU.
            """ coalesce(to_regcollation('"und-x-icu"'), to_regcollation('"C.utf8"'), '"default"')::text,"""
            # Where money has two decimals, it is printed and read as a plain number.
            " CASE scale(0::money::numeric) WHEN 2 THEN set_config('lc_monetary', 'C', false) END,"
            " CASE current_setting('synchronous_commit')"
            " WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END,"
            + ", ".join(f"set_config('{key}', {self.literal(value)}, false)" for key, value in known)
        )
        if replication:
            await self.execute(query)  # Such a connection takes only simple queries.
        else:
            [(self._pid, server, database, may_ask, self._letters, *_)] = await self.fetch(query)
            if may_ask:  # A server's clones share its number, so the time of its start tells them apart.
                server = f"{await self.scalar('SELECT system_identifier FROM pg_control_system()')}<{server}>"
            self.identity = f"{server}/{database}"

    def _tag_prefix(self, tag: Tag) -> str:
        return f"headrace {self.purpose} {tag.lineage_id} "

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            with self.vigil.waiting():
                yield
        except asyncpg.PostgresError as error:
            raise self.translate(error) from error
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            if isinstance(error, OSError) or self.driver.is_closed() or "another operation" in str(error):
                raise self.lost(error) from error
            raise
        except RuntimeError as error:
            if self.transport.is_closing():  # uvloop's word for writing to it.
                raise self.lost("the server closed it") from error
            raise

    def lost(self, cause: object) -> HeadraceError:
        return failures.lost(ENGINE, self._server, self.vigil.verdict or cause)

    def translate(self, error: Any) -> HeadraceError:
        state, message = error.sqlstate or "", error.message or str(error)
        if state.startswith(("08", "57P")) and state != "08P01":
            return self.lost(message)
        # A query that fills a source's disk by itself would do so again and again.
        if state == "53100" and not (self.purpose == "source" and "pgsql_tmp" in message):
            return failures.full(ENGINE, self._server, message)
        if state.startswith(("40", "53", "55P03", "57014", "58")):
            return failures.contended(ENGINE, self._server, message)
        fault = Fault.OTHER
        if state == "42501" and "row-level security" not in message:
            fault = Fault.DENIED
        elif state in _EXISTS:
            fault = Fault.EXISTS
        elif state in _CONFLICTS:
            fault = Fault.CONFLICT
        elif state.startswith(("22", "23", "54")):
            fault = Fault.VALUE
        if (error.detail and not state.startswith("23")) or fault is Fault.CONFLICT:
            message += f" ({str(error.detail)[:300].rstrip('.')})"
        place = f", column {error.column_name}" if error.column_name else error.context
        return ServerRefused(message[:600], fault, place or "")

    def write_messages(self, letter: bytes, *bodies: bytes | memoryview) -> None:
        """Past the driver. The bodies must not change afterwards."""
        if not self.transport.is_closing():
            messages = ((MESSAGE_HEAD.pack(letter, len(body) + 4), body) for body in bodies)
            self.transport.writelines(list(chain.from_iterable(messages)))

    def error_of(self, message: bytes) -> HeadraceError:
        """What an ErrorResponse says."""
        fields = {part[:1]: part[1:] for part in message[5:].decode(errors="replace").split("\0") if part}
        return self.translate(asyncpg.PostgresError.new(fields))

    async def fetch(self, sql: str, *arguments: object) -> list[Any]:
        with self.translated():
            return await self.driver.fetch(sql, *arguments)

    async def execute(self, sql: str) -> None:
        with self.translated():
            await self.driver.execute(sql)

    async def try_together(self, statements: Iterable[str]) -> bool:
        try:
            await self.execute(";\n".join(statements))
        except (ServerRefused, failures.Contended):  # Together they may need more locks than the server has.
            return False
        return True

    async def change(self, sql: str) -> int:
        with self.translated():
            return int((await self.driver.execute(sql)).split()[-1])

    async def reading_path(self, namespace: str) -> str:
        """The search path for all that reads a source's rows.

        Without its extension's schema, an ltree key has no order, and a citext key that of text.
        """
        extensions = await self.fetch(
            "SELECT DISTINCT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace"
            " WHERE nspname <> 'pg_catalog' ORDER BY 1"
        )
        return self.names([namespace, self.default_namespace, *(name for (name,) in extensions)])

    async def savepoint(self, *, again: bool) -> None:
        await self.execute("RELEASE SAVEPOINT batch; " * again + "SAVEPOINT batch")  # They would nest.

    async def close(self) -> None:
        with suppress(RuntimeError):  # uvloop's word for a transport that is closed already.
            self.driver.terminate()

    async def fence(self, tag: Tag, *, own: bool) -> None:
        prefix = self._tag_prefix(tag)
        ours = (
            "FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND usename = session_user AND CASE WHEN"
            " starts_with(application_name, $1) THEN substr(application_name, length($1) + 1)::int < $2 END"
        )
        if await self.fetch(f"SELECT pg_terminate_backend(pid) {ours}", prefix, tag.attempt + own):
            # All were signalled at once; now wait for each.
            await self.fetch(f"SELECT pg_terminate_backend(pid, 2000) {ours}", prefix, tag.attempt + own)

    async def require_writable(self, table: Table, *, update: bool, empty: bool) -> None:
        for privilege in ["INSERT", *["UPDATE"] * update, *["TRUNCATE"] * empty]:
            query = "SELECT has_table_privilege($1::text, $2::text)"
            [(granted,)] = await self.fetch(query, self.path(table.namespace, table.name), privilege)
            if not granted:
                raise ServerRefused(f"permission denied for {privilege}", Fault.DENIED)

    async def require_creatable(self, namespace: str, name: str) -> None:
        query = (
            "SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace"
            " WHERE nspname = $1), has_database_privilege(current_database(), 'CREATE'))"
        )
        if not (await self.fetch(query, namespace))[0][0]:
            raise ServerRefused("permission denied for CREATE", Fault.DENIED)

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        if "\0" in text:
            raise Refused(f"{ENGINE} takes no NUL character, as in {text[:80]!r}.", remedy="Remove it.")
        return "'" + text.replace("'", "''") + "'"

    def name_fits(self, name: str) -> bool:
        return len(name.encode()) <= 63

    def value(self, column: Column, text: str) -> str:
        return self.literal(text)

    def like(self, column: Column, pattern: str) -> str:
        return f"{self.quote(column.name)}::text COLLATE {self._letters} ILIKE {self.literal(pattern)}"

    def key_text(self, column: Column) -> str:
        """The value as its type prints it, from which a cast to text can differ."""
        name = self.quote(column.name)
        return f"CASE WHEN num_nulls({name}) = 0 THEN concat({name}) END"

    def key_value(self, column: Column, text: str) -> str:
        if column.type.kind is Kind.INTEGER:  # A bound need be no key, and a domain might refuse it.
            return str(int(text))
        return f"{self.literal(text)}::{column.native_type}"

    def compare_keys(self, columns: list[str], operator: Literal["<", ">", ">="], values: list[str]) -> str:
        return f"({', '.join(columns)}) {operator} ({', '.join(values)})"

    def rows_of(self, table: Table) -> str:
        # A table that inherits from this one is a table of its own.
        return ("" if table.partitioned else "ONLY ") + self.path(table.namespace, table.name)


async def connect(
    server: Server, database: str, purpose: Purpose, tag: Tag | None, *, replication: bool = False
) -> PostgresSession:
    database = database or "postgres"
    try:
        driver = await asyncpg.connect(
            host=[server.host],
            port=server.port,
            user=server.username,
            password=server.password.get_secret_value(),
            database=database,
            ssl=tls_context(server) or False,
            timeout=10,
            # No statement is kept. With the cache switched off, the driver would have each parsed twice.
            max_cacheable_statement_size=1,
            server_settings={"replication": "database"} if replication else None,
        )
    except asyncpg.TooManyConnectionsError as error:
        raise failures.crowded(ENGINE, server, error) from None
    except asyncpg.DiskFullError as error:
        raise failures.full(ENGINE, server, error) from None
    except asyncpg.InvalidCatalogNameError:
        raise failures.no_database(ENGINE, server, database) from None
    except (asyncpg.InvalidAuthorizationSpecificationError, asyncpg.InsufficientPrivilegeError) as error:
        raise failures.login_refused(ENGINE, server, error) from None
    except (
        OSError,
        ValueError,
        asyncpg.PostgresError,
        asyncpg.InterfaceError,
        asyncpg.InternalClientError,
    ) as e:
        is_tls = isinstance(e, ssl.SSLError) or "SSL upgrade" in str(e)
        raise (failures.tls_failed if is_tls else failures.unreachable)(ENGINE, server, e) from None
    session = PostgresSession(driver, server, database, purpose)
    try:
        await session.configure(tag, replication=replication)
    except BaseException:
        await session.close()
        raise
    return session
