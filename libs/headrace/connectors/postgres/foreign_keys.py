"""Finds a target's foreign keys, and sets them aside within a transaction, which their tables' owner may."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from headrace.connectors.database.applying.editor import Enforced
from headrace.connectors.database.catalog import Path, path_of
from headrace.connectors.database.session import ServerRefused, explained
from headrace.connectors.postgres.session import PostgresSession
from headrace.tables import ForeignKey, Table

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}


def _path(oid: str) -> str:
    return (
        "(SELECT ARRAY[nspname, relname]::text[] FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
        f" WHERE c.oid = {oid})"
    )


def _columns(table: str, numbers: str) -> str:
    return (
        f"ARRAY(SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY u(number, place)"
        f" JOIN pg_attribute ON (attrelid, attnum) = ({table}, number) ORDER BY place)"
    )


_AROUND = f"""
SELECT {_path("child")}, {_path("parent")}, {_path("conrelid")}, conname,
    {_columns("conrelid", "conkey")}, {_columns("confrelid", "confkey")}, confupdtype::text, confdeltype::text
FROM pg_constraint, coalesce(pg_partition_root(conrelid), conrelid) child,
    coalesce(pg_partition_root(confrelid), confrelid) parent
WHERE contype = 'f' AND conparentid = 0 AND ARRAY[child, parent] && $1::text[]::regclass[]
"""
_DEFERRABLE = f"""
SELECT {_path("child")}, {_path("parent")}, {_path("conrelid")}, conname,
    ARRAY[child, parent] <@ $1::text[]::regclass[] AND contype = 'f' AND pg_has_role(relowner, 'USAGE')
FROM pg_constraint JOIN pg_class holder ON holder.oid = conrelid,
    coalesce(pg_partition_root(conrelid), conrelid) child,
    coalesce(pg_partition_root(confrelid), nullif(confrelid, 0), child) parent
WHERE condeferrable AND contype <> 't' AND conparentid = 0 AND has_schema_privilege(connamespace, 'USAGE')
    AND ARRAY[child, parent] && $1::text[]::regclass[]
"""
_DEFINITION = """
SELECT pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'), pg_has_role(relowner, 'USAGE')
FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid WHERE c.oid = $1::text::regclass AND conname = $2
"""


def is_violation(refusal: ServerRefused) -> bool:
    return getattr(refusal.__cause__, "sqlstate", None) in ("23503", "23001")


class _Suspended(NamedTuple):
    key: Enforced
    definition: str
    comment: str | None


class _Deferrable(NamedTuple):
    """A foreign key, or a unique or exclusion constraint."""

    tables: set[Path]
    holder: Path
    name: str
    may_suspend: bool


class ForeignKeys:
    def __init__(self, session: PostgresSession) -> None:
        self._sql = session
        self._suspended: list[_Suspended] = []
        self._deferrable: list[_Deferrable] = []

    async def around(self, tables: Sequence[Table]) -> list[Enforced]:
        paths = [self._sql.path(*path_of(table)) for table in tables]
        self._deferrable = [
            _Deferrable({Path(*child), Path(*parent)}, Path(*holder), name, may_suspend)
            for child, parent, holder, name, may_suspend in await self._sql.fetch(_DEFERRABLE, paths)
        ]
        rows = await self._sql.fetch(_AROUND, paths)
        return [
            Enforced(
                Path(*child),
                Path(*parent),
                Path(*holder),
                ForeignKey(
                    name=name,
                    columns=columns,
                    parent_namespace=parent[0],
                    parent=parent[1],
                    parent_columns=parent_columns,
                    on_update=_ACTIONS[on_update],
                    on_delete=_ACTIONS[on_delete],
                ),
            )
            for child, parent, holder, name, columns, parent_columns, on_update, on_delete in rows
        ]

    async def check_deferred(self, tables: Collection[Path], *, whole: bool) -> None:
        gone = {(each.key.holder, each.key.key.name) for each in self._suspended}
        if names := ", ".join(
            self._sql.path(each.holder.namespace, each.name)
            for each in self._deferrable
            if (whole or each.may_suspend) and not each.tables.isdisjoint(tables)
            if (each.holder, each.name) not in gone
        ):
            await self._sql.execute(f"SET CONSTRAINTS {names} IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")

    def _names(self, key: Enforced) -> tuple[str, str]:
        return self._sql.path(*key.holder), self._sql.quote(key.key.name)

    async def suspend(self, keys: Sequence[Enforced]) -> bool:
        found = []
        for key in keys:
            for definition, comment, is_ours in await self._sql.fetch(
                _DEFINITION, self._names(key)[0], key.key.name
            ):
                if not is_ours:
                    return False
                found.append(_Suspended(key, definition, comment))
        drops = ("ALTER TABLE {} DROP CONSTRAINT {};".format(*self._names(each.key)) for each in found)
        # No table can be altered while checks of it are pending.
        await self._sql.execute(
            f"SET CONSTRAINTS ALL IMMEDIATE; {' '.join(drops)} SET CONSTRAINTS ALL DEFERRED"
        )
        self._suspended += found
        return True

    async def restore(self) -> list[Enforced]:
        sql, broken = self._sql, []
        for key, definition, comment in self._suspended:
            table, name = self._names(key)
            add = f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}"
            try:
                await sql.execute(f"SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT link; {add}")
            except ServerRefused as refusal:
                if not is_violation(refusal):
                    raise
                with explained(  # A partitioned table takes no such key before PostgreSQL 18.
                    f"Some rows of {key.child.name} have no parent in {key.parent.name}",
                    remedy=f"Drop the foreign key {key.key.name} in the target, and start again.",
                ):
                    await sql.execute(f"ROLLBACK TO SAVEPOINT link; {add} NOT VALID")
                broken.append(key)
            if comment is not None:
                await sql.execute(f"COMMENT ON CONSTRAINT {name} ON {table} IS {sql.literal(comment)}")
        self._suspended.clear()
        return broken
