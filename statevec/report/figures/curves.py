"""Scores along layers, steps and any number that the variants differ in, beside the task's own score."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from statevec.analysis.panels import Panel, labels_of, number_in
from statevec.metrics import Floats
from statevec.report.content import Content, Measure, Setting
from statevec.report.drawing import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SHAPES,
    SKY,
    WIDTH,
    Drawing,
    Figure,
    Line,
    Mark,
    Scale,
    TextMark,
    evenly,
    frame,
    legend,
    marker,
    room_for,
)
from statevec.report.phrasing import count, decimals, joined, number
from statevec.study.states import NONE, State

_STYLES = tuple(zip((BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK), SHAPES, strict=True))
_START = "start"
_AXIS_NAMES = {"train.examples": "training examples"}

Series = tuple[str, State]
"""A setting's name, and a state."""


@dataclass(frozen=True)
class _Curves:
    """The scores along one axis, such as steps: the runs of each series, by measure and by label."""

    axis: str
    labels: list[str]
    runs: dict[Series, dict[Measure, dict[str, Floats]]]


def curve_figures(content: Content) -> list[Figure]:
    figures = []
    for curves in (*_by_step(content), *_by_number(content), _by_layer(content)):
        for title, series in _legible_groups(content, curves):
            draw = partial(_draw, content, curves, series, joined(f"By {curves.axis}", title))
            figures.append(Figure(f"by {curves.axis}", title, draw))
    return figures


def _collect(axis: str, labels: list[str], placed: Sequence[tuple[str, Measure, str, Panel]]) -> _Curves:
    """Each panel comes with its setting's name, its measure, and its label along the axis."""
    runs: dict[Series, dict[Measure, dict[str, Floats]]] = defaultdict(lambda: defaultdict(dict))
    for name, measure, label, panel in placed:
        for state in panel.grid.runs:
            runs[name, state][measure][label] = panel.runs_of(state)
    used = {label for _, _, label, _ in placed}
    return _Curves(axis, [label for label in labels if label in used], runs)


def _by_layer(content: Content) -> _Curves:
    placed = [
        (
            content.setting_name(setting),
            Measure(panel.place.probe, "last", panel.place.metric),
            panel.place.layer,
            panel,
        )
        for panel in content.panels
        if (setting := Setting(*panel.place[:3])) in content.settings
    ]
    return _collect("layer", labels_of(content.results, "layer"), placed)


def _by_step(content: Content) -> Iterator[_Curves]:
    """Epochs and steps cannot be put in one order, so each has its own figure."""
    steps = labels_of(content.results, "step")
    leading = {place._replace(step="") for place in content.leading}
    for unit in dict.fromkeys(step.rpartition(":")[0] for step in steps if number_in(step) is not None):
        labels = {
            s: f"{number_in(s):.15g}"
            for s in steps
            if number_in(s) is not None and s.rpartition(":")[0] == unit
        }
        panels = [p for p in content.panels if p.place._replace(step="") in leading]
        numbered = {p.sources for p in panels if p.place.step in labels}
        placed = [
            (
                content.setting_name(Setting(*p.place[:2], "")),
                Measure(*p.place[3:]),
                labels.get(p.place.step, "final"),
                p,
            )
            for p in panels
            if p.place.step in labels or (p.place.step == "final" and p.sources not in numbered)
        ]
        curves = _collect(unit or "step", [*labels.values(), "final"], placed)
        starts = {name: curves.runs.pop((name, state)) for name, state in list(curves.runs) if not state}
        for (name, _), found in curves.runs.items():
            for measure in found.keys() & starts.get(name, {}).keys():
                found[measure][_START] = next(iter(starts[name][measure].values()))
        yield _Curves(curves.axis, [_START] * bool(starts) + curves.labels, curves.runs)


def _by_number(content: Content) -> Iterator[_Curves]:
    overrides = {setting.variant: _overrides(content, setting.variant) for setting in content.settings}
    for key in dict.fromkeys(key for changes in overrides.values() for key in changes):
        values = {variant: changes[key] for variant, changes in overrides.items() if key in changes}
        if not all(value == "all" or type(value) in (int, float) for value in values.values()):
            continue
        placed = []
        for place, panel in content.leading.items():
            if place.variant in values:
                others = {k: value for k, value in overrides[place.variant].items() if k != key}
                rest = _without(place.variant, key, others)
                name = joined(content.setting_name(Setting(*place[:3]), variant=False), rest)
                placed.append((name, Measure(*place[3:]), str(values[place.variant]), panel))
        order = sorted(set(values.values()), key=lambda value: float("inf") if value == "all" else value)
        yield _collect(_AXIS_NAMES.get(key, key), list(map(str, order)), placed)


def _overrides(content: Content, variant: str) -> dict[str, Any]:
    """A state table has only the variant's name, such as `train.examples=500`."""
    if content.results.about and variant in content.results.about.variants:
        return content.results.about.variants[variant]
    numbers = re.findall(r"(?:^|,)([\w.]+)=(all|(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?)(?=,|$)", variant)
    return {key: value if value == "all" else json.loads(value) for key, value in numbers}


