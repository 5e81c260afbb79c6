"""Snowflake under the contract of a target that commits by tokens."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from headrace.connectors.contract import ChangeSink, Notify, Sink, Tag
from headrace.connectors.database import counting
from headrace.connectors.database.applying.replica import Replica
from headrace.connectors.database.policy import appeared, check_fit
from headrace.connectors.database.problems import Problems
from headrace.connectors.database.sink import destinations
from headrace.connectors.database.sites import sites_in
from headrace.connectors.snowflake import catalog, designing, previewing, tasks
from headrace.connectors.snowflake.amending import Amender
from headrace.connectors.snowflake.change_sink import StreamingSink
from headrace.connectors.snowflake.channels import Channels
from headrace.connectors.snowflake.names import DEFAULT_NAMESPACE, DIALECT, Address, meant
from headrace.connectors.snowflake.parts import Parts
from headrace.connectors.snowflake.refitting import KEY, column_fact
from headrace.connectors.snowflake.session import Session, StatementRefused, explained
from headrace.connectors.snowflake.sink import StagingSink
from headrace.connectors.snowflake.snowpipe import snowpipe
from headrace.connectors.snowflake.stage import RESET, Progress, Stage
from headrace.connectors.snowflake.tokens import Commit
from headrace.errors import Complain, Refused
from headrace.messages.layout import Adjustment, Layout, Placement, Route, Routes
from headrace.messages.log import Applied
from headrace.messages.plan import TargetPlan
from headrace.messages.previews import Preview
from headrace.messages.progress import Piece, Token
from headrace.messages.survey import Survey
from headrace.tables import FILES, Note

_BARE = Note(
    kind="left_out",
    subject="structure",
    message="New tables in Snowflake get their columns, comments and primary key."
    " Indexes, other constraints, defaults and sequences are left out.",
)


class SnowflakeTarget:
    keeps_progress = False

    def __init__(self, session: Session, plan: TargetPlan, tag: Tag) -> None:
        self._session, self._plan = session, plan
        self._home = meant(plan.namespace or DEFAULT_NAMESPACE)
        self._stage = Stage(session, self._home, tag)

    async def fence(self, *, own: bool = False) -> None:
        """Earlier attempts hold no locks, and can commit only what recovery would."""

    async def lay_out(self, survey: Survey, *, structure_only: bool) -> Layout:
        sites = designing.sites_of(survey, self._home)
        names = [self._home, *(site.path.namespace for site in sites)]
        schemas = await catalog.namespace_creation(self._session, names)
        await catalog.warehouse(self._session)
        if any(source.followed for source in survey.sources):
            await tasks.require_execute_task(self._session)
        Parts(self._stage, self._plan.files)  # It checks the folder.
        design = await designing.Designer(self._session, self._plan, structure_only=structure_only).design(
            sites
        )
        notes = [note for site in sites for note in site.notes]
        return Layout(
            dialect=DIALECT,
            namespace=self._home,
            placements=tuple(design.placements.values()),
            creation=((*schemas, self._stage.creation, *design.additions, *design.changes),),
            undo=((*design.undo, f"DROP STAGE IF EXISTS {self._stage.address}"),),
            vacant=tuple(design.vacant),
            notes=(*notes, _BARE) if any(site.create for site in sites) else tuple(notes),
            revision=survey.revision,
        )

    async def check(self, survey: Survey, complain: Complain, *, structure_only: bool) -> Preview:
        layout = await self.lay_out(survey, structure_only=structure_only)
        return await previewing.preview(self._session, survey, layout)

    async def amend(self, survey: Survey, layout: Layout) -> Layout:
        with explained("The target cannot follow a schema change"):
            return await Amender(self._session, self._plan, survey, layout).amend()

    async def open(self) -> None:
        if progress := await self._stage.progress():
            await self._stage.record(progress)

    async def create(self, layout: Layout, notify: Notify) -> None:
        """DDL commits by itself, so each step is recorded after it. Only the next one is in doubt."""
        progress = await self._stage.progress()
        if layout.in_use and not progress:
            raise Refused(f"The stage {self._stage.name}, which this stream needs, is gone.", remedy=RESET)
        done = progress.steps if progress and progress.revision == layout.revision else 0
        if layout.creation and not (done or layout.in_use):
            # The stage is made before any table.
            vacant = [] if progress else [Address(self._session.database, *path) for path in layout.vacant]
            if taken := await catalog.tables_at(self._session, vacant):
                raise appeared(next(iter(taken)).name)
            await self._create(layout)
            await self._stage.record(Progress(revision=layout.revision, steps=1))
        for number, step in list(enumerate(layout.adjustments))[done:]:
            if not (number == done and await self._is_done(step)):
                with explained(
                    f"The target cannot follow the {step.subject} of {step.table}",
                    f"Correct that, and start again to resume. The statement is: {step.sql[0][:500]}",
                ):
                    await self._session.run(step.sql[0])
            await self._stage.record(Progress(revision=layout.revision, steps=number + 1))

    async def _create(self, layout: Layout) -> None:
        """No row has been written yet, so all of it can be repeated."""
        try:
            for sql in layout.creation[0]:
                await self._stage.progress()  # Our attempt may be over.
                await self._session.run(sql)
        except StatementRefused as refusal:
            for undo in layout.undo[0]:
                with suppress(StatementRefused):
                    await self._session.run(undo)
            raise Refused(
                f"Snowflake refuses {sql.partition(' (')[0].partition(' COMMENT')[0]}: {refusal.message}",
                remedy="Grant the connection's role the right to do that, and start again.",
            ) from refusal

    async def _is_done(self, step: Adjustment) -> bool:
        if not step.path:
            return False
        facts = set()
        for table in await catalog.tables_in(self._session, step.path[0], [step.path[1]]):
            facts |= {"table", *(column_fact(c.name) for c in table.columns), *([KEY] if table.key else [])}
        return facts >= set(step.has) and not facts & set(step.lacks)

    def _address(self, placement: Placement) -> Address:
        return Address(self._session.database, placement.namespace, placement.name)

    async def routes(self, survey: Survey, layout: Layout) -> Routes:
        sites, followed, problems = sites_in(survey, layout), survey.sources[0].followed, Problems()
        addresses = {number: self._address(layout.placements[number]) for number in sites}
        twins = [address.changes for address in addresses.values() if followed]
        found = await catalog.tables_at(self._session, [*addresses.values(), *twins])
        streams = await tasks.shown(self._session, "STREAMS", twins)
        routes = [Route(columns=(), targets=())] * len(layout.placements)
        for number, site in sites.items():
            address = addresses[number]
            if lost := [
                each.name for each in (address, address.changes)[: 1 + followed] if each not in found
            ]:
                problems.add(f"The target has no table {lost[0]} any more.", RESET)
                continue
            table = found[address]
            check_fit(site, table, self._plan.but(write_mode="append"), problems)
            if problems:
                continue
            targets = dict(enumerate(map(table.column, site.columns.values())))
            if followed:
                designing.check_changes(list(targets.values()), found[address.changes], problems)
                if address.stream not in streams or tasks.is_stale(streams[address.stream]):
                    problems.add(
                        f"The stream {address.stream.name} is gone or stale, and changes with it.", RESET
                    )
            else:
                targets = {place: column for place, column in targets.items() if not column.generated}
            routes[number] = Route(
                columns=tuple(targets),
                targets=tuple(targets.values()),
                key=designing.upsert_key(site, table),
                spelt=site.table.dialect == FILES,
            )
        problems.refuse()
        return Routes(tables=tuple(routes))

    async def recover(self, layout: Layout, tokens: Sequence[Token]) -> None:
        commits = [Commit.model_validate(token) for token in tokens]
        for commit in commits:
            if commit.appends:
                async with snowpipe(self._session.account) as client:
                    await Channels(client, self._stage.name).deliver(commit.appends)
            for load in commit.loads:
                if not layout.placements[load.table].retired:
                    await self._stage.load(load)
        # The tokens are still in the store, so their files may be asked for once more.
        await self._stage.tidy({load.folder for commit in commits for load in commit.loads})

    @asynccontextmanager
    async def _parts(self) -> AsyncIterator[Parts]:
        parts, committed = Parts(self._stage, self._plan.files), False
        try:
            yield parts
            committed = True
        finally:
            await parts.close(committed=committed)

    @asynccontextmanager
    async def sink(
        self, survey: Survey, layout: Layout, routes: Routes, notify: Notify, *, lane: int = 0
    ) -> AsyncIterator[Sink[Sequence[Piece]]]:
        tables = destinations(survey, layout, routes, self._plan)
        async with self._parts() as parts:
            yield StagingSink(self._stage, parts, self._plan, tables, followed=survey.sources[0].followed)

    @asynccontextmanager
    async def change_sink(self, survey: Survey, layout: Layout, notify: Notify) -> AsyncIterator[ChangeSink]:
        extracts, merges = survey.extracts(), tasks.Tasks(self._session, layout, notify)
        addresses = {n: self._address(p) for n, p in enumerate(layout.placements) if not p.retired}
        found = await catalog.tables_at(self._session, addresses.values())
        if lost := [address.name for address in addresses.values() if address not in found]:
            raise Refused(f"The target has no table {lost[0]} any more.", remedy=RESET)
        replicas = {n: Replica(n, extracts[n], layout.placements[n], found[a]) for n, a in addresses.items()}
        async with snowpipe(self._session.account) as client, self._parts() as parts:
            channels = Channels(client, self._stage.name)
            await channels.open(address.changes for address in addresses.values())
            await merges.schedule(self._plan.merge_seconds)
            yield StreamingSink(self._stage, parts, channels, merges, self._plan, extracts, replicas)

    async def settle(self, survey: Survey, layout: Layout, notify: Notify) -> None:
        """After a snapshot, and when a run has caught up, the tables do not wait for their schedule."""
        if survey.sources[0].followed:
            await tasks.Tasks(self._session, layout, notify).merge_now()

    async def forget(self) -> None:
        await self._stage.drop()

    async def build(self, survey: Survey, layout: Layout, workers: int, notify: Notify) -> None:
        """Snowflake has no indexes."""

    async def position(self) -> list[Piece]:
        return []

    async def applied(self) -> Applied | None:
        return None

    async def recount(self, layout: Layout, pieces: Sequence[Piece], notify: Notify) -> None:
        async def count(number: int) -> int:
            address = self._address(layout.placements[number])
            with explained(f"The target table {address.name} cannot be read", "Grant the role SELECT on it."):
                [row] = await self._session.run(f"SELECT COUNT(*) AS n FROM {address}")
            return int(row["n"])

        await counting.recount(self._plan, layout, pieces, range(len(layout.placements)), count, notify)
