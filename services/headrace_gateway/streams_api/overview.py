"""The route that tells how everything is doing, in one answer."""

from pydantic import Field

from headrace.messages.overview import ConfigSummary, PipelineSummary
from headrace.messages.stats import Public
from headrace.store import overview
from headrace_gateway.access import guarded_router
from headrace_gateway.context import Gateway
from headrace_gateway.streams_api.system import services_status

router = guarded_router("System")


class Overview(Public):
    configs: list[ConfigSummary]
    pipelines: list[PipelineSummary]
    processes: dict[str, int] = Field(description="How many of each of the five services are alive.")
    nats: bool = Field(description="Whether this gateway reaches NATS.")


@router.get("/overview")
async def get_overview(gateway: Gateway) -> Overview:
    """Each configuration with its latest stream, each pipeline with its latest job, and the services."""
    async with gateway.store.transaction() as tx:
        configs, pipelines = await overview.of_configs(tx), await overview.of_pipelines(tx)
    processes = (await services_status(gateway)).processes
    return Overview(configs=configs, pipelines=pipelines, processes=processes, nats=gateway.connected)
