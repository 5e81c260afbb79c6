"""What numbers new rows in the target: AUTO_INCREMENT, and from MariaDB to MariaDB sequences."""

from collections.abc import Sequence

from headrace.connectors.contract import Notify
from headrace.connectors.database.architect import UNREADABLE_SEQUENCE, unless_denied
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.sites import Site, path_for
from headrace.connectors.mysql import sequences
from headrace.connectors.mysql.session import MySQLSession
from headrace.messages.layout import Statement
from headrace.messages.survey import SourceSurvey
from headrace.tables import Column, Definition, Expression, Kind, Note, Table


class SequenceCopies:
    """The statements that give the target its sources' sequences."""

    def __init__(self, session: MySQLSession) -> None:
        self._session = session
        self._paths: dict[tuple[int, Path], Path] = {}
        self.creation: list[str] = []
        self.undo: list[str] = []
        self.completion: list[Statement] = []
        self.notes: list[Note] = []

    async def plan(self, sites: Sequence[Site], home: str) -> None:
        """`sites` are those of the target's own dialect."""
        sources = {id(site.source): site.source for site in sites if site.source.definitions}
        if not sources:
            return
        listed = await self._session.fetch("SHOW FULL TABLES")
        kinds = {Path(home, name): kind for name, kind in listed} | {site.path: "TABLE" for site in sites}
        for source in sources.values():
            creates = any(site.create or site.reshaped for site in sites if site.source is source)
            for each in source.definitions:
                path = path_for(source, Path(each.namespace, each.name), self._session, home)
                if creates or kinds.get(path) == "SEQUENCE":
                    self._copy(source, each, path, kinds.get(path), creates=creates)

    def _copy(
        self, source: SourceSurvey, sequence: Definition, path: Path, found: str | None, *, creates: bool
    ) -> None:
        sql, subject = self._session, f"sequence {sequence.name}"
        assert sequence.next_value is not None
        advance = sequences.advance(sql, path, sequence.next_value)
        if found is None:
            self.creation += [f"CREATE SEQUENCE IF NOT EXISTS {sql.path(*path)} {sequence.native}", advance]
            self.undo.append(f"DROP SEQUENCE IF EXISTS {sql.path(*path)}")
        elif found == "SEQUENCE":  # Other tables may draw on it, so it is never replaced.
            self.completion.append(Statement(sql=advance, table=path.name, subject="next value"))
            if creates:
                message = (
                    f"The target has the {subject} already. It keeps its options, and only moves forward."
                )
                self.notes.append(Note(kind="changed", subject=subject, message=message))
        else:
            self.notes.append(
                Note.left_out("", subject, f"a table or view of the target is named {path.name}")
            )
            return
        self._paths[id(source), Path(sequence.namespace, sequence.name)] = path

    def default(self, site: Site, column: Column) -> Expression | None:
        """The column's default, calling on the copies if all its sequences have one."""
        default, source, database = column.default, id(site.source), site.table.namespace
        called = sequences.called_in(default.text, database) if default else []
        if not (default and called and all((source, path) in self._paths for path in called)):
            return default
        text = sequences.renamed(
            default.text, database, lambda p: self._session.path(*self._paths[source, p])
        )
        return default.but(text=text, self_contained=True)


def auto_increment(site: Site, *, kin: bool, native: bool) -> Column | None:
    """The one column that becomes AUTO_INCREMENT."""
    numbered = [(column, column.sequence) for column in site.table.columns if column.sequence]
    if own := [column for column, sequence in numbered if kin and sequence.style != "shared"]:
        fitting = own
    elif native:
        fitting = []
    else:
        fitting = [
            c for c, s in numbered if s.increment == 1 and c.type.kind is Kind.INTEGER and not c.nullable
        ]
    counter = min(fitting, key=lambda column: column.name not in site.table.key, default=None)
    for column, _ in numbered:
        if column is not counter and not native:
            why = "a table has one AUTO_INCREMENT, on a NOT NULL integer, in steps of 1"
            site.leave_out(f"sequence of column {column.name}", why)
    return counter


async def move_on(
    session: MySQLSession, label: str, source: Column, target: Column, table: Table, notify: Notify
) -> None:
    """Bring what numbers the column `target` of `table` up to the source's next value, and past the rows."""
    ours, theirs, subject = source.sequence, target.sequence, f"sequence value of column {source.name}"
    shared = sequences.numbering(target, table.namespace)
    if ours and (theirs or shared) and ours.next_value is None:
        await notify(Note.left_out(label, subject, UNREADABLE_SEQUENCE))
    wanted = [ours.next_value] if ours and ours.next_value is not None else []
    async with unless_denied(label, subject, notify):
        if shared and (state := await sequences.read(session, shared)) and not state.cycles:
            furthest = "MIN" if state.increment < 0 else "MAX"
            last = await session.scalar(
                f"SELECT {furthest}({session.quote(target.name)}) FROM {session.rows_of(table)}"
            )
            for value in wanted if last is None else [*wanted, last + (state.increment or 1)]:
                if abs(value) < 2**63:
                    await session.execute(sequences.advance(session, shared, value))
        elif theirs and not shared and wanted and wanted[0] > (theirs.next_value or 0):
            await session.execute(f"ALTER TABLE {session.rows_of(table)} AUTO_INCREMENT = {wanted[0]}")
