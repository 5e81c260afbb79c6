"""Compares what a survey has noted of a table with what the catalog says now."""

from collections.abc import Mapping

from headrace.connectors.postgres.wal.forms import TEXTS, Attribute, Family, Form, Look, State, leaves
from headrace.connectors.postgres.wal.identities import identity_of
from headrace.messages.survey import Extract

_NUMERIC = 1700


def _shape(form: Form) -> object:
    return form.namespace, form.name, form.attributes, form.link


def is_loosened(state: State, look: Look) -> bool:
    """Whether it may have rows by now that the target would refuse."""
    family = look.families.get(state.oid)
    if not family:
        return False
    if any(look.types.get(oid, marks) != marks for oid, marks in state.types.items()):
        return True
    return any(
        not old.rules <= new.rules
        or any(each.not_null and not new.attributes[number - 1].not_null for number, each in old.live)
        for old in state.family.values()
        if (new := family.get(old.oid)) and new is not old
    )


def is_changed(extract: Extract, state: State, look: Look) -> bool:
    family = look.families[state.oid]
    return (
        family.keys() != state.family.keys()
        or any(_shape(form) != _shape(family[oid]) for oid, form in state.family.items())
        or not all(leaf.published for leaf in leaves(family))
        or _identity(extract, state, family) != extract.identity
        or is_loosened(state, look)
    )


def renames(state: State, family: Family) -> dict[str, str]:
    """The present name of each column that is still there, by its earlier one."""
    pairs = ((old.name, family[state.oid].attributes[number - 1].name) for number, old in state.root.live)
    return {old: new for old, new in pairs if old is not None and new is not None}


def _identity(extract: Extract, state: State, family: Family) -> tuple[str, ...] | None:
    """By the earlier names of its columns."""
    earlier = {new: old for old, new in renames(state, family).items()}
    selected = {column.name for column in extract.table.columns}
    names = (str(each.name) for _, each in family[state.oid].live)
    taken = {name for name in names if not extract.selection.columns or earlier.get(name) in selected}
    identity = identity_of(family, taken, state.stored_too)
    return None if identity is None else tuple(earlier.get(name, "") for name in identity)


def reason_to_renew(extract: Extract, state: State, look: Look, files: Mapping[int, int]) -> str | None:
    """What has happened to its rows that neither the log nor the catalog shows. Follows the table's name.

    `files` has further files of its relations that are known to hold what the log has told.
    """
    family = look.families[state.oid]
    for oid, old in state.family.items():
        if oid not in family or (oid != state.oid and family[oid].link != old.link):
            return f"lost its partition {old.name}"
    altered = state.root.attributes != family[state.oid].attributes
    for new in (form for oid, form in family.items() if oid not in state.family):
        unclear = not new.published or (altered and not new.has_first_file)
        if not new.born_there or (new.sort != "p" and unclear):
            return f"gained the partition {new.name}, whose rows are not in the log"
    if _identity(extract, state, family) != extract.identity:
        return "has another key or replica identity"
    if not all(leaf.published for leaf in leaves(family)):
        return "had no replica identity for a while, and was taken out of the publication"
    for oid, marks in state.types.items():
        now = look.types.get(oid, marks)
        if not marks <= now or not all(mark.startswith("label") for mark in now - marks):
            return "has a column whose type was redefined"
    needed = {column.name for column in state.decoded(extract)}
    for old in leaves(state.family):
        new = family[old.oid]
        rewritten = new.file not in (old.file, files.get(old.oid))
        for number, now_ in new.live:
            before = old.attribute(number)
            if (before.name in needed if before else not extract.selection.columns) and (
                reason := _reason(before, now_, rewritten)
            ):
                return reason
    return None


def _reason(old: Attribute | None, new: Attribute, rewritten: bool) -> str | None:
    if old is None:
        if new.generated or (rewritten and new.missing is None):
            return f"gained the column {new.name}, whose values are not in the log"
        return None
    if old.generated != new.generated:
        return f"has another formula for its column {new.name}"
    # A change of type can give every row any value, by its USING clause.
    if rewritten and old.version != new.version:
        return f"was rewritten, perhaps with other values in its column {new.name}"
    if not _only_wider(old, new):
        return f"has another type for its column {new.name}"
    return None


def _only_wider(old: Attribute, new: Attribute) -> bool:
    """Given that the rows were not rewritten, or were emptied before."""
    if old.type != new.type and not {old.type, new.type} <= TEXTS:
        return False
    if old.modifier == new.modifier or new.modifier < 0:
        return True
    same_scale = old.type != _NUMERIC or (old.modifier ^ new.modifier) & 0xFFFF == 0
    return 0 <= old.modifier < new.modifier and same_scale
