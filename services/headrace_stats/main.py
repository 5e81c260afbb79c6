"""The stats service. Any number may run: they share the reports, and take turns at each run."""

import asyncio

from headrace.messages.reports import STATS_SUBJECT
from headrace.service import Service, repeat, run_service
from headrace_stats.intake import Intake
from headrace_stats.jetstream import JetStream
from headrace_stats.publisher import Publisher


async def serve(service: Service) -> None:
    wake = service.bus.wake_on(STATS_SUBJECT)
    jetstream = JetStream(service.bus.broker)
    Intake(service.store, jetstream).subscribe(service.bus.broker)
    await jetstream.connect()
    await service.bus.broker.start()
    await asyncio.gather(
        service.announce(), repeat(Publisher(service.store, jetstream).catch_up, every=1, wake=wake)
    )


def main() -> None:
    run_service("stats", serve)
