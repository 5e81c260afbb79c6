"""How the log names a table's rows, and what else an extract needs to be read from it."""

from collections.abc import Iterator

from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.forms import Family, Form, Look, State, is_sent, leaves
from headrace.messages.survey import Extract
from headrace.tables import Table


def identity_of(family: Family, selected: set[str], stored_too: bool) -> tuple[str, ...] | None:
    """Empty if it takes whole rows, and None if the log has no name for them."""
    root = next(iter(family.values()))
    sent = {str(each.name) for _, each in root.live if is_sent(each, stored_too)}
    partial = [set(leaf.old_key) for leaf in leaves(family) if leaf.replica_identity != "f"]
    if root.old_key and all(set(root.old_key) <= names for names in (selected, sent, *partial)):
        return root.old_key
    return None if partial else ()


def harm_of(session: PostgresSession, leaf: Form, stored_too: bool) -> tuple[str, str] | None:
    """Why the application's UPDATE and DELETE would fail while it is published, and the remedy."""
    path, whole = session.path(leaf.namespace, leaf.name), leaf.replica_identity == "f"
    if not whole and not leaf.old_key:
        found = {"n": "is NOTHING", "i": "names an index that is gone"}.get(
            leaf.replica_identity, "is DEFAULT, and it has no primary key, or a deferrable one"
        )
        return (
            f"The replica identity of {leaf.namespace}.{leaf.name} {found}.",
            f"Give it a primary key, or run ALTER TABLE {path} REPLICA IDENTITY FULL.",
        )
    unsent = (
        a.name for _, a in leaf.live if not is_sent(a, stored_too) and (whole or a.name in leaf.old_key)
    )
    if session.version >= 18 and (name := next(unsent, None)):
        return (
            f"The replica identity of {leaf.namespace}.{leaf.name} has the generated column {name},"
            " which is not published.",
            f"Give it a primary key of other columns, and run ALTER TABLE {path} REPLICA IDENTITY DEFAULT.",
        )
    return None


def problems_of(
    session: PostgresSession, extract: Extract, family: Family, stored_too: bool
) -> Iterator[tuple[str, str]]:
    found = False
    for leaf in leaves(family):
        name, path = f"{leaf.namespace}.{leaf.name}", session.path(leaf.namespace, leaf.name)
        if leaf.sort != "r":
            yield f"{name} is a foreign table, whose changes are in no log.", "Copy it with a load."
        elif not leaf.logged:
            yield f"Table {name} is UNLOGGED.", f"Run ALTER TABLE {path} SET LOGGED, or leave it out."
        elif harm := harm_of(session, leaf, stored_too):
            found = True
            yield f"{harm[0]} Publishing it would make UPDATE and DELETE on it fail.", harm[1]
    if not found and identity_of(family, {c.name for c in extract.table.columns}, stored_too) is None:
        for leaf in (leaf for leaf in leaves(family) if leaf.replica_identity != "f"):
            yield (
                f"The log names the rows of {leaf.namespace}.{leaf.name} by {', '.join(leaf.old_key)},"
                f" which is generated, not selected, or no key of all of {extract.label}.",
                f"Run ALTER TABLE {session.path(leaf.namespace, leaf.name)} REPLICA IDENTITY FULL.",
            )


def noted(
    extract: Extract, whole: Table, look: Look, oid: int, since: int, earlier: Family, stored_too: bool
) -> Extract:
    """The extract with what the log needs of it. `whole` is its table with every column."""
    family = look.families[oid]
    identity = identity_of(family, {column.name for column in extract.table.columns}, stored_too) or ()
    unsent = {each.name for _, each in family[oid].live if not is_sent(each, stored_too)}
    computed = tuple(whole.column(column.name) for column in extract.logged if column.name in unsent)
    needed = {name for column in computed if column.generated for name in column.generated.columns}
    state = State(
        oid=oid,
        family=family,
        types=look.types_of(family),
        since=since,
        earlier=earlier,
        stored_too=stored_too,
        computed=computed,
        inputs=tuple(column for column in whole.columns if column.name in needed),
    )
    return extract.but(identity=identity, watched=identity, log_state=state.model_dump_json())
