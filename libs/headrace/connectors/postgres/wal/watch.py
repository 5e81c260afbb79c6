"""Keeps an eye on the catalog, which alone knows of schema changes."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from headrace.connectors.database.catalog import Path, path_of
from headrace.connectors.postgres.catalog import PostgresCatalog
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.amending import Draft
from headrace.connectors.postgres.wal.forms import Form, Look, Looker, State, leaves, read_types
from headrace.connectors.postgres.wal.newcomers import Newcomers
from headrace.connectors.postgres.wal.places import log_end
from headrace.connectors.postgres.wal.publications import Publication
from headrace.connectors.postgres.wal.slots import RESET, Setup
from headrace.connectors.postgres.wal.verdicts import is_changed, is_loosened
from headrace.errors import Refused
from headrace.formats.changes import Images, Op
from headrace.messages.amendments import Amendment
from headrace.messages.log import Moment, Position
from headrace.messages.plan import SourcePlan
from headrace.messages.survey import SourceSurvey
from headrace.tables import Table

_ANSWER_SECONDS = 30

_STATUS = """
SELECT extract(epoch FROM clock_timestamp())::float8,
    (SELECT (pg_current_wal_insert_lsn() - restart_lsn)::int8 FROM pg_replication_slots WHERE slot_name = $1),
    (SELECT wait_event_type IS DISTINCT FROM 'Client' FROM pg_stat_activity WHERE pid = $2)
"""


class Status(NamedTuple):
    ahead_seconds: float  # Of the server's clock.
    retained_bytes: int | None
    sender_is_busy: bool


class Trouble(NamedTuple):
    """Why the log cannot go on with a table as it is surveyed. It follows the table's name."""

    table: int
    reason: str = ""  # Empty if the catalog tells.
    is_ddl: bool = True


