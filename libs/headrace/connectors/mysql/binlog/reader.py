"""Turns the events of a log into stretches. It blocks, and runs on its connection's thread."""

import math
import time
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from headrace.connectors.mysql import wire
from headrace.connectors.mysql.binlog import events
from headrace.connectors.mysql.binlog.dump import BEAT_SECONDS, Halt, walk_nested, walk_stream
from headrace.connectors.mysql.binlog.events import Event, Query
from headrace.connectors.mysql.binlog.followed import Followed
from headrace.connectors.mysql.binlog.gtids import Gtids
from headrace.connectors.mysql.binlog.places import RESET, Place, Prepared, Resume, lost
from headrace.connectors.mysql.binlog.rollbacks import Rollbacks
from headrace.connectors.mysql.binlog.states import whole_table
from headrace.connectors.mysql.binlog.walker import Walker
from headrace.errors import Refused
from headrace.formats.changes import Images
from headrace.messages.log import Position

STRETCH_BYTES = 2 << 20
MOST_HELD_BYTES = 8 << 20  # Of prepared transactions. Those beyond it are read again when they commit.
_BEGUN_ALTER, _UNDONE_ALTER = 2, 8


@dataclass
class Due:
    """It is time for a stretch."""

    idle: bool = False


@dataclass
class Undone:
    """Rows of these tables have been given, and were then rolled back."""

    tables: set[int]


@dataclass
class Unheld:
    """A prepared transaction commits. The caller fills in its events, which the reader does not have."""

    xid: str
    start: Place | None  # None if it was prepared before the log was first followed.
    events: Iterable[bytes] = ()


Step = Due | Query | Undone | Unheld | bytes
Steps = Generator[Step, None, None]


