"""A dataset's effect against its amount. Where the model has seen the dataset before, that is its replay."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from statevec.analysis.findings import Row, measure_of
from statevec.analysis.plateaus import LEVELS_OFF
from statevec.report.content import Content
from statevec.report.figures.drawing import BLUE, GREEN, INK, LIMIT, Figure, Tile, legend, whiskers
from statevec.report.figures.forest import MARKS
from statevec.report.figures.lines import probe_tile
from statevec.report.phrasing import joined
from statevec.report.tables import interval_tables, mark_of

_LOOKS: dict[str, dict[str, Any]] = {
    **{name: look | {"linestyle": "none", "ms": 5} for name, look in MARKS.items()},
    "levels off": {"color": INK, "marker": "o", "linestyle": "none", "mfc": "none", "ms": 11},
    "the aim's limit": LIMIT,
    "the decision's amount": {"color": GREEN, "linestyle": ":", "linewidth": 1.5},
}
_LINEAR_UP_TO = 30
"""The most that the largest amount may be times the smallest, on a linear axis."""


def amount_figures(content: Content) -> list[Figure]:
    """A figure for each dataset that has effects at several amounts, on top of one state."""
    figures = []
    for setting, decision in content.decisions.items():
        for dataset in (each for each in decision.datasets if each.curve):
            at, name = dataset.curve[0]["contrast"].terms[0].reference, content.setting_name(setting)
            verb = "Replaying" if dataset.dataset in at.datasets else "Adding"
            caption = f"{verb} {dataset.dataset} at each amount"
            caption += f", on top of {content.results.label(at)}" * bool(at)
            chosen = dataset.ingredient if decision.state and at == content.results.base_state else None
            figures.append(
                Figure(
                    "amounts",
                    joined(dataset.dataset, name),
                    joined(caption, name),
                    partial(_tiles, content, dataset.curve, chosen.quantity if chosen else None),
                    partial(
                        interval_tables,
                        content,
                        dataset.curve,
                        ["Added"],
                        lambda row: ((row["datasets"], ""),),
                    ),
                )
            )
    return figures


def _tiles(content: Content, rows: Sequence[Row], best: float | None) -> list[Tile]:
    first = rows[0]["ingredient"]
    unit = "examples" if first.examples is not None else "percent" if first.amount.endswith("%") else "amount"
    from_base = rows[0]["reference"] == content.results.label(content.results.base_state)
    limits = content.limits if from_base else {}
    tiles = []
    for measure in sorted(content.measures, key=lambda measure: measure not in content.aimed):
        if points := [(row["ingredient"].quantity, row) for row in rows if measure_of(row) == measure]:
            up = f"change in {content.unit(measure) or 'score'}"
            plot = partial(_plot, points, limits.get(measure), best)
            tiles.append(probe_tile(content, measure, f"{unit} of {first.dataset}", up, plot))
    used = {
        **dict.fromkeys(map(mark_of, rows), True),
        "levels off": any(row.get("curve") == LEVELS_OFF for row in rows),
        "the aim's limit": any(measure_of(row) in limits for row in rows),
        "the decision's amount": best is not None,
    }
    return [legend([(label, look) for label, look in _LOOKS.items() if used.get(label)]), *tiles]


def _plot(points: Sequence[tuple[float, Row]], limit: float | None, best: float | None, axes: Axes) -> None:
    axes.axhline(0, color=INK, linewidth=0.7)
    axes.plot(
        [0, *(x for x, _ in points)], [0, *(row["estimate"] for _, row in points)], color=BLUE, linewidth=1.2
    )
    axes.plot(*whiskers((x, row["ci_low"], row["ci_high"]) for x, row in points), color=BLUE, linewidth=0.9)
    for x, row in points:
        axes.plot(x, row["estimate"], **_LOOKS[mark_of(row)])
        if row.get("curve") == LEVELS_OFF:
            axes.plot(x, row["estimate"], clip_on=False, **_LOOKS["levels off"])
    if limit is not None:
        axes.axhline(limit, **_LOOKS["the aim's limit"])
    if best is not None:
        axes.axvline(best, **_LOOKS["the decision's amount"])
    axes.locator_params(axis="x", nbins=4, steps=[1, 2, 2.5, 5, 10])
    if points[-1][0] > _LINEAR_UP_TO * points[0][0] > 0:
        axes.set_xscale("symlog", linthresh=points[0][0])
        axes.set_xticks([0, points[0][0], points[len(points) // 2][0], points[-1][0]])
        axes.minorticks_off()
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.set_xlim(left=0)
