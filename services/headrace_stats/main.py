"""The stats service. Any number may run: they share the reports, and take turns at each run."""

import asyncio

from headrace.messages.reports import STATS_SUBJECT
from headrace.service import Service, repeat, run_service
from headrace.store import metrics, outputs, pipelines, retention
from headrace_stats.intake import Intake
from headrace_stats.jetstream import JetStream
from headrace_stats.publisher import Publisher

_PRUNE_SECONDS = 10
_EXPIRE_SECONDS = 300


async def serve(service: Service) -> None:
    async def prune() -> None:
        for each in (metrics.prune, outputs.prune, pipelines.prune):
            async with service.store.transaction() as tx:
                await each(tx)

    async def expire() -> None:
        for statement in retention.statements(service.settings):
            full = True
            while full:
                async with service.store.transaction() as tx:
                    full = await retention.expire(tx, statement)

    async def publish() -> None:
        with service.noting_outages("events"):
            await publisher.catch_up()

    wake = service.bus.wake_on(STATS_SUBJECT)
    jetstream = JetStream(service.bus.broker, service.settings)
    publisher = Publisher(service.store, jetstream)
    Intake(service.store, jetstream).subscribe(service.bus.broker)
    await jetstream.connect()
    await service.bus.broker.start()
    await asyncio.gather(
        service.announce(),
        repeat(publish, every=1, wake=wake),
        repeat(prune, every=_PRUNE_SECONDS),
        repeat(expire, every=_EXPIRE_SECONDS),
    )


def main() -> None:
    run_service("stats", serve)
