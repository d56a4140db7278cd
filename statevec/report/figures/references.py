"""One dataset's effect from each of its references, with a panel for each probe."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial

from statevec.report.content import Content, Measure, Row, Setting, measure_of, setting_of, significant
from statevec.report.drawing import (
    BLUE,
    FAINT,
    GRID,
    INK,
    RED,
    WIDTH,
    Drawing,
    Figure,
    Line,
    Mark,
    Polygon,
    Scale,
    TextMark,
    corners,
    evenly,
    marker,
    room_for,
)
from statevec.report.phrasing import count, joined, with_test
from statevec.study.states import AVERAGE

_ROW = 19
_MOST_REFERENCES = 40


def reference_figures(content: Content) -> list[Figure]:
    groups: dict[tuple[str, Setting], list[Row]] = defaultdict(list)
    for row in [*content.average_effects, *content.by_reference]:
        if not content.is_own(measure_of(row)):
            groups[row["datasets"], setting_of(row)].append(row)
    figures = []
    for (dataset, setting), rows in groups.items():
        if any(row["references"] > 1 for row in rows):
            title = joined(dataset, content.setting_name(setting))
            figures.append(Figure("references", title, partial(_draw, content, rows, title)))
    return figures


def _draw(content: Content, rows: Sequence[Row], title: str) -> Drawing:
    references = list(dict.fromkeys(row["reference"] for row in rows))
    if hidden := len(references[_MOST_REFERENCES + 1 :]):
        title += f" (the average also counts {count(hidden, 'reference')} not shown)"
        references = references[: _MOST_REFERENCES + 1]
    cells = {(r["reference"], measure_of(r)): r for r in rows if r["reference"] in references}
    reach: dict[Hashable, list[float]] = defaultdict(lambda: [0.0])
    for (_, measure), row in cells.items():
        reach[content.scale_of(measure)] += [
            row[n] for n in ("estimate", "ci_low", "ci_high") if row[n] is not None
        ]
    measures = [m for m in content.measures if m in {measure for _, measure in cells}]
    left = room_for(references, 220) + 18
    narrowest = max(room_for((part for m in measures for part in content.measure_parts(m)), 150, 11), 76) + 10
    bands = evenly(measures, int((WIDTH - left) // narrowest))
    width = min((WIDTH - left) / len(bands[0]), 220)
    marks: list[Mark] = [TextMark((4, 16), f"Adding {title}", 13, bold=True, room=WIDTH - 8)]
    top = 24.0
    for band in bands:
        top += 36 if any(content.measure_parts(measure)[1] for measure in band) else 22
        for index, reference in enumerate(references):
            y, average = top + _ROW * index, reference == AVERAGE
            if index % 2 == 0:
                marks.append(Polygon(corners(0, y, left + width * len(band), _ROW), "#f4f6f8"))
            marks.append(TextMark((left - 12, y + 14), reference, anchor="end", bold=average, room=left - 12))
        for index, measure in enumerate(band):
            x = Scale.around(
                reach[content.scale_of(measure)], left + width * index, left + width * (index + 1) - 12
            )
            marks += _panel(content, measure, [cells.get((r, measure)) for r in references], x, top)
        top += _ROW * len(references) + 36
    return Drawing(WIDTH, top, marks)


def _panel(
    content: Content, measure: Measure, rows: Sequence[Row | None], x: Scale, top: float
) -> list[Mark]:
    name, details = content.measure_parts(measure)
    middle, room, bottom = (x.start + x.end) / 2, x.end - x.start + 10, top + _ROW * len(rows)
    marks: list[Mark] = [
        TextMark((middle, top - (20 if details else 7)), name, 11, "middle", room=room),
        TextMark((middle, top - 7), details, 11, "middle", FAINT, room=room),
        TextMark((middle, bottom + 27), content.unit(measure), 10, "middle", FAINT, room=room),
        Line([(x.start, bottom), (x.end, bottom)], FAINT),
    ]
    for at, label in x.ticks(4):
        marks += [
            Line([(at, top), (at, bottom)], GRID),
            TextMark((at, bottom + 13), label, 10, "middle", FAINT),
        ]
    marks.append(Line([(x(0), top), (x(0), bottom)], INK, 0.8))
    for index, row in enumerate(rows):
        if row:
            y, improves = top + _ROW * (index + 0.5), (row["estimate"] > 0) == (row["better"] == "higher")
            colour = (BLUE if improves else RED) if significant(row) else FAINT
            if row["ci_low"] is not None:
                marks.append(Line([(x(row["ci_low"]), y), (x(row["ci_high"]), y)], colour, 1.5))
            shape = "diamond" if row["reference"] == AVERAGE else "circle"
            marks.append(
                marker(
                    (x(row["estimate"]), y),
                    colour,
                    shape,
                    3.2,
                    hollow=not significant(row),
                    tip=with_test(row),
                )
            )
    return marks
