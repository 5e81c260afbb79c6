"""What a server, its user and its tables must be like to be followed."""

from collections.abc import Iterable

from headrace.connectors.database.problems import Problems
from headrace.connectors.database.session import Fault, ServerRefused
from headrace.connectors.mysql.binlog import detours, places
from headrace.connectors.mysql.binlog.dump import Connect
from headrace.connectors.mysql.binlog.places import Place
from headrace.connectors.mysql.session import MySQLSession
from headrace.errors import Refused
from headrace.messages.survey import Extract, SourceSurvey
from headrace.tables import Note

_DAY = 86_400
_SETTINGS = (
    "log_bin", "binlog_format", "log_slave_updates", "log_replica_updates", "binlog_expire_logs_seconds",
    "binlog_expire_logs_auto_purge", "innodb_native_foreign_keys", "binlog_storage_engine", "gtid_slave_pos",
)  # fmt: skip


async def settings_of(session: MySQLSession) -> dict[str, str]:
    names = ", ".join(map(session.literal, _SETTINGS))
    return dict(await session.fetch(f"SHOW GLOBAL VARIABLES WHERE Variable_name IN ({names})"))


async def check_server(session: MySQLSession, connect: Connect, problems: Problems) -> None:
    settings, database = await settings_of(session), session.default_namespace
    restart = "in the server's configuration, and restart it."
    if settings["log_bin"] != "ON":
        problems.add("The source's log_bin is OFF.", f"Set log_bin = binlog, without skip-log-bin, {restart}")
    if engine := settings.get("binlog_storage_engine"):
        problems.add(f"The source's binlog_storage_engine is {engine}.", f"Leave that out {restart}")
    if (found := settings.get("binlog_format", "ROW")) != "ROW":
        kept = "SET GLOBAL" if session.is_mariadb else "SET PERSIST"
        also = " Put it in the server's configuration too." * session.is_mariadb
        problems.add(
            f"The source's binlog_format is {found}.",
            f"Run {kept} binlog_format = 'ROW', and let the applications connect again.{also}",
        )
    relays = "log_replica_updates" if "log_replica_updates" in settings else "log_slave_updates"
    if settings[relays] != "ON" and await _is_replica(session):
        problems.add(f"The source is a replica, and its {relays} is OFF.", f"Set {relays} = ON {restart}")

    try:
        status = await places.status(session)
    except ServerRefused as refusal:
        status = None
        _lacks(session, problems, "BINLOG MONITOR" if session.is_mariadb else "REPLICATION CLIENT", refusal)
    only, ignored = (str(names) for names in status[2:4]) if status else ("", "")
    if only and session.match(database) not in session.match(only).split(","):
        problems.add(f"The source's binlog_do_db is {only}.", f"Add binlog_do_db = {database} {restart}")
    elif not only and session.match(database) in session.match(ignored).split(","):
        problems.add(f"The source's binlog_ignore_db is {ignored}.", f"Leave {database} out of it {restart}")
    try:  # The server checks the grant before it looks for the file.
        await detours.scan(connect, Place("none.0", places.FIRST_OFFSET), 0)
    except ServerRefused as refusal:
        _lacks(session, problems, "REPLICATION SLAVE", refusal)
    except Refused:
        pass


def _lacks(session: MySQLSession, problems: Problems, grant: str, refusal: ServerRefused) -> None:
    if refusal.fault is not Fault.DENIED:
        raise refusal
    problems.add(f"{session.user} lacks the grant {grant}.", f"Run GRANT {grant} ON *.* TO {session.user}.")


async def _is_replica(session: MySQLSession) -> bool:
    older = session.is_mariadb or session.version < (8, 0, 22)
    try:
        return bool(await session.fetch("SHOW SLAVE STATUS" if older else "SHOW REPLICA STATUS"))
    except ServerRefused:  # MariaDB wants a further grant for that.
        return bool((await settings_of(session)).get("gtid_slave_pos"))


def check_tables(session: MySQLSession, extracts: Iterable[Extract], problems: Problems) -> None:
    for extract in extracts:
        table, label = extract.table, extract.label
        if not table.transactional:
            problems.add(
                f"{label} is no InnoDB table, so no snapshot of it has a place in the log.",
                f"Run ALTER TABLE {session.rows_of(table)} ENGINE = InnoDB, or select the other tables.",
            )
        if any(note.subject == "system versioning" for note in table.notes):
            problems.add(
                f"{label} is system-versioned, and the log mixes its history with its rows.",
                f"Run ALTER TABLE {session.rows_of(table)} DROP SYSTEM VERSIONING, or select other tables.",
            )


def hides_cascades(settings: dict[str, str]) -> bool:
    return settings.get("innodb_native_foreign_keys", "ON") == "ON"


async def require_same_cascades(session: MySQLSession, survey: SourceSurvey) -> None:
    if not (survey.unlogged_cascades or survey.appended) and hides_cascades(await settings_of(session)):
        raise Refused(
            "The source's innodb_native_foreign_keys is now ON, so its log lacks what foreign keys do.",
            remedy=places.RESET,
        )


def retention_notes(settings: dict[str, str]) -> list[Note]:
    seconds = int(settings.get("binlog_expire_logs_seconds", 0))
    if not 0 < seconds < _DAY or settings.get("binlog_expire_logs_auto_purge") == "OFF":
        return []
    message = (
        f"The source keeps its binary log for only {seconds} seconds. A snapshot, pause or outage that lasts"
        f" longer means starting over. Run SET GLOBAL binlog_expire_logs_seconds = {7 * _DAY}."
    )
    return [Note(kind="warning", subject="log retention", message=message)]
