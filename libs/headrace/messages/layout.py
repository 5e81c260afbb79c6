"""Where a load's tables go, and the statements that shape the target. Stored before the first change."""

from typing import Literal

from headrace.tables import ForeignKey, Model, Note
from headrace.tables.pooling import Pooled
from headrace.tables.structure import Columns


class Statement(Model):
    """DDL that follows the rows."""

    sql: str
    table: str
    subject: str  # For messages: "index ix_name".
    makes: str = ""  # The name that it takes, where that must be unique among several tables.
    required: bool = False  # If the server refuses it, the run fails; otherwise it is noted as left out.
    otherwise: tuple["Statement", ...] = ()  # To run instead if the server refuses it.
    unless: str = ""  # A query for rows that stand in its way, which the server would alter, not refuse.
    caveat: str = ""  # For the report, if it runs.
    # The target's own foreign key that it puts back, and the table. An amendment may rename their parts.
    restores: tuple[tuple[str, str], ForeignKey] | None = None


class Adjustment(Model):
    """A step from one revision to the next. It is one transaction, where the engine can."""

    sql: tuple[str, ...]
    table: str
    subject: str  # For messages: "new column tier".
    # If the table at `path` has these facts and lacks those, the step is done: before a crash, or by hand.
    path: tuple[str, str] | None = None
    has: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    required: bool = True  # Otherwise it is noted as left out if the server refuses it.


class Placement(Model):
    label: str  # Of its extract.
    namespace: str
    name: str
    columns: tuple[str, ...]  # The target's name for each column of the extract.
    created: bool = False  # By this lineage.
    wave: int = 0  # Where foreign keys are enforced, a table waits for those of earlier waves.
    completion: tuple[Statement, ...] = ()  # Keys, indexes and checks. CDC clears it once they are built.
    began_empty: bool = False  # In CDC, of a table that was there: all its rows are the source's.
    retired: bool = False  # As its extract. The table may be gone, or belong to a later placement.
    order: tuple[str, ...] = ()  # In CDC, all columns of the table. It shows whether two have swapped names.
    merge: str = ""  # Where changes are appended to another table, what brings them into this one.


class Layout(Model):
    version: Literal[1] = 1
    database: str = ""  # Equal for the same target, however it was reached.
    dialect: str = ""
    namespace: str = ""  # The one that the plan chose.
    placements: tuple[Placement, ...]  # By table number.
    creation: tuple[tuple[str, ...], ...] = ()  # Each group is one transaction, where the engine can.
    undo: tuple[tuple[str, ...], ...] = ()  # By group: what more a failure must take back once it has begun.
    vacant: tuple[tuple[str, str], ...] = ()  # New tables that the creation would adopt if they were there.
    links: tuple[Statement, ...] = ()  # Foreign keys: they need every table complete.
    notes: tuple[Note, ...] = ()
    revision: int = 0  # Of the survey.
    adjustments: tuple[Adjustment, ...] = ()  # They lead from the revision before to this one.
    in_use: bool = False  # For `create`: an attempt has finished the creation, so rows may have followed.


class Route(Model):
    """How one table's rows travel. Worked out from the target's catalog for every attempt."""

    columns: tuple[int, ...]  # The extract's columns that are sent; the target computes the others.
    targets: Columns  # Where each of them lands.
    key: tuple[str, ...] = ()  # The target's primary key.
    verbatim: bool = False  # Rows stay in the engine's own wire format.
    # Of files: columns with a spelling stay text, and one more column has the rows' lines.
    spelt: bool = False


class Routes(Pooled):
    version: Literal[1] = 1
    tables: tuple[Route, ...]
