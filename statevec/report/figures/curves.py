"""Scores along layers, steps and any number that the variants differ in, beside the task's own score."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from statevec.analysis.findings import Measure
from statevec.analysis.panels import ModelVariantStep, Panel, labels_of, number_in
from statevec.common.metrics import Floats
from statevec.report.content import Content
from statevec.report.figures.drawing import Figure
from statevec.report.figures.lines import DASHED, LOOKS, Series, line_figure
from statevec.report.phrasing import joined
from statevec.report.tables import evenly
from statevec.study.states import NONE, State

_START = "start"
_AXIS_NAMES = {"train.examples": "training examples"}

_Line = tuple[str, State]
"""A setting's name, and a state."""


@dataclass(frozen=True)
class _Curves:
    """The scores along one axis, such as steps: the runs of each series, by measure and by label."""

    axis: str
    labels: list[str]
    runs: dict[_Line, dict[Measure, dict[str, Floats]]]


def curve_figures(content: Content) -> list[Figure]:
    figures = []
    for curves in (*_by_step(content), *_by_number(content), _by_layer(content)):
        for title, series in _legible_groups(content, curves):
            kind, caption = f"by {curves.axis}", joined(f"Scores by {curves.axis}", title)
            named = _named(content, curves, series)
            figures.append(line_figure(content, kind, title, caption, curves.axis, curves.labels, named))
    return figures


def _collect(axis: str, labels: list[str], placed: Sequence[tuple[str, Measure, str, Panel]]) -> _Curves:
    """Each panel comes with its setting's name, its measure, and its label along the axis."""
    runs: dict[_Line, dict[Measure, dict[str, Floats]]] = defaultdict(lambda: defaultdict(dict))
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
        if (setting := panel.place.setting) in content.settings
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
                content.setting_name(ModelVariantStep(*p.place[:2], "")),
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
                name = joined(content.setting_name(place.setting, variant=False), rest)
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


def _legible_groups(content: Content, curves: _Curves) -> Iterator[tuple[str, list[_Line]]]:
    """All lines in one figure if the colours suffice; else by setting, then by the size of the state."""
    moving = [s for s, found in curves.runs.items() if any(len(points) > 1 for points in found.values())]
    moving.sort(key=lambda series: content.results.rank(series[1]))
    starts = {_values(curves, series): series for series in moving if not series[1]}
    distinct = [series for series in moving if series[1] or len(starts) > 1 or series in starts.values()]
    if 0 < len(distinct) <= len(LOOKS) + (len(starts) == 1):
        yield moving[0][0] * (len({name for name, _ in moving}) == 1), distinct
        return
    for name in dict.fromkeys(name for name, _ in moving):
        initial = [series for series in moving if series[0] == name and not series[1]]
        trained = [series for series in moving if series[0] == name and series[1]]
        groups = [trained]
        if len(trained) > len(LOOKS):
            by_size = (list(same) for _, same in groupby(trained, lambda series: series[1].size))
            groups = [list(group) for same in by_size for group in evenly(same, len(LOOKS))]
        for group in groups:
            ends = dict.fromkeys(content.results.label(state) for _, state in (*group[:1], *group[-1:]))
            yield joined(name, " to ".join(ends) * (len(groups) > 1)), initial + group


def _values(curves: _Curves, series: _Line) -> frozenset[tuple[object, ...]]:
    lines = curves.runs[series].items()
    return frozenset((measure, label, *runs) for measure, line in lines for label, runs in line.items())


def _named(content: Content, curves: _Curves, lines: Sequence[_Line]) -> list[Series]:
    """The lines with their names and looks. A lone initial state is grey and dashed."""
    lone_start = sum(not state for _, state in lines) == 1
    several = len({name for name, _ in lines}) > 1
    names = [joined(name * several, content.results.label(state)) for name, state in lines]
    if lone_start:
        names[0] = f"{NONE} (the initial state)"
    looks = [DASHED] * lone_start + list(LOOKS)
    return [
        Series(name, look if line[1] else DASHED | look, curves.runs[line])
        for line, name, look in zip(lines, names, looks, strict=False)
    ]
