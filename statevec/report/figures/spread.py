"""Every state's score, from worst to best: the picture of a table in which no effect can be formed."""

from functools import partial

from matplotlib.axes import Axes

from statevec.analysis.findings import panel_labels
from statevec.analysis.panels import ModelVariantStep, Panel
from statevec.report.content import Content
from statevec.report.figures.drawing import BLUE, FAINT, SMALL, Figure, Tile, fitted, whiskers
from statevec.report.figures.lines import probe_tile
from statevec.report.phrasing import joined

_MOST_PROBES = 24


def spread_figures(content: Content) -> list[Figure]:
    figures = []
    for setting in content.trained_settings:
        if any(len(panel.grid.runs) > 2 for panel in content.panels_in(setting)):
            name = content.setting_name(setting)
            caption = joined("Each state's score, with whiskers over the range of its seeds", name)
            caption += f" (the first {_MOST_PROBES} probes)" * (len(content.measures) > _MOST_PROBES)
            figures.append(Figure("scores", name, caption, partial(_tiles, content, setting)))
    return figures


def _tiles(content: Content, setting: ModelVariantStep) -> list[Tile]:
    measures = sorted(content.measures, key=lambda measure: measure not in content.aimed)[:_MOST_PROBES]
    return [
        probe_tile(content, m, "states, from worst to best", content.unit(m), partial(_plot, content, panel))
        for m in measures
        if (panel := content.leading.get(panel_labels(setting, m)))
    ]


def _plot(content: Content, panel: Panel, axes: Axes) -> None:
    rising = content.results.metrics[panel.place.metric].higher_is_better
    states = sorted(panel.grid.runs, key=lambda state: panel.runs_of(state).mean(), reverse=not rising)
    runs = [panel.runs_of(state) for state in states]
    if repeated := [(at, own.min(), own.max()) for at, own in enumerate(runs) if len(own) > 1]:
        axes.plot(*whiskers(repeated), color=BLUE, linewidth=0.6)
    # A mark for each of hundreds of states would add much to the file, and nothing to the line.
    axes.plot([own.mean() for own in runs], color=BLUE, linewidth=1, marker="o" * (len(runs) <= 60), ms=3)
    best = fitted(f"best: {content.results.label(states[-1])}", 230, SMALL)
    axes.text(
        0.98, 0.03 if rising else 0.92, best, size=SMALL, color=FAINT, ha="right", transform=axes.transAxes
    )
    axes.set_xticks([])
