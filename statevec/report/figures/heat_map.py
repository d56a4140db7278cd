"""Heat maps of effects and interactions. Each unit has a colour bar of its own."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from statevec.report.content import Content, Measure, Row, by_setting, measure_of, setting_of, significant
from statevec.report.drawing import (
    FAINT,
    INK,
    WHITE,
    WIDTH,
    Drawing,
    Figure,
    Mark,
    Polygon,
    TextMark,
    corners,
    evenly,
    room_for,
    text_width,
)
from statevec.report.phrasing import decimals, joined, number, with_test, with_unit

# From worse to better. Orange against blue stays distinct under each common colour blindness.
_RAMP = ((166, 68, 8), (240, 166, 92), (246, 246, 244), (122, 178, 216), (14, 82, 148))
_ROW, _HEADING = 25, 18
_COLUMNS_IN_BAND = 12
_ROWS_IN_FIGURE = 36
_SLANT, _SLANT_SINE = 40, 0.65
_TWO_LINES = 44


@dataclass(frozen=True)
class _Grid:
    """Cells under one colour bar. A row is a heading and a label; a column is a name and its details."""

    rows: Sequence[tuple[str, str]]
    columns: Sequence[tuple[str, str]]
    cells: dict[tuple[int, int], Row]
    limit: float
    unit: str
    triangular: bool = False


def heat_maps(content: Content, rows: Sequence[Row], kind: str, title: str = "") -> list[Figure]:
    """A probe to a column: all settings in one figure if they fit, and else a figure for each."""
    by_scale = defaultdict(list)
    for row in rows:
        by_scale[content.scale_of(measure_of(row))].append(row)
    limits = {scale: _limit(own) for scale, own in by_scale.items()}
    if rows and len({(setting_of(row), row["datasets"]) for row in rows}) <= _ROWS_IN_FIGURE:
        return [Figure(kind, title, partial(_by_probe, content, rows, limits))]
    figures = []
    for setting, own in by_setting(rows).items():
        name = joined(content.setting_name(setting), title)
        if len({row["datasets"] for row in own}) <= _ROWS_IN_FIGURE or len(own[0]["contrast"].parts) == 1:
            figures.append(Figure(kind, name, partial(_by_probe, content, own, limits)))
            continue
        # Twenty datasets make 190 pairs, which read better as a triangle for each probe.
        for measure in content.measures:
            if pairs := [row for row in own if measure_of(row) == measure]:
                draw = partial(_triangle, content, pairs, measure, limits[content.scale_of(measure)])
                figures.append(Figure(kind, joined(content.measure_name(measure), name), draw))
    return figures


def _limit(rows: Sequence[Row]) -> float:
    """At least a typical interval's length, so that mere noise stays pale."""
    lengths = [row["ci_high"] - row["ci_low"] for row in rows if row["ci_low"] is not None]
    return max(median(lengths or [0]), *(abs(row["estimate"]) for row in rows))


def _by_probe(content: Content, rows: Sequence[Row], limits: dict[Hashable, float]) -> Drawing:
    present = {measure_of(row) for row in rows}
    alone = len({row["datasets"] for row in rows}) == 1
    grids = []
    for scale in dict.fromkeys(map(content.scale_of, content.measures)):
        measures = [m for m in content.measures if m in present and content.scale_of(m) == scale]
        for band in evenly(measures, _COLUMNS_IN_BAND):
            labels: dict[tuple[str, str], int] = {}
            cells = {}
            for row in rows:
                if measure_of(row) in band:
                    label = content.setting_name(setting_of(row)), row["datasets"]
                    label = label[::-1] if alone and label[0] else label
                    cells[labels.setdefault(label, len(labels)), band.index(measure_of(row))] = row
            columns = [content.measure_parts(measure) for measure in band]
            grids.append(_Grid(list(labels), columns, cells, limits[scale], content.unit(band[0])))
    return _draw(content, grids)


def _triangle(content: Content, rows: Sequence[Row], measure: Measure, limit: float) -> Drawing:
    pairs = [row["contrast"].parts for row in rows]
    parts = sorted({part for pair in pairs for part in pair}, key=content.results.rank)
    names = [content.results.label(part) for part in parts]
    cells = {(parts.index(b) - 1, parts.index(a)): row for (a, b), row in zip(pairs, rows, strict=True)}
    labels, columns = [("", name) for name in names[1:]], [(name, "") for name in names[:-1]]
    drawing = _draw(content, [_Grid(labels, columns, cells, limit, content.unit(measure), triangular=True)])
    heading = joined(content.measure_name(measure), content.setting_name(setting_of(rows[0])))
    title = TextMark((drawing.width - 110, 24), heading, 14, "end", bold=True, room=drawing.width / 2)
    return replace(drawing, marks=[*drawing.marks, title])


