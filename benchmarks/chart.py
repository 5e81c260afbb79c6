"""Draws the ratios of docs/performance.md from its own tables, so that each figure stands in one place."""

import math
import re
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

from headrace_cli.errors import CommandError

PAGE = Path(__file__).parents[1] / "docs/performance.md"
IMAGE = PAGE.parent / "images/performance.svg"

_RATIO = re.compile(r"Our speed against (.+)")
_WIDTH, _LABELS, _MARGIN, _ROW = 760, 360, 50, 22
# The image has a ground of its own, as a page's theme need not be the system's.
_STYLE = """
svg { --ground: #fff; --ink: #1f2328; --grid: #d1d9e0; --faster: #0969da; --slower: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --ground: #0d1117; --ink: #e6edf3; --grid: #3d444d; --faster: #4493f8; --slower: #f0883e }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.heading { font-weight: 600 }
.ground { fill: var(--ground) } .faster { fill: var(--faster) } .slower { fill: var(--slower) }
.grid { stroke: var(--grid) } .even { stroke: var(--ink) }
"""


class Ratio(NamedTuple):
    section: str
    label: str
    figure: str


def chart() -> None:
    """Redraw docs/images/performance.svg from every column "Our speed against PEER" of its page."""
    IMAGE.parent.mkdir(exist_ok=True)
    IMAGE.write_text(drawn(PAGE.read_text()))


def ratios(page: str) -> Iterator[Ratio]:
    """A row's first cell names it. The peer "it" is the heading of the column before."""
    section = ""
    headings: list[str] = []
    for line in page.splitlines():
        cells = [cell.strip(" `") for cell in line.strip("| ").split("|")]
        if not line.startswith("|"):
            section, headings = line[3:] if line.startswith("## ") else section, []
        elif not headings:
            headings = cells
        elif cells[0].strip("-:"):
            for before, heading, cell in zip(headings, headings[1:], cells[1:], strict=False):
                if cell and (column := _RATIO.fullmatch(heading)):
                    peer = before if column[1] == "it" else column[1]
                    if not re.fullmatch(r"\d+(\.\d+)?", cell) or not float(cell):
                        raise CommandError(f"In {section}, {cell} is no ratio.", remedy="Write it as 1.25.")
                    yield Ratio(section, f"{cells[0]}, against {peer.replace('A ', 'a ')}", cell)


def drawn(page: str) -> str:
    """Bars start at 1 on a scale of powers of two, so that half as fast is as long as twice as fast."""
    found = list(ratios(page))
    powers = [0, *(math.log2(float(ratio.figure)) for ratio in found)]
    low, high = min(-1, math.floor(min(powers))), max(1, math.ceil(max(powers)))

    def x(power: float) -> int:
        return round(_LABELS + _MARGIN + (power - low) / (high - low) * (_WIDTH - _LABELS - 2 * _MARGIN))

    def text(at: int, y: int, words: str, anchor: str = "start", kind: str = "") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}" class="{kind}">{escape(words)}</text>'

    rows, y, section = [], 2 * _ROW + 4, ""
    for ratio, power in zip(found, powers[1:], strict=True):
        if ratio.section != section:
            y, section = y + _ROW + 6, ratio.section
            rows.append(text(12, y, section, kind="heading"))
        y += _ROW
        left, right = sorted((x(0), x(power)))
        kind, at, anchor = ("slower", left - 6, "end") if power < 0 else ("faster", right + 6, "start")
        bar = f'<rect x="{left}" y="{y - 12}" width="{right - left}" height="14" class="{kind}"/>'
        rows += [text(24, y, ratio.label), bar, text(at, y, ratio.figure, anchor)]
    axis = [
        f'<path d="M{x(power)} {2 * _ROW + 10}V{y + 8}" class="{"grid" if power else "even"}"/>'
        + text(x(power), 2 * _ROW + 2, f"{2.0**power:g}", "middle")
        for power in range(low, high + 1)
    ]
    title, height = "Headrace's speed against its peers: above 1 it is faster", y + _ROW
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
        f' viewBox="0 0 {_WIDTH} {height}" role="img">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" rx="6" class="ground"/>',
        text(12, _ROW, title, kind="heading"),
        *axis,
        *rows,
        "</svg>\n",
    ]
    return "\n".join(lines)