class Reader:
    """One that `gathers` gives the events of prepared transactions as bytes, and keeps none."""

    def __init__(
        self, place: Place, resume: Resume, followed: Followed, *, is_mariadb: bool, gathers: bool = False
    ) -> None:
        self._next = self._file = place
        self.resume, self._followed, self._gathers = resume, followed, gathers
        self._gtids = Gtids(resume.gtids, is_mariadb=is_mariadb)
        self.prepared = dict(resume.prepared)
        self._held: dict[str, bytes] = {}
        self._begun = self._overflowed = False
        self._cut_at, self._deadline = 0.0, math.inf
        self.walker = walker = Walker()
        walker.base, walker.boundary = place.order - place.offset, place.offset
        walker.most_changes, walker.most_bytes = 1 << 62, STRETCH_BYTES
        self._rollbacks = Rollbacks(walker)

    @property
    def place(self) -> Place:
        """After the last whole transaction."""
        return Place(self._file.file, self.walker.boundary)

    def position(self) -> Position:
        return self.resume.but(gtids=str(self._gtids), prepared=self.prepared).at(self.place)

    def ask(self, most: int) -> None:
        """For a stretch of so many changes, or of what there is in good time."""
        self.walker.most_changes, self._deadline = max(most, 1), time.monotonic() + BEAT_SECONDS

    def cut(self) -> dict[int, Images]:
        images = self._rollbacks.sift(self._followed.take())
        self._gtids.add_walked(self.walker.take_gtids())
        self.walker.start_stretch()
        self._cut_at = time.monotonic()
        return images

    def steps(self, stream: wire.Stream) -> Steps:
        try:
            yield from self._follow(walk_stream(self.walker, stream))
        except ValueError as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: ValueError) -> Refused:
        mapping, lacking = self.walker.mapping, self.walker.lacking
        if mapping and lacking is not None:
            extract = mapping.about.extract
            return Refused(
                f"A change of {extract.label} after {self.place} was logged without the column"
                f" {whole_table(extract).columns[lacking].name}, by which its row is found.",
                remedy=f"Give the table a primary key, or keep binlog_row_image at FULL. {RESET}",
            )
        return Refused(
            f"The source's binary log cannot be read after {self.place}: {error}.",
            remedy=f"Check the file with mysqlbinlog. If it is damaged: {RESET}",
        )

    def _follow(self, halts: Iterable[Halt | memoryview]) -> Steps:
        walker = self.walker
        for halt in halts:
            if isinstance(halt, memoryview):
                yield from self._event(halt)
            elif halt is Halt.MISFIT:
                assert walker.mapping
                extract, misfit = walker.mapping.about
                raise Refused(
                    f"After {self.place} the log has rows of {extract.label} with {misfit}.",
                    remedy="Its structure was changed outside the log (sql_log_bin = 0), or it has a format"
                    f" from before MySQL 5.6, which ALTER TABLE … FORCE renews. {RESET}",
                )
            elif halt is Halt.FULL and walker.holding:
                self._overflowed = True
                yield from self._gathered(walker.take_held())
            elif halt is Halt.FULL:
                yield Due()
            elif halt is Halt.BEHIND:
                if time.monotonic() > self._deadline:  # The changes of others must not hold ours up.
                    walker.most_changes = 0
            elif self._begun and (walker.seq > walker.changes_before or self._is_overdue()):
                yield Due(idle=True)

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._cut_at > BEAT_SECONDS / 2

    def _gathered(self, held: bytes) -> Steps:
        if self._gathers:
            yield held

    def _commit(self) -> Steps:
        if self.walker.commit():
            yield Due()

    def _event(self, event: memoryview) -> Steps:
        walker, kind = self.walker, event[4]
        if kind == Event.PAYLOAD:
            yield from self._follow(walk_nested(walker, events.unpacked(event)))
        elif kind in events.COMPRESSED_ROWS:
            yield from self._follow(walk_nested(walker, [events.plain_rows(event)]))
        elif kind == Event.TABLE_MAP:
            walker.learn(self._followed.mapping(event))
            yield from self._follow(walk_nested(walker, [events.resized(event)]))
        elif kind in (Event.QUERY, Event.COMPRESSED_QUERY, Event.LOAD_QUERY):
            yield from self._query(event, events.query_of(event))
        elif kind == Event.XA_PREPARE:
            yield from self._prepare(*events.prepared_xid(event))
        elif kind == Event.TAGGED_GTID:
            walker.begin(*events.tagged_gtid(event))
        elif kind == Event.ROTATE:
            self._next = Place(*events.next_file(event))
        elif kind == Event.FORMAT:
            self._enter(events.format_of(event))
            if not walker.most_changes:
                yield Due()
        elif kind == Event.PREVIOUS_GTIDS:
            self._gtids.add_previous(event)
        elif kind == Event.INCIDENT:
            raise lost(self.place, "the server has noted there that it failed to log some changes")
        elif kind not in (Event.HEARTBEAT, Event.HEARTBEAT_2) and not events.is_harmless(event):
            raise Refused(
                f"The source's binary log has an event of the unknown type {kind} after {self.place}.",
                remedy=f"Upgrade Headrace, or switch off the server's feature that writes it. {RESET}",
            )
        if self._begun and not walker.inside:
            walker.boundary = walker.offset

    def _enter(self, file: events.Format) -> None:
        walker = self.walker
        if not self._begun and self.resume.stamp not in (0, file.stamp):
            raise lost(self.place, "the log has been reset, and this is another file of the same name")
        if walker.inside:
            raise ValueError("a file ends within a transaction")
        self._file, self.resume, self._begun = self._next, self.resume.but(stamp=file.stamp), True
        walker.base, walker.checksums = self._file.order - self._file.offset, file.checksums
        walker.boundary = walker.offset = max(self._file.offset, file.end)

    def _query(self, event: memoryview, query: Query) -> Steps:
        walker, text = self.walker, query.text
        if not walker.inside:
            raise ValueError("a statement stands outside a transaction")
        if text.startswith(b"XA START"):
            walker.alone, walker.holding = False, True
        elif text.startswith((b"XA COMMIT", b"XA ROLLBACK")):
            xid = text.split()[2].decode().lower()
            if text.startswith(b"XA COMMIT"):
                yield from self._replay(xid, self.prepared.get(xid), self._held.get(xid))
            self.prepared.pop(xid, None)
            self._held.pop(xid, None)
            yield from self._commit()
        elif text == b"ROLLBACK" or (text.startswith(b"ROLLBACK TO ") and not walker.holding):
            walker.take_held()
            if given := self._rollbacks.undo(text[12:] or None):
                yield Undone(given)
            if text == b"ROLLBACK":
                yield from self._commit()
        elif text.startswith(b"XA END"):
            pass
        elif walker.holding:
            walker.hold(event)
            walker.touched |= not text.startswith(b"ROLLBACK TO ")
        else:
            if not walker.alter_phase & (_BEGUN_ALTER | _UNDONE_ALTER):
                yield query
            if walker.inside and walker.alone:
                yield from self._commit()

    def _prepare(self, xid: str, commits: bool) -> Steps:
        prepared, held = Prepared(start=self.place, touched=self.walker.touched), self.walker.take_held()
        whole, self._overflowed = not self._overflowed, False
        yield from self._gathered(held)
        if commits:
            yield from self._replay(xid, prepared, held if whole else None)
        else:
            self.prepared[xid] = prepared
            if whole and prepared.touched and sum(map(len, (held, *self._held.values()))) <= MOST_HELD_BYTES:
                self._held[xid] = held
        yield from self._commit()

    def _replay(self, xid: str, prepared: Prepared | None, held: bytes | None) -> Steps:
        if prepared and not prepared.touched:
            return
        wanted = Unheld(xid, prepared.start if prepared else None, [held or b""])
        if held is None:
            yield wanted
        self.walker.alone = self.walker.holding = False
        yield from self._follow(walk_nested(self.walker, wanted.events))
