"""Routes that keep stream configurations."""

from headrace.store import configs, runs
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.databases import forget_progress
from headrace_gateway.streams_api import lookups
from headrace_gateway.streams_api.config_shapes import ConfigAnswer, ConfigBody
from headrace_gateway.streams_api.planning import compile_config
from headrace_gateway.streams_api.shapes import Confirmation, Listing, Paged, require_confirmation

router = guarded_router("Stream configurations")


@router.get("/stream-configs", response_model_exclude_unset=True)
async def list_configs(gateway: Gateway, paging: Paged) -> Listing[ConfigAnswer]:
    async with gateway.store.transaction() as tx:
        page = await configs.search(tx, paging)
    items = [ConfigAnswer.of(saved) for saved in page.items]
    return Listing(items=items, total=page.total, filtered=page.filtered)


@router.post("/stream-configs", response_model_exclude_unset=True)
async def create_config(gateway: Gateway, body: ConfigBody) -> ConfigAnswer:
    async with gateway.store.transaction() as tx:
        await compile_config(tx, body)
        return ConfigAnswer.of(await configs.add(tx, body.as_sent(), body.connection_ids))


@router.get("/stream-configs/{config_id}", response_model_exclude_unset=True)
async def get_config(gateway: Gateway, config_id: str) -> ConfigAnswer:
    async with gateway.store.transaction() as tx:
        return ConfigAnswer.of(await lookups.config(tx, config_id))


@router.put("/stream-configs/{config_id}", response_model_exclude_unset=True)
async def update_config(gateway: Gateway, config_id: str, body: ConfigBody) -> ConfigAnswer:
    async with gateway.store.transaction() as tx:
        await lookups.idle_config(tx, config_id)
        await compile_config(tx, body)
        return ConfigAnswer.of(await configs.replace(tx, config_id, body.as_sent(), body.connection_ids))


@router.put("/stream-configs/{config_id}/clone", response_model_exclude_unset=True)
async def clone_config(gateway: Gateway, config_id: str) -> ConfigAnswer:
    async with gateway.store.transaction() as tx:
        original = ConfigBody.model_validate((await lookups.config(tx, config_id, lock=True)).body)
        await compile_config(tx, original)
        body = original.as_sent() | {"name": f"{original.name}_copy"}
        return ConfigAnswer.of(await configs.add(tx, body, original.connection_ids))


@router.delete("/stream-configs/{config_id}", status_code=204)
async def delete_config(gateway: Gateway, config_id: str, confirmation: Confirmation = "") -> None:
    """Its runs and their logs go with it. The target's tables stay."""
    await lookups.let_stats_catch_up(gateway, config_id)
    async with gateway.store.transaction() as tx:
        await lookups.config(tx, config_id)
        require_confirmation(confirmation)
        await lookups.idle_config(tx, config_id)
        abandoned = await runs.close_lineage(tx, config_id)
        await configs.remove(tx, config_id)
    await forget_progress(gateway, abandoned)


@router.post("/stream-configs/{config_id}/reset", status_code=204)
async def reset_config(gateway: Gateway, config_id: str) -> None:
    """Drops an unfinished load's progress, so that the next start begins anew."""
    async with gateway.store.transaction() as tx:
        await lookups.idle_config(tx, config_id)
        abandoned = await runs.close_lineage(tx, config_id)
    await forget_progress(gateway, abandoned)
