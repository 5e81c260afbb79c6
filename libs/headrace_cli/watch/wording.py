"""An event as a line for people."""

from datetime import datetime

from headrace.messages.stats import size_text
from headrace_cli.client import Json
from headrace_cli.text import count, printable


def line(subject: str, event: Json) -> str:
    *_, run_id, kind = subject.split(".")
    if kind == "log":
        label, text = event["level"], f"{event['message']} {event.get('details') or ''}"
    elif kind == "state":
        label, text = kind, f"{event['status']}  {event.get('error') or ''}"
    else:
        label, text = kind, _of_job(event) if "jobId" in event else _of_stream(event)
    moment = datetime.fromisoformat(event["timestamp"]).astimezone()
    return printable(f"{moment:%Y-%m-%d %H:%M:%S}  {run_id}  {label:8}  {' '.join(text.split())}")


def _of_stream(event: Json) -> str:
    written = event["nodes"][1]["stat"]
    parts = [f"{count(written['counter'], 'row')} written", size_text(written["sumDataSize"])]
    if (copy := event.get("snapshotCopy")) and copy["status"] == "copying":
        parts.append(f"{copy['chunksCompleted']:,} of {count(copy['chunksPlanned'], 'chunk')}")
    if (lag := event.get("reliability", {}).get("lagSeconds")) is not None:
        parts.append(f"{lag:.1f} s behind")
    return f"{event['phase'] or event['status'].lower()}: {', '.join(parts)}"


def _of_job(event: Json) -> str:
    nodes = event["nodes"]
    rate = max((max(node["rowsInPerSecond"], node["rowsOutPerSecond"]) for node in nodes), default=0)
    state = size_text(sum(node["stateBytes"] for node in nodes))
    losses = f"{event['droppedRows']:,} dropped, {event['lateRows']:,} late"
    return f"{rate:,.0f} rows/s at the busiest node, {state} of state, {losses}"
