"""Shows a stream as it runs: a bar per table on a terminal, plain lines anywhere else."""

import time
from collections.abc import Iterable
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID
from rich.spinner import Spinner
from rich.table import Column
from rich.text import Text

from headrace_cli.copy.stats import Stats, TableStats
from headrace_cli.text import count, printable

_SECONDS_BETWEEN_LINES = 5
_PHASES = {
    "survey": "Reading the source's structure",
    "prepare": "Checking the target and creating tables",
    "copy": "Copying rows",
    "complete": "Building keys, indexes and constraints",
    "release": "Closing connections",
}


def show_progress(updates: Iterable[Stats], console: Console) -> Stats:
    """Show each state of a stream, and return the last."""
    display = _Display(console)
    # Where it is disabled, Rich still ends the display with an empty line.
    if console.is_interactive:
        display.start()
    try:
        for stats in updates:
            display.show(stats)
    finally:
        if console.is_interactive:
            display.stop()
    return stats


class _Name(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(task.description)


class _Figures(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_figures(task))


def _figures(task: Task) -> str:
    """Return a table's rows, rate and time left."""
    parts = [count(int(task.completed), "row")]
    if task.finished:
        return f"{parts[0]}, done"
    if task.speed:
        parts.append(f"{task.speed:,.0f}/s")
    if task.time_remaining is not None:
        parts.append(f"{timedelta(seconds=task.time_remaining)} left")
    return ", ".join(parts)


def _expected_rows(table: TableStats) -> float:
    if table.done:
        return table.rows
    # Chunks are even, so once one is in they tell more than the server's estimate.
    if table.chunks_completed:
        return max(table.rows * table.chunks_planned / table.chunks_completed, table.rows + 1)
    return max(table.estimated_rows or 0, table.rows + 1)


class _Display(Progress):
    def __init__(self, console: Console) -> None:
        self._activity = Spinner("dots")
        self._phase = ""
        self._tables: dict[str, TaskID] = {}
        self._last_lines = time.monotonic()
        name = Column(no_wrap=True, overflow="ellipsis", max_width=30)
        super().__init__(
            _Name(name), BarColumn(), _Figures(Column(no_wrap=True)), console=console, transient=True
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self._activity
        tasks, room = self.tasks, max(self.console.height - 4, 1)
        if len(tasks) > room:
            # Those under way first, then those waiting.
            tasks = sorted(tasks, key=lambda task: (task.finished, not task.completed))
        yield self.make_tasks_table(tasks[:room])
        if hidden := tasks[room:]:
            yield Text(f"and {len(hidden):,} more, {sum(task.finished for task in hidden):,} of them done")

    def show(self, stats: Stats) -> None:
        if stats.resumed and stats.tables and not self._tables:
            self.console.print(f"Resuming after {count(sum(table.rows for table in stats.tables), 'row')}.")
        finished_before = {task.id for task in self.tasks if task.finished}
        for table in stats.tables:
            self._show_table(table)

        lines_are_due = time.monotonic() - self._last_lines > _SECONDS_BETWEEN_LINES
        if lines_are_due:
            self._last_lines = time.monotonic()
        for task in self.tasks:
            if task.id not in finished_before and (task.finished or (lines_are_due and task.completed)):
                self._line(f"  {task.description}: {_figures(task)}")
        if stats.active:
            self._show_phase("Paused" if stats.status == "PAUSED" else _PHASES.get(stats.phase or ""))

    def _show_table(self, table: TableStats) -> None:
        if table.target not in self._tables:
            # Rows of earlier runs must not count towards the rate.
            self._tables[table.target] = self.add_task(printable(table.name), completed=table.rows)
        self.update(self._tables[table.target], completed=table.rows, total=_expected_rows(table))

    def _show_phase(self, phase: str | None) -> None:
        if phase and phase != self._phase:
            self._phase = phase
            self._activity.update(text=Text(phase))
            self._line(phase)

    def _line(self, text: str) -> None:
        if not self.console.is_interactive:
            self.console.print(text)
