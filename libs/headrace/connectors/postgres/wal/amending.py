"""Turns the difference between a survey and the catalog into an amendment."""

from collections.abc import Collection, Mapping

from headrace.connectors.database.catalog import Path
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.forms import Look, State
from headrace.connectors.postgres.wal.identities import noted
from headrace.connectors.postgres.wal.reshaping import Unclear, causes_of, reshape
from headrace.connectors.postgres.wal.verdicts import reason_to_renew, renames
from headrace.messages.amendments import Amendment
from headrace.messages.survey import Extract, Reshaping
from headrace.tables import Note, Table


class Draft:
    def __init__(self, session: PostgresSession, look: Look, position: int, end: int) -> None:
        """It takes effect at the order `position`. The log ended at `end` after the catalog was read."""
        self._session, self._look, self._position, self._end = session, look, position, end
        self._extracts: dict[int, Extract] = {}
        self._reshaped: list[Reshaping] = []
        self._renewed: list[int] = []
        self._gone: list[int] = []
        self._notes: list[Note] = []
        self._causes: list[str] = []

    def drop(self, number: int, extract: Extract, *, unread: bool) -> None:
        self._gone.append(number)
        self._causes.append(f"Table {extract.label} was dropped, or has left the selection.")
        if unread:
            message = (
                f"The source altered {extract.label} and then dropped it, so its last changes cannot be read."
                " The target keeps the table as it was before them."
            )
            self._notes.append(Note(kind="warning", table=extract.label, subject="table", message=message))

    def renew(self, number: int, extract: Extract, state: State, reason: str, *, is_ddl: bool = True) -> None:
        names, selection = renames(state, self._look.families[state.oid]), extract.selection
        # Where every selected column is gone, the old names make the survey refuse.
        columns = tuple(names[name] for name in selection.columns if name in names) or selection.columns
        filters = tuple(rule.but(column=names.get(rule.column, rule.column)) for rule in selection.filters)
        self._extracts[number] = extract.but(selection=selection.but(columns=columns, filters=filters))
        self._renewed.append(number)
        self._causes += [f"Table {extract.label} {reason}."] * is_ddl
        self._notes.append(Note.copied_again(extract.label, f"it {reason}"))

    def change(
        self, number: int, extract: Extract, state: State, whole: Table, files: Mapping[int, int], fresh: bool
    ) -> None:
        """`fresh` says that its copy may be newer than the change."""
        look, family = self._look, self._look.families[state.oid]
        try:
            if reason := reason_to_renew(extract, state, look, files):
                raise Unclear(reason)
            numbers = {each.name: n for n, each in state.root.live}
            if fresh and any(numbers.get(each.name, n) != n for n, each in family[state.oid].live):
                raise Unclear("gave a column the name of another while it was copied")
            new, change = reshape(self._session, number, extract, state, family, whole)
        except Unclear as reason:
            self.renew(number, extract, state, str(reason))
            return
        causes = list(causes_of(extract.label, change, new.table))
        if any(look.types.get(oid, marks) != marks for oid, marks in state.types.items()):
            causes.append(f"An enum of table {extract.label} gained a label.")
        if causes or new.filtering != extract.filtering:
            self._reshaped.append(change)
            self._causes += causes
        else:
            new = extract
        earlier = state.earlier if self._position < state.since else state.family
        self._extracts[number] = noted(new, whole, look, state.oid, self._end, earlier, state.stored_too)

    def amendment(self, added: Collection[Path]) -> Amendment:
        return Amendment(
            reshaped=tuple(self._reshaped),
            extracts=self._extracts,
            added=tuple(added),
            renewed=tuple(self._renewed),
            gone=tuple(self._gone),
            notes=tuple(self._notes),
            causes=(*self._causes, *(f"Table {'.'.join(path)} is new." for path in added)),
        )
