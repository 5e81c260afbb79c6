"""Shows a stream as it runs: a bar per table on a terminal, plain lines anywhere else."""

import time
from collections.abc import Iterable
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID
from rich.spinner import Spinner
from rich.table import Column
from rich.text import Text

from headrace.messages.runs import ACTIVE, Status, Step
from headrace.messages.stats import Stats, TableStats
from headrace_cli.text import count, printable

_SECONDS_BETWEEN_LINES = 5
_PHASES: dict[Step | None, str] = {
    Step.SURVEY: "Reading the source's structure",
    Step.PREPARE: "Checking the target and creating tables",
    Step.COPY: "Copying rows",
    Step.COMPLETE: "Building keys, indexes and constraints",
    Step.RELEASE: "Closing connections",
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


def _estimate(table: TableStats) -> float:
    # Chunks are even, so once one is in they tell more than the server's statistics.
    if table.chunks_completed:
        return table.rows * table.chunks_planned / table.chunks_completed
    return table.estimated_rows


class _Display(Progress):
    def __init__(self, console: Console) -> None:
        # Rich draws once while it is being set up, before `self.console` works.
        self._screen = console
        self._activity = Spinner("dots")
        self._phase = ""
        self._bars: list[TaskID] = []
        self._last_lines = time.monotonic()
        name = Column(no_wrap=True, overflow="ellipsis", max_width=30)
        super().__init__(
            _Name(name), BarColumn(), _Figures(Column(no_wrap=True)), console=console, transient=True
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self._activity
        tasks, room = self.tasks, max(self._screen.height - 4, 1)
        if len(tasks) > room:
            # Those under way first, then those waiting.
            tasks = sorted(tasks, key=lambda task: (task.finished, not task.completed))
        yield self.make_tasks_table(tasks[:room])
        if hidden := tasks[room:]:
            yield Text(f"and {len(hidden):,} more, {sum(task.finished for task in hidden):,} of them done")

    def refresh(self) -> None:
        """Leave drawing to the timer: Rich would redraw all bars for each one added."""

    def show(self, stats: Stats) -> None:
        if stats.tables and not self._bars:
            self._add_bars(stats)
        finished_before = {task.id for task in self.tasks if task.finished}
        for bar, table in zip(self._bars, stats.tables, strict=False):
            # Rows are committed a whole chunk at a time, so the count of those read moves more evenly.
            rows = table.rows if table.complete else table.rows_read
            self.update(
                bar, completed=rows, total=rows if table.complete else max(_estimate(table), rows + 1)
            )

        lines_are_due = time.monotonic() - self._last_lines > _SECONDS_BETWEEN_LINES
        if lines_are_due:
            self._last_lines = time.monotonic()
        for task in self.tasks:
            if task.id not in finished_before and (task.finished or (lines_are_due and task.completed)):
                self._line(f"  {task.description}: {_figures(task)}")
        if stats.status in ACTIVE:
            self._show_phase("Paused" if stats.status is Status.PAUSED else _PHASES.get(stats.phase))

    def _add_bars(self, stats: Stats) -> None:
        if stats.resumed:
            self.console.print(f"Resuming after {count(sum(table.rows for table in stats.tables), 'row')}.")
        # Rows of earlier runs must not count towards the rate.
        self._bars = [
            self.add_task(printable(table.name), completed=table.rows_read) for table in stats.tables
        ]

    def _show_phase(self, phase: str | None) -> None:
        if phase and phase != self._phase:
            self._phase = phase
            self._activity.update(text=Text(phase))
            self._line(phase)

    def _line(self, text: str) -> None:
        if not self.console.is_interactive:
            self.console.print(text)
