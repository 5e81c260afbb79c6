"""The publication that names a stream's tables, and the slot that keeps the log for it."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any, Self

from headrace.connectors.database.failures import Contended
from headrace.connectors.database.session import explained
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.forms import Family, Form, Looker, State, leaves
from headrace.connectors.postgres.wal.identities import harm_of
from headrace.connectors.postgres.wal.places import position_at
from headrace.errors import Refused
from headrace.messages.log import Position
from headrace.messages.survey import SourceSurvey
from headrace.tables import Model

RESET = "Reset the configuration, and start with an initial snapshot."

_POLL_SECONDS = 0.05
_FREEING_POLLS = 100
_COMMENT = "Made by Headrace, which drops it at a reset. Tables attached so far: "

_SLOT = """
SELECT plugin, database, two_phase, active_pid, confirmed_flush_lsn AS confirmed,
    wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS lost,
    to_jsonb(s) ->> 'invalidation_reason' AS reason, pg_current_wal_insert_lsn() AS end,
    (pg_current_wal_insert_lsn() - restart_lsn)::int8 AS retained
FROM pg_replication_slots s WHERE slot_name = $1 AND NOT pg_is_in_recovery()
"""
_PUBLICATION = """
SELECT pubinsert AS insert, pubupdate AS update, pubdelete AS delete, pubtruncate AS truncate,
    pubviaroot AS via_root, to_jsonb(p) ->> 'pubgencols' IS NOT DISTINCT FROM 's' AS stored_too,
    obj_description(oid, 'pg_publication') AS comment,
    ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid) AS tables
