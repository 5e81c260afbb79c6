"""Takes back rows that the log rolls back.

It does so only in a transaction that also changed something which cannot be rolled back.
"""

import pyarrow.compute as pc

from headrace.connectors.mysql.binlog.events import Reading
from headrace.connectors.mysql.binlog.walker import Walker
from headrace.formats.changes import Images


class Rollbacks:
    def __init__(self, walker: Walker) -> None:
        self._walker = walker
        self._void: list[tuple[int, int, int]] = []  # An order, and the `seq` before and at the end.
        self._given: set[int] = set()  # The tables of which earlier stretches had rows of one transaction,
        self._given_order = 0  # which is this.

    def undo(self, savepoint: bytes | None) -> set[int]:
        """Returns the tables for which it is too late."""
        walker, saved, start = self._walker, Reading(self._walker.saved()), None
        while savepoint and saved.rest:
            seq, statement = saved.number(8), bytes(saved.take(saved.number(8)))
            if _name(statement.removeprefix(b"SAVEPOINT ")) == _name(savepoint):
                start = seq
        self._void.append((walker.order, start or 0, walker.seq))
        return self._given if start is None and self._given_order == walker.order else set()

    def sift(self, stretch: dict[int, Images]) -> dict[int, Images]:
        walker = self._walker
        for order, start, end in self._void:
            for number, images in stretch.items():
                outside = pc.or_(pc.less_equal(images.seq, start), pc.greater(images.seq, end))
                stretch[number] = images.filter(pc.or_(outside, pc.not_equal(images.order, order)))
        self._void.clear()
        stretch = {number: images for number, images in stretch.items() if len(images)}
        if walker.inside:
            if self._given_order != walker.order:
                self._given, self._given_order = set(), walker.order
            self._given |= {n for n, images in stretch.items() if images.order[-1].as_py() == walker.order}
        return stretch


def _name(quoted: bytes) -> str:
    return quoted.decode(errors="replace").strip('`"').casefold()
