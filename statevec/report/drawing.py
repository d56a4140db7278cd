"""A figure as a list of marks, in pixels from the top left.

A report holds dozens of figures and is written after every run. Marks become SVG in a millisecond, where
matplotlib lays out one figure of nine panels in 0.4 s; it draws the same marks for PDF and PNG.
"""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from statevec.report.phrasing import number, one_line

Point = tuple[float, float]
T = TypeVar("T")

WIDTH = 960
INK, FAINT, GRID, WHITE = "#1d2329", "#5c6670", "#e2e6ea", "#ffffff"
# Okabe and Ito's colours. Shape or text always repeats what a colour says.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
SHAPES: dict[str, tuple[Point, ...]] = {
    "circle": (),
    "square": ((-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)),
    "triangle": ((0, -1.3), (1.15, 0.8), (-1.15, 0.8)),
    "diamond": ((0, -1.3), (1.3, 0), (0, 1.3), (-1.3, 0)),
    "wedge": ((0, 1.3), (1.15, -0.8), (-1.15, -0.8)),
    "left": ((-1.3, 0), (0.8, -1.15), (0.8, 1.15)),
    "right": ((1.3, 0), (-0.8, -1.15), (-0.8, 1.15)),
}


@dataclass(frozen=True)
class Line:
    """A line through some points."""

    points: Sequence[Point]
    colour: str = INK
    width: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Polygon:
    """A filled shape. `tip` is shown when the pointer is on it."""

    points: Sequence[Point]
    fill: str
    edge: str | None = None
    opacity: float = 1
    tip: str = ""


@dataclass(frozen=True)
class Circle:
    """A filled circle. `tip` is shown when the pointer is on it."""

    centre: Point
    radius: float
    fill: str
    edge: str | None = None
    opacity: float = 1
    tip: str = ""


@dataclass(frozen=True)
class TextMark:
    """A piece of text. `at` is on its baseline, and `angle` turns the text anticlockwise about it."""

    at: Point
    text: str
    size: float = 12
    anchor: Literal["start", "middle", "end"] = "start"
    colour: str = INK
    bold: bool = False
    angle: float = 0
    room: float = WIDTH

    @property
    def shown(self) -> str:
        return fitted(one_line(self.text), self.size * (1.08 if self.bold else 1), self.room)


Mark = Line | Polygon | Circle | TextMark


@dataclass(frozen=True)
class Drawing:
    """A figure's size and its marks, in the order in which they are painted."""

    width: float
    height: float
    marks: Sequence[Mark]


@dataclass(frozen=True)
class Figure:
    """A figure that is drawn only if it is shown. `title` tells it from the others of its `kind`."""

    kind: str
    title: str
    draw: Callable[[], Drawing]

    @property
    def name(self) -> str:
        return f"{self.kind} {self.title}".strip()


@dataclass(frozen=True)
class Scale:
    """An axis: it maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @staticmethod
    def around(values: Iterable[float], start: float, end: float) -> "Scale":
        values = list(values)
        low, high = min(values), max(values)
        same = math.isclose(low, high, rel_tol=1e-9, abs_tol=1e-12)
        margin = max(abs(low) * 0.05, 0.01) if same else (high - low) * 0.08
        return Scale(low - margin, high + margin, start, end)

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """The place and label of each round value."""
        rough = (self.high - self.low) / most
        power = math.floor(math.log10(rough))
        step = next(factor * 10.0**power for factor in (1, 2, 5, 10) if factor * 10.0**power >= rough)
        digits = max(0, -math.floor(math.log10(step) + 1e-9))
        values = (n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(self(value), number(value, digits)) for value in values]


def text_width(text: str, size: float = 12) -> float:
    """An estimate on the wide side, since the reader's font is unknown."""
    return size * sum(map(_ems, text))


def _ems(character: str) -> float:
    if character in "mwMW@%" or unicodedata.east_asian_width(character) in "WF":
        return 1
    return 0.36 if character in "iljtfr.,:;|!'() " else 0.72 if character.isupper() else 0.6


def fitted(text: str, size: float, room: float) -> str:
    """Cut from the middle: long names of one study tend to differ at their ends."""
    if text_width(text, size) <= room:
        return text
    for kept in range(min(len(text) - 1, int(room / size / 0.36)), 0, -1):
        short = f"{text[: (kept + 1) // 2]}…{text[len(text) - kept // 2 :]}"
        if text_width(short, size) <= room:
            return short
    return "…"


def room_for(labels: Iterable[str], most: float, size: float = 12) -> float:
    return min(max((text_width(label, size) for label in labels), default=0) + 1, most)


def evenly(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Bands of nearly one length, so that no item is left over on its own."""
    length = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + length] for start in range(0, len(items), length)]


def corners(left: float, top: float, width: float, height: float) -> list[Point]:
    return [(left, top), (left + width, top), (left + width, top + height), (left, top + height)]


def marker(
    at: Point,
    colour: str,
    shape: str = "circle",
    size: float = 3.5,
    *,
    hollow: bool = False,
    opacity: float = 1,
    tip: str = "",
) -> Mark:
    fill, edge = (WHITE, colour) if hollow else (colour, None)
    if not SHAPES[shape]:
        return Circle(at, size, fill, edge, opacity, tip)
    return Polygon([(at[0] + x * size, at[1] + y * size) for x, y in SHAPES[shape]], fill, edge, opacity, tip)


def arrow(start: Point, end: Point, colour: str) -> list[Mark]:
    length = math.dist(start, end)
    if length < 1:
        return []
    x, y, head = (end[0] - start[0]) / length, (end[1] - start[1]) / length, min(12, length)
    neck = end[0] - x * head, end[1] - y * head
    sides = [(neck[0] - y * head * side, neck[1] + x * head * side) for side in (0.4, -0.4)]
    return [Line([start, neck], colour, 2), Polygon([end, *sides], colour)]


def frame(x: Scale, y: Scale, x_ticks: Iterable[tuple[float, str]], y_most: int = 5) -> list[Mark]:
    """Grid lines and tick labels."""
    marks: list[Mark] = []
    for at, label in y.ticks(y_most):
        marks += [
            Line([(x.start, at), (x.end, at)], GRID),
            TextMark((x.start - 6, at + 4), label, 11, "end", FAINT),
        ]
    for at, label in x_ticks:
        marks += [
            Line([(at, y.start), (at, y.end)], GRID),
            TextMark((at, y.start + 15), label, 11, "middle", FAINT),
        ]
    return [*marks, Line([(x.start, y.end), (x.start, y.start), (x.end, y.start)], FAINT)]


def legend(
    entries: Iterable[tuple[str, str, str, bool]], top: float, width: float
) -> tuple[list[Mark], float]:
    """Entries of label, colour, shape and hollowness, wrapped into lines; and where they end."""
    marks: list[Mark] = []
    left = 4.0
    for label, colour, shape, hollow in entries:
        room = room_for([label], width - 30)
        if left > 4 and left + room + 18 > width:
            left, top = 4, top + 20
        marks += [marker((left + 6, top + 10), colour, shape, 4.5, hollow=hollow)]
        marks += [TextMark((left + 18, top + 14), label, room=room)]
        left += room + 36
    return marks, top + 22
