"""The statements that take one table from its staged rows to its new state."""

from dataclasses import dataclass, field
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.database.applying.editor import ABSENT, PART, Edit, Editor
from headrace.connectors.database.applying.softening import is_live, removal
from headrace.connectors.database.applying.staging import Folded, Part, Staging, old
from headrace.connectors.database.catalog import Path
from headrace.connectors.database.session import Session


class Manner(Enum):
    EXPECT = auto()  # The target has just the rows that the source had.
    UPSERT = auto()  # It may have more, or fewer.
    REBUILD = auto()  # Changed rows all leave and come back, so they can trade unique values.


@dataclass
class Edits:
    """Foreign keys hold after each of `before` and `after`, and after all of `together`."""

    before: list[Edit] = field(default_factory=list)
    together: list[Edit] = field(default_factory=list)
    after: list[Edit] = field(default_factory=list)
    fresh: pa.RecordBatch | None = None  # The folded rows to insert last.
    needed: int = 0  # What the weighted rows must add up to.


def is_part(part: Part) -> str:
    return f"s.{PART} = {part:d}"


class Staged:
    """Folded rows, as the table `s`."""

    def __init__(self, session: Session, editor: Editor, folded: Folded) -> None:
        self._sql, self._editor, self.folded, self.replica = session, editor, folded, folded.replica
        self._table, self.rows = self.replica.table, session.rows_of(self.replica.table)
        self.path = Path("", "")

    async def send(self, staging: Staging, manner: Manner, *, is_parent: bool) -> Edits:
        """A parent, which enforced keys refer to, never loses a row that is to stay."""
        folded, edits = self.folded, Edits()
        rows, counts = folded.rows, dict(folded.counts)
        if manner is Manner.UPSERT and self.replica.identity and not self.replica.exclusive:
            parts = pc.max_element_wise(rows["part"], pa.scalar(Part.CHANGED, pa.int16()))
            rows = rows.set_column(0, "part", parts)
            counts |= {Part.FRESH: 0, Part.CHANGED: counts[Part.FRESH] + counts[Part.CHANGED]}
        elif counts[Part.FRESH] and not is_parent:
            fresh = folded.are(Part.FRESH)
            edits.fresh, rows, counts[Part.FRESH] = rows.filter(fresh), rows.filter(pc.invert(fresh)), 0
        if not rows.num_rows:
            return edits

        if manner is Manner.EXPECT and not counts[Part.FRESH]:
            rows = folded.in_key_order(rows)
        self.path = await staging.stage(folded, rows)
        removals, additions = (edits.together,) * 2 if is_parent else (edits.before, edits.after)
        if counts[Part.GONE] and self.replica.identity:
            removals.append(Edit(self.delete(Part.GONE)))
        elif counts[Part.GONE]:
            gone = f"SELECT * FROM {self.scratch} s WHERE {is_part(Part.GONE)}"
            columns = [
                self.replica.targets[place].but(nullable=bool(folded.images.batch.column(place).null_count))
                for place in self.replica.written
            ]
            held = await staging.held(self.replica, counts[Part.GONE])
            removals += self._editor.delete_copies(self._table, columns, gone, held)
            edits.needed = counts[Part.GONE]
        if counts[Part.CHANGED]:
            edits.needed = counts[Part.CHANGED]
            if manner is Manner.REBUILD and not is_parent:
                self._rebuild(edits, await staging.held(self.replica, edits.needed))
            elif manner is Manner.UPSERT:
                self._upsert(edits, removals, additions)
            else:
                edits.together.append(self._update(keys=folded.has_moves))
        if counts[Part.FRESH]:
            additions.append(Edit(self._insert(is_part(Part.FRESH))))
        return edits

    @property
    def scratch(self) -> str:
        return self._sql.path(*self.path)

    def name(self, place: int) -> str:
        return self._sql.quote(self.replica.targets[place].name)

    def matches(self, *, new: bool = False) -> str:
        """`t` is the row that has the staged row's old key, or its `new` one."""
        sources, targets = self.replica.extract.table.columns, self.replica.targets
        return " AND ".join(
            self._editor.same_key(
                sources[p], targets[p], f"t.{self.name(p)}", f"s.{self.name(p) if new else old(p)}"
            )
            for p in self.replica.identity
        )

    def value(self, place: int) -> str:
        name = self.name(place)
        if place not in self.folded.lacking:
            return f"s.{name}"
        return f"CASE WHEN substr(s.{ABSENT}, {place + 1}, 1) = '1' THEN t.{name} ELSE s.{name} END"

    def delete(self, part: Part) -> str:
        where = f"{is_part(part)} AND {self.matches()}{is_live(self._sql, self.replica)}"
        return removal(self._sql, self._editor, self.replica, self.path, where, self.time)

    @property
    def time(self) -> int:
        """Of its last change."""
        return int(self.folded.images.time[-1].as_py())

    def _only_marks(self) -> str:
        """Whether the staged row is a soft delete that has too few values to be inserted."""
        mark = self.replica.mark
        return "" if mark is None else f"(s.{self.name(mark)} IS NOT NULL AND s.{ABSENT} IS NOT NULL)"

    def _missing(self, *, new: bool = False) -> str:
        return f"NOT EXISTS (SELECT 1 FROM {self.rows} t WHERE {self.matches(new=new)})"

    def _insert_into(self, names: list[str]) -> str:
        table = self._sql.path(*self.replica.path)
        return f"INSERT INTO {table} ({', '.join(names)}) {self._editor.insert_option}"

    def _insert(self, where: str) -> str:
        names = [self.name(place) for place in self.replica.written]
        return f"{self._insert_into(names)} SELECT {', '.join(names)} FROM {self.scratch} s WHERE {where}"

    def _update(self, *also: str, keys: bool) -> Edit:
        replica, where = self.replica, [is_part(Part.CHANGED), self.matches(), *also]
        if only_marks := self._only_marks():  # A row is deleted once.
            where.append(f"(NOT {only_marks} OR (TRUE{is_live(self._sql, replica)}))")
        places = [p for p in replica.written if keys or p not in replica.identity]
        values = {}
        for place in places:
            if self._editor.can_update(replica.targets[place]):
                values[replica.targets[place].name] = self.value(place)
            else:  # A row in which it would change is not counted.
                where.append(f"t.{self.name(place)} = {self.value(place)}")
        return Edit(self._editor.update(self._table, self.path, " AND ".join(where), values), 1)

    def _upsert(self, edits: Edits, removals: list[Edit], additions: list[Edit]) -> None:
        changed, missing = is_part(Part.CHANGED), self._missing()
        if self.folded.has_moves:
            # A row that is not where it was may be where it goes. If both places are taken, the mover wins.
            # The staged columns have the table's ON UPDATE, which naming them keeps from acting.
            kept = {self.name(p): p for p in self.replica.staged if self.replica.targets[p].on_update}
            places = kept | {old(place): place for place in self.replica.identity}
            arrived = ", ".join(f"{name} = {self.name(place)}" for name, place in places.items())
            edits.before.append(Edit(f"UPDATE {self.scratch} s SET {arrived} WHERE {changed} AND {missing}"))
            in_the_way = f"{changed} AND {self.matches(new=True)} AND NOT ({self.matches()})"
            removals.append(Edit(self._editor.delete(self._table, self.path, in_the_way)))
            missing += f" AND {self._missing(new=True)}"
        counted = []
        if self.replica.mark is not None:  # A delete that finds no row is no fault.
            rows, counted = self.folded.rows, [f"NOT {self._only_marks()}"]
            [marks] = self.folded.values(rows, [self.replica.mark])
            edits.needed -= pc.and_(marks.is_valid(), rows["absent"].is_valid()).true_count
            edits.together.append(Edit(self._update(self._only_marks(), keys=True).sql))
        # The target may spell an equal key otherwise.
        edits.together.append(self._update(*counted, keys=True))
        additions.append(Edit(self._insert(f"{changed} AND s.{ABSENT} IS NULL AND {missing}"), 1))

    def _rebuild(self, edits: Edits, path: Path) -> None:
        values = {
            self._sql.quote(c.name): f"t.{self._sql.quote(c.name)}"
            for c in self._table.columns
            if not c.generated
        }
        values |= {self.name(place): self.value(place) for place in self.replica.written}
        held, names = self._sql.path(*path), ", ".join(values)
        edits.before += [
            Edit(
                f"INSERT INTO {held} ({names}) SELECT {', '.join(values.values())}"
                f" FROM {self.scratch} s JOIN {self.rows} t ON {self.matches()} WHERE {is_part(Part.CHANGED)}"
            ),
            Edit(
                self._editor.delete(self._table, self.path, f"{is_part(Part.CHANGED)} AND {self.matches()}")
            ),
        ]
        edits.after.append(Edit(f"{self._insert_into(list(values))} SELECT {names} FROM {held}", 1))
