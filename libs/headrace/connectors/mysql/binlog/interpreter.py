"""What a statement in the log means for the followed tables."""

from collections.abc import Collection, Mapping

from headrace.connectors.contract import Notify
from headrace.connectors.mysql.binlog.events import Query
from headrace.connectors.mysql.binlog.places import Place
from headrace.connectors.mysql.binlog.states import TableState
from headrace.connectors.mysql.session import MySQLSession
from headrace.formats.changes import Truncation
from headrace.messages.amendments import Amendment
from headrace.messages.log import Moment
from headrace.messages.plan import SourcePlan
from headrace.messages.survey import Extract, SourceSurvey


async def altered_tables(session: MySQLSession, survey: SourceSurvey, query: Query) -> list[Extract]:
    ours = query.database == survey.namespace or survey.namespace.encode() in query.text
    return [e for e in survey.extracts if ours and not e.retired and e.table.name.encode() in query.text]


class Interpreter:
    def __init__(
        self,
        session: MySQLSession,
        plan: SourcePlan,
        survey: SourceSurvey,
        copied: Mapping[int, Moment],
        notify: Notify,
    ) -> None:
        self._session, self._survey = session, survey

    def undone(self, tables: Collection[int], place: Place) -> Amendment:
        return Amendment(renewed=tuple(tables))

    async def meaning(self, query: Query, place: Place, order: int) -> Amendment | tuple[Truncation, ...]:
        named = await altered_tables(self._session, self._survey, query)
        renewed = tuple(self._survey.extracts.index(e) for e in named if TableState.of(e).since < order)
        return Amendment(renewed=renewed, causes=("A table has changed.",)) if renewed else ()
