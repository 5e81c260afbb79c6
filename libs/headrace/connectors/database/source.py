"""A database as a source."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from headrace.connectors.contract import Log, Notify, Snapshot, Tag
from headrace.connectors.database.capture import Capture
from headrace.connectors.database.catalog import Catalog, path_of
from headrace.connectors.database.gauging import gauged
from headrace.connectors.database.resurveying import Resurveyor
from headrace.connectors.database.selection import follow_selected
from headrace.connectors.database.session import Session
from headrace.connectors.database.surveyor import Surveyor
from headrace.errors import Complain, Interrupted, Refused, gathering
from headrace.messages.amendments import Amendment
from headrace.messages.log import Moment, Position
from headrace.messages.plan import SourcePlan
from headrace.messages.survey import Extract, SourceSurvey
from headrace.tables import Column, Table

OpenSnapshot = Callable[[str, Sequence[Extract], int, Notify], AbstractAsyncContextManager[Snapshot]]

_SECOND_LOOKS = 2


class DatabaseSource:
    def __init__(
        self,
        session: Session,
        catalog: Catalog,
        plan: SourcePlan,
        tag: Tag,
        open_snapshot: OpenSnapshot,
        capture: Capture,
    ) -> None:
        self._session, self._catalog, self._plan, self._tag = session, catalog, plan, tag
        self._open_snapshot, self._capture = open_snapshot, capture
        self._surveyor = Surveyor(session, catalog, plan)
        self._resurveyor = Resurveyor(session, catalog, plan, self._surveyor)

    async def fence(self, *, own: bool = False) -> None:
        if own or not self._tag.is_first:
            await self._session.fence(self._tag, own=own)

    async def survey(self, chunk_rows: int | None) -> SourceSurvey:
        return await self._completed(await self._surveyor.survey(), 0, chunk_rows)

    async def check(self, chunk_rows: int | None, complain: Complain) -> SourceSurvey:
        survey = await self._surveyor.survey(complain)
        numbers = range(len(survey.extracts))
        if survey.followed:
            unexamined = survey
            # Where the examination refuses, this is what its remedies lead to.
            survey = survey.but(extracts=tuple(e.but(identity=e.table.key) for e in survey.extracts))
            with gathering(complain):
                survey = await self._capture.examine(unexamined, numbers)
        return await gauged(self._session, await self._surveyor.cut(survey, numbers, None), chunk_rows)

    async def amend(self, survey: SourceSurvey, amendment: Amendment, chunk_rows: int) -> SourceSurvey:
        async def amended() -> SourceSurvey:
            revised = await self._resurveyor.amend(survey, amendment)
            return await self._completed(revised, len(survey.extracts), chunk_rows)

        # Schema changes come in bursts, and the next may fall between two of our looks at a table.
        for _ in range(_SECOND_LOOKS):
            with suppress(Refused):
                return await amended()
        return await amended()

    async def _completed(self, survey: SourceSurvey, first_new: int, chunk_rows: int | None) -> SourceSurvey:
        new = range(first_new, len(survey.extracts))
        if survey.followed:
            survey = await self._capture.examine(survey, new)
        return await self._surveyor.cut(survey, new, chunk_rows)

    async def outdated(self, survey: SourceSurvey, tables: Sequence[int]) -> Amendment | None:
        return await self._resurveyor.outdated(survey, tables)

    async def with_sequences(self, survey: SourceSurvey) -> SourceSurvey:
        return await self._resurveyor.with_sequences(survey)

    async def attach(self, survey: SourceSurvey, start: Position | None) -> Position:
        await self._catalog.enter(survey.namespace)
        return await self._capture.attach(survey, start)

    async def detach(self, owned: Sequence[str]) -> None:
        await self._capture.detach(owned)

    @asynccontextmanager
    async def follow(
        self, survey: SourceSurvey, position: Position, copied: Mapping[int, Moment], notify: Notify
    ) -> AsyncIterator[Log]:
        await self._catalog.enter(survey.namespace)
        async with follow_selected(self._capture, self._session, survey, position, copied, notify) as log:
            yield log

    @asynccontextmanager
    async def snapshot(
        self, survey: SourceSurvey, extracts: Sequence[Extract], lanes: int, notify: Notify
    ) -> AsyncIterator[Snapshot]:
        try:
            async with self._open_snapshot(survey.namespace, extracts, lanes, notify) as snapshot:
                # The snapshot holds its tables, so what we see now stays true.
                if survey.followed:
                    await self._interrupt_if_outdated(survey, extracts)
                else:
                    await self._require_unchanged(survey, extracts)
                yield snapshot
        except (Refused, ExceptionGroup):
            if survey.followed:
                await self._interrupt_if_outdated(survey, extracts)
            raise

    async def _interrupt_if_outdated(self, survey: SourceSurvey, extracts: Sequence[Extract]) -> None:
        """The next attempt amends the survey."""
        if amendment := await self.outdated(survey.but(extracts=tuple(extracts)), range(len(extracts))):
            raise Interrupted(" ".join(amendment.causes))

    async def _require_unchanged(self, survey: SourceSurvey, extracts: Sequence[Extract]) -> None:
        await self._catalog.enter(survey.namespace)
        tables = await self._catalog.tables([path_of(e.table) for e in extracts if not e.query])
        for extract in extracts:
            if extract.query:
                _require_unchanged(extract, await self._catalog.result_of(extract.label, extract.query))
            else:
                _require_unchanged(extract, tables.get(path_of(extract.table)))


def _require_unchanged(extract: Extract, now: Table | None) -> None:
    def shape(columns: Sequence[Column]) -> set[object]:
        return {(column.name, column.native_type, column.type) for column in columns}

    surveyed, present = shape(extract.table.columns), shape(now.columns if now else ())
    fits = surveyed <= present if extract.selection.columns else surveyed == present
    # Another key, or another order of keys, would move the bounds of the chunks.
    keys = [(c.name, c.collation) for c in map(now.column, now.key)] if now else []
    if not fits or (extract.chunked and keys != [(c.name, c.collation) for c in extract.key]):
        raise Refused(
            f"The columns or the key of {extract.label} have changed since this load began.",
            remedy="Reset the configuration and load afresh, with schemaPolicy drop_and_recreate.",
        )
