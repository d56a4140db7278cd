"""Sahak, Zhu and Rudzicz's two pictures in the plane of two probes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from statevec.analysis.findings import (
    Measure,
    Row,
    measure_of,
    nearly_significant,
    panel_labels,
    setting_of,
    significant,
    strength,
)
from statevec.analysis.inference.contrasts import term_of
from statevec.analysis.panels import ModelVariantStep
from statevec.analysis.results import spelt
from statevec.common.errors import InputError
from statevec.report.content import Content
from statevec.report.figures.drawing import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    RED,
    TEXT,
    WHITE,
    Area,
    Figure,
    Tile,
    fitted,
    legend,
    text_width,
)
from statevec.report.phrasing import joined, with_interval
from statevec.report.pivot import pivot
from statevec.study.states import State

_TILE, _BOX = (450, 384), (66, 44, 360, 300)
_LOOKS: tuple[dict[str, Any], ...] = tuple(
    {"color": colour, "marker": marker, "linestyle": "none"}
    for colour, marker in zip((FAINT, BLUE, ORANGE, GREEN), "os^D", strict=True)
)
_OPEN: dict[str, Any] = {"color": INK, "marker": "o", "linestyle": "none", "mfc": WHITE}
_ADDED_UP = "if the effects added up"

Runs = dict[int | None, float]
"""A state's scores by seed."""


@dataclass(frozen=True)
class Case:
    """An effect's two states or an interaction's four, to draw: the reference first, the whole last."""

    setting: ModelVariantStep
    title: str
    states: tuple[State, ...]
    rows: dict[Measure, Row]
    axes: tuple[Measure, Measure]

    @property
    def kind(self) -> str:
        return "arrow" if len(self.states) == 2 else "parallelogram"

    @property
    def caption(self) -> str:
        return f"{'Effect' if len(self.states) == 2 else 'Interaction'} of {self.title}"


def _cases(content: Content, rows: Sequence[Row], probes: Sequence[str] = ()) -> list[Case]:
    """Every contrast that has two probes. Each is drawn on `probes`, or else on its two clearest."""
    groups = pivot(rows, lambda row: (setting_of(row), row["datasets"], row["reference"]), measure_of)
    wanted = _chosen(content, probes)
    found = []
    for (setting, datasets, reference), own in groups.items():
        axes = wanted or _clearest(content, own)
        if len(axes) > 1 and own.keys() >= set(axes):
            if (contrast := own[axes[0]]["contrast"]).is_swap:
                continue
            parts = contrast.parts[::-1]
            states = tuple(state for state, _ in term_of(parts, contrast.terms[0].reference).corners)
            title = f"{datasets} {'at' if len(parts) > 1 else 'added to'} {reference}"
            found.append(
                Case(setting, joined(title, content.setting_name(setting)), states, own, (axes[0], axes[1]))
            )
    return found


def plane_figures(content: Content, probes: Sequence[str] = ()) -> list[Figure]:
    """Each dataset's arrow from its first reference, and each pair's parallelogram, clearest first."""
    figures = []
    for rows in (content.by_reference, content.interactions):
        found = reversed(_cases(content, rows, probes))
        firsts = {(case.setting, case.states[-1].minus(case.states[0])): case for case in found}.values()
        clearest = sorted(firsts, key=lambda case: strength(case.rows[case.axes[0]]))
        figures += [
            Figure(case.kind, case.title, case.caption, partial(_tiles, content, case)) for case in clearest
        ]
    return figures


def _clearest(content: Content, rows: dict[Measure, Row]) -> list[Measure]:
    """The measures by their strength. A probe moves with its own slice, so that pair is the last choice."""
    first, *rest = sorted(rows, key=lambda measure: (content.is_own(measure), strength(rows[measure])))

    def shares_items(other: Measure) -> bool:
        whole, part = sorted((first.probe, other.probe), key=len)
        return part in content.results.slices and part.startswith(f"{whole}/")

    return [first, *sorted(rest, key=shares_items)]


def _chosen(content: Content, probes: Sequence[str]) -> list[Measure]:
    names = {m.probe: m for m in reversed(content.measures)} | {
        f"{m.probe}/{m.metric}": m for m in content.measures
    }
    chosen = [names[spelt(probe, sorted(names), "probe")] for probe in probes]
    if len(set(chosen)) != (2 if probes else 0) or len(chosen) > 2:
        raise InputError("--probes takes two different probes")
    return chosen


def _runs(content: Content, setting: ModelVariantStep, measure: Measure, state: State) -> Runs:
    panel = content.leading[panel_labels(setting, measure)]
    return {seed: panel.scores[at] for seed, at in panel.grid.runs[state].items()}


def _estimate(row: Row) -> str:
    if row["p"] is None or significant(row):
        return with_interval(row)
    return f"{with_interval(row)}, {'may be luck' if nearly_significant(row) else 'not significant'}"


def _axis_title(content: Content, measure: Measure) -> str:
    direction = "" if content.higher_is_better(measure) else "lower is better"
    return joined(content.measure_name(measure), content.unit(measure), direction)


def _cloud(xs: Runs, ys: Runs) -> list[tuple[float, float]]:
    """A state that one probe scored once has that score under each seed of the other."""
    seeds = ys if None in xs else xs
    pairs = ((xs.get(seed, xs.get(None)), ys.get(seed, ys.get(None))) for seed in seeds)
    return [(x, y) for x, y in pairs if x is not None and y is not None]


def _tiles(content: Content, case: Case) -> list[Tile]:
    left, top, width, height = _BOX
    across, up = (_axis_title(content, measure) for measure in case.axes)

    def paint(area: Area) -> None:
        for line, measure in enumerate(case.axes):
            # Only the name may be cut, and never the numbers.
            estimate = f": {_estimate(case.rows[measure])}"
            name = fitted(content.measure_name(measure), max(_TILE[0] - 8 - text_width(estimate), 20))
            size = min(TEXT * (_TILE[0] - 8) / text_width(name + estimate), TEXT)
            area.text(4, 14 + 16 * line, name + estimate, size=size, color=FAINT)
        _plot(content, case, area.axes(*_BOX))
        area.text(left + width / 2, top + height + 33, across, width, ha="center")
        area.text(14, top + height / 2, up, height, ha="center", rotation=90)

    entries = [(content.results.label(state), look) for state, look in zip(case.states, _LOOKS, strict=False)]
    return [Tile(*_TILE, paint), legend(entries + [(_ADDED_UP, _OPEN)] * (len(entries) == 4))]


def _plot(content: Content, case: Case, axes: Axes) -> None:
    runs = [[_runs(content, case.setting, measure, state) for measure in case.axes] for state in case.states]
    means = np.array([[np.mean(list(scores.values())) for scores in pair] for pair in runs])
    for pair, mean, look in zip(runs, means, _LOOKS, strict=False):
        axes.plot(*zip(*_cloud(*pair), strict=True), ms=4.5, alpha=0.45, mew=0, **look)
        axes.plot(*mean, ms=8, zorder=2.5, **look)
    tail, colour = means[0], INK
    if len(means) == 4:
        start, first, second, _ = means
        tail, colour = first + second - start, RED
        axes.plot(*np.transpose([first, start, second]), color=INK, linewidth=0.9)
        axes.plot(*np.transpose([first, tail, second]), color=INK, linewidth=0.9, linestyle="--")
        axes.plot(*tail, ms=7.5, zorder=2.5, **_OPEN)
    arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.5, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", means[-1], tail, size=13, arrowprops=arrow)
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    axes.margins(0.08)
    axes.grid()
