"""A search's best state so far against the runs that it had spent, on each probe of the aim."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from statevec.analysis.decision.value import Decision, Progress, RoundResult
from statevec.analysis.findings import Measure, Row, measure_of
from statevec.report.content import Content
from statevec.report.figures.drawing import BLUE, GREEN, INK, LIMIT, ORANGE, WHITE, Figure, Tile, legend
from statevec.report.figures.lines import probe_tile
from statevec.report.phrasing import digits_of, interval, number
from statevec.report.tables import Cell, Labels, PageTable, tables_by_probe

_EXPLORED, _CONFIRMED, _LARGE = "best so far", "under new seeds", "on the large model"
_LOOKS: dict[str, dict[str, Any]] = {
    _EXPLORED: {"color": BLUE, "marker": "o", "mfc": WHITE, "drawstyle": "steps-post", "linewidth": 1.2},
    _LARGE: {"color": ORANGE, "marker": "s", "linestyle": "none"},
    _CONFIRMED: {"color": GREEN, "marker": "D", "linestyle": "none"},
}


def search_figure(content: Content, decision: Decision, progress: Progress) -> Figure:
    caption = "The change from the base of the best mixture so far, against the runs spent"
    return Figure(
        "search",
        "",
        caption,
        partial(_tiles, content, decision, progress),
        partial(_tables, content, decision, progress),
    )


def _kind(content: Content, result: RoundResult) -> str:
    if result.purpose == "confirm":
        return _CONFIRMED
    return _EXPLORED if result.model == content.results.searched_models[0] else _LARGE


def _tiles(content: Content, decision: Decision, progress: Progress) -> list[Tile]:
    kinds = {_kind(content, each) for each in progress.rounds}
    entries = [(name, look) for name, look in _LOOKS.items() if name in kinds]
    tiles = [legend(entries + [("the aim's limit", LIMIT)] * bool(content.limits))]
    for measure in content.aimed:
        up, plot = (
            f"change in {content.unit(measure) or 'score'}",
            partial(_plot, content, decision, progress, measure),
        )
        tiles.append(probe_tile(content, measure, "runs", up, plot))
    return tiles


def _plot(content: Content, decision: Decision, progress: Progress, measure: Measure, axes: Axes) -> None:
    axes.axhline(0, color=INK, linewidth=0.7)
    for kind, look in _LOOKS.items():
        own = [each for each in progress.rounds if _kind(content, each) == kind]
        axes.plot([each.runs for each in own], [_change(each, measure) for each in own], ms=5, **look)
    if last := _last_look(decision, progress):
        for row in (row for row in decision.ranking[0].changes if measure_of(row) == measure):
            axes.plot([last.runs] * 2, [row["ci_low"], row["ci_high"]], color=GREEN, linewidth=1)
    if measure in content.limits:
        axes.axhline(content.limits[measure], **LIMIT)
    axes.set_xlim(0, max(progress.budget, progress.spent) * 1.04)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _last_look(decision: Decision, progress: Progress) -> RoundResult | None:
    """The round that has the first state's intervals: the last that trained it under new seeds."""
    first = decision.ranking[0]
    looks = [r for r in progress.rounds if r.purpose == "confirm" and r.best and r.best.state == first.state]
    return looks[-1] if looks and first.confirming_seeds else None


def _change(result: RoundResult, measure: Measure) -> float:
    """Where nothing has beaten the base, the base is the best so far."""
    rows = result.best.changes if result.best else ()
    return next((float(row["estimate"]) for row in rows if measure_of(row) == measure), 0.0)


def _tables(content: Content, decision: Decision, progress: Progress) -> Sequence[PageTable]:
    last = _last_look(decision, progress)

    def cell(row: Row) -> Cell:
        ends = "" if row["ci_low"] is None else interval(row)
        return number(row["estimate"], digits_of(row), signed=True), ends

    lines: dict[Labels, dict[Measure, Cell]] = {
        ((f"{each.runs:,}", _kind(content, each)), (each.best.datasets, "")): {
            measure_of(row): cell(row) for row in (decision.ranking[0] if each is last else each.best).changes
        }
        for each in progress.rounds
        if each.best
    }
    return tables_by_probe(content, ["Runs", "Mixture"], lines, most_rows=None)
