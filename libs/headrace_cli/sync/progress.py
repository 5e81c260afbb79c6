"""Shows a stream that follows a log: the bars of its copy, then its rate, lag and retained log."""

import time
from collections import deque
from collections.abc import Iterable

from rich import filesize
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from headrace.messages.runs import ACTIVE, Status, Step
from headrace.messages.stats import Stats, TableStats
from headrace_cli.client import Api, Json, Unavailable
from headrace_cli.copy.progress import SECONDS_BETWEEN_LINES, Display
from headrace_cli.text import count, printable

_RATE_SECONDS = 5
_NEWS_SECONDS = 2
_SECONDS_BETWEEN_IDLE_LINES = 60


def _is_news(entry: Json) -> bool:
    """The display itself shows progress and states."""
    return bool(entry["level"] == "warn" or (entry["category"] == "general" and entry["type"] != "api"))


class SyncDisplay(Display):
    def __init__(
        self, api: Api, console: Console, seconds_between_lines: float = SECONDS_BETWEEN_LINES
    ) -> None:
        self._api, self._seconds_between_lines = api, seconds_between_lines
        self._followed: tuple[TableStats, ...] | None = None  # None while rows are being copied.
        self._samples: deque[tuple[float, int]] = deque()
        self._figures = ""
        self._last_line = (0.0, 0)
        self._last_news = 0.0
        self._told: set[str] = set()
        super().__init__(console)

    def get_renderables(self) -> Iterable[RenderableType]:
        if (tables := self._followed) is None:
            yield from super().get_renderables()
            return
        yield self.activity
        name = Column(no_wrap=True, max_width=30)
        grid = Table.grid(name, Column(justify="right"), Column(justify="right"), padding=(0, 2))
        if len(tables) > (room := self.room - 1):
            tables = tuple(sorted(tables, key=lambda table: -table.changes))
        for table in tables[:room]:
            copied = f"{count(table.rows, 'row')} copied"
            grid.add_row(f"  {printable(table.name)}", copied, count(table.changes, "change"))
        yield grid
        if hidden := tables[room:]:
            yield Text(f"  and {len(hidden):,} more")
        yield Text(self._figures)

    def show(self, stats: Stats) -> None:
        super().show(stats)
        if stats.phase in (Step.COPY, Step.FOLLOW):
            self._followed = stats.tables if stats.phase is Step.FOLLOW else None
        if self._followed is not None and stats.status in ACTIVE:
            self._show_figures(stats)
        if stats.status is Status.RUNNING and time.monotonic() - self._last_news > _NEWS_SECONDS:
            self._last_news = time.monotonic()
            self._tell_news(stats)

    def phase_of(self, stats: Stats) -> str | None:
        built = stats.bootstrap is not None and stats.bootstrap.phase == "completed"
        if stats.phase is Step.FOLLOW:
            return "Following changes" if built else "Applying the changes made during the copy"
        if stats.phase is Step.RELEASE or (stats.phase is Step.COMPLETE and built):
            return None
        if stats.phase is Step.PREPARE and stats.reliability and stats.reliability.checkpoint:
            return "Checking the target"
        return super().phase_of(stats)

    def resumption(self, stats: Stats) -> str:
        if all(table.complete for table in stats.tables) and stats.reliability:
            return f"Resuming from {stats.reliability.checkpoint}."
        return super().resumption(stats)

    def _show_figures(self, stats: Stats) -> None:
        now, changes = time.monotonic(), sum(table.changes for table in stats.tables)
        if not self._samples:
            self._last_line = (now, -1)
        self._samples.append((now, changes))
        while now - self._samples[0][0] > _RATE_SECONDS:
            self._samples.popleft()
        since, before = self._samples[0]
        parts = [count(changes, "change"), f"{max(changes - before, 0) / ((now - since) or 1):,.0f}/s"]
        if (state := stats.reliability) and state.lag_seconds is not None:
            parts.append(f"lag {state.lag_seconds:,.2f} s")
        if state and state.retained_log_bytes is not None:
            parts.append(f"{filesize.decimal(state.retained_log_bytes)} of log retained")
        self._figures = ", ".join(parts)

        printed_at, printed = self._last_line
        idle = changes == printed and not (state and (state.lag_seconds or 0) > SECONDS_BETWEEN_LINES)
        if now - printed_at > (_SECONDS_BETWEEN_IDLE_LINES if idle else self._seconds_between_lines):
            self._last_line = (now, changes)
            self.line(f"  {time.strftime('%X')}  {self._figures}")

    def _tell_news(self, stats: Stats) -> None:
        """The stream may never end, so its notes, schema changes and outages cannot wait for the summary."""
        path = f"/streams/{stats.stream_id}"
        try:
            logged = self._api.get(f"{path}/logs", level="info", limit=100)
            notes = self._api.get(f"{path}/report")["notes"]
        except Unavailable:
            return
        for entry in [*notes, *filter(_is_news, logged)]:
            # An outage may come again, but a note that is also logged is one piece of news.
            key = entry["message"] + entry.get("timestamp", "")
            if not {key, entry["message"]} & self._told:
                self._told.add(key)
                style = "yellow" if entry.get("kind", entry.get("level")) in ("warning", "warn") else None
                self.console.print(printable(entry["message"]), style=style, soft_wrap=True)
