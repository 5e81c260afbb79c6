"""The steps that give one target table its source's new columns. What is so already is left alone."""

from collections.abc import AsyncIterator, Iterator

from headrace.connectors.database.adjustments import fact
from headrace.connectors.database.catalog import path_of
from headrace.connectors.database.loosening import dropped_rules, parts_of
from headrace.connectors.database.reshaper import Refit, Reshaper
from headrace.connectors.database.session import Session
from headrace.errors import Refused
from headrace.messages.layout import Adjustment
from headrace.tables import Column, Expression


def match_columns(refit: Refit) -> None:
    """Name the site's columns, and find which the target has yet to drop, rename and add."""
    site, change, present = refit.site, refit.change, [column.name for column in refit.now.columns]
    names = dict(zip((column.name for column in change.before.columns), refit.placement.columns, strict=True))
    origins = {new: old for new, old in change.origins.items() if new in site.columns and old in names}
    for name, wanted in site.columns.items():
        if origins.get(name) == name:
            site.columns[name] = names[name]
        elif (found := refit.now.find_column(wanted)) and found.name not in names.values():
            site.columns[name] = found.name
    dropped = [names[old] for old in names if old not in origins.values()]
    renamed = {
        names[old]: site.columns[new] for new, old in origins.items() if names[old] != site.columns[new]
    }
    added = [column for column in site.table.columns if column.name not in origins]

    before, after = {*dropped, *renamed}, {*renamed.values(), *(site.columns[c.name] for c in added)}
    seen = (before | after).intersection(present)
    if before & after:  # A name passes from one column to another, so no step can be judged by itself.
        then = [name for name in refit.placement.order if name in seen]
        swapped = before == after and then != [name for name in present if name in seen]
        if seen == before and not swapped:
            refit.dropped, refit.renamed, refit.added = dropped, renamed, added
        elif seen != after:
            raise _unclear(refit, before | after)
    elif both := {name for pair in renamed.items() if seen.issuperset(pair) for name in pair}:
        raise _unclear(refit, both)
    else:
        refit.dropped = [name for name in dropped if name in seen]
        refit.renamed = {old: new for old, new in renamed.items() if old in seen}
        refit.added = [column for column in added if site.columns[column.name] not in seen]
    refit.order = present


def _unclear(refit: Refit, names: set[str]) -> Refused:
    return Refused(
        f"The source has renamed or replaced columns of {refit.site.extract.label}, and it is not clear which"
        f" is which among {', '.join(sorted(names))} in the target.",
        remedy="Give the target table the source's columns of before that change, or those of after it.",
    )


def _retyped(refit: Refit) -> Iterator[tuple[Column, Column, Column]]:
    """The source's old and new column, and the target's, where the type has changed."""
    for new in refit.site.table.columns:
        old, target = refit.origin_of(new), refit.target_of(new)
        if old and target and _typing(old) != _typing(new):
            yield old, new, target


def _typing(column: Column) -> object:
    return column.type, column.native_type, column.collation


