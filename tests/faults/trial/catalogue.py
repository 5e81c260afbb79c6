"""The faults. Each returns when it is over, and tells what it has met: nothing, if it has missed."""

import re
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import psutil

from headrace_cli.services import SERVICES
from tests.faults import signals
from tests.faults.trial.site import LEASE_SECONDS
from tests.support.commands import start_headrace
from tests.support.waiting import wait_until

_SERVERS = {"store": "the store", "postgres": "PostgreSQL", "mysql": "MySQL"}
_LINKS = {"source": "sources", "target": "targets", "store": "the store", "NATS": "NATS"}
_NO_SPACE = re.compile(r"no space left on device|disk is full|out of (\w+ )?resources", re.IGNORECASE)
_FILLING_SECONDS = 15  # For something to need room.


@dataclass(frozen=True)
class Fault:
    kind: str
    victim: str
    strike: Callable  # Takes the trial.
    is_slow: bool = False  # Only a long timeout ends it, so it is dealt less often.

    def __str__(self):
        return f"{self.kind}: {self.victim}"


def _lasting(trial):
    """Most faults outlast a lease."""
    return trial.random.choice([0.2, 1.2, 1.2, 1.7]) * LEASE_SECONDS


def _told(count, what):
    return count and f"{count} {what}"


def _processes(trial, victim):
    site, random = trial.site, trial.random
    if victim in ("the store", "NATS"):
        return (site.hosts["store"] if victim == "the store" else random.choice(site.nats)).processes
    role, _, tasks = victim.partition("'s ")
    if not tasks:
        return site.stack.family(role)[: random.choice([1, None])]
    ports = {proxy.port for name in ("source", "target", "NATS") for proxy in site.links[name]}
    busy = [
        task for task in site.stack.tasks(role) if ports & {each.raddr.port for each in signals.links(task)}
    ]
    return random.sample(busy, random.randint(-(-len(busy) // 2), len(busy)))


def _kill_services(names, trial):
    return _told(signals.kill_parts(trial.site.stack, *names), "bytes unread")


def _kill_tasks(victim, trial):
    return _told(signals.kill(_processes(trial, victim)), "bytes unread")


def _freeze(victim, trial):
    return _told(signals.freeze(_processes(trial, victim), _lasting(trial)), "bytes unread")


def _lose_node(trial):
    """In a cluster, the work must go on while the node is away."""
    node = trial.random.choice(nodes := trial.site.nats)
    unread = node.kill()
    if len(nodes) > 1:
        trial.recover()
    node.server.start()
    return _told(unread, "bytes unread")


def _lose_data(trial):
    unread = sum(node.kill() for node in trial.site.nats)
    for node in trial.site.nats:
        node.server.wipe()
    for node in trial.site.nats:
        node.server.start()
    return _told(unread, "bytes unread")


def _restart(name, trial, *, crash):
    host = trial.site.hosts[name]
    with host.gate.shut():
        if crash:
            unread = host.kill()
        else:
            host.server.child.ask_to_stop()
            # PostgreSQL does not go down before its readers have confirmed all of the log.
            wait_until(lambda: host.server.child.exit_status == 0, 120)
            unread = host.server.stop()
        host.server.start()
    return _told(unread, "bytes unread")


def _cut(link, trial):
    with ExitStack() as outage:
        count = sum(outage.enter_context(proxy.down()) for proxy in trial.site.links[link])
        time.sleep(_lasting(trial))
    return _told(count, "connections cut")


def _hinder(how, link, trial):
    proxies = trial.site.links[link]
    before = sum(proxy.hindered for proxy in proxies)
    with ExitStack() as hindrances:
        for proxy in proxies:
            hindrances.enter_context(how(proxy))
        time.sleep(_lasting(trial))
    return _told(sum(proxy.hindered for proxy in proxies) - before, "bytes held up")


def _silence(link, trial):
    proxies = trial.site.links[link]
    before = sum(proxy.hindered for proxy in proxies)
    for proxy in proxies:
        proxy.silence()
    return _told(wait_until(lambda: sum(proxy.hindered for proxy in proxies) - before), "bytes swallowed")


@contextmanager
def _second_scheduler(site):
    def living():
        query = "SELECT id FROM headrace.services WHERE role = 'scheduler' AND alive_until > now()"
        return set(site.store.column(query))

    known, settings = living(), psutil.Process(site.stack.pids["scheduler"]).environ()
    with site.stack.log.open("ab") as log:
        process = start_headrace("serve", "scheduler", env=settings, stdout=log, stderr=log)
    try:
        wait_until(lambda: living() - known)
        yield process
    finally:
        process.kill()
        process.wait()


def _two_schedulers(trial):
    """Both hear of runs that are cut off. Then one freezes, perhaps in its turn, and the other goes on."""
    with _second_scheduler(trial.site) as second:
        for proxy in trial.site.links["target"]:
            proxy.cut()
        time.sleep(trial.random.uniform(0, 1.5))
        with signals.frozen([psutil.Process(trial.site.stack.pids["scheduler"])]):
            trial.recover()
        time.sleep(0.5)  # For the first to do harm, if it would.
        assert second.poll() is None


def _fill(disk, trial, complaints):
    """Until someone complains of it, and then for a while."""
    known = len(_NO_SPACE.findall(complaints()))
    with disk.full() as fill:
        deadline, new = time.monotonic() + _FILLING_SECONDS, 0
        while time.monotonic() < deadline:
            fill()
            if not new and (new := len(_NO_SPACE.findall(complaints())) - known):
                deadline = time.monotonic() + _lasting(trial)
            time.sleep(0.2)
    return _told(new, "writes refused")


def _fill_files(trial):
    return _fill(trial.site.files, trial, lambda: "\n".join(trial.pipeline.log()))


def _fill_server(name, trial):
    host = trial.random.choice(trial.site.nats) if name == "NATS" else trial.site.hosts[name]
    with host.gate.shut():
        met = _fill(host.disk, trial, partial(host.server.child.log.read_text, errors="replace"))
        time.sleep(0.5)
        # PostgreSQL gives up if it cannot write its log. JetStream stops for good, at times without a word.
        if not host.server.child.running or name == "NATS":
            host.server.child.wait_or_kill(0)
            host.server.start()
    return met


_TASKS = ("reader's tasks", "writer's tasks")
FULL_DISK = "Full disk"
CATALOGUE = (
    *(Fault("SIGKILL", name, partial(_kill_services, [name])) for name in SERVICES),
    Fault("SIGKILL", "every service", partial(_kill_services, SERVICES)),
    *(Fault("SIGKILL", name, partial(_kill_tasks, name)) for name in _TASKS),
    *(Fault("SIGSTOP", name, partial(_freeze, name)) for name in (*SERVICES, *_TASKS, "the store", "NATS")),
    Fault("Loss", "a NATS node", _lose_node),
    Fault("Loss", "all NATS data", _lose_data),
    *(Fault("Restart", victim, partial(_restart, name, crash=False)) for name, victim in _SERVERS.items()),
    *(Fault("Crash", victim, partial(_restart, name, crash=True)) for name, victim in _SERVERS.items()),
    *(
        Fault(kind, victim, partial(strike, link), is_slow=strike is _silence)
        for kind, strike in {
            "Cut link": _cut,
            "Stalled link": partial(_hinder, lambda proxy: proxy.stalled()),
            "Slow link": partial(_hinder, lambda proxy: proxy.slowed(0.3)),
            "Dead link": _silence,
        }.items()
        for link, victim in _LINKS.items()
    ),
    Fault("Two schedulers", "one frozen", _two_schedulers),
    Fault(FULL_DISK, "files", _fill_files),
    *(
        Fault(FULL_DISK, victim, partial(_fill_server, name), is_slow=name == "mysql")
        for name, victim in (_SERVERS | {"NATS": "a NATS node"}).items()
    ),
)


def named(*patterns):
    """The faults whose names begin so."""
    found = [fault for fault in CATALOGUE if str(fault).lower().startswith(tuple(map(str.lower, patterns)))]
    assert found, f"The faults are {', '.join(map(str, CATALOGUE))}"
    return found


def deal(faults, count, random):
    """Each comes once before any comes again. The slow ones sit out every other round."""
    dealt, with_slow = [], True
    while len(dealt) < count:
        deck = [fault for fault in faults if with_slow or not fault.is_slow]
        dealt, with_slow = dealt + random.sample(deck, len(deck)), not with_slow
    return dealt[:count]
