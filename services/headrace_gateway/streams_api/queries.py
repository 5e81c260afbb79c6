"""Finds a custom query that reaches for another source's tables."""

from collections.abc import Collection

from headrace.connectors.contract import Connector


def foreign_alias(sql: str, connector: Connector, aliases: Collection[str]) -> str | None:
    """The first of `aliases` that qualifies a table. SQL that we cannot parse is left to its server."""
    if not any(alias in sql for alias in aliases):
        return None
    # Slow to import, and seldom needed.
    import sqlglot

    dialect = next((name for name in (connector.name, *connector.aliases) if sqlglot.Dialect.get(name)), None)
    try:
        tables = sqlglot.parse_one(sql, dialect=dialect).find_all(sqlglot.exp.Table)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    qualifiers = (table.parts[0].name for table in tables if len(table.parts) > 1)
    return next((name for name in qualifiers if name in aliases), None)
