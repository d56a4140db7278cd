"""Estimates with their intervals, a row to a label and a column to a probe."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from statevec.analysis.findings import Measure, Row, measure_of
from statevec.report.content import Content
from statevec.report.figures.drawing import (
    BLUE,
    FAINT,
    INK,
    LIMIT,
    RED,
    SMALL,
    WHITE,
    Area,
    Tile,
    folded,
    legend,
    room_for,
    shortened,
    text_width,
    whiskers,
)
from statevec.report.meanings import meaning_of
from statevec.report.phrasing import digits_of, margin, number
from statevec.report.pivot import pivot
from statevec.report.tables import evenly, mark_of

MARKS: dict[str, dict[str, Any]] = {
    name: {"color": colour, "marker": marker, "mfc": fill, "ms": 4.5, "linewidth": 1.1}
    for name, colour, marker, fill in (
        ("better", BLUE, "o", BLUE),
        ("worse", RED, "o", RED),
        ("may be better", BLUE, "D", WHITE),
        ("may be worse", RED, "D", WHITE),
        ("unclear", FAINT, "o", WHITE),
        ("not tested", FAINT, "x", WHITE),
    )
}
_ROW, _NUMBERED_ROW, _GAP, _LINE = 19, 34, 12, 14
_WIDEST = 470
_MOST_LABEL_LINES, _MOST_FOLDED_ROWS = 3, 12
_PANEL = "#f4f6f8"
_ENDS = ("estimate", "ci_low", "ci_high")


def forest(
    content: Content,
    rows: Iterable[Row],
    label: Callable[[Row], str],
    limits: Mapping[Measure, float] | None = None,
    numbered: bool = False,
) -> list[Tile]:
    """Tiles of up to three probes, and a legend. Each mark is `numbered`, or else the first label is bold.

    `limits` are changes at which to draw a dashed line. Probes of one unit share a scale, but for these.
    """
    limits, lines = limits or {}, pivot(rows, label, measure_of)
    labels, present = list(lines), {measure for line in lines.values() for measure in line}
    columns = {m: [line.get(m) for line in lines.values()] for m in content.measures if m in present}
    scales = {m: m if m in limits else content.scale_of(m) for m in columns}
    reach: dict[Hashable, list[float]] = defaultdict(lambda: [0.0])
    for measure, own in columns.items():
        ends = [row[name] for row in own if row for name in _ENDS if row[name] is not None]
        reach[scales[measure]] += [*ends, limits.get(measure, 0)]
    heads = {m: _head(content, m, numbered) for m in columns}
    feet = {m: [content.unit(m), "lower is better" * (not content.higher_is_better(m))] for m in columns}
    left = max(room_for(labels, 190), 1.15 * room_for(labels[:1], 165)) + 14
    words = [word for m in columns for word in (*heads[m], *feet[m])]
    width = max(room_for(words, 130, SMALL) + 4, 130 if numbered else 76 if len(columns) > 3 else 120)
    if numbered:
        numbers = (_number(row) for own in columns.values() for row in own if row)
        width = max(width, room_for(numbers, _WIDEST, SMALL) + _GAP + 6)
    top = 8 + _LINE * max(map(len, heads.values()))
    names = _names(labels, left - 11, first_is_bold=not numbered)
    step = max(_NUMBERED_ROW if numbered else _ROW, _ROW + _LINE * (max(map(len, names)) - 1))
    height = step * len(labels)
    foot = 24 + _LINE * max(sum(map(bool, lines)) for lines in feet.values())

    def paint(band: Sequence[Measure], area: Area) -> None:
        for index, name in enumerate(names):
            bold: dict[str, Any] = {"weight": "bold"} if index == 0 and not numbered else {}
            baseline = top + step * (index + 0.5) + 4 - _LINE * (len(name) - 1) / 2
            for line, text in enumerate(name):
                area.text(left - 10, baseline + _LINE * line, text, left - 11, ha="right", **bold)
        for index, measure in enumerate(band):
            start = left + width * index
            centred = partial(area.text, start + (width - _GAP) / 2, room=width - 2, size=SMALL, ha="center")
            for line, text in enumerate(heads[measure]):
                centred(y=15 + _LINE * line, text=text, color=FAINT if line else INK)
            for line, text in enumerate(filter(None, feet[measure])):
                centred(y=top + height + 28 + _LINE * line, text=text, color=FAINT)
            axes = area.axes(start, top, width - _GAP, height)
            _scale(axes, reach[scales[measure]], width)
            if measure in limits:
                axes.axvline(limits[measure], **LIMIT)
            _intervals(axes, columns[measure], 0.22 * numbered)
            if numbered:
                _numbers(axes, columns[measure], width - _GAP)

    bands = evenly(list(columns), min(max(int((_WIDEST - left) // width), 1), 3))
    tiles = [Tile(left + width * len(band) + 6, top + height + foot, partial(paint, band)) for band in bands]
    used = {mark_of(row) for own in columns.values() for row in own if row}
    entries = [(name, look) for name, look in MARKS.items() if name in used]
    return [*tiles, legend(entries + [("the aim's limit", LIMIT)] * (not limits.keys().isdisjoint(columns)))]


def _names(labels: Sequence[str], room: float, first_is_bold: bool) -> list[list[str]]:
    """The lines of each row's label. Where a few lines cannot hold one whole, it is cut to a single line."""
    names = []
    for index, (label, short) in enumerate(zip(labels, shortened(labels, room), strict=True)):
        own_room = room / (1.15 if first_is_bold and not index else 1)
        lines = folded(label, own_room)
        fits = len(lines) <= _MOST_LABEL_LINES and all(text_width(line) <= own_room for line in lines)
        names.append(lines if fits and len(labels) <= _MOST_FOLDED_ROWS else [short])
    return names


