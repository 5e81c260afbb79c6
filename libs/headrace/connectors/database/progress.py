"""The target's `_headrace_progress` table: the attempt that may write, and every piece that is committed.

A lineage has the item `attempt`, whose body is its last `Applied` as JSON, if any; an item `creating` once
the layout's vacant names are ours; an item `created <n>` for each group of its creation that is done; and an
item `piece <table> <chunk> <attempt>` whose body is a `Piece` as JSON. `debts.py` has the other rows.
"""

from collections.abc import Sequence

from headrace.connectors.contract import Tag
from headrace.connectors.database.catalog import PROGRESS_TABLE
from headrace.connectors.database.session import Session
from headrace.errors import Interrupted
from headrace.messages.log import Applied
from headrace.messages.progress import Piece

_VERSION = 1


class Progress:
    def __init__(self, session: Session, namespace: str, tag: Tag) -> None:
        self._session, self._attempt = session, tag.attempt
        self._lineage_id, self._lineage = tag.lineage_id, session.literal(tag.lineage_id)
        self.table = session.path(namespace, PROGRESS_TABLE)
        self.columns = (
            "lineage varchar(64) NOT NULL, item varchar(64) NOT NULL, version integer NOT NULL,"
            f" attempt integer NOT NULL, body {session.long_text} NOT NULL, PRIMARY KEY (lineage, item)"
        )
        self._ours = f"FROM {self.table} WHERE lineage = {self._lineage}"

    async def raise_attempt(self) -> None:
        """Waits for the commits that earlier attempts have under way, and bars any more."""
        async with self._session.transaction():
            newest = await self._session.scalar(
                f"SELECT attempt {self._ours} AND item = 'attempt' FOR UPDATE"
            )
            if newest is None:
                await self._add("attempt")
            elif newest > self._attempt:
                raise Interrupted("A later attempt has taken over the target.")
            else:
                await self._session.execute(
                    f"UPDATE {self.table} SET attempt = {self._attempt}"
                    f" WHERE lineage = {self._lineage} AND item = 'attempt'"
                )

    async def hold(self) -> None:
        """Keep later attempts out until this transaction ends; fail if one has come."""
        query = f"SELECT attempt {self._ours} AND item = 'attempt' {self._session.share_lock}"
        if await self._session.scalar(query) != self._attempt:
            raise Interrupted("A later attempt has taken over the target.")

    async def take_turn(self) -> None:
        """Wait for any repair, and keep the next one out until this transaction ends."""
        await self._session.execute(f"SELECT 1 {self._ours} AND item = 'attempt' FOR UPDATE")

    async def pieces(self) -> list[Piece]:
        rows = await self._session.fetch(f"SELECT body {self._ours} AND item LIKE 'piece %'")
        return [Piece.model_validate_json(body) for (body,) in rows]

    async def record(self, pieces: Sequence[Piece]) -> None:
        await self.hold()
        items = {f"piece {p.mark.table} {p.mark.chunk} {p.attempt}": p.model_dump_json() for p in pieces}
        await self.insert([(self._lineage_id, item, body) for item, body in items.items()])

    async def applied(self) -> Applied | None:
        body = await self._session.scalar(f"SELECT body {self._ours} AND item = 'attempt'")
        return Applied.model_validate_json(body) if body else None

    async def record_applied(self, applied: Applied) -> None:
        """One statement records and checks the attempt."""
        if not await self._session.change(
            f"UPDATE {self.table} SET body = {self._session.literal(applied.model_dump_json())}"
            f" WHERE lineage = {self._lineage} AND item = 'attempt' AND attempt = {self._attempt}"
        ):
            raise Interrupted("A later attempt has taken over the target.")

    async def is_creating(self) -> bool:
        return bool(await self._session.fetch(f"SELECT 1 {self._ours} AND item = 'creating'"))

    async def record_creating(self) -> None:
        await self._add("creating")

    async def groups_created(self) -> int:
        return int(await self._session.scalar(f"SELECT count(*) {self._ours} AND item LIKE 'created %'"))

    async def record_group(self, number: int) -> None:
        await self._add(f"created {number}")

    async def adjusted(self, revision: int) -> int:
        query = f"SELECT count(*) {self._ours} AND item LIKE 'adjusted {revision} %'"
        return int(await self._session.scalar(query))

    async def record_adjustment(self, revision: int, number: int) -> None:
        await self._session.execute(
            f"DELETE {self._ours} AND item LIKE 'adjusted %' AND item NOT LIKE 'adjusted {revision} %'"
        )
        await self._add(f"adjusted {revision} {number}")

    async def clear(self) -> bool:
        """Remove the lineage's rows, and tell whether the table is then empty."""
        await self._session.execute(f"DELETE {self._ours}")
        return not await self._session.fetch(f"SELECT 1 FROM {self.table} LIMIT 1")

    async def _add(self, item: str, body: str = "") -> None:
        await self.insert([(self._lineage_id, item, body)])

    async def insert(self, rows: Sequence[tuple[str, str, str]]) -> None:
        """Each row is a lineage, an item and a body."""
        values = (
            f"({_VERSION}, {self._attempt}, {', '.join(map(self._session.literal, row))})" for row in rows
        )
        await self._session.execute(
            f"INSERT INTO {self.table} (version, attempt, lineage, item, body) VALUES {', '.join(values)}"
        )
