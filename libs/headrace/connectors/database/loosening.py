"""Finds the target's copies of the rules that a source has dropped. They could refuse its next rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from headrace.connectors.database.reshaper import Refit
from headrace.tables import Check, ForeignKey, Index, Table

Rule = TypeVar("Rule", Index, Check, ForeignKey)


def _later(refit: Refit, names: Iterable[str]) -> list[str]:
    """The source's present names for earlier ones, without the columns that it has dropped."""
    present = {old: new for new, old in refit.change.origins.items()}
    return [present[name] for name in names if name in present]


def _in_target(refit: Refit, names: Iterable[str]) -> set[str]:
    """What the target now calls the columns that had those names in the source."""
    then = dict(zip((c.name for c in refit.change.before.columns), refit.placement.columns, strict=True))
    found = set()
    for name in names:
        later = [refit.target_of(c) for c in refit.site.table.columns if c.name in _later(refit, [name])]
        found.add(later[0].name if later and later[0] else then.get(name, name))
    return found


def _named(refit: Refit, rule: Rule, among: Sequence[Rule]) -> list[Rule]:
    """Its copy has its name, or that with the table's before it."""
    return [each for each in among if each.name in (rule.name, f"{refit.now.name}_{rule.name}")]


def _restricts(index: Index) -> bool:
    return index.unique or index.method == "exclusion"


def _is_plain(index: Index) -> bool:
    return index.unique and not index.partial and len(index.columns) == len(index.parts)


def parts_of(refit: Refit) -> Iterator[tuple[Table, Table, Table]]:
    """The source's table before and after, and the target's; then the same for each partition."""
    yield refit.change.before, refit.site.table, refit.now
    after, now = ({part.name: part for part in table.family()} for table in (refit.site.table, refit.now))
    for part in list(refit.change.before.family())[1:]:
        if part.name in after and part.name in now:
            yield part, after[part.name], now[part.name]


def dropped_rules(refit: Refit, before: Table, after: Table, now: Table) -> Iterator[Index | Check]:
    found: list[Index | Check] = [*_indexes(refit, before, after, now), *_checks(refit, before, after, now)]
    if refit.placement.created:  # MySQL drops no column that a check needs.
        found += (check for check in now.checks if set(check.condition.columns) & set(refit.dropped))
    return (r for r in dict.fromkeys(found) if not (isinstance(r, Check) and r.condition.of_domain))


def _indexes(refit: Refit, before: Table, after: Table, now: Table) -> Iterator[Index]:
    def stays(old: Index, new: Index) -> bool:
        same = [*new.columns] == _later(refit, old.columns) and _restricts(new)
        same &= old.partial == new.partial
        if len(old.parts) == len(new.parts):
            same &= [part.prefix for part in old.parts] == [part.prefix for part in new.parts]
        return same and (old.name == new.name or (_is_plain(old) and len(old.parts) == len(new.parts)))

    for old in filter(_restricts, before.indexes):
        if not any(stays(old, new) for new in after.indexes):
            columns = _in_target(refit, old.uses or old.columns)
            alike = [i for i in now.indexes if _restricts(i) and set(i.uses or i.columns) == columns]
            yield from _named(refit, old, alike) or filter(_is_plain, alike if _is_plain(old) else ())


def _checks(refit: Refit, before: Table, after: Table, now: Table) -> Iterator[Check]:
    def stays(old: Check, new: Check) -> bool:
        # A server prints the same condition in other words once its columns have other names or types.
        reworded = _forms(before, old.condition.columns) != _forms(
            after, _later(refit, old.condition.columns)
        )
        return old.condition.text == new.condition.text or (old.name == new.name and reworded)

    for old in before.checks:
        if not any(stays(old, new) for new in after.checks):
            columns, ours = _in_target(refit, old.condition.columns), old.condition
            alike = [check for check in now.checks if set(check.condition.columns) == columns]
            yield from _named(refit, old, alike) or (
                check
                for check in alike
                if ours.text == check.condition.text
                or (ours.portable and ours.portable == check.condition.portable)
            )


def _forms(table: Table, names: Sequence[str]) -> list[tuple[str, str]]:
    return sorted((column.name, column.native_type) for column in table.columns if column.name in names)


def dropped_keys(refit: Refit, before: Table, after: Table, now: Table) -> Iterator[ForeignKey]:
    def stays(old: ForeignKey, new: ForeignKey) -> bool:
        same = [*new.columns] == _later(refit, old.columns) and len(new.columns) == len(old.columns)
        same &= (old.on_delete, old.on_update) == (new.on_delete, new.on_update)
        return same and (old.name == new.name or old.parent == new.parent)

    for old in before.foreign_keys:
        if not any(stays(old, new) for new in after.foreign_keys):
            alike = [key for key in now.foreign_keys if set(key.columns) == _in_target(refit, old.columns)]
            yield from _named(refit, old, alike) or (key for key in alike if key.parent.endswith(old.parent))
