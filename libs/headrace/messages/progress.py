"""What a load has done."""

from typing import Literal

from headrace.messages.survey import Key
from headrace.tables import Model


class Chunk(Model):
    """The rows of a table from key `low` up to, but without, key `high`. None is open."""

    table: int
    number: int
    low: Key | None = None
    high: Key | None = None


class Mark(Model):
    """Says that the rows before it in the lane are all that this attempt sends of a chunk."""

    table: int
    chunk: int
    complete: bool = True  # False where a row limit cut the chunk.
    rest: Key | None = None  # The first key after the cut.


class Piece(Model):
    """One commit: a chunk, or as much of it as a row limit let through. The target keeps it too."""

    version: Literal[1] = 1
    run_id: str
    attempt: int
    mark: Mark
    rows: int = 0  # Written.
    bytes: int = 0
    skipped_rows: int = 0
    nulled_values: int = 0
    zero_dates: int = 0  # Made NULL; not among `nulled_values`.


class Reject(Model):
    """A row that the `skip` rule kept out of the target. Values are text, with binary ones in hex."""

    table: str
    column: str | None
    key: dict[str, str | None]
    reason: str
    row: dict[str, str | None]
