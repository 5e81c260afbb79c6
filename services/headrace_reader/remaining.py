"""Which chunks are still to be read."""

from collections.abc import Iterator, Sequence

from headrace.errors import Refused
from headrace.messages.progress import Chunk, Piece
from headrace.messages.survey import Extract


def remaining_chunks(extracts: Sequence[Extract], pieces: Sequence[Piece]) -> Iterator[Chunk]:
    """`pieces` come oldest first."""
    marks = {(piece.mark.table, piece.mark.chunk): piece.mark for piece in pieces}
    for table, extract in enumerate(extracts):
        if not extract.chunks:
            continue
        for number, (low, high) in enumerate(
            zip((None, *extract.bounds), (*extract.bounds, None), strict=True)
        ):
            mark = marks.get((table, number))
            if mark and not mark.complete and mark.rest is None:
                raise Refused(
                    f"A row limit stopped {extract.label} half-way, with no key to resume from.",
                    remedy="Reset the configuration and load afresh, with the writeMode truncate_and_load.",
                )
            if not (mark and mark.complete):
                yield Chunk(table=table, number=number, low=mark.rest if mark else low, high=high)
