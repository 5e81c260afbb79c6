"""Changes of several tables that follow one another in the log."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from headrace.formats.arrow import Values
from headrace.formats.changes import Images, Op


@dataclass(frozen=True)
class Window:
    images: Mapping[int, Images]  # By table; none is empty.
    whole: bool  # Whether it starts and ends between two transactions.
    ahead: frozenset[int] = frozenset()  # As in `Changes`.
    replayed: frozenset[int] = frozenset()

    def _span(self, detail: str) -> tuple[int, int]:
        columns = [getattr(images, detail) for images in self.images.values()]
        return min(each[0].as_py() for each in columns), max(each[-1].as_py() for each in columns)

    @property
    def is_single(self) -> bool:
        first, last = self._span("seq")
        return first == last and all(len(i) <= 1 + i.are(Op.BEFORE).true_count for i in self.images.values())

    def cut(self, starts: Iterable[int], detail: str = "seq") -> Iterator["Window"]:
        """A part begins at each of `starts`."""
        first, last = self._span(detail)
        edges = sorted({first, last + 1, *(start for start in starts if first < start <= last)})
        columns = {table: _numbers(getattr(images, detail)) for table, images in self.images.items()}
        for low, high in pairwise(edges):
            rows = {table: (bisect_left(n, low), bisect_left(n, high)) for table, n in columns.items()}
            part = {
                t: Images(self.images[t].batch[start:end]) for t, (start, end) in rows.items() if start < end
            }
            if part:
                yield replace(self, images=part, whole=self.whole and len(edges) == 2)

    def halves(self) -> Iterable["Window"]:
        """Cut between transactions if it can be, where the target's constraints hold."""
        for detail in ("order", "seq"):
            first, last = self._span(detail)
            if first < last:
                return self.cut([(first + last + 1) // 2], detail)
        # A skipped update has become two deletes.
        [(table, images)] = self.images.items()
        return [replace(self, images={table: Images(images.batch[n : n + 1])}) for n in range(len(images))]


def _numbers(values: Values) -> memoryview:
    return memoryview(values.buffers()[1]).cast("B").cast("q")[values.offset : values.offset + len(values)]
