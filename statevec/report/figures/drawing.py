"""What every figure is made of: tiles that matplotlib paints, and that a page may put in any number of rows.

Sizes are in pixels from the top left, and those of text in points. Each tile states its own size, since
matplotlib's layout engines take as long as all the rest of drawing.

matplotlib gives the page's SVG, and the PDF and PNG that journals ask for, from one piece of code and with no
browser. A JavaScript library would have to be copied into every report, and would show nothing where scripts
are off.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib import figure
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from statevec.common.metrics import Floats
from statevec.report.phrasing import one_line
from statevec.report.tables import PageTable

WIDTH, PIXELS_PER_INCH = 960, 96
TEXT, SMALL = 9, 8
INK, FAINT, GRID, WHITE = "#1d2329", "#5c6670", "#e2e6ea", "#ffffff"
# Okabe and Ito's colours. Shape or text always repeats what a colour says.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
LIMIT: dict[str, Any] = {"color": RED, "linestyle": "--", "linewidth": 1}
_CONTEXT = 4
_LEGEND_WIDTH, _LEGEND_ROW, _LEGEND_HANDLE = 400, 18, 40


@dataclass(frozen=True)
class Area:
    """A tile's place on a matplotlib figure."""

    sheet: figure.Figure
    left: float
    top: float

    def share(self, x: float, y: float) -> tuple[float, float]:
        """A point of the tile as shares of the whole figure, from its bottom left."""
        width, height = self.sheet.get_size_inches() * PIXELS_PER_INCH
        return (self.left + x) / width, 1 - (self.top + y) / height

    def axes(self, left: float, top: float, width: float, height: float) -> Axes:
        (x0, y0), (x1, y1) = self.share(left, top + height), self.share(left + width, top)
        return self.sheet.add_axes((x0, y0, x1 - x0, y1 - y0))

    def text(
        self, x: float, y: float, text: str, room: float = WIDTH, size: float = TEXT, **look: Any
    ) -> None:
        """Write one line, on the baseline `y`, cut in the middle if it is wider than `room`."""
        if text:
            shown = fitted(text, room / (1.15 if look.get("weight") else 1), size)
            self.sheet.text(*self.share(x, y), shown, size=size, rotation_mode="anchor", **look)


@dataclass(frozen=True)
class Tile:
    """A part of a figure that can be read alone. Most are narrow enough for a phone."""

    width: float
    height: float
    paint: Callable[[Area], None]
    alone: bool = False
    """Whether it has a row to itself."""


@dataclass(frozen=True)
class Figure:
    """A figure that is drawn only if it is shown.

    `title` tells it from the others of its `kind`, `caption` stands above it, and `tables` has its numbers.
    """

    kind: str
    title: str
    caption: str
    tiles: Callable[[], Sequence[Tile]]
    tables: Callable[[], Sequence[PageTable]] = list

    @property
    def name(self) -> str:
        return f"{self.kind} {self.title}".strip()


@lru_cache(4096)
def text_width(text: str, size: float = TEXT) -> float:
    """The width in DejaVu Sans, which matplotlib brings. The other fonts that readers have are narrower."""
    font = FontProperties(family=["DejaVu Sans"], size=size)
    return float(
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] * PIXELS_PER_INCH / 72
    )


def fitted(text: str, room: float, size: float = TEXT) -> str:
    """The text on one line, cut from the middle: long names of one study tend to differ at their ends."""
    text = one_line(text)
    if text_width(text, size) <= room:
        return text

    def cut(kept: int) -> str:
        return f"{text[: (kept + 1) // 2]}…{text[len(text) - kept // 2 :]}"

    too_many = bisect_left(range(len(text)), True, key=lambda kept: text_width(cut(kept), size) > room)
    return cut(max(too_many - 1, 0))


def shortened(labels: Sequence[str], room: float, size: float = TEXT) -> list[str]:
    """Each label fitted to the room, and different from the others where it was different before."""
    short = {label: fitted(label, room, size) for label in labels}
    for text in set(short.values()):
        if len(alike := [label for label, own in short.items() if own == text]) > 1:
            start = _shared_start(alike)
            end = _shared_start([label[start:][::-1] for label in alike])
            # What they share gives way, but for a few letters on either side of the difference.
            start, end = max(start - _CONTEXT, 0), max(end - _CONTEXT, 0)
            for label in alike:
                middle = "…" * bool(start) + label[start : len(label) - end] + "…" * bool(end)
                short[label] = fitted(middle, room, size)
    uses = Counter(short.values())
    for number, (label, text) in enumerate(short.items(), 1):
        if uses[text] > 1:
            short[label] = f"{fitted(label, room - text_width(f' #{number}', size) - 1, size)} #{number}"
    return [short[label] for label in labels]


def folded(label: str, room: float) -> list[str]:
    """A state's label in lines that each fit the room if they can. A line ends between two datasets."""
    lines: list[str] = []
    for part in re.split(r"(?<=.)(?=\+| then | \()", one_line(label)):
        if lines and text_width(lines[-1] + part) <= room:
            lines[-1] += part
        else:
            lines.append(part.strip())
    return lines


def _shared_start(texts: Sequence[str]) -> int:
    """The number of letters with which all the texts begin."""
    return sum(1 for _ in takewhile(lambda letters: len({*letters}) == 1, zip(*texts, strict=False)))


def room_for(labels: Iterable[str], most: float, size: float = TEXT) -> float:
    return min(max((text_width(one_line(label), size) for label in labels), default=0) + 1, most)


def whiskers(spans: Iterable[tuple[float, float | None, float | None]]) -> tuple[Floats, Floats]:
    """The places and ends of one broken line, from each whisker's place and two ends, which may be None.

    In a file it takes a fraction of the room of a line for each whisker.
    """
    points = [(place, end) for place, low, high in spans for end in (low, high, None)]
    places, ends = np.array(points, dtype=float).T
    return places, ends


def legend(entries: Sequence[tuple[str, dict[str, Any]]]) -> Tile:
    """A tile that names each look, which is given as `plot` takes it."""
    room = room_for((label for label, _ in entries), _LEGEND_WIDTH - _LEGEND_HANDLE)
    in_one_row = sum(room_for([label], room) + _LEGEND_HANDLE for label, _ in entries)
    columns = len(entries) if in_one_row <= _LEGEND_WIDTH else int(_LEGEND_WIDTH // (room + _LEGEND_HANDLE))

    def paint(area: Area) -> None:
        handles = [Line2D([], [], **look) for _, look in entries]
        labels = shortened([label for label, _ in entries], room)
        area.sheet.legend(handles, labels, loc="upper left", bbox_to_anchor=area.share(4, 4), ncols=columns)

    return Tile(_LEGEND_WIDTH, _LEGEND_ROW * -(-len(entries) // columns) + 6, paint, alone=True)
