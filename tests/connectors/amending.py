"""Amends a target through the connectors alone. The test says what a log would have said."""

import asyncio
from contextlib import asynccontextmanager

from headrace.connectors import connectors
from headrace.connectors.contract import Tag
from headrace.messages.amendments import Amendment
from headrace.messages.plan import LogPlan, SourcePlan, TargetPlan
from headrace.messages.survey import Reshaping, Survey


class Lineage:
    """No rows travel: `both` writes them at both ends."""

    def __init__(self, source, target, connection_to):
        self.source, self.target, self._connection_to = source, target, connection_to
        self.notes, self._attempt = [], 0
        source.let_replicate()

    def both(self, sql):
        self.source.execute(sql)
        self.target.execute(sql)

    def alter(self, mysql, postgres=None):
        self.source.execute(postgres or mysql if self.source.engine == "postgres" else mysql)

    def start(self, *, tables=(), log=None, target=None):
        log = LogPlan(name="headrace_test", **{"snapshot": True} | (log or {}))
        self._source_plan = SourcePlan(
            connection_id="", database=self.source.name, every_table=not tables, tables=tables, log=log
        )
        plan = {"write_mode": "upsert", "schema_policy": "create_missing_only"} | (target or {})
        self._target_plan = TargetPlan(connection_id="", database=self.target.name, **plan)
        self.survey, self.layout = Survey(sources=(self.ask("survey", 1000),)), None
        self.prepare()
        return self

    @asynccontextmanager
    async def _end(self, side, database, plan):
        connection = self._connection_to(database)
        self._attempt += 1
        async with getattr(connectors()[connection.connector], side)(
            connection, plan, Tag("test", self._attempt)
        ) as end:
            yield end

    def ask(self, method, *arguments):
        """Call a method of the source."""

        async def call():
            async with self._end("source", self.source, self._source_plan) as source:
                return await getattr(source, method)(*arguments)

        return asyncio.run(call())

    def read(self):
        """Open a snapshot of every table."""

        async def call():
            survey = self.survey.sources[0]
            async with (
                self._end("source", self.source, self._source_plan) as source,
                source.snapshot(survey, survey.extracts, 1, self._notify),
            ):
                pass

        asyncio.run(call())

    async def _notify(self, *notes):
        self.notes += [note.message for note in notes]

    def number(self, name):
        [number] = [n for n, e in enumerate(self.survey.extracts()) if e.table.name == name and not e.retired]
        return number

    def amend(
        self, *reshaped, names=None, renamed=None, fresh=(), added=(), renewed=(), gone=(), prepare=True
    ):
        """`names` and `renamed` give the new names of tables and columns. `fresh` ones reuse a column's name.

        A new column's default is what its old rows hold.
        """
        source = self.survey.sources[0]
        present = {e.table.name: e for e in self.ask("survey", None).extracts} if reshaped else {}
        changes, extracts = [], {}
        for name in reshaped:
            number, now = self.number(name), present[(names or {}).get(name, name)]
            before = source.extracts[number].table
            origins = {
                (renamed or {}).get(c.name, c.name): c.name
                for c in before.columns
                if c.name not in fresh or c.name in (renamed or {})
            }
            origins = {new: old for new, old in origins.items() if now.table.find_column(new)}
            fills = {c.name: c.default for c in now.table.columns if c.name not in origins and c.default}
            changes.append(Reshaping(table=number, before=before, origins=origins, fills=fills))
            extracts[number] = now
        amendment = Amendment(
            reshaped=changes,
            extracts=extracts,
            added=[(source.namespace, name) for name in added],
            renewed=list(map(self.number, renewed)),
            gone=list(map(self.number, gone)),
        )
        self.take(amendment, prepare=prepare)

    def take(self, amendment, *, prepare=True):
        amended = self.ask("amend", self.survey.sources[0], amendment, 1000)
        self.survey = Survey(
            sources=(amended,), revision=self.survey.revision + 1, reshaped=amendment.reshaped
        )
        self.notes += [note.message for note in amended.notes]
        if prepare:
            self.prepare()

    def prepare(self, *, complete=True):
        asyncio.run(self._prepare(complete))

    async def _prepare(self, complete):
        notify = self._notify
        async with self._end("target", self.target, self._target_plan) as target:
            if self.layout is None:
                self.layout = await target.lay_out(self.survey, structure_only=False)
            elif self.layout.revision < self.survey.revision:
                self.layout = await target.amend(self.survey, self.layout)
            self.layout = self.layout.model_validate_json(self.layout.model_dump_json())
            await target.open()
            await target.create(self.layout, notify)
            self.routes = await target.routes(self.survey, self.layout)
            await notify(*self.layout.notes)
            if complete:
                await target.build(self.survey, self.layout, 1, notify)
                await target.settle(self.survey, self.layout, notify)
                built = tuple(each.but(completion=()) for each in self.layout.placements)
                self.layout = self.layout.but(placements=built, links=())

    def told(self, words):
        return [note for note in self.notes if words in note]
