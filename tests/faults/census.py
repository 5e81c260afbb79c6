"""What a stack holds, and what it has left in the user's databases."""

import asyncio
import ssl
from contextlib import suppress

import nats
import psutil
import psycopg

from headrace_cli.services import SERVICES
from tests.faults.signals import links
from tests.support.tables import connections_of

_KEPT_IN_POSTGRES = """
    SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()),
        (SELECT count(*) FROM pg_publication)"""


def leftovers(stack, databases):
    """Counts that are all zero once every run has ended and is deleted. Only the others are listed."""
    kept = [each.rows(_KEPT_IN_POSTGRES)[0] for each in databases if each.engine == "postgres"]
    with psycopg.connect(stack.store_url) as store:
        [tasks] = store.execute("SELECT count(*) FROM headrace.tasks").fetchone()
    counts = {
        "connections to databases": sum(map(connections_of, databases)),
        "slots": sum(slots for slots, _ in kept),
        "publications": sum(publications for _, publications in kept),
        "tasks": tasks,
        "lanes": sum("lane" in name.lower() for name in asyncio.run(_streams(stack))),
        # A worker keeps one warm.
        "task processes": sum(max(len(stack.tasks(role)) - 1, 0) for role in ("reader", "writer")),
    }
    return {name: count for name, count in counts.items() if count}


def holdings(stack):
    """What a stack needs while it is idle, and must not need more of for having worked."""
    pids, held = stack.pids, {}
    for name in (*SERVICES, "nats"):
        process = psutil.Process(pids[name])
        held[f"MB of {name}"] = process.memory_info().rss >> 20
        held[f"descriptors of {name}"] = process.num_fds()
        held[f"threads of {name}"] = process.num_threads()
    for role in ("reader", "writer"):
        held[f"MB of the {role}'s children"] = sum(map(_megabytes, stack.family(role)[1:]))
    for name in ("nats", "postgres"):
        held[f"connections to {name}"] = sum(len(links(process)) for process in stack.family(name))
    held["JetStream streams"] = len(asyncio.run(_streams(stack)))
    return held


def _megabytes(process):
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss >> 20
    return 0


async def _streams(stack):
    authority = stack.child.env.get("HEADRACE_NATS_CA")
    tls = authority and ssl.create_default_context(cafile=authority)
    async with await nats.connect(stack.nats_url.split(",")[0], tls=tls) as client:
        return [info.config.name for info in await client.jetstream().streams_info()]
