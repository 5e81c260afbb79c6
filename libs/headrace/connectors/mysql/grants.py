"""Makes sure, before a table is dropped, that its replacement will be allowed."""

from headrace.connectors.database.session import explained
from headrace.connectors.database.sites import Site
from headrace.connectors.mysql.session import MySQLSession


async def require_replaceable(session: MySQLSession, site: Site, scratch: str, *, alter: bool) -> None:
    """`scratch` is the table under whose name the definition is tried first."""
    assert site.existing is not None
    table, database = session.path(*site.path), session.quote(site.path.namespace)
    grants = "SELECT, INSERT, CREATE, DROP" + ", ALTER" * alter
    with explained(
        f"The target table {site.path.name} cannot be replaced",
        remedy="Check its definition, or drop it yourself.",
        if_denied=f"Run GRANT {grants} ON {database}.* TO {session.user}.",
    ):
        await session.require_writable(site.existing, update=False, empty=True)
        await session.require_grant("SELECT", table)
        await session.require_grant("CREATE", table)
        await session.require_grant("DROP", scratch)
        if alter:
            await session.require_grant("ALTER", table)