class Watch:
    def __init__(
        self,
        session: PostgresSession,
        plan: SourcePlan,
        survey: SourceSurvey,
        position: Position,
        copied: Mapping[int, Moment],
    ) -> None:
        self.session, self._plan, self._survey, self._copied = session, plan, survey, copied
        self.setup = Setup.of(survey)
        self.states = {
            n: State.of(extract) for n, extract in enumerate(survey.extracts) if not extract.retired
        }
        self._looker, self._lock = Looker(session, self.setup.publication), asyncio.Lock()
        self._newcomers = Newcomers(session, plan, survey.namespace)
        self._publication = Publication(session, self.setup.publication, self.setup.stored_too)
        # Files other than the surveyed ones that hold just what the log has told: after a TRUNCATE, say.
        known = {oid for state in self.states.values() for oid in state.family}
        self._files = {oid: file for oid, file in json.loads(position.resume or "[]") if oid in known}
        self.resume = position.resume
        self.due: int | None = None  # The order at which the catalog's changes are to take effect.
        self._gone: set[int] = set()  # By then.
        self._due_for: tuple[Look, list[Path]] | None = None
        self._loosened: tuple[Look, bool] | None = None
        self._last: Look | None = None

    @asynccontextmanager
    async def asking(self) -> AsyncIterator[None]:
        async with self._lock:
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    yield
            except TimeoutError:
                raise self.session.lost("") from None

    async def status(self, sender: int) -> Status:
        async with self.asking():
            asked = time.time()
            [(clock, retained, busy)] = await self.session.fetch(_STATUS, self.setup.slot, sender)
            return Status(clock - (asked + time.time()) / 2, retained, bool(busy))

    async def _look(self) -> Look:
        self._last = look = await self._looker.look(state.oid for state in self.states.values())
        for state in self.states.values():
            for oid, new in look.families.get(state.oid, {}).items():
                if (
                    (old := state.family.get(oid))
                    and new.file != old.file
                    and new.attributes == old.attributes
                ):
                    self._note_file(oid, new.file)
        return look

    def _note_file(self, oid: int, file: int) -> None:
        if self._files.get(oid) != file:
            self._files[oid] = file
            self.resume = json.dumps(list(self._files.items()), separators=(",", ":"))

    async def after(self, xid: int) -> Look:
        """The catalog at some time after a transaction, which is in the log a moment before it shows."""
        while not self._last or not self._last.visible.has(xid):
            async with self.asking():
                if not (await self._look()).visible.has(xid):
                    await asyncio.sleep(0.01)
        return self._last

    def note_truncation(self, look: Look, xid: int, oids: Iterable[int]) -> None:
        forms = {form.oid: form for form in look.forms}
        for form in filter(None, map(forms.get, oids)):
            if xid in form.writers and all(each.version != xid for each in form.attributes):
                self._note_file(form.oid, form.file)

    def is_gone(self, state: State, look: Look) -> bool:
        root = look.families.get(state.oid, {}).get(state.oid)
        return not root or (
            self._plan.every_table and (root.namespace, root.link) != (self._survey.namespace, None)
        )

    def is_changed(self, number: int, look: Look) -> bool:
        state = self.states[number]
        return not self.is_gone(state, look) and is_changed(self._survey.extracts[number], state, look)

    def is_loosened(self, look: Look) -> bool:
        """It is asked for every relation, and the answer takes every table."""
        if not self._loosened or self._loosened[0] is not look:
            kept = (state for state in self.states.values() if not self.is_gone(state, look))
            self._loosened = look, any(is_loosened(state, look) for state in kept)
        return self._loosened[1]

    async def must_precede(self, images: Mapping[int, Images]) -> bool:
        """Whether an amendment has to come before these changes."""
        for number, each in images.items() if self.due is not None else ():
            # A value can be read again only by the name that its column has now.
            may_ask = self._survey.extracts[number].conditions or self.states[number].computed
            if each.absent.null_count < len(each) and (may_ask or each.are(Op.BEFORE).true_count):
                assert self._last
                if self.is_changed(number, self._last):
                    return True
        # The log does not describe a relation anew when its enum gains a label.
        known = {oid: marks for table in images for oid, marks in self.states[table].types.items()}
        if not known:
            return False
        async with self.asking():
            now = await read_types(self.session, known)
            if all(known[oid] == marks for oid, marks in now.items()):
                return False
            return self.is_loosened(await self._look())

    async def poll(self, *, anew: bool = False) -> None:
        """Set `due` if the catalog has changed. With `anew`, move it to take in all changes until now."""
        async with self.asking():
            look = await self._look()
            for family in look.families.values() if self.setup.own_publication else ():
                if self._publication.harms(family):
                    await self._publication.withdraw(family, len(self._survey.extracts))
            gone = {number for number, state in self.states.items() if self.is_gone(state, look)}
            for number in self.states.keys() - gone:
                await self._require_published(number, look)
            if self.due is not None and not anew:
                return
            added = await self._newcomers.find(self._roots(look), at_once=anew)
            if self._due_for and look.agrees(self._due_for[0]) and added == self._due_for[1]:
                return
            if gone or added or any(self.is_changed(number, look) for number in self.states):
                self.due = await log_end(self.session, beyond=True)
                self._gone, self._due_for = gone, (look, added)

    def _roots(self, look: Look) -> list[Form]:
        return [look.families[s.oid][s.oid] for s in self.states.values() if not self.is_gone(s, look)]

    async def _require_published(self, number: int, look: Look) -> None:
        state = self.states[number]
        missing = {leaf.oid for leaf in leaves(look.families[state.oid]) if not leaf.published}
        if missing & state.family.keys():
            record = await self._publication.record() if self.setup.own_publication else None
            if not record or state.oid not in record.withdrawn:
                raise Refused(
                    f"Publication {self.setup.publication} no longer has all changes of"
                    f" {self._survey.extracts[number].label}, so the log may lack some.",
                    remedy=RESET,
                )

    async def amendment(self, position: int, trouble: Trouble | None = None) -> Amendment:
        """For all that has changed, but a table that is dropped stays until the log has told all of it."""
        is_due = self.due is not None and position >= self.due
        await self.poll()
        async with self._lock:
            look, tables = await self._changed_tables()
            draft = Draft(self.session, look, position, await log_end(self.session))
            added = await self._newcomers.find(self._roots(look)) if is_due else []
        taken = {*added, *map(path_of, tables.values())}
        partitions = {oid for root, family in look.families.items() for oid in family if oid != root}
        for number, state in self.states.items():
            extract, is_cause = self._survey.extracts[number], bool(trouble and trouble.table == number)
            if self.is_gone(state, look):
                succeeded = path_of(extract.table) in taken or state.oid in partitions
                if is_cause or succeeded or (is_due and number in self._gone):
                    draft.drop(number, extract, unread=is_cause)
            elif trouble and is_cause and trouble.reason:
                draft.renew(number, extract, state, trouble.reason, is_ddl=trouble.is_ddl)
            elif number in tables:
                fresh = number in self._copied and position < self._copied[number].high
                draft.change(number, extract, state, tables[number], self._files, fresh)
        return draft.amendment(added)

    async def _changed_tables(self) -> tuple[Look, dict[int, Table]]:
        catalog = PostgresCatalog(self.session)
        await catalog.enter(self._survey.namespace)
        while True:
            look = await self._look()
            roots = {
                n: look.families[s.oid][s.oid] for n, s in self.states.items() if self.is_changed(n, look)
            }
            paths = {number: Path(root.namespace, root.name) for number, root in roots.items()}
            tables = await catalog.tables(list(paths.values()))
            if look.agrees(await self._look()) and len(tables) == len(paths):
                return look, {number: tables[path] for number, path in paths.items()}
