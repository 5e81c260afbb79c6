"""A soak's result, and its recovery times as a table in Markdown."""

from collections import Counter, defaultdict
from statistics import median

from tests.faults.trial.catalogue import CATALOGUE


def report(blows, *, has_passed):
    lasting = [f"The work did not go on after {blow}." for blow in blows if blow.seconds is None]
    blows = [blow for blow in blows if blow.seconds is not None]
    hits = [blow for blow in blows if blow.has_hit]
    by_fault = defaultdict(list)
    for blow in hits:
        by_fault[blow.fault].append(blow)
    lines = [
        "| Fault | Of | Dealt | Runs interrupted | Median, s | Longest, s |",
        "|---|---|---|---|---|---|",
    ]
    for fault in filter(by_fault.get, CATALOGUE):
        lines.append(_row(fault.kind, fault.victim, by_fault[fault]))
    steps = Counter(step for blow in hits for step in blow.steps.values() if step)
    works = Counter(name for blow in hits for name in blow.interrupted)
    verdict = "Every run ended exact, with no help." if has_passed else "The soak has FAILED."
    return "\n".join(
        [
            *lines,
            *([_row("All", "", hits)] if hits else []),
            "",
            *lasting,
            f"The steps that they met: {_listed(steps)}.",
            f"The runs that they interrupted: {_listed(works)}.",
            f"{len(hits)} faults hit work under way, and {len(blows) - len(hits)} more did not. {verdict}",
        ]
    )


def _row(kind, victim, blows):
    seconds, runs = [blow.seconds for blow in blows], sum(len(blow.interrupted) for blow in blows)
    return f"| {kind} | {victim} | {len(blows)} | {runs} | {median(seconds):.1f} | {max(seconds):.1f} |"


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in counts.most_common()) or "none"
