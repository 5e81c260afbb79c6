"""A database as a target."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from typing import Generic, TypeVar

from headrace.connectors.contract import ChangeSink, Notify, Sink, Tag
from headrace.connectors.database import building, counting, following, policy, previewing
from headrace.connectors.database.adjustments import Adjuster
from headrace.connectors.database.amending import Amender
from headrace.connectors.database.applying.sink import DatabaseChangeSink
from headrace.connectors.database.architect import Architect
from headrace.connectors.database.catalog import PROGRESS_TABLE, Catalog, Path
from headrace.connectors.database.debts import Debts
from headrace.connectors.database.loader import Loader
from headrace.connectors.database.problems import Problems
from headrace.connectors.database.progress import Progress
from headrace.connectors.database.session import ServerRefused, Session, explained
from headrace.connectors.database.sink import DatabaseSink, destinations
from headrace.connectors.database.sites import Site, sites_in, sites_of
from headrace.errors import Complain, Refused
from headrace.messages.layout import Layout, Route, Routes
from headrace.messages.log import Applied
from headrace.messages.plan import TargetPlan
from headrace.messages.previews import Preview
from headrace.messages.progress import Piece, Token
from headrace.messages.survey import Survey
from headrace.tables import FILES, Table

S = TypeVar("S", bound=Session)


class DatabaseTarget(Generic[S]):
    keeps_progress = True

    def __init__(
        self,
        session: S,
        plan: TargetPlan,
        tag: Tag,
        connect: Callable[[], Awaitable[S]],
        catalog: Callable[[S], Catalog],
        architect: Callable[[S, TargetPlan], Architect],
        loader: Callable[[S, Callable[[], Awaitable[S]], Notify], Loader],
    ) -> None:
        self._session, self._plan, self._tag = session, plan, tag
        self._connect, self._new_loader = connect, loader
        self._catalog, self._architect = catalog(session), architect(session, plan)
        self._home = (session.has_namespaces and plan.namespace) or session.default_namespace
        self._progress = Progress(session, self._home, tag)
        self._debts = Debts(session, self._progress)
        self._made_home = False

    async def fence(self, *, own: bool = False) -> None:
        if own or not self._tag.is_first:
            await self._session.fence(self._tag, own=own)

    async def lay_out(self, survey: Survey, *, structure_only: bool) -> Layout:
        await self._catalog.enter(self._home)
        sites = sites_of(survey, self._session, self._home)
        await policy.decide(sites, self._plan, self._session, self._catalog, structure_only=structure_only)
        layout = await self._architect.design(sites, self._home)
        if await self._has_progress_table():
            with self._keeping_progress():
                layout = await self._debts.take_over(sites, layout)
        notes = (*self._architect.notes, *(note for site in sites for note in site.notes))
        return layout.but(
            database=self._session.identity, dialect=self._session.dialect, namespace=self._home, notes=notes
        )

    async def check(self, survey: Survey, complain: Complain, *, structure_only: bool) -> Preview:
        parts = self._session, self._catalog, self._architect
        return await previewing.preview(*parts, self._home, survey, complain, structure_only=structure_only)

    async def amend(self, survey: Survey, layout: Layout) -> Layout:
        amended = await Amender(self._session, self._catalog, self._architect, survey, layout).amend()
        return amended.but(revision=survey.revision)

    def _keeping_progress(self) -> AbstractContextManager[None]:
        return explained(
            f"The table {PROGRESS_TABLE}, which makes a load safe to resume, cannot be kept in {self._home}",
            remedy="Check that the target can be written to.",
            if_denied=f"Let {self._session.user} create tables there, and read and write that one.",
        )

    async def open(self) -> None:
        session = self._session
        with self._keeping_progress():
            async with self._architect.exclusively():
                namespaces = [each.name for each in await self._catalog.namespaces()]
                if session.has_namespaces and self._home not in namespaces:
                    await session.execute(f"CREATE SCHEMA {session.quote(self._home)}")
                    self._made_home = True
                if not await self._has_progress_table():
                    options = self._architect.progress_options
                    await session.execute(
                        f"CREATE TABLE {self._progress.table} ({self._progress.columns}) {options}"
                    )
                await self._progress.raise_attempt()

    async def recover(self, layout: Layout, tokens: Sequence[Token]) -> None:
        """The server rolls back what a closed connection leaves."""

    async def position(self) -> list[Piece]:
        return await self._progress.pieces() if await self._has_progress_table() else []

    async def applied(self) -> Applied | None:
        return await self._progress.applied() if await self._has_progress_table() else None

    async def recount(self, layout: Layout, pieces: Sequence[Piece], notify: Notify) -> None:
        tables = await self._tables(layout)

        async def count(number: int) -> int:
            rows = self._session.rows_of(tables[number])
            return int(await self._session.scalar(f"SELECT count(*) FROM {rows}"))

        await counting.recount(self._plan, layout, pieces, tables, count, notify)

    async def _has_progress_table(self) -> bool:
        return Path(self._home, PROGRESS_TABLE) in await self._catalog.relations()

    async def create(self, layout: Layout, notify: Notify) -> None:
        if layout.revision:
            if await Adjuster(self._session, self._catalog, self._progress, self._home).run(layout, notify):
                async with self._session.transaction():
                    await self._debts.record(layout)
            return
        if layout.vacant and not layout.in_use and not await self._progress.is_creating():
            if taken := (await self._catalog.relations()).keys() & set(layout.vacant):
                await self._take_back([])
                raise policy.appeared(min(taken)[1])
            await self._progress.record_creating()
        for number in range(await self._progress.groups_created(), len(layout.creation)):
            try:
                await self._create_group(layout, number)
            except Refused:
                await self._take_back([sql for group in layout.undo[number::-1] for sql in group])
                raise

    async def _take_back(self, undo: Sequence[str]) -> None:
        for sql in undo:
            with suppress(ServerRefused):
                await self._session.execute(sql)
        await self.forget()
        if self._made_home:
            with suppress(ServerRefused):
                await self._session.execute(f"DROP SCHEMA {self._session.quote(self._home)}")

    async def _create_group(self, layout: Layout, number: int) -> None:
        async with self._session.transaction():
            await self._progress.hold()
            for sql in layout.creation[number]:
                problem = f"The target refused `{sql[:120]}{'…' * (len(sql) > 120)}`"
                with explained(problem, remedy="Make that table yourself, or leave it or the column out."):
                    await self._session.execute(sql)
            if number == len(layout.creation) - 1:
                await self._debts.record(layout)
            await self._progress.record_group(number)

    async def _tables(self, layout: Layout, but_for: Collection[int] = ()) -> dict[int, Table]:
        await self._catalog.enter(self._home)
        paths = {n: Path(p.namespace, p.name) for n, p in enumerate(layout.placements) if not p.retired}
        wanted = {number: path for number, path in paths.items() if number not in but_for}
        tables = await self._catalog.tables(list(wanted.values()))
        relations = await self._catalog.relations() if but_for else {}
        gone = (p for n, p in paths.items() if p not in (tables if n in wanted else relations))
        if missing := [path.name for path in gone]:
            raise Refused(
                f"The target table {missing[0]} has gone since this load began.",
                remedy="Reset the configuration to load afresh.",
            )
        return {number: tables[path] for number, path in wanted.items()}

    async def routes(self, survey: Survey, layout: Layout) -> Routes:
        problems, sites, tables = Problems(), sites_in(survey, layout), await self._tables(layout)
        for number, table in tables.items():
            # Our own tables may get their key only after the rows.
            plan = self._plan.but(write_mode="append") if layout.placements[number].created else self._plan
            policy.check_fit(sites[number], table, plan, problems)
        problems.refuse()
        routes = (
            self._route(sites[n], tables[n], created=each.created)
            if n in sites
            else Route(columns=(), targets=())
            for n, each in enumerate(layout.placements)
        )
        return Routes(tables=tuple(routes))

    def _route(self, site: Site, table: Table, *, created: bool) -> Route:
        by_name = {column.name: column for column in table.columns if not column.generated}
        targets = {n: by_name[name] for n, name in enumerate(site.columns.values()) if name in by_name}
        pairs = [(site.table.columns[index], column) for index, column in targets.items()]
        return Route(
            columns=tuple(targets),
            targets=tuple(targets.values()),
            key=following.upsert_key(site, table) if site.source.followed else table.key,
            verbatim=created and self._architect.sends_verbatim(site.table, pairs),
            spelt=site.table.dialect == FILES,
        )

    @asynccontextmanager
    async def sink(
        self, survey: Survey, layout: Layout, routes: Routes, notify: Notify, *, lane: int = 0
    ) -> AsyncIterator[Sink[Sequence[Piece]]]:
        async with await self._connect() as session:
            yield DatabaseSink(
                session,
                self._new_loader(session, self._connect, notify),
                Progress(session, self._home, self._tag),
                self._plan,
                destinations(survey, layout, routes, self._plan),
            )

    @asynccontextmanager
    async def change_sink(self, survey: Survey, layout: Layout, notify: Notify) -> AsyncIterator[ChangeSink]:
        async with await self._connect() as session:
            loader = self._new_loader(session, self._connect, notify)
            progress = Progress(session, self._home, self._tag)
            sites = sites_in(survey, layout)
            sink = DatabaseChangeSink(
                session,
                loader,
                progress,
                self._plan,
                lambda table, bound: self._architect.condition(sites[table], bound),
                notify,
            )
            await sink.open(survey.sources[0], layout, await self._tables(layout))
            yield sink

    async def build(self, survey: Survey, layout: Layout, workers: int, notify: Notify) -> None:
        await self._progress.hold()
        await building.build(survey, layout, self._session, self._connect, workers, notify)

    async def settle(self, survey: Survey, layout: Layout, notify: Notify) -> None:
        extracts, followed = survey.extracts(), survey.sources[0].followed
        linked = {link.table for link in layout.links}
        made = (n for n, each in enumerate(layout.placements) if each.created and not followed)
        settled = {n for n in made if not self._architect.may_have_to_settle(extracts[n].table)}
        for number, now in (await self._tables(layout, but_for=settled)).items():
            extract, placement = extracts[number], layout.placements[number]
            if followed and extract.label not in linked and (placement.created or layout.revision):
                now = now.but(foreign_keys=())  # Checking them again would hold up the log for nothing.
            with explained(f"Completing {extract.label} failed", remedy="Correct that, and start again."):
                await self._architect.settle(extract.label, extract.table, placement, now, notify)
        if followed:  # The layout's own statements have the values of when it was made.
            sites = list(sites_in(survey, layout).values())
            for statement in await self._architect.sequence_moves(sites, self._home):
                await building.apply(self._session, statement, notify)
        await self._debts.cancel(layout)

    async def forget(self) -> None:
        # A user who may not drop the table leaves an empty one, which does no harm.
        with suppress(ServerRefused):
            async with self._architect.exclusively():
                if await self._has_progress_table() and await self._progress.clear():
                    await self._session.execute(f"DROP TABLE {self._progress.table}")
