"""A connection to MySQL or MariaDB, through PyMySQL on a thread of its own."""

import asyncio
import re
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any, Literal, TypeVar

import pymysql
from pymysql.constants import CLIENT
from pymysql.converters import escape_string

from headrace.connectors.contract import Tag
from headrace.connectors.database import failures
from headrace.connectors.database.portable import NUMBERS
from headrace.connectors.database.session import Fault, Purpose, ServerRefused, Session, tls_context
from headrace.connectors.mysql import tagging, wire
from headrace.errors import HeadraceError, Refused
from headrace.messages.connections import Server
from headrace.tables import Column, Kind, Table
from headrace.vigil import Vigil

T = TypeVar("T")

ENGINE = "MySQL"
DIALECTS = ("mysql", "mariadb")

_YEAR = 31_536_000
_SETTINGS = (
    "time_zone = '+00:00', sql_select_limit = 18446744073709551615, sql_quote_show_create = 1,"
    f" sql_safe_updates = 0, sql_big_selects = 1, sql_auto_is_null = 0, wait_timeout = {_YEAR},"
    f" net_write_timeout = {_YEAR}, net_read_timeout = 3600, lock_wait_timeout = 10, completion_type = 0,"
    # Not strict, so that zero dates and the like can be written; the loader takes any warning for a refusal.
    " sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION', sql_notes = 1"
)
_DIALECT_SETTINGS = {
    "mysql": "max_execution_time = 0, information_schema_stats_expiry = 0",
    "mariadb": "max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0",
}

_LOST = (1053, 1152, 1158, 1159, 1160, 1161, 1927, 2006, 2013, 2014, 2055, 4031)
_CONTENDED = (1021, 1037, 1038, 1041, 1114, 1205, 1206, 1213, 1317, 1412, 1461, 1969, 3024)
_FULL = (1021, 1114, 3675)
_NO_SPACE = re.compile(r"\b(errno|error|errcode|OS error):? 28\b|No space left on device", re.IGNORECASE)
_FILE_ERRORS = (1, 3, 4, 1004, 1005, 1006, 1025, 1026, 1030, 1180)  # They name the system's error.
# What some statements answer when they are killed or the server shuts down, as in a multi-table update.
_BROKEN_OFF = (1030, 1105, 1180)
_ON_THE_NETWORK = "'Receiving from client', 'Sending to client', 'Reading from net', 'Writing to net'"
_READ_ONLY = (1290, 1836)
_FAULTS = {
    **dict.fromkeys((1044, 1045, 1142, 1143, 1227, 1370), Fault.DENIED),
    **dict.fromkeys((1007, 1050, 1061, 1826, 3822), Fault.EXISTS),
    **dict.fromkeys((1062, 1451, 1452, 1586), Fault.CONFLICT),
    **dict.fromkeys((1118, 1526, 3140, 3157, 3643, 3819, 4025, 1048, 1263, 1416, 3151, 3037), Fault.VALUE),
}
# Preparing DDL checks no grants. These are checked for theirs, and then fail without changing anything.
_GRANT_PROBES = {
    "SELECT": "SELECT 1 FROM {} WHERE FALSE",
    "INSERT": "EXPLAIN INSERT INTO {} (_headrace_none) VALUES (1)",
    "UPDATE": "EXPLAIN UPDATE {} SET _headrace_none = 1",
    "DELETE": "EXPLAIN DELETE FROM {} WHERE FALSE",
    "REFERENCES": "CREATE TABLE {0} (twice int, twice int, FOREIGN KEY (twice) REFERENCES {0} (twice))",
    "CREATE": "CREATE TABLE {} (twice int, twice int)",
    "ALTER": "ALTER TABLE {} DROP INDEX _headrace_none",
    "DROP": "ALTER TABLE {} TRUNCATE PARTITION _headrace_none",
}


