"""Cuts a table down to some of its columns."""

from collections.abc import Iterable, Sequence

from headrace.tables.notes import Note
from headrace.tables.structure import Column, Table


def narrow(table: Table, names: Sequence[str]) -> Table:
    """Keep the columns `names`, in that order. Whatever needs another column becomes a note."""
    notes = list(table.notes)

    def stays(subject: str, uses: Iterable[str]) -> bool:
        missing = [name for name in uses if name not in names]
        if missing:
            notes.append(Note.left_out(table.name, subject, f"its column {missing[0]} is not selected"))
        return not missing

    def alone(column: Column) -> Column:
        if column.generated and not stays(f"formula of column {column.name}", column.generated.columns):
            return column.but(generated=None)
        if column.default and not stays(f"default of column {column.name}", column.default.columns):
            return column.but(default=None)
        return column

    key, by = table.primary_key, table.partition_by
    partitioned = by is not None and stays("partitioning", by.columns)
    return table.but(
        columns=tuple(alone(table.column(name)) for name in names) if table.columns else (),
        primary_key=key if key and stays("primary key", key.uses) else None,
        indexes=tuple(i for i in table.indexes if stays(f"index {i.name}", i.uses)),
        foreign_keys=tuple(k for k in table.foreign_keys if stays(f"foreign key {k.name}", k.columns)),
        checks=tuple(c for c in table.checks if stays(f"check {c.name}", c.condition.columns)),
        partition_by=by if partitioned else None,
        partitions=tuple(narrow(part, names) for part in table.partitions) if partitioned else (),
        notes=tuple(notes),
    )
