"""The `scale` benchmark: `load` and `cdc` at their usual size and at ten times that.

Large sources take far longer to make than to read, so each is kept, with its backlog, in a server of its own.
"""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from statistics import median
from typing import Annotated

import typer

from benchmarks import cache, databases, followers, lineitem, ours, report, trading
from benchmarks.databases import Database
from benchmarks.followers import Engine, Sources
from benchmarks.lineitem import TABLE
from benchmarks.meter import Meter
from benchmarks.method import OURS, Run, alternate
from headrace_cli.client import Json
from headrace_cli.copy.choices import SchemaPolicy
from headrace_cli.copy.request import CopyRequest
from headrace_cli.copy.urls import both_ends
from headrace_cli.sync.request import SyncRequest

_FOLDER = cache.FOLDER / "scale"
_SIZES = {"usual": 1, "tenfold": 10}


class Work(StrEnum):
    LOAD = "load"
    CDC = "cdc"


def scale(
    sources: Sources = None,
    works: Annotated[
        list[Work] | None, typer.Option("--work", help="Repeatable.", show_default="both")
    ] = None,
    runs: Annotated[int, typer.Option(min=0, help="Of each size. With 0, only make the sources.")] = 1,
    scale: Annotated[float, typer.Option(min=0.001, help="TPC-H scale of the usual load.")] = 0.33,
    transactions: Annotated[int, typer.Option(min=1, help="In the usual backlog.")] = 50_000,
) -> None:
    """Load and catch up at the usual size and at ten times that, from each engine into PostgreSQL."""
    with cache.claimed(_FOLDER), databases.running("postgres", _FOLDER) as targets:
        report.print_heading("scale", {"target": targets})
        for engine in sources or Engine:
            for work in works or Work:
                with ExitStack() as running:
                    cases = {
                        name: running.enter_context(
                            _load(engine, targets, round(scale * times, 6))
                            if work is Work.LOAD
                            else _backlog(engine, targets, transactions * times)
                        )
                        for name, times in _SIZES.items()
                    }
                    if runs:
                        print(f"\n## {work}, {engine} to postgres, runs of each size: {runs}", flush=True)
                        headrace = running.enter_context(ours.running())
                        contenders = {name: partial(case.run, headrace) for name, case in cases.items()}
                        _print(alternate(contenders, runs))


@dataclass(frozen=True)
class _Case:
    source: Database
    expected: tuple[int, int]
    targets: Database
    template: str = "template1"
    bookmark: str = ""  # Where its backlog starts.

    def run(self, headrace: ours.Headrace) -> Run:
        self.targets.drop("target")
        self.targets.run(f"CREATE DATABASE target TEMPLATE {self.template} STRATEGY FILE_COPY")
        target = self.targets.sibling("target")
        ends = both_ends(self.source.url, target.url)
        request = CopyRequest(*ends)
        if self.bookmark:
            options = self.source.options_from(self.bookmark)
            request = _Resumption(*ends, (TABLE,), schema_policy=SchemaPolicy.VALIDATE_EXISTING, at=options)
            target.run(f"VACUUM (DISABLE_PAGE_SKIPPING) {TABLE}")
        else:
            self.source.run(f"SELECT max(l_tax) FROM {TABLE}")  # Brings it into memory.
        config_id = headrace.configure(request)
        servers = {"source": self.source.server.child.pid, "target": target.server.child.pid}
        with Meter(headrace.pids | servers) as meter:
            headrace.run_to_end(config_id, **({"untilCaughtUp": True} if self.bookmark else {}))
        followers.check(OURS, target, self.expected)
        headrace.api.delete(f"/stream-configs/{config_id}")
        self.targets.drop("target")
        return Run(meter.seconds, meter.usage)


@dataclass(frozen=True)
class _Resumption(SyncRequest):
    """Follows from a place in the log, into a target that has the rows of that moment."""

    at: Mapping[str, str] | None = None

    def configuration(self, source_id: str, target_id: str) -> Json:
        body = super().configuration(source_id, target_id)
        body["source"]["options"] = self.at
        return body


@contextmanager
def _load(engine: Engine, targets: Database, scale: float) -> Iterator[_Case]:
    def fill(database: Database) -> str:
        lineitem.load_all(database, scale)
        return ""

    with _kept(engine, f"load-{scale}", fill) as (source, expected, _):
        yield _Case(source, expected, targets)


@contextmanager
def _backlog(engine: Engine, targets: Database, transactions: int) -> Iterator[_Case]:
    def fill(database: Database) -> str:
        trading.set_up(database, transactions)
        bookmark = database.keep_log(TABLE)
        database.call_often("trade", transactions)
        return bookmark

    template = f"before_{transactions}"
    if not targets.run(f"SELECT 1 FROM pg_database WHERE datname = '{template}'"):
        with targets.scratch("unfinished") as database:
            trading.first_rows(database, transactions)
            targets.run(f"ALTER DATABASE {database.name} RENAME TO {template}")
    with _kept(engine, f"cdc-{transactions}", fill) as (source, expected, bookmark):
        yield _Case(source, expected, targets, template, bookmark)


@contextmanager
def _kept(
    engine: Engine, name: str, fill: Callable[[Database], str]
) -> Iterator[tuple[Database, tuple[int, int], str]]:
    """Run a source that `fill` makes on first use. Yield it, its fingerprint, and what `fill` returned."""
    folder = _FOLDER / f"{engine}-{name}"
    facts = folder / "filled.json"
    if not facts.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    with databases.running(engine, folder) as home:
        source = home.sibling("source")
        if not facts.exists():
            print(f"Filling {folder}", file=sys.stderr)
            home.run(f"CREATE DATABASE {source.name}")
            facts.write_text(json.dumps([fill(source), *lineitem.fingerprint(source)]))
        returned, rows, digest = json.loads(facts.read_text())
        yield source, (rows, digest), returned


def _print(runs: Mapping[str, Sequence[Run]]) -> None:
    def peak(its: Sequence[Run], *processes: str) -> float:
        return max(run.usage[process].peak_bytes for run in its for process in processes) / 1e6

    measures: dict[str, Callable[[Sequence[Run]], float]] = {
        "Seconds, median": lambda its: median(run.seconds for run in its),
        "Peak MB of the reader's tasks": lambda its: peak(its, "reader children"),
        "Peak MB of the writer's tasks": lambda its: peak(its, "writer children"),
        "Peak MB of NATS": lambda its: peak(its, "nats"),
    }
    figures = {name: [measure(runs[size]) for size in _SIZES] for name, measure in measures.items()}
    report.print_table(
        ["", *_SIZES, "Ratio"],
        ([name, f"{one:.1f}", f"{ten:.1f}", f"{ten / one:.2f}"] for name, (one, ten) in figures.items()),
    )
    report.print_usage(runs)
