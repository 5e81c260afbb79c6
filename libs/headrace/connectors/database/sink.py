"""Writes one lane's rows into an open transaction."""

import asyncio
from collections.abc import Sequence

import pyarrow as pa

from headrace.connectors.contract import SendAgain, Written
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.loader import Destination, Loader
from headrace.connectors.database.progress import Progress
from headrace.connectors.database.retyping import read_as, retyped
from headrace.connectors.database.rules import Rules, row_named
from headrace.connectors.database.session import Fault, ServerRefused, Session, explained
from headrace.errors import Refused
from headrace.messages.layout import Layout, Routes
from headrace.messages.log import Applied
from headrace.messages.plan import TargetPlan
from headrace.messages.progress import Piece, Token
from headrace.messages.survey import Survey


class Direct:
    """A sink that commits as it prepares, with a row in the target's progress table."""

    patience = 0.0

    async def commit(self, token: Token) -> None:
        raise AssertionError("it gives no tokens")


class DatabaseSink(Direct):
    def __init__(
        self,
        session: Session,
        loader: Loader,
        progress: Progress,
        plan: TargetPlan,
        tables: list[Destination],
    ) -> None:
        self._session, self._loader, self._progress = session, loader, progress
        self._rules, self._tables = Rules(loader, plan, self._allow_null), tables
        self._in_transaction = self._has_savepoint = False

    async def begin(self) -> None:
        if not self._in_transaction:
            await self._session.execute("BEGIN")
            self._in_transaction = True

    async def write(self, table: int, rows: pa.RecordBatch) -> Written:
        to, written = self._tables[table], Written(rows=0, rejects=[])
        await self.begin()
        with explained(f"Writing {to.label} failed", remedy="Correct that, and start again to resume."):
            if to.verbatim:
                # Into columns that are the source's own, so there is nothing to judge.
                await self._loader.send(to, rows)
                written.rows = rows.num_rows
            else:
                read = await asyncio.to_thread(retyped, to, rows) if to.spelt else None
                rows, kept = await self._rules.screen(to, read.rows if read else rows, written, read=read)
                await self._send(to, rows if kept is None else rows.filter(kept), written)
        return written

    async def prepare(self, record: Sequence[Piece] | Applied) -> None:
        await self.begin()
        label = self._tables[0 if isinstance(record, Applied) else record[-1].mark.table].label
        with explained(f"Committing {label} failed", remedy="Correct that, and start again to resume."):
            if isinstance(record, Applied):
                await self._progress.record_applied(record)
            else:
                await self._progress.record(record)
            await self._session.execute("COMMIT")
        self._in_transaction = self._has_savepoint = False

    async def _allow_null(self, to: Destination, index: int) -> None:
        if to.in_one_chunk:
            await self._loader.allow_null(to, index)
            return
        # Two lanes that each held rows of the table and waited to alter it would wait for ever.
        await self._session.execute("ROLLBACK")
        self._in_transaction = self._has_savepoint = False
        await self._loader.allow_null(to, index)
        raise SendAgain

    async def _send(self, to: Destination, rows: pa.RecordBatch, written: Written) -> None:
        """Send the rows. If the server refuses some, halve the batch until they stand alone."""
        if not rows.num_rows:
            return
        refusal = await self._try(to, rows)
        if refusal is None:
            written.rows += rows.num_rows
        elif rows.num_rows > 1:
            await self._send(to, rows[: rows.num_rows // 2], written)
            await self._send(to, rows[rows.num_rows // 2 :], written)
        elif refusal.fault is Fault.CONFLICT:
            raise Refused(
                f"In table {to.label}, {row_named(to, rows)} conflicts with the target: {refusal.message}.",
                remedy="Remove that and start again, or use the writeMode upsert or truncate_and_load.",
            )
        elif (instead := await self._rules.settle(to, rows, refusal, written)) is not None:
            await self._send(to, instead, written)

    async def _try(self, to: Destination, rows: pa.RecordBatch) -> ServerRefused | None:
        await self._session.savepoint(again=self._has_savepoint)
        self._has_savepoint = True
        try:
            await self._loader.send(to, to.values(rows))
        except ServerRefused as error:
            if error.fault not in (Fault.VALUE, Fault.CONFLICT):
                raise
            await self._session.execute("ROLLBACK TO SAVEPOINT batch")
            return error
        return None


def destinations(survey: Survey, layout: Layout, routes: Routes, plan: TargetPlan) -> list[Destination]:
    return [
        Destination(
            label=extract.label,
            path=Path(placement.namespace, placement.name),
            sources=[
                read_as(extract.table, extract.table.columns[index], target, created=placement.created)
                for index, target in zip(route.columns, route.targets, strict=True)
            ],
            targets=route.targets,
            source_key=extract.table.key,
            # A table that we made holds only the source's rows, each once.
            upsert_key=route.key if plan.write_mode == "upsert" and not placement.created else (),
            created=placement.created,
            in_one_chunk=extract.chunks == 1,
            verbatim=route.verbatim,
            spelt=route.spelt,
        )
        for extract, placement, route in zip(survey.extracts(), layout.placements, routes.tables, strict=True)
    ]