class Refitter:
    def __init__(self, session: Session, reshaper: Reshaper, refit: Refit) -> None:
        self._sql, self._reshaper, self._refit, self._site = session, reshaper, refit, refit.site
        self._table = session.path(*refit.site.path)

    async def steps(self) -> AsyncIterator[Adjustment]:
        refit, reshaper = self._refit, self._reshaper
        if refit.emptied:
            rows = self._sql.rows_of(refit.now.but(**self._site.path._asdict()))
            yield refit.step("new copy", [f"DELETE FROM {rows}"])
        rules = []
        for before, after, now in parts_of(refit):
            path = self._site.path if now is refit.now else path_of(now)
            for rule in dropped_rules(refit, before, after, now):
                rules.append(rule)
                kind, drop = type(rule).__name__, reshaper.drop(path, now, rule)
                step = refit.step(
                    f"dropped {kind.lower()} {rule.name}", [drop], lacks=[fact(kind, rule.name)]
                )
                yield step.but(path=path)
        for step in (*await reshaper.begin(refit, rules), *self._names(), *self._loosened()):
            yield step
        for old, new, target in _retyped(refit):
            for step in await reshaper.retype(refit, old, new, target):
                refit.retyped.append((old, new, target))
                yield step
        # A formula may need any other column.
        for column in sorted(self._site.table.columns, key=lambda column: column.generated is not None):
            for step in await self._adopt(column) if self._is_adopted(column) else self._values(column):
                yield step
        if moves := reshaper.reorder(refit):
            yield refit.step("new order of columns", moves, required=False)

    def _names(self) -> Iterator[Adjustment]:
        refit = self._refit
        # A formula's column goes before those that it needs.
        for name in sorted(refit.dropped, key=lambda name: bool(refit.now.column(name).generated))[::-1]:
            refit.order.remove(name)
            drop = f"ALTER TABLE {self._table} DROP COLUMN {self._sql.quote(name)}"
            yield refit.step(f"dropped column {name}", [drop], lacks=[fact("column", name)])
        if refit.renamed:
            refit.order = [refit.renamed.get(name, name) for name in refit.order]
            names = list(refit.renamed.values())
            is_cycle = set(names) == set(refit.renamed)
            yield refit.step(
                f"renamed column {', '.join(refit.renamed)}",
                self._reshaper.rename_columns(refit),
                has=[
                    fact("place", n, refit.order.index(n)) if is_cycle else fact("column", n) for n in names
                ],
            )

    def _loosened(self) -> Iterator[Adjustment]:
        refit, reshaper = self._refit, self._reshaper
        for new in self._site.table.columns:
            old, target, name = refit.origin_of(new), refit.target_of(new), self._site.columns[new.name]
            if old and target and old.generated and target.generated and not new.generated:
                plain = reshaper.stop_computing(refit, name)
                yield refit.step(f"dropped formula of column {name}", [plain], lacks=[fact("computed", name)])
            if old and target and new.nullable and not (old.nullable or target.nullable):
                loose = reshaper.allow_null(refit, name)
                yield refit.step(
                    f"dropped NOT NULL of column {name}", [loose], lacks=[fact("required", name)]
                )

    def _values(self, column: Column) -> Iterator[Adjustment]:
        refit, name = self._refit, self._site.columns[column.name]
        old, fill = refit.origin_of(column), refit.change.fills.get(column.name)
        if column in refit.added:
            yield self._add(column, fill)
            differs = _text(column.default) != _text(fill)
        elif old and refit.target_of(column):
            differs = refit.placement.created and _text(old.default) != _text(column.default)
        else:
            return
        if differs and not (column.generated or column.sequence):
            yield refit.step(
                f"default of column {name}", self._reshaper.set_default(refit, column), required=False
            )

    def _add(self, column: Column, fill: Expression | None) -> Adjustment:
        refit, site, name = self._refit, self._site, self._site.columns[column.name]
        if not (column.nullable or fill or column.generated or refit.emptied):
            site.leave_out(
                f"NOT NULL of column {column.name}", "its rows were there before it, with no value"
            )
            column = column.but(nullable=True)
        sql = self._reshaper.add_column(refit, column, self._constant(column, fill) if fill else None)
        return refit.step(f"new column {name}", sql, has=[fact("column", name)])

    def _is_adopted(self, column: Column) -> bool:
        return column not in self._refit.added and not self._refit.origin_of(column)

    async def _adopt(self, column: Column) -> list[Adjustment]:
        """A column that was added by hand may lack the value that the old rows have in the source."""
        refit, quote, target = self._refit, self._sql.quote, self._refit.target_of(column)
        fill = refit.change.fills.get(column.name)
        if not (fill and target and target.nullable) or target.generated:
            return []
        unfilled = f"WHERE {quote(target.name)} IS NULL"
        if not await self._sql.fetch(f"SELECT 1 FROM {self._sql.rows_of(refit.now)} {unfilled} LIMIT 1"):
            return []
        changes = [f"{quote(target.name)} = {self._constant(column, fill)}"]
        # These would take the present time.
        stamped = (
            refit.renamed.get(c.name, c.name) for c in refit.now.columns if c.on_update and c != target
        )
        changes += (f"{quote(name)} = {quote(name)}" for name in stamped if name in refit.order)
        update = f"UPDATE {self._table} SET {', '.join(changes)} {unfilled}"
        return [refit.step(f"value {fill.text} in the old rows of column {target.name}", [update])]

    def _constant(self, column: Column, fill: Expression) -> str:
        if constant := self._reshaper.constant(self._site, column, fill):
            return constant
        raise Refused(
            f"The old rows of {self._site.extract.label} hold {fill.text} in the new column {column.name},"
            " which cannot be put into the target's SQL.",
            remedy="Add that column to the target as NOT NULL with that value, and start again to resume.",
        )


def _text(expression: Expression | None) -> str | None:
    return expression.text if expression else None
