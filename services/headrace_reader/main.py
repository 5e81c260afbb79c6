"""The reader service."""

from headrace.worker.parent import run_worker


def main() -> None:
    run_worker("reader", "headrace_reader.steps")
