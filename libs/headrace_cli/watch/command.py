"""Finds NATS, and prints what comes."""

import asyncio
import json
import os
import re
import signal
import sys
from contextlib import aclosing
from pathlib import Path

from pydantic import SecretStr

from headrace.errors import HeadraceError
from headrace.messages.events import NO_RUN
from headrace.settings import NatsSettings
from headrace_cli import terminal
from headrace_cli.errors import CommandError, ExitCode
from headrace_cli.files import default_stack_folder
from headrace_cli.stack.folder import StackFolder
from headrace_cli.watch import wording
from headrace_cli.watch.following import Follower


def watch(run_id: str | None, folder: Path | None, *, replay: bool, follow: bool, as_json: bool) -> None:
    if run_id is not None and not re.fullmatch(f"(stream|job)_[0-9A-Za-z]{{1,64}}|{NO_RUN}", run_id):
        raise CommandError(
            "That is not the ID of a stream or a job.",
            remedy="Give one that begins with stream_ or job_, or none to see them all.",
            exit_code=ExitCode.USAGE,
        )
    follower = Follower(f"headrace.stats.{run_id or '*'}.*", replay=replay or not follow)

    async def show() -> None:
        shown, task = False, asyncio.current_task()
        assert task
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        async with aclosing(follower.events(_settings(folder), _say, follow=follow)) as messages:
            async for message in messages:
                event, shown = json.loads(message.data or b""), True
                if as_json:
                    terminal.print_json({"subject": message.subject, "sequence": message.seq, "event": event})
                else:
                    print(wording.line(message.subject or "", event))
        if not shown:
            _say(f"No events{f' of {run_id}' if run_id else ''} are kept.")

    try:
        asyncio.run(show())
    except asyncio.CancelledError:
        pass
    except HeadraceError as error:
        raise CommandError(error.problem, remedy=error.remedy) from None
    except BrokenPipeError:  # As after `| head`. What is still buffered must go somewhere.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _settings(folder: Path | None) -> NatsSettings:
    if folder is None and os.environ.get("HEADRACE_NATS_URL"):
        return NatsSettings()
    stack = StackFolder(folder or default_stack_folder())
    if address := stack.address():
        return NatsSettings(nats_url=SecretStr(address.nats_url))
    raise CommandError(
        f"No stack is running in {stack.path}.",
        remedy="Start one with headrace up, or set HEADRACE_NATS_URL and leave out --dir.",
    )


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
