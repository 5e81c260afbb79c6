"""Reports what another engine's columns, indexes and keys mean, and their copies here do not."""

import re

from headrace.connectors.database.sites import Site
from headrace.tables import Column, ForeignKey, Index, Kind

_CLAUSES = {
    "NULLS NOT DISTINCT": "in MySQL a unique index takes any number of NULLs",
    "DEFERRABLE": "MySQL checks each row at once",
    "MATCH FULL": "MySQL does not check a key that is partly NULL",
}


def _without_names(sql: str) -> str:
    return re.sub(r'(?:"[^"]*")+', "name", sql)


def _note_clauses(site: Site, subject: str, sql: str) -> None:
    for clause, why in _CLAUSES.items():
        if clause in _without_names(sql):
            site.leave_out(f"option {clause} of {subject}", why)


def note_column(site: Site, column: Column, native_type: str) -> None:
    subject = f"column {column.name}"
    if column.type.kind is Kind.JSON and native_type != "json":
        site.change(subject, f"becomes {native_type}, which does not check that new values are JSON")
    if column.base_type.partition("(")[0] == "citext":
        site.change(subject, "is citext, and its copy tells upper from lower case, in keys too")


def note_index(site: Site, index: Index) -> None:
    _note_clauses(site, f"index {index.name}", index.native)


def foreign_key_options(site: Site, key: ForeignKey) -> str:
    """The actions that do the same here."""
    subject, options = f"foreign key {key.name}", []
    _note_clauses(site, subject, key.native_options)
    some = re.search(r"ON DELETE SET NULL \((.*?)\)", _without_names(key.native_options))
    for event, action in (("UPDATE", key.on_update), ("DELETE", key.on_delete)):
        what, instead = f"action ON {event} {action} of {subject}", f"so the {event} is refused instead"
        if action == "SET DEFAULT":
            site.leave_out(what, f"InnoDB has no such action, {instead}")
        elif event == "DELETE" and some and len(some[1].split(",")) < len(key.columns):
            site.leave_out(
                what, f"it clears some of the key's columns where MySQL would clear all, {instead}"
            )
        else:
            options.append(f"ON {event} {action}")
    return " ".join(options)
