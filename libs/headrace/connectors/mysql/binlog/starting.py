"""The position at which a stream starts, and whether the log still has one from which it goes on."""

from itertools import chain

from headrace.connectors.database.catalog import path_of
from headrace.connectors.mysql.binlog import detours, places
from headrace.connectors.mysql.binlog.dump import Connect
from headrace.connectors.mysql.binlog.gtids import Gtids
from headrace.connectors.mysql.binlog.interpreter import statement_of
from headrace.connectors.mysql.binlog.places import Place, Resume, lost
from headrace.connectors.mysql.binlog.states import TableState
from headrace.connectors.mysql.session import MySQLSession
from headrace.errors import Refused
from headrace.messages.log import Position
from headrace.messages.survey import SourceSurvey


async def present(session: MySQLSession, connect: Connect) -> Position:
    # Those that commit meanwhile are missing until the next file, which only makes us more careful.
    gtids = "" if session.is_mariadb else await session.scalar("SELECT @@global.gtid_executed")
    return await _position(session, connect, await places.settled_place(session), gtids)


async def _position(session: MySQLSession, connect: Connect, place: Place, gtids: str) -> Position:
    reader, _ = await detours.scan(connect, place, place.order)
    if session.is_mariadb:
        gtids = await _mariadb_gtids(session, place)
    gtids = str(Gtids(gtids, is_mariadb=session.is_mariadb))
    return Resume(server=await places.server_name(session), stamp=reader.resume.stamp, gtids=gtids).at(place)


async def _mariadb_gtids(session: MySQLSession, place: Place) -> str:
    return (
        await session.scalar(f"SELECT BINLOG_GTID_POS({session.literal(place.file)}, {place.offset})") or ""
    )


async def chosen(session: MySQLSession, connect: Connect, survey: SourceSurvey, text: str) -> Position:
    """The user's choice. Only from the survey on is the form of the tables known."""
    place, files = Place.of(text), await places.files(session)
    place = Place(place.file, max(place.offset, places.FIRST_OFFSET))
    remedy = "Give the file and offset at which a transaction starts, or leave the position out."
    if place.offset > files.get(place.file, -1):
        known = ", ".join(f"{file} ({size} bytes)" for file, size in list(files.items())[-10:])
        raise Refused(f"The source's binary log has no position {text}. It has {known}.", remedy=remedy)
    surveyed = max(TableState.of(extract).since for extract in survey.extracts)
    try:
        _, statements = await detours.scan(connect, place, surveyed)
    except Refused as refusal:
        raise Refused(refusal.problem, remedy=remedy) from refusal
    for at, query in statements:
        found = await statement_of(session, query, survey.namespace, at)
        changed = [found.altered, found.created, *found.replaced, *found.dropped, *chain(*found.renamed)]
        names = {session.match(".".join(path)) for path in changed if path}
        for extract in survey.extracts:
            name = session.match(".".join(path_of(extract.table)))
            if name in names and not extract.copied and at.order < TableState.of(extract).since:
                raise Refused(
                    f"Table {extract.label} was made or altered at {at}, so its form at {text} is not known.",
                    remedy="Start after that statement, or with an initial snapshot.",
                )
    return await _position(session, connect, place, "")


async def resumed(session: MySQLSession, position: Position) -> tuple[Place, Resume]:
    place, resume = Place.of(position.text), Resume.model_validate_json(position.resume)
    if (server := await places.server_name(session)) != resume.server:
        raise lost(place, f"that position belongs to the server {resume.server}, and this is {server}")
    await places.end_of_log(session)
    files, mariadb = await places.files(session), session.is_mariadb
    ours = Gtids(resume.gtids, is_mariadb=mariadb)
    if not mariadb and not ours <= Gtids(
        await session.scalar("SELECT @@global.gtid_executed"), is_mariadb=False
    ):
        raise lost(place, f"the log has been reset, and the server lacks the GTIDs {ours}")
    if place.offset <= files.get(place.file, -1):
        return place, resume
    oldest = Place(next(iter(files)), places.FIRST_OFFSET)
    if oldest.order < place.order:
        raise lost(place, "the log has been reset or cut short, and no longer reaches that far")
    if mariadb:
        purged = await _mariadb_gtids(session, oldest)
    else:
        purged = await session.scalar("SELECT IF(@@global.gtid_mode = 'ON', @@global.gtid_purged, '')")
    if not purged or str(Gtids(purged, is_mariadb=mariadb)) != str(ours):
        raise lost(place, f"that file has been purged, and the oldest is {oldest.file}")
    return oldest, resume.but(stamp=0)  # The GTIDs show that we have read all that is gone.