def _head(content: Content, measure: Measure, explained: bool) -> list[str]:
    """The lines above a column. A probe's meaning stands in for details that tell it from no other."""
    name, details = content.measure_parts(measure)
    meaning = meaning_of(content.results, measure.probe) * explained
    alone = content.is_only_measure(measure)
    return [name, *filter(None, [meaning] if meaning and alone else [meaning, details])]


def _scale(axes: Axes, reach: Sequence[float], width: float) -> None:
    low, high = min(reach), max(reach)
    space = 0.1 * (high - low) or 1
    axes.set_xlim(low - space, high + space)
    # Very small and very large numbers have long labels, and so has a signed one of two digits.
    label = 44 if not 3 < high - low < 100 else 34 if low - space <= -10 else 26
    ticks = int(width // label)
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], min_n_ticks=2))


def _intervals(axes: Axes, rows: Sequence[Row | None], drop: float) -> None:
    groups = defaultdict(list)
    for line, row in enumerate(rows):
        if row:
            groups[mark_of(row)].append((line + drop, row))
    axes.axvline(0, color=INK, linewidth=0.7)
    for name, group in groups.items():
        places, ends = whiskers((line, row["ci_low"], row["ci_high"]) for line, row in group)
        axes.plot(ends, places, color=MARKS[name]["color"], linewidth=MARKS[name]["linewidth"])
        estimates, lines = [row["estimate"] for _, row in group], [line for line, _ in group]
        axes.plot(estimates, lines, linestyle="none", **MARKS[name])
    axes.set(ylim=(len(rows) - 0.5, -0.5), yticks=[], facecolor=_PANEL)
    axes.spines["left"].set_visible(False)


def _number(row: Row) -> str:
    return number(row["estimate"], digits_of(row), signed=True) + margin(row)


def _numbers(axes: Axes, rows: Sequence[Row | None], width: float) -> None:
    """Each number above its mark, or as near to that as keeps it inside the axes."""
    low, high = axes.get_xlim()
    ground = {"facecolor": _PANEL, "linewidth": 0, "pad": 1}
    for line, row in enumerate(rows):
        if row:
            half = (text_width(_number(row), SMALL) / 2 + 3) / width * (high - low)
            at = min(max(row["estimate"], low + half), high - half)
            axes.text(at, line - 0.06, _number(row), size=SMALL, ha="center", bbox=ground)
