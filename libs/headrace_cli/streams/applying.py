"""`apply`. The gateway reads the file; we bring the secrets that it names."""

import os
import re
from pathlib import Path

from headrace.messages.secrets import variables
from headrace_cli import terminal
from headrace_cli.client import Json, Refused
from headrace_cli.errors import CommandError
from headrace_cli.files import read_text
from headrace_cli.streams.finding import running
from headrace_cli.streams.steering import once_checked
from headrace_cli.text import printable


def apply(file: Path, folder: Path | None, *, dry_run: bool, as_json: bool) -> None:
    text = read_text(file)
    secrets = {name: os.environ[name] for name in variables(text) if name in os.environ}
    with running(folder) as api:
        try:
            done = api.post("/apply", {"document": text, "secrets": secrets}, dryRun=dry_run)
        except Refused as refusal:
            raise CommandError(_in_our_words(refusal.problem, file), remedy=refusal.remedy) from refusal
        for stream in done["streams"]:
            if stream["started"] and not dry_run:
                stats = once_checked(api, stream["streamId"])
                stream |= {"status": stats["status"], "error": stats.get("error")}
    if as_json:
        terminal.print_json(done)
    else:
        _print(done, dry_run=dry_run)
    if failed := [stream for stream in done["streams"] if stream["error"]]:
        raise CommandError(f"{failed[0]['name']!r} has not started. {failed[0]['error']}")


def _in_our_words(problem: str, file: Path) -> str:
    name = "stdin" if str(file) == "-" else str(file)
    problem = re.sub(r"^Line (?=\d)", lambda _: f"{name}, line ", problem)
    return re.sub(r"POST /stream-configs/(\w+)/reset", r"headrace reset \1", problem)


def _print(done: Json, *, dry_run: bool) -> None:
    if dry_run:
        print("This is a dry run, so nothing changes. Without --dry-run, the result would be:")
    for connection in done["connections"]:
        print(printable(f"Connection {connection['name']}: {connection['change']}"))
    for stream in done["streams"]:
        state = ["started" if stream["started"] else None, None if dry_run else stream["status"]]
        print(printable(f"Stream {stream['name']}: {', '.join([stream['change'], *filter(None, state)])}"))
        for table in stream["tables"]:
            print(printable(f"  {table['action']} {table['name']}"))
