"""Writes one lane's rows into an open transaction, applying the rules for bad values."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.contract import SendAgain, Written
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.fitting import BadValues, bad_values
from headrace.connectors.database.progress import Progress
from headrace.connectors.database.session import Fault, ServerRefused, Session, explained
from headrace.errors import Refused
from headrace.formats.arrow import Values
from headrace.formats.text import as_text
from headrace.messages.layout import Layout, Routes
from headrace.messages.plan import TargetPlan
from headrace.messages.progress import Piece, Reject
from headrace.messages.survey import Survey
from headrace.tables import Column

_SHOWN_CHARACTERS = 80


@dataclass(frozen=True)
class Destination:
    """A target table, with the source and the target of each column of its batches."""

    label: str
    path: Path
    sources: Sequence[Column]
    targets: Sequence[Column]
    source_key: tuple[str, ...]
    upsert_key: tuple[str, ...]  # Empty for plain inserts.
    created: bool
    in_one_chunk: bool
    verbatim: bool


class Loader(ABC):
    """An engine's way to take rows quickly."""

    @abstractmethod
    def bad_values(self, to: Destination, index: int, values: Values) -> AsyncIterator[BadValues]:
        """What this engine cannot hold in the column, beyond the rules of `fitting`."""

    @abstractmethod
    async def send(self, to: Destination, rows: pa.RecordBatch) -> None:
        """Write every row unaltered, or raise `ServerRefused`."""

    can_allow_null = False  # Whether it takes no more than a change of the catalog.

    async def allow_null(self, to: Destination, index: int) -> None:
        raise NotImplementedError

    @abstractmethod
    def blamed_column(self, to: Destination, row: pa.RecordBatch, refusal: ServerRefused) -> int | None: ...


class DatabaseSink:
    def __init__(
        self,
        session: Session,
        loader: Loader,
        progress: Progress,
        plan: TargetPlan,
        tables: list[Destination],
    ) -> None:
        self._session, self._loader, self._progress = session, loader, progress
        self._plan, self._tables = plan, tables
        self._in_transaction = self._has_savepoint = False
        self._loosened: set[tuple[Path, int]] = set()

    async def _begin(self) -> None:
        if not self._in_transaction:
            await self._session.execute("BEGIN")
            self._in_transaction = True

    async def write(self, table: int, rows: pa.RecordBatch) -> Written:
        to, written = self._tables[table], Written(rows=0, rejects=[])
        await self._begin()
        with explained(f"Writing {to.label} failed", remedy="Correct that, and start again to resume."):
            if to.verbatim:
                # Into columns that are the source's own, so there is nothing to judge.
                await self._loader.send(to, rows)
                written.rows = rows.num_rows
            else:
                await self._send(to, await self._screen(to, rows, written), written)
        return written

    async def commit(self, piece: Piece) -> None:
        await self._begin()
        label = self._tables[piece.mark.table].label
        with explained(f"Committing {label} failed", remedy="Correct that, and start again to resume."):
            await self._progress.record(piece)
            await self._session.execute("COMMIT")
        self._in_transaction = self._has_savepoint = False

    async def _screen(self, to: Destination, rows: pa.RecordBatch, written: Written) -> pa.RecordBatch:
        """Apply the rules to the values that we know to be bad."""
        found = []
        for index, values in enumerate(rows.columns):
            faults = list(bad_values(values, to.sources[index], to.targets[index]))
            faults += [fault async for fault in self._loader.bad_values(to, index, values)]
            found += [(index, fault) for fault in faults if fault.where.true_count]
        if not found:
            return rows

        # Rows are skipped first: they are kept as they came, and nothing else in them is counted.
        original, kept = rows, pa.repeat(True, rows.num_rows)
        for index, fault in sorted(found, key=lambda each: self._rule(each[1]) != "skip"):
            where = pc.and_(fault.where.fill_null(False), kept)
            if self._rule(fault) == "skip":
                written.rejects += _rejects(to, original.filter(where), index, f"The value {fault.reason}.")
                kept = pc.and_not(kept, where)
            elif self._rule(fault) == "null" and self._may_be_null(to, index):
                where = pc.and_(where, rows.column(index).is_valid())
                if where.true_count:
                    await self._allow_null(to, index)
                rows = _nulled(rows, index, where)
                written.zero_dates += where.true_count if fault.zero_dates else 0
                written.nulled_values += 0 if fault.zero_dates else where.true_count
            elif where.true_count:
                setting = "onZeroDate" if fault.zero_dates else "onBadValue"
                raise self._stop(to, original.filter(where)[:1], index, fault.reason, setting)
        return rows.filter(kept)

    def _rule(self, fault: BadValues) -> str:
        return self._plan.on_zero_date if fault.zero_dates else self._plan.on_bad_value

    def _may_be_null(self, to: Destination, index: int) -> bool:
        could = to.targets[index].nullable or (to.created and self._loader.can_allow_null)
        return could and to.sources[index].name not in to.source_key

    async def _allow_null(self, to: Destination, index: int) -> None:
        if to.targets[index].nullable or (to.path, index) in self._loosened:
            return
        self._loosened.add((to.path, index))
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
        else:
            await self._settle(to, rows, refusal, written)

    async def _try(self, to: Destination, rows: pa.RecordBatch) -> ServerRefused | None:
        await self._session.savepoint(again=self._has_savepoint)
        self._has_savepoint = True
        try:
            await self._loader.send(to, rows)
        except ServerRefused as error:
            if error.fault not in (Fault.VALUE, Fault.CONFLICT):
                raise
            await self._session.execute("ROLLBACK TO SAVEPOINT batch")
            return error
        return None

    async def _settle(
        self, to: Destination, row: pa.RecordBatch, refusal: ServerRefused, written: Written
    ) -> None:
        """Apply the rule to one row that the server has refused."""
        if refusal.fault is Fault.CONFLICT:
            raise Refused(
                f"In table {to.label}, {_row_named(to, row)} conflicts with the target: {refusal.message}.",
                remedy="Remove that and start again, or use the writeMode upsert or truncate_and_load.",
            )
        index, rule = self._loader.blamed_column(to, row, refusal), self._plan.on_bad_value
        if rule == "skip":
            written.rejects += _rejects(to, row, index, f"The target refused it: {refusal.message}.")
        elif rule == "null" and index is not None and self._may_be_null(to, index) and row[index][0].is_valid:
            await self._allow_null(to, index)
            written.nulled_values += 1
            await self._send(to, _nulled(row, index, pa.array([True])), written)
        else:
            raise self._stop(to, row, index, f"was refused by the target: {refusal.message}", "onBadValue")

    def _stop(
        self, to: Destination, row: pa.RecordBatch, index: int | None, reason: str, setting: str
    ) -> Refused:
        place = f"In table {to.label}, {_row_named(to, row)}"
        if index is None:
            return Refused(
                f"{place} {reason}.", remedy=f"Correct it, or set {setting} to skip. Then start again."
            )
        rules = "null or skip" if self._may_be_null(to, index) else "skip (the column cannot be NULL)"
        return Refused(
            f"{place}, column {to.sources[index].name}: the value {_shown(row.column(index))} {reason}.",
            remedy=f"Correct it or the target's column, or set {setting} to {rules}. Then start again.",
        )


