"""Joins the log to the snapshots that the tables were copied from.

Each table is first ahead of the log, then perhaps for a while in doubt, and then behind it. In doubt,
replaying the log as upserts ends right. A cascade that the log leaves out does not: it needs the rows of its
own moment.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow.compute as pc

from headrace.formats.changes import Changes, Links, Op
from headrace.messages.log import Moment
from headrace.messages.progress import Piece
from headrace.messages.survey import SourceSurvey
from headrace.tables.structure import Event

_EVENTS: dict[Op, Event] = {Op.DELETE: "delete", Op.BEFORE: "update"}


class Handoff:
    def __init__(self, survey: SourceSurvey, pieces: Sequence[Piece], completed: int) -> None:
        """`pieces` come oldest first. The first `completed` tables have been handed over."""
        self._survey = survey
        seen: dict[int, list[Moment]] = defaultdict(list)
        for mark in (piece.mark for piece in pieces):
            if mark.moment and mark.table >= completed and not survey.extracts[mark.table].retired:
                seen[mark.table].append(mark.moment)
        self.end = max((moments[-1].high for moments in seen.values()), default=0)
        self.copied: dict[int, Moment] = {}
        self._doubt: dict[int, tuple[int, int]] = {}
        for table, (first, *later) in seen.items():
            # A parent's changes are needed for as long as one of its children lacks their cascades.
            low = min([first.low, *(seen[child][0].low for child in survey.below([table]) if child in seen)])
            self.copied[table] = moment = first.but(low=low, high=max(m.high for m in (first, *later)))
            if not first.exact or moment != first:
                self._doubt[table] = (low, moment.high)
        edges = {order for moment in self.copied.values() for order in (moment.low, moment.high)}
        self._edges = sorted(edges) if survey.unlogged_cascades or self._doubt else []

    def parts(self, changes: Changes) -> Iterator[Changes]:
        """The stretch, cut wherever a table's state changes."""
        spans = [(i.order[0].as_py(), i.order[-1].as_py()) for i in changes.images.values()]
        first = bisect_left(self._edges, min((low for low, _ in spans), default=self.end + 1))
        if first == len(self._edges):
            yield changes
            return
        rest = changes.images
        for edge in self._edges[first:]:
            early = {table: pc.less_equal(images.order, edge) for table, images in rest.items()}
            yield Changes(
                {table: rest[table].filter(where) for table, where in early.items() if where.true_count},
                time=changes.time,
                ahead=frozenset(table for table, moment in self.copied.items() if edge <= moment.low),
                replayed=frozenset(table for table, (low, high) in self._doubt.items() if low < edge <= high),
            )
            rest = {t: rest[t].filter(pc.invert(where)) for t, where in early.items() if where.false_count}
            if not rest:
                break
        yield replace(changes, images=rest)

    def spoilt(self, part: Changes) -> set[int]:
        """The tables in doubt that a cascade reaches. They have to be copied again."""
        found: set[int] = set()
        for table, images in part.images.items() if part.replayed else ():
            for op, event in _EVENTS.items():
                cascades = pc.and_(images.are(op), pc.equal(images.links, Links.UNLOGGED)).true_count
                if cascades and (below := self._survey.below([table], event)):
                    found |= part.replayed & {table, *below}
        return found
