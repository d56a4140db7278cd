"""Sahak, Zhu and Rudzicz's two pictures in the plane of two probes.

The page's script draws the same marks for the probes that a reader picks; a test holds the two together.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from statevec.analysis.inference.contrasts import term_of
from statevec.analysis.inference.estimates import ALPHA
from statevec.analysis.results import spelt
from statevec.errors import InputError
from statevec.metrics import Floats
from statevec.report.content import (
    Content,
    Measure,
    Row,
    Setting,
    measure_of,
    place_of,
    setting_of,
    significant,
    strength,
)
from statevec.report.drawing import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    RED,
    SHAPES,
    Drawing,
    Figure,
    Line,
    Mark,
    Scale,
    TextMark,
    arrow,
    frame,
    marker,
)
from statevec.report.phrasing import joined, with_interval
from statevec.study.states import State

_WIDTH = 470
# On the right there is room for half of a tick's label.
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 444, 62, 362
_STYLES = ((FAINT, "circle"), (BLUE, "square"), (ORANGE, "triangle"), (GREEN, "diamond"))
_ADDED_UP = "if the effects added up"


@dataclass(frozen=True)
class Case:
    """An effect's two states or an interaction's four, to draw: the reference first, the whole last."""

    setting: Setting
    title: str
    states: tuple[State, ...]
    rows: dict[Measure, Row]
    axes: tuple[Measure, Measure]


def cases(content: Content, rows: Sequence[Row], probes: Sequence[str] = ()) -> list[Case]:
    """Every contrast that has two probes. Each opens on `probes`, or else on its two clearest."""
    groups: dict[tuple[Setting, str, str], dict[Measure, Row]] = defaultdict(dict)
    for row in rows:
        groups[setting_of(row), row["datasets"], row["reference"]][measure_of(row)] = row
    wanted = _chosen(content, probes)
    found = []
    for (setting, datasets, reference), own in groups.items():
        axes = wanted or sorted(own, key=lambda measure: (content.is_own(measure), strength(own[measure])))
        if len(axes) > 1 and own.keys() >= set(axes):
            contrast = own[axes[0]]["contrast"]
            parts = contrast.parts[::-1]
            states = tuple(state for state, _ in term_of(parts, contrast.terms[0].reference).corners)
            title = f"{datasets} {'at' if len(parts) > 1 else 'added to'} {reference}"
            found.append(
                Case(setting, joined(title, content.setting_name(setting)), states, own, (axes[0], axes[1]))
            )
    return found


def clearest(found: Sequence[Case]) -> list[Case]:
    return sorted(found, key=lambda case: strength(case.rows[case.axes[0]]))


def plane_figure(content: Content, case: Case) -> Figure:
    return Figure(
        "arrow" if len(case.states) == 2 else "parallelogram", case.title, partial(_draw, content, case)
    )


def plane_data(content: Content, groups: Sequence[Sequence[Case]]) -> dict[str, Any]:
    """What the script needs to draw any case on any two probes."""
    index = {measure: number for number, measure in enumerate(content.measures)}
    states = list(dict.fromkeys((c.setting, state) for group in groups for c in group for state in c.states))
    numbers = {state: number for number, state in enumerate(states)}
    return {
        "box": [_LEFT, _RIGHT, _TOP, _BOTTOM],
        "styles": [[colour, SHAPES[shape]] for colour, shape in _STYLES],
        "measures": [[content.measure_name(m), _axis_title(content, m)] for m in content.measures],
        "states": [
            [content.results.label(state), [_runs(content, setting, m, state) for m in content.measures]]
            for setting, state in states
        ],
        "groups": [
            [
                {
                    "title": case.title,
                    "states": [numbers[case.setting, state] for state in case.states],
                    "estimates": {index[measure]: _estimate(row) for measure, row in case.rows.items()},
                    "axes": [index[measure] for measure in case.axes],
                }
                for case in group
            ]
            for group in groups
        ],
    }


def _chosen(content: Content, probes: Sequence[str]) -> list[Measure]:
    names = {m.probe: m for m in reversed(content.measures)} | {
        f"{m.probe}/{m.metric}": m for m in content.measures
    }
    chosen = [names[spelt(probe, sorted(names), "probe")] for probe in probes]
    if len(set(chosen)) != (2 if probes else 0) or len(chosen) > 2:
        raise InputError("--probes takes two different probes")
    return chosen


def _runs(content: Content, setting: Setting, measure: Measure, state: State) -> dict[str, float]:
    """Scores by seed, as text: a script would round a long seed."""
    panel = content.leading.get(place_of(setting, measure))
    runs = panel.grid.runs.get(state, {}) if panel else {}
    return {str(seed): float(f"{panel.scores[at]:.7g}") for seed, at in runs.items() if panel}


def _estimate(row: Row) -> str:
    if row["p"] is None or significant(row):
        return with_interval(row)
    return f"{with_interval(row)}, not significant{' once corrected' * (row['p'] < ALPHA)}"


def _axis_title(content: Content, measure: Measure) -> str:
    direction = "" if content.higher_is_better(measure) else "lower is better"
    return joined(content.measure_name(measure), content.unit(measure), direction)


def _cloud(xs: dict[str, float], ys: dict[str, float]) -> list[tuple[float, float]]:
    """A state that one probe scored once has that score under each seed of the other."""
    once = str(None)
    seeds = ys if once in xs else xs
    pairs = ((xs.get(seed, xs.get(once)), ys.get(seed, ys.get(once))) for seed in seeds)
    return [(x, y) for x, y in pairs if x is not None and y is not None]


def _draw(content: Content, case: Case) -> Drawing:
    runs = [[_runs(content, case.setting, measure, state) for measure in case.axes] for state in case.states]
    clouds = [_cloud(*pair) for pair in runs]
    means = [np.array([np.mean(list(scores.values())) for scores in pair]) for pair in runs]
    if len(means) == 4:
        means.append(means[1] + means[2] - means[0])
    everything = np.array([*means, *(point for cloud in clouds for point in cloud)])
    x, y = Scale.around(everything[:, 0], _LEFT, _RIGHT), Scale.around(everything[:, 1], _BOTTOM, _TOP)

    def at(point: Floats | tuple[float, float]) -> tuple[float, float]:
        return x(point[0]), y(point[1])

    marks = frame(x, y, x.ticks(7), 7)
    for cloud, (colour, shape) in zip(clouds, _STYLES, strict=False):
        marks += [marker(at(point), colour, shape, 3, opacity=0.45) for point in cloud]
    centres = [at(mean) for mean in means]
    if len(centres) == 5:
        start, first, second, both, added = centres
        marks += [Line([first, start, second], INK, 1.2), Line([first, added, second], INK, 1.2, dashed=True)]
        marks.append(marker(added, INK, size=5, hollow=True))
    marks += [marker(centre, *style, 5.5) for centre, style in zip(centres, _STYLES, strict=False)]
    marks += arrow(added, both, RED) if len(centres) == 5 else arrow(centres[0], centres[1], INK)
    return Drawing(_WIDTH, _BOTTOM + (108 if len(centres) == 5 else 70), marks + _words(content, case))


def _words(content: Content, case: Case) -> list[Mark]:
    room = _WIDTH - 8
    across, up = (_axis_title(content, measure) for measure in case.axes)
    marks: list[Mark] = [
        TextMark((4, 16), case.title, 13, bold=True, room=room),
        TextMark(((_LEFT + _RIGHT) / 2, _BOTTOM + 33), across, anchor="middle", room=_RIGHT - _LEFT),
        TextMark((14, (_TOP + _BOTTOM) / 2), up, anchor="middle", angle=90, room=_BOTTOM - _TOP),
    ]
    for line, measure in enumerate(case.axes):
        text = f"{content.measure_name(measure)}: {_estimate(case.rows[measure])}"
        marks.append(TextMark((4, 34 + 16 * line), text, colour=FAINT, room=room))
    entries = [
        (content.results.label(state), *style) for state, style in zip(case.states, _STYLES, strict=False)
    ]
    for place, (label, colour, shape) in enumerate(
        entries + [(_ADDED_UP, INK, "circle")] * (len(entries) == 4)
    ):
        left, top = _LEFT + 200 * (place % 2), _BOTTOM + 56 + 19 * (place // 2)
        marks += [
            marker((left + 6, top), colour, shape, 4.5, hollow=place == 4),
            TextMark((left + 18, top + 4), label, room=176),
        ]
    return marks