class MySQLSession(Session):
    has_namespaces = False
    may_truncate = "DROP"
    long_text = "longtext"
    share_lock = "LOCK IN SHARE MODE"

    def __init__(self, driver: wire.Driver, server: Server, database: str, purpose: Purpose) -> None:
        self._driver, self._server, self._purpose = driver, server, purpose
        self._thread = ThreadPoolExecutor(1)
        self._busy = self._closed = False
        self.is_mariadb = "MariaDB" in driver.get_server_info()
        self.version = tuple(
            map(int, re.findall(r"\d+", driver.get_server_info().removeprefix("5.5.5-"))[:3])
        )
        self.dialect = DIALECTS[self.is_mariadb]
        self.default_namespace, self.identity = database, ""
        self._id = driver.thread_id()
        self._vigil = Vigil(wire.link(driver), self._is_at_work, partial(wire.interrupt, driver))

    async def _is_at_work(self) -> bool:
        async with await connect(self._server, self.default_namespace, "browse", None) as other:
            at_work = await other.fetch(
                f"SELECT 1 FROM information_schema.processlist WHERE id = {self._id}"
                f" AND command <> 'Sleep' AND COALESCE(state, '') NOT IN ({_ON_THE_NETWORK})"
            )
        return bool(at_work) or self.identity not in ("", other.identity)  # Another replica cannot tell.

    async def configure(self, tag: Tag | None) -> None:
        await self.execute(f"SET SESSION {_SETTINGS}, {_DIALECT_SETTINGS[self.dialect]}")
        if self._purpose == "source":
            await self.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        elif self._purpose == "target":
            # Tables load in any order; their foreign keys are checked afterwards.
            await self.execute("SET SESSION foreign_key_checks = 0, unique_checks = 1")
            await self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            if self.is_mariadb:  # Or it refuses a table of MySQL's whose widest row would not fit a page.
                await self.execute("SET SESSION innodb_strict_mode = 0")
        server = "CONCAT_WS(':', @@hostname, @@port, @@datadir)" if self.is_mariadb else "@@server_uuid"
        [row] = await self.fetch(
            f"SELECT {server}, DATABASE(), CURRENT_USER(), CONNECTION_ID(), @@lower_case_table_names,"
            " @@max_allowed_packet, @@local_infile"
        )
        server, database, user, self._id, self._case, self.most_packet_bytes, self.has_local_infile = row
        self.default_namespace, self.identity = database or "", f"{server}/{database}"
        self.user = "@".join(map(self.literal, user.rsplit("@", 1)))
        if tag:
            await tagging.mark(self, self._purpose, tag)

    async def call(self, work: Callable[[wire.Driver], T]) -> T:
        """Run blocking work with the driver."""
        self._busy = True
        try:
            with self._vigil.waiting():
                result = await asyncio.get_running_loop().run_in_executor(self._thread, work, self._driver)
        except (OSError, pymysql.InterfaceError) as error:
            raise failures.lost(ENGINE, self._server, self._vigil.verdict or error) from error
        except pymysql.MySQLError as error:
            self._busy = False
            code, *_, message = error.args if len(error.args) > 1 else (2013, str(error))
            raise self.translate(code, message, getattr(error, "sqlstate", None) or "") from error
        self._busy = False
        return result

    def translate(self, code: int, message: str, state: str = "") -> HeadraceError:
        if code in _LOST:
            return failures.lost(ENGINE, self._server, self._vigil.verdict or message)
        # A query that fills a source's disk by itself would do so again and again.
        if self._purpose != "source" and (
            code in _FULL or (code in _FILE_ERRORS and _NO_SPACE.search(message))
        ):
            return failures.full(ENGINE, self._server, message)
        if code in _CONTENDED or code in _BROKEN_OFF:
            return failures.contended(ENGINE, self._server, message)
        fault = _FAULTS.get(code, Fault.VALUE if state.startswith("22") else Fault.OTHER)
        if code == 1005 and "errno: 121" in message:  # How MariaDB says that a foreign key exists.
            fault = Fault.EXISTS
        return ServerRefused(message[:600], fault, message, code)

    async def fetch(self, sql: str, *, as_bytes: bool = False) -> list[Any]:
        def query(driver: wire.Driver) -> list[Any]:
            driver.use_unicode = not as_bytes
            with driver.cursor() as cursor:
                cursor.execute(sql)
                return list(cursor.fetchall())

        return await self.call(query)

    async def execute(self, sql: str) -> None:
        await self.fetch(sql)

    async def change(self, sql: str) -> int:
        outcome = await self.call(lambda driver: wire.run(driver, sql.encode()))
        # We are not strict, so the server only warns of a value that it alters.
        for level, code, message in await self.fetch("SHOW WARNINGS") if outcome.warnings else ():
            if level != "Note":
                raise ServerRefused(message, Fault.VALUE, message, code)
        return outcome.rows

    async def close(self) -> None:
        def hang_up() -> None:
            with suppress(pymysql.MySQLError):
                self._driver.close()

        if self._closed:
            return
        self._closed = True
        if self._busy:
            wire.interrupt(self._driver)
        await asyncio.get_running_loop().run_in_executor(self._thread, hang_up)
        self._thread.shutdown(wait=False)

    async def fence(self, tag: Tag, *, own: bool) -> None:
        await tagging.kill(self, self._purpose, tag, own=own)

    async def require_writable(self, table: Table, *, update: bool, empty: bool) -> None:
        # MariaDB will not even prepare an INSERT that leaves out a column without a default.
        name = self.path(table.namespace, table.name)
        columns = [self.quote(column.name) for column in table.columns if not column.generated]
        probes = [f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"]
        probes += [f"UPDATE {name} SET {columns[0]} = ?"] * update
        for probe in probes:
            await self.call(lambda driver, sql=probe: wire.describe(driver, sql))  # type: ignore[misc]
        if empty:
            await self.require_grant("DROP", name)

    async def require_creatable(self, namespace: str, name: str) -> None:
        await self.require_grant("CREATE", self.path(namespace, name))

    async def require_grant(self, privilege: str, table: str) -> None:
        try:
            await self.execute(_GRANT_PROBES[privilege].format(table))
        except ServerRefused as refusal:
            if refusal.fault is Fault.DENIED:
                raise

    async def is_read_only(self) -> bool:
        """For this user: some may write in spite of read_only."""
        try:
            await self.execute(_GRANT_PROBES["CREATE"].format("_headrace_none"))
        except ServerRefused as refusal:
            return refusal.code in _READ_ONLY
        return False

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        return f"'{escape_string(text)}'"

    def name_fits(self, name: str) -> bool:
        return len(name) <= 64 and not name[-1:].isspace() and max(name, default="") <= "\uffff"

    def fold(self, table_name: str) -> str:
        return table_name.lower() if self._case == 1 else table_name

    def match(self, name: str) -> str:
        """Equal for all spellings of one table's or database's name."""
        return name.lower() if self._case else name

    def value(self, column: Column, text: str) -> str:
        if column.type.kind not in (*NUMBERS, Kind.BITS):
            return self.literal(text)
        # MySQL would compare a string as a double, and take a word for 0.
        try:
            number = Decimal({"true": "1", "false": "0"}.get(text.strip().lower(), text))
            if not number.is_finite() or abs(number.adjusted()) > 400:
                raise InvalidOperation
        except InvalidOperation:
            raise Refused(
                f"Column {column.name} holds numbers, and its filter has {text!r}.", remedy="Give a number."
            ) from None
        if column.type.kind is Kind.FLOAT:
            return f"CAST({number:e} AS FLOAT)" if column.type.bits == 32 else f"{number:e}"
        return f"{number:f}"

    def like(self, column: Column, pattern: str) -> str:
        text = f"CONVERT({self.quote(column.name)} USING utf8mb4)"
        return f"LOWER({text}) COLLATE utf8mb4_bin LIKE LOWER({self.literal(pattern)})"

    def key_text(self, column: Column) -> str:
        name, kind = self.quote(column.name), column.type.kind
        if kind in (Kind.TEXT, Kind.BINARY, Kind.JSON):
            return f"HEX({name})"
        # These sort by their number, and compare by it only with a number.
        if kind in (Kind.ENUM, Kind.SET, Kind.BITS):
            return f"CAST(CAST({name} AS UNSIGNED) AS CHAR)"
        return f"CAST({f'CAST({name} AS DOUBLE)' if kind is Kind.FLOAT else name} AS CHAR)"

    def key_value(self, column: Column, text: str) -> str:
        kind = column.type.kind
        if kind in (Kind.TEXT, Kind.BINARY, Kind.JSON):
            return f"_{column.charset or 'binary'} X'{bytes.fromhex(text).hex()}'"
        if kind in (Kind.ENUM, Kind.SET, Kind.BITS, *NUMBERS):
            return f"{Decimal(text):e}" if kind is Kind.FLOAT else f"{Decimal(text):f}"
        return self.literal(text)

    def compare_keys(self, columns: list[str], operator: Literal["<", ">", ">="], values: list[str]) -> str:
        # A row comparison would scan the whole index.
        if len(columns) == 1:
            return f"{columns[0]} {operator} {values[0]}"
        rest = self.compare_keys(columns[1:], operator, values[1:])
        return f"({columns[0]} {operator[0]} {values[0]} OR ({columns[0]} = {values[0]} AND {rest}))"


async def connect(server: Server, database: str, purpose: Purpose, tag: Tag | None) -> MySQLSession:
    context = tls_context(server)

    def dial() -> wire.Driver:
        driver = pymysql.connect(
            host=server.host,
            port=server.port,
            user=server.username,
            password=server.password.get_secret_value().encode(),
            database=database or None,
            charset="utf8mb4",
            ssl=context,
            ssl_disabled=context is None,
            autocommit=True,
            connect_timeout=10,
            read_timeout=10,
            # Only the flag: with `local_infile` the driver would open any file that the server names.
            client_flag=CLIENT.LOCAL_FILES | CLIENT.FOUND_ROWS if purpose == "target" else 0,
            max_allowed_packet=1 << 30,
            program_name="headrace",
        )
        wire.wait_without_limit(driver)
        return driver

    try:
        driver = await asyncio.to_thread(dial)
    except (pymysql.MySQLError, OSError, ValueError, struct.error) as error:
        raise _connect_failure(error, server, database) from None
    session = MySQLSession(driver, server, database, purpose)
    try:
        await session.configure(tag)
    except BaseException:
        await session.close()
        raise
    return session


def _connect_failure(error: Exception, server: Server, database: str) -> HeadraceError:
    code, message = (
        error.args if isinstance(error, pymysql.MySQLError) and len(error.args) == 2 else (0, error)
    )
    if code in (1040, 1203, 1226):
        return failures.crowded(ENGINE, server, message)
    if code == 1049:
        return failures.no_database(ENGINE, server, database)
    if code in (1044, 1045, 1130, 1698, 1820, 1862, 2059, 3118, 3159, 4151):
        return failures.login_refused(ENGINE, server, message)
    if code == 2026 or re.search(r"\[SSL|SSL is required", str(message)):
        return failures.tls_failed(ENGINE, server, message)
    return failures.unreachable(ENGINE, server, message)
