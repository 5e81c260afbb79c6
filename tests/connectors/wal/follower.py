"""What the services do with a source, in small: the target is a list of rows for each table."""

import asyncio
import secrets
from collections import Counter
from contextlib import asynccontextmanager

from headrace.connectors import connectors
from headrace.connectors.contract import Tag
from headrace.formats.changes import Op, Presence
from headrace.formats.text import as_text
from headrace.messages.amendments import Amendment
from headrace.messages.layout import Route
from headrace.messages.plan import LogPlan, SelectedTable, Selection, SourcePlan
from headrace.messages.progress import Chunk
from headrace.store.ids import new_id

# Too long to stay in its row.
LONG = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 500))"


def texts(batch):
    """Its rows, with each value as text that tells all its bits."""
    columns = [as_text(values).to_pylist() for values in batch.columns]
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


class Follower:
    def __init__(self, database, connection, tables=None, **options):
        selections = tables if isinstance(tables, dict) else dict.fromkeys(tables or (), Selection())
        self.plan = SourcePlan(
            connection_id="",
            database=database.name,
            every_table=not tables,
            tables=tuple(SelectedTable(name=name, selection=each) for name, each in selections.items()),
            log=LogPlan(**{"name": f"headrace_{secrets.token_hex(8)}", "snapshot": True} | options),
        )
        self.database, self.connection, self.tag = database, connection, Tag(new_id("lineage"), 1)
        self.rows, self.copied, self.stretches, self.amendments, self.notes = {}, {}, [], [], []

    def open_source(self, attempt):
        tag = Tag(self.tag.lineage_id, attempt)
        return connectors()[self.connection.connector].source(self.connection, self.plan, tag)

    @asynccontextmanager
    async def opened(self):
        async with self.open_source(1) as self.source:
            yield

    async def notify(self, *notes):
        self.notes += notes

    async def start(self, *, copy=True):
        self.survey = await self.source.survey(None)
        self.first = self.position = await self.source.attach(self.survey, None)
        if copy:
            await self.copy()

    async def load(self, numbers):
        """The rows of those tables now, and the moments."""
        extracts, rows, moments = [self.survey.extracts[n] for n in numbers], {}, {}
        async with self.source.snapshot(self.survey, extracts, 1, self.notify) as snapshot:
            for number, extract in zip(numbers, extracts, strict=True):
                found = rows[number] = []

                async def emit(batch, found=found):
                    found += texts(batch)

                route = Route.model_construct(columns=range(len(extract.table.columns)), verbatim=False)
                await snapshot.read(extract, route, Chunk(table=number, number=0), None, emit)
                moments[number] = snapshot.moment(extract)
        return rows, moments

    async def copy(self):
        new = [n for n in self.live if n not in self.rows]
        self.rows |= {number: [] for number in new}
        if wanted := [number for number in new if self.survey.extracts[number].copied]:
            rows, moments = await self.load(wanted)
            self.rows |= rows
            self.copied |= moments

    @property
    def live(self):
        return [number for number, extract in enumerate(self.survey.extracts) if not extract.retired]

    @property
    def renewed(self):
        return [self.survey.extracts[n].label for each in self.amendments for n in each.renewed]

    @property
    def causes(self):
        return [cause for each in self.amendments for cause in each.causes]

    def __getitem__(self, label):
        [number] = [n for n in self.live if self.survey.extracts[n].label == label]
        return sorted((tuple(row.values()) for row in self.rows[number]), key=repr)

    def log(self):
        return self.source.follow(self.survey, self.position, self.copied, self.notify)

    async def catch_up(self):
        for _ in range(20):
            async with asyncio.timeout(60), self.log() as log:
                end = await log.end()
                amendment = await self.read(log, lambda end=end: self.position.order >= end)
            if not amendment:
                return
            await self.amend(amendment)
        raise AssertionError(f"The amendments do not end: {self.causes}")

    async def read(self, log, done, most=1 << 60):
        """Apply the log until `done()`, or return its amendment."""
        held = []
        while not done():
            stretch = await log.read(most)
            if isinstance(stretch, Amendment):
                return stretch
            held.append(stretch)
            if stretch.position:
                assert stretch.position.order >= self.position.order
                for each in held:
                    self._apply(each, stretch.position)
                self.stretches += [each for each in held if each.count]
                self.position, held = stretch.position, []
                log.release(self.position)
        return None

    async def amend(self, amendment):
        self.amendments.append(amendment)
        self.survey = await self.source.amend(self.survey, amendment, 1 << 30)
        for change in amendment.reshaped:
            columns = self.survey.extracts[change.table].table.columns
            fills = {
                c.name: self.database.value(f"SELECT {change.fills[c.name].text}::{c.native_type}::text")
                for c in columns
                if c.name in change.fills
            }
            self.rows[change.table] = [
                {
                    c.name: row[change.origins[c.name]] if c.name in change.origins else fills.get(c.name)
                    for c in columns
                }
                for row in self.rows[change.table]
            ]
        await self.source.attach(self.survey, self.first)
        await self.copy()

    def _apply(self, stretch, mark):
        for number, images in stretch.images.items():
            extract, rows, moved = self.survey.extracts[number], self.rows[number], None
            assert images.rows.schema.names == [column.name for column in extract.table.columns]
            assert all(self.position.order < order <= mark.order for order in images.order.to_pylist())
            for row, op, absent in zip(
                texts(images.rows), images.op.to_pylist(), images.absent.to_pylist(), strict=True
            ):
                names = extract.identity or list(row)
                old = next((each for each in rows if all(each[name] == row[name] for name in names)), None)
                if old and (extract.identity or op in (Op.DELETE, Op.BEFORE)):
                    rows.remove(old)
                if op in (Op.INSERT, Op.UPDATE):
                    assert Presence.UNKNOWN not in (absent or b"")
                    kept = [name for name, presence in zip(row, absent or b"", strict=False) if presence]
                    if (earlier := moved or old) or not kept:
                        rows.append(row | {name: earlier[name] for name in kept})
                moved = old if op == Op.BEFORE else None
        for truncation in stretch.truncations:
            table, rows = self.survey.extracts[truncation.table].table, self.rows[truncation.table]
            rows[:] = [
                row for row in rows if truncation.where and not self._meets(table, row, truncation.where)
            ]

    def _meets(self, table, row, condition):
        values = ", ".join(f'%s::{column.native_type} AS "{column.name}"' for column in table.columns)
        return self.database.value(f"SELECT {condition.text} FROM (SELECT {values}) t", list(row.values()))

    async def assert_same(self):
        """Catch up, and compare with what a load gives."""
        await self.catch_up()
        loaded, _ = await self.load(self.live)
        for number, rows in loaded.items():
            ours, theirs = (Counter(tuple(row.items()) for row in each) for each in (self.rows[number], rows))
            assert (ours - theirs, theirs - ours) == ({}, {}), self.survey.extracts[number].label