def _draw(content: Content, grids: Sequence[_Grid]) -> Drawing:
    left = room_for((label for grid in grids for _, label in grid.rows), 240) + 14
    marks: list[Mark] = []
    top, right = 4.0, 420.0
    for grid in grids:
        names = [name for column in grid.columns for name in column]
        width = min(max(room_for(names, 150) + 8, 76), (WIDTH - left - 4) / len(grid.columns))
        if slanted := grid.triangular or room_for(names, WIDTH, 11) > width - 2:
            width = max(min(76, (WIDTH - left - 120) / len(grid.columns)), 38)
        top = _header(marks, grid, left, top, width, slanted)
        top = _colour_bar(marks, grid, left, _body(marks, content, grid, left, top, width))
        right = max(right, left + 400, left + width * len(grid.columns) + (120 if slanted else 4))
    return Drawing(right, top - 12, marks)


def _header(marks: list[Mark], grid: _Grid, left: float, top: float, width: float, slanted: bool) -> float:
    if slanted:
        # Details have a line of their own where there is space, since two columns may differ only in them.
        columns = grid.columns if width >= _TWO_LINES else [(joined(*column), "") for column in grid.columns]
        room = room_for((line for column in columns for line in column), 180)
        # A triangle's labels go down its diagonal, each just above its column.
        drops = [_ROW * index * grid.triangular for index in range(len(columns))]
        top += max(room_for(c, room) * _SLANT_SINE - d for c, d in zip(columns, drops, strict=True)) + 14
        for index, ((name, details), drop) in enumerate(zip(columns, drops, strict=True)):
            x, y = left + width * (index + 0.4) - 10 * bool(details), top + drop
            marks.append(TextMark((x, y), name, angle=_SLANT, room=room))
            if details:
                marks.append(TextMark((x + 20, y), details, 11, colour=FAINT, angle=_SLANT, room=room))
        return top + 6
    size = 12 if room_for((name for name, _ in grid.columns), WIDTH) <= width else 11
    for index, (name, details) in enumerate(grid.columns):
        marks.append(TextMark((left + width * (index + 0.5), top + 13), name, size, "middle"))
        if details:
            marks.append(TextMark((left + width * (index + 0.5), top + 27), details, 11, "middle", FAINT))
    return top + (34 if any(details for _, details in grid.columns) else 20)


def _body(marks: list[Mark], content: Content, grid: _Grid, left: float, top: float, width: float) -> float:
    digits, size = decimals([grid.limit]), 12 if width > 56 else 10
    heading = ""
    for index, (block, label) in enumerate(grid.rows):
        if block != heading:
            heading, top = block, top + _HEADING + 6 * bool(index)
            marks.append(TextMark((4, top - 6), block, bold=True, room=left + 390))
        marks.append(TextMark((left - 8, top + 17), label, anchor="end", room=left - 13))
        for column in range(len(grid.columns)):
            if row := grid.cells.get((index, column)):
                share = row["estimate"] / (grid.limit or 1) * (1 if row["better"] == "higher" else -1)
                tip = f"{row['datasets']} on {content.measure_name(measure_of(row))}: {with_test(row)}"
                marks.append(
                    Polygon(corners(left + width * column, top, width - 1, _ROW - 1), colour(share), tip=tip)
                )
                text = number(row["estimate"], digits, signed=True)
                starred = text + "*" * row["stars"]
                text = starred if text_width(starred, size) <= width else text + "*" * significant(row)
                ink = WHITE if abs(share) > 0.75 else INK
                at = left + width * (column + 0.5), top + 16
                marks.append(TextMark(at, text, size, "middle", ink, significant(row)))
        top += _ROW
    return top


def _colour_bar(marks: list[Mark], grid: _Grid, left: float, top: float) -> float:
    best = grid.limit if next(iter(grid.cells.values()))["better"] == "higher" else -grid.limit
    worse, better = (number(end, decimals([best]), signed=True) for end in (-best, best))
    start = left + text_width(f"worse {worse}", 11) + 4
    for step in range(21):
        marks.append(Polygon(corners(start + 7 * step, top + 10, 7.5, 10), colour(step / 10 - 1)))
    marks.append(TextMark((start - 6, top + 19), f"worse {worse}", 11, "end", FAINT))
    marks.append(
        TextMark(
            (start + 153, top + 19), f"{with_unit(better, grid.unit)} better", 11, colour=FAINT, room=160
        )
    )
    return top + 40


def colour(share: float) -> str:
    """The colour for a share of the limit, from -1 (worse) to 1 (better)."""
    place = (min(max(share, -1), 1) + 1) / 2 * (len(_RAMP) - 1)
    index = min(int(place), len(_RAMP) - 2)
    pairs = zip(_RAMP[index], _RAMP[index + 1], strict=True)
    return "#" + "".join(f"{round(low + (high - low) * (place - index)):02x}" for low, high in pairs)
