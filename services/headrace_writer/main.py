"""The writer service."""

from headrace.worker.parent import run_worker


def main() -> None:
    run_worker("writer", "headrace_writer.steps")
