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

SECONDS_BETWEEN_LINES = 5
_PHASES: dict[Step | None, str] = {
    Step.SURVEY: "Reading the source's structure",
    Step.PREPARE: "Checking the target and creating tables",
    Step.ATTACH: "Finding the place in the source's log",
    Step.COPY: "Copying rows",
    Step.COMPLETE: "Building keys, indexes and constraints",
    Step.RELEASE: "Closing connections",
}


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


class Display(Progress):
    def __init__(self, console: Console) -> None:
        # Rich draws once while it is being set up, before `self.console` works.
        self._screen = console
        self.activity = Spinner("dots")
        self._phase = ""
        self._bars: dict[str, TaskID] = {}
        self._last_lines = time.monotonic()
        name = Column(no_wrap=True, overflow="ellipsis", max_width=30)
        super().__init__(
            _Name(name), BarColumn(), _Figures(Column(no_wrap=True)), console=console, transient=True
        )

    @property
    def room(self) -> int:
        """How many tables fit on the screen."""
        return max(self._screen.height - 4, 2)

    def get_renderables(self) -> Iterable[RenderableType]:
        yield self.activity
        tasks, room = self.tasks, self.room
        if len(tasks) > room:
            # Those under way first, then those waiting.
            tasks = sorted(tasks, key=lambda task: (task.finished, not task.completed))
        yield self.make_tasks_table(tasks[:room])
        if hidden := tasks[room:]:
            yield Text(f"and {len(hidden):,} more, {sum(task.finished for task in hidden):,} of them done")

    def refresh(self) -> None:
        """Leave drawing to the timer: Rich would redraw all bars for each one added."""

    def show_all(self, updates: Iterable[Stats]) -> Stats:
        """Show each state of a stream, and return the last."""
        # Where it is disabled, Rich still ends the display with an empty line.
        if self.console.is_interactive:
            self.start()
        try:
            for stats in updates:
                self.show(stats)
        finally:
            if self.console.is_interactive:
                self.stop()
        return stats

    def show(self, stats: Stats) -> None:
        if stats.resumed and stats.tables and not self._bars:
            self.console.print(self.resumption(stats))
        self._keep_bars(stats)
        finished_before = {task.id for task in self.tasks if task.finished}
        for table in stats.tables:
            # Rows are committed a whole chunk at a time, so the count of those read moves more evenly.
            rows = table.rows if table.complete else table.rows_read
            total = rows if table.complete else max(_estimate(table), rows + 1)
            self.update(self._bars[table.name], completed=rows, total=total)

        lines_are_due = time.monotonic() - self._last_lines > SECONDS_BETWEEN_LINES
        if lines_are_due:
            self._last_lines = time.monotonic()
        for task in self.tasks:
            if task.id not in finished_before and (task.finished or (lines_are_due and task.completed)):
                self.line(f"  {task.description}: {_figures(task)}")
        if stats.status in ACTIVE:
            self._show_phase("Paused" if stats.status is Status.PAUSED else self.phase_of(stats))

    def phase_of(self, stats: Stats) -> str | None:
        return _PHASES.get(stats.phase)

    def resumption(self, stats: Stats) -> str:
        return f"Resuming after {count(sum(table.rows for table in stats.tables), 'row')}."

    def _keep_bars(self, stats: Stats) -> None:
        """Tables may come and go while a source is followed."""
        for name in self._bars.keys() - {table.name for table in stats.tables}:
            self.remove_task(self._bars.pop(name))
        for table in stats.tables:
            if table.name not in self._bars:
                # Rows of earlier runs must not count towards the rate.
                bar = self._bars[table.name] = self.add_task(printable(table.name), completed=table.rows_read)
                if stats.resumed and table.complete:
                    self.update(bar, total=table.rows_read)

    def _show_phase(self, phase: str | None) -> None:
        if phase and phase != self._phase:
            self._phase = phase
            self.activity.update(text=Text(phase))
            self.line(phase)

    def line(self, text: str) -> None:
        if not self.console.is_interactive:
            self.console.print(text)
