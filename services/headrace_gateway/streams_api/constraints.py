"""The route that looks for rows which break the target's foreign keys."""

from typing import Literal

from headrace.connectors.contract import Browser
from headrace.messages.layout import Layout
from headrace.messages.plan import TargetPlan
from headrace.messages.stats import Public
from headrace.store import runs
from headrace.tables import Table
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.databases import browse
from headrace_gateway.streams_api import lookups
from headrace_gateway.streams_api.config_shapes import ConfigBody
from headrace_gateway.streams_api.planning import compile_config

router = guarded_router("Stream configurations")


class Violation(Public):
    schema_name: str
    table_name: str
    constraint_name: str
    orphan_count: int


class Validation(Public):
    engine: str
    action: Literal["validate"] = "validate"
    validated_count: int
    total_orphan_rows: int
    violations: list[Violation]


@router.post("/stream/{config_id}/validate-constraints")
async def validate_constraints(gateway: Gateway, config_id: str) -> Validation:
    """Checks the tables of the last load, or before any, all in the target's schema. Changes nothing."""
    async with gateway.store.transaction() as tx:
        config = ConfigBody.model_validate((await lookups.config(tx, config_id)).body)
        target = (await compile_config(tx, config)).plan.target
        loaded = await runs.newest_layout(tx, config_id)
    layout = loaded[1] if loaded and _place(loaded[0]) == _place(target) else None
    connection = await lookups.login(gateway, target.connection_id)
    async with browse(connection, target.database) as browser:
        tables = await _tables(browser, target, layout)
        broken = [orphans for orphans in await browser.orphans(tables) if orphans.count]
    return Validation(
        engine=connection.connector,
        validated_count=sum(len(part.foreign_keys) for table in tables for part in table.family()),
        total_orphan_rows=sum(orphans.count for orphans in broken),
        violations=[
            Violation(
                schema_name=o.namespace,
                table_name=o.table,
                constraint_name=o.constraint,
                orphan_count=o.count,
            )
            for o in broken
        ],
    )


def _place(target: TargetPlan) -> tuple[str, str, str | None]:
    return target.connection_id, target.database, target.namespace


async def _tables(browser: Browser, target: TargetPlan, layout: Layout | None) -> list[Table]:
    if layout is None:
        return await browser.tables([target.namespace or browser.default_namespace])
    placed = {(placement.namespace, placement.name) for placement in layout.placements}
    found = await browser.tables(sorted({namespace for namespace, _ in placed}))
    return [table for table in found if (table.namespace, table.name) in placed]