FROM pg_publication p WHERE pubname = $1
"""
_WRITERS = """
SELECT ARRAY(
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = ANY($1::oid[]) AND mode = 'RowExclusiveLock' AND granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""
# A prepared transaction may go by another number than before.
_PREPARED = "SELECT ARRAY(SELECT virtualtransaction FROM pg_locks WHERE pid IS NULL)"


class Setup(Model):
    """A survey's `log_state`."""

    slot: str
    publication: str
    own_slot: bool = True
    own_publication: bool = True
    stored_too: bool = False  # Whether the log has stored generated columns.

    @classmethod
    def of(cls, survey: SourceSurvey) -> Self:
        return cls.model_validate_json(survey.log_state)


def to_publish(family: Family) -> list[Form]:
    """A table stands for its future partitions too, if they will be born with a replica identity."""
    root = next(iter(family.values()))
    return [root] if root.old_key and root.replica_identity != "i" else leaves(family)


class Slots:
    def __init__(self, session: PostgresSession, setup: Setup) -> None:
        self._session, self._setup = session, setup
        self._name = session.quote(setup.publication)

    @property
    def owned(self) -> tuple[str, ...]:
        """As the statements that remove them."""
        slot = f"SELECT pg_drop_replication_slot({self._session.literal(self._setup.slot)})"
        publication = f"DROP PUBLICATION IF EXISTS {self._name}"
        return (slot,) * self._setup.own_slot + (publication,) * self._setup.own_publication

    async def slot(self) -> Any:
        return next(iter(await self._session.fetch(_SLOT, self._setup.slot)), None)

    async def publication(self) -> Any:
        return next(iter(await self._session.fetch(_PUBLICATION, self._setup.publication)), None)

    async def attach(self, survey: SourceSurvey, start: Position | None) -> Position:
        session, setup = self._session, self._setup
        if start:
            await self.require_intact(start)
        live = {n: State.of(extract).oid for n, extract in enumerate(survey.extracts) if not extract.retired}
        found = await self.publication()
        counted = re.fullmatch(re.escape(_COMMENT) + r"(\d+)", (found and found["comment"]) or "")
        # One that has left the publication since is not put back: its changes of the meantime are lost.
        attached = 0 if not start else int(counted[1]) if counted else len(survey.extracts)
        if attached == len(survey.extracts) and start:
            return start
        look = await Looker(session, setup.publication).look(oid for n, oid in live.items() if n >= attached)
        with explained(
            "The source cannot keep its log for this stream", remedy="Correct that and start again."
        ):
            if setup.own_publication:
                await self._publish(found, list(look.families.values()))
            position = start or await self._start()
            await self._outwait([oid for family in look.families.values() for oid in family])
            if setup.own_publication:
                await _alter(
                    session, f"COMMENT ON PUBLICATION {self._name} IS '{_COMMENT}{len(survey.extracts)}'"
                )
        return position

    async def _publish(self, found: Any, families: Sequence[Family]) -> None:
        session, stored_too = self._session, self._setup.stored_too
        for leaf in (leaf for family in families for leaf in leaves(family)):
            if harm := harm_of(session, leaf, stored_too):
                raise Refused(harm[0], remedy=harm[1])
        if not found:
            options = " WITH (publish_generated_columns = stored)" * stored_too
            await _alter(session, f"CREATE PUBLICATION {self._name}{options}")
        # One at a time, so that we hold no table while we wait for another.
        for form in (form for family in families for form in to_publish(family)):
            if not found or form.oid not in found["tables"]:
                path = session.path(form.namespace, form.name)
                await _alter(session, f"ALTER PUBLICATION {self._name} ADD TABLE ONLY {path}")

    async def _start(self) -> Position:
        if self._setup.own_slot:
            await _drop_slot(self._session, self._setup.slot)  # It may be older than the publication.
            async with self._session.transaction():
                # It waits for the transactions that are open. Nobody queues behind it.
                await self._session.execute("SET LOCAL lock_timeout = 0")
                create = "SELECT pg_create_logical_replication_slot($1, 'pgoutput')"
                await self._session.fetch(create, self._setup.slot)
        position = position_at((await self.slot() or {"confirmed": 0})["confirmed"])
        await self.require_intact(position)
        return position

    async def _outwait(self, oids: list[int]) -> None:
        """What a transaction wrote before a table was published is in no log, so a snapshot must see it."""
        [(writers,)] = await self._session.fetch(_WRITERS, oids)
        while writers:
            await asyncio.sleep(_POLL_SECONDS)
            [(now,)] = await self._session.fetch(_WRITERS, oids)
            writers = set(now) & {*writers, *await self._session.scalar(_PREPARED)}

    async def require_intact(self, position: Position) -> Any:
        """The slot, if the log can go on from some place at or after `position`."""
        slot, setup = await self.slot(), self._setup
        if not slot or slot["plugin"] != "pgoutput":
            cause = f"Slot {setup.slot} is gone: it was dropped, or the server is another than before"
        elif slot["lost"]:
            reason = slot["reason"] or "it held more than max_slot_wal_keep_size"
            cause = f"The server has invalidated slot {setup.slot} ({reason})"
        elif slot["end"] < position.order:
            cause = "The server's log has gone back, as after a restore"
        elif not await self.publication():
            cause = f"Publication {setup.publication} is gone"
        else:
            return slot
        raise Refused(f"{cause}. The changes after {position.text} cannot be read.", remedy=RESET)

    async def require_free(self, position: Position) -> None:
        """Refuse unless nobody reads the slot, and it has all that follows `position`."""
        await _await_free(self._session, self._setup.slot)
        if (confirmed := (await self.require_intact(position))["confirmed"]) > position.order:
            raise Refused(
                f"Slot {self._setup.slot} has moved on to {position_at(confirmed).text}, past the target's"
                f" {position.text}: something else has read it, or the target was restored.",
                remedy=RESET,
            )


async def detach(session: PostgresSession, owned: Sequence[str]) -> None:
    with explained("The slot or the publication cannot be removed", remedy=f"Run {'; '.join(owned)}."):
        for statement in owned:
            if slot := re.fullmatch(r"SELECT pg_drop_replication_slot\('(\w+)'\)", statement):
                await _drop_slot(session, slot[1])
            else:
                await _alter(session, statement)


async def _alter(session: PostgresSession, statement: str) -> None:
    """It takes no lock that reading or writing rows needs, but schema changes would queue behind it."""
    for tries_left in reversed(range(10)):
        try:
            async with session.transaction():
                # Two seconds are enough for an autovacuum to give way.
                await session.execute(
                    f"SET TRANSACTION READ WRITE; SET LOCAL lock_timeout = '2s'; {statement}"
                )
        except Contended:
            if not tries_left:
                raise
            await asyncio.sleep(1)
        else:
            return


async def _await_free(session: PostgresSession, slot: str) -> None:
    """A reader that has just left holds it a moment longer."""
    for _ in range(_FREEING_POLLS):
        rows = await session.fetch("SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1", slot)
        if not rows or not rows[0][0]:
            return
        await asyncio.sleep(_POLL_SECONDS)
    raise Contended(f"Slot {slot} is in use by process {rows[0][0]}.", remedy="Stop whatever else reads it.")


async def _drop_slot(session: PostgresSession, slot: str) -> None:
    await _await_free(session, slot)
    await session.fetch(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
        " WHERE slot_name = $1 AND database = current_database()",
        slot,
    )
