"""What a table has beyond what its CREATE statement, keys and checks give it. Rows are the catalog's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from headrace.connectors.database.architect import CALLS_A_FUNCTION
from headrace.connectors.postgres.session import PostgresSession
from headrace.tables import Alteration, Note

_REPLICA_IDENTITIES = {"f": "FULL", "n": "NOTHING"}  # One that is an index comes with the index.


def alterations_of(
    session: PostgresSession, table: Any, columns: Sequence[Any], of_parent: Mapping[str, Any]
) -> Iterator[Alteration | Note]:
    """`of_parent` has the columns of a partition's parent. What cannot be made again is a note."""
    if table["sort"] not in "rp":
        return
    if identity := _REPLICA_IDENTITIES.get(table["replica_identity"]):
        yield Alteration(subject="replica identity", native=f"REPLICA IDENTITY {identity}")
    for column in columns:
        name, actions = column["name"], dict(column["settings"])
        if parent := of_parent.get(name):
            if column["not_null"] and not parent["not_null"]:
                actions["NOT NULL"] = "SET NOT NULL"
            if column["default"] != parent["default"]:
                if column["generated"]:
                    yield _left_out(table, f"formula of column {name}", "it gets that of its parent")
                elif column["calls"]:
                    yield _left_out(table, f"default of column {name}", CALLS_A_FUNCTION)
                else:
                    default = column["default"]
                    actions["default"] = f"SET DEFAULT {default}" if default else "DROP DEFAULT"
            if column["comment"]:
                yield _left_out(table, f"comment on column {name}", "only those of its parent are copied")
        for what, action in actions.items():
            native = f"ALTER {session.quote(name)} {action}"
            yield Alteration(subject=f"{what} of column {name}", native=native, column=name)


def _left_out(table: Any, subject: str, why: str) -> Note:
    return Note.left_out(table["name"], subject, why)