def destinations(survey: Survey, layout: Layout, routes: Routes, plan: TargetPlan) -> list[Destination]:
    return [
        Destination(
            label=extract.label,
            path=Path(placement.namespace, placement.name),
            sources=[extract.table.columns[index] for index in route.columns],
            targets=route.targets,
            source_key=extract.table.key,
            # A table that we made holds only the source's rows, each once.
            upsert_key=route.key if plan.write_mode == "upsert" and not placement.created else (),
            created=placement.created,
            in_one_chunk=extract.chunks == 1,
            verbatim=route.verbatim,
        )
        for extract, placement, route in zip(survey.extracts(), layout.placements, routes.tables, strict=True)
    ]


def _nulled(rows: pa.RecordBatch, index: int, where: Values) -> pa.RecordBatch:
    places = pc.if_else(where, None, pa.arange(0, rows.num_rows))
    return rows.set_column(index, rows.field(index), rows.column(index).take(places))


def _texts(values: Values) -> list[str | None]:
    raw = as_text(values).view(pa.binary()).to_pylist()
    return [None if value is None else value.decode(errors="backslashreplace") for value in raw]


def _shown(value: Values) -> str:
    [text] = _texts(value)
    if text is None:
        return "NULL"
    return repr(text[:_SHOWN_CHARACTERS]) + ("…" if len(text) > _SHOWN_CHARACTERS else "")


def _row_named(to: Destination, row: pa.RecordBatch) -> str:
    key = [name for name in to.source_key if name in row.schema.names]
    values = ", ".join(f"{name} = {_shown(row.column(name))}" for name in key or row.schema.names[:3])
    return f"the row with key {values}" if key else f"a row (there is no key) with {values}"


def _rejects(to: Destination, rows: pa.RecordBatch, index: int | None, reason: str) -> list[Reject]:
    column = None if index is None else to.sources[index].name
    rejects = []
    for values in zip(*map(_texts, rows.columns), strict=True):
        row = dict(zip(rows.schema.names, values, strict=True))
        key = {name: row[name] for name in to.source_key if name in row}
        rejects.append(Reject(table=to.label, column=column, key=key, reason=reason, row=row))
    return rejects