def _without(variant: str, key: str, others: dict[str, Any]) -> str:
    """A name for the variants that differ in this key alone."""
    rest, found = re.subn(rf"(^|,){re.escape(key)}=[^,]*", "", variant)
    return rest.lstrip(",") if found else ",".join(f"{k}={value}" for k, value in sorted(others.items()))


def _legible_groups(content: Content, curves: _Curves) -> Iterator[tuple[str, list[Series]]]:
    """All lines in one figure if the colours suffice; else by setting, then by the size of the state."""
    moving = [s for s, found in curves.runs.items() if any(len(points) > 1 for points in found.values())]
    moving.sort(key=lambda series: content.results.rank(series[1]))
    starts = {_values(curves, series): series for series in moving if not series[1]}
    distinct = [series for series in moving if series[1] or len(starts) > 1 or series in starts.values()]
    if 0 < len(distinct) <= len(_STYLES) + (len(starts) == 1):
        yield moving[0][0] * (len({name for name, _ in moving}) == 1), distinct
        return
    for name in dict.fromkeys(name for name, _ in moving):
        initial = [series for series in moving if series[0] == name and not series[1]]
        trained = [series for series in moving if series[0] == name and series[1]]
        groups = [trained]
        if len(trained) > len(_STYLES):
            by_size = (list(same) for _, same in groupby(trained, lambda series: series[1].size))
            groups = [list(group) for same in by_size for group in evenly(same, len(_STYLES))]
        for group in groups:
            ends = dict.fromkeys(content.results.label(state) for _, state in (*group[:1], *group[-1:]))
            yield joined(name, " to ".join(ends) * (len(groups) > 1)), initial + group


def _values(curves: _Curves, series: Series) -> frozenset[tuple[object, ...]]:
    lines = curves.runs[series].items()
    return frozenset((measure, label, *runs) for measure, line in lines for label, runs in line.items())


def _draw(content: Content, curves: _Curves, series: Sequence[Series], title: str) -> Drawing:
    lone_start = sum(not state for _, state in series) == 1
    styles = dict(zip(series, [(FAINT, "circle")] * lone_start + list(_STYLES), strict=False))
    several = len({name for name, _ in series}) > 1
    names = {s: joined(s[0] * several, content.results.label(s[1])) for s in series}
    if lone_start:
        names[series[0]] = f"{NONE} (the initial state)"
    marks, top = legend(((names[s], *styles[s], not s[1]) for s in series), 24, WIDTH)
    marks.append(TextMark((4, 16), title, 13, bold=True, room=WIDTH - 8))
    drawn = dict.fromkeys(m for s in series for m, points in curves.runs[s].items() if len(points) > 1)
    # The task's own score comes first: it is what the probes are read against.
    measures = sorted(drawn, key=lambda measure: not content.is_own(measure))
    across = 2 if len(measures) in (1, 2, 4) else 3
    width, height = WIDTH / across, 205
    for index, measure in enumerate(measures):
        left, upper = width * (index % across), top + height * (index // across)
        lines = {s: curves.runs[s][measure] for s in series if measure in curves.runs[s]}
        x = Scale(-0.4, len(curves.labels) - 0.6, left + 48, left + width - 14)
        y = Scale.around(
            (v for line in lines.values() for runs in line.values() for v in runs), upper + 165, upper + 30
        )
        skip = int((room_for(curves.labels, 80, 11) + 4) // (x(1) - x(0))) + 1
        last = len(curves.labels) - 1
        marks += frame(
            x, y, [(x(i), label) for i, label in enumerate(curves.labels) if (last - i) % skip == 0]
        )
        unit = joined(content.unit(measure), "" if content.higher_is_better(measure) else "lower is better")
        marks += [
            TextMark((x.start, upper + 22), content.measure_name(measure), bold=True, room=x.end - x.start),
            TextMark(
                ((x.start + x.end) / 2, y.start + 30), curves.axis, 11, "middle", FAINT, room=x.end - x.start
            ),
            TextMark((left + 10, (y.start + y.end) / 2), unit, 10, "middle", FAINT, angle=90, room=170),
        ]
        for place, (one, line) in enumerate(lines.items()):
            # Whiskers at one label would hide each other.
            nudge = (place - (len(lines) - 1) / 2) * min(2.5, (x(1) - x(0)) / 2 / len(lines))
            points = [(x(i) + nudge, line[label]) for i, label in enumerate(curves.labels) if label in line]
            marks += _line(points, y, *styles[one], not one[1], names[one])
    return Drawing(WIDTH, top + height * -(-len(measures) // across), marks)


def _line(
    points: Sequence[tuple[float, Floats]], y: Scale, colour: str, shape: str, initial: bool, name: str
) -> list[Mark]:
    marks: list[Mark] = [Line([(at, y(runs.mean())) for at, runs in points], colour, 1.6, initial)]
    digits = decimals([y.low, y.high], 200)
    for at, runs in points:
        tip = f"{name}: {number(runs.mean(), digits)} ({count(len(runs), 'run')})"
        marks.append(Line([(at, y(runs.min())), (at, y(runs.max()))], colour))
        marks.append(marker((at, y(runs.mean())), colour, shape, 3, hollow=initial, tip=tip))
    return marks
