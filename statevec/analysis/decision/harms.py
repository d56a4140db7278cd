"""The clear harms of a ranking's first state, on probes that the aim does not name."""

from statevec.analysis.decision.candidates import ChangeRows
from statevec.analysis.decision.measured import measure
from statevec.analysis.decision.ranking import ENOUGH_TO_SHRINK, Ranking
from statevec.analysis.findings import (
    HARMS,
    Findings,
    Row,
    finding,
    measure_of,
    panel_labels,
    setting_of,
    worst_and_best,
)
from statevec.analysis.forecasting.changes import Forecaster
from statevec.analysis.forecasting.forecast import on_one_thread
from statevec.analysis.panels import ModelVariantStep, Panel, by_grid


@on_one_thread
def harms_of(findings: Findings, setting: ModelVariantStep, ranking: Ranking) -> list[Row]:
    """Those whose whole interval is worse, allowing for the number of probes, and those with a star."""
    results, first = findings.results, ranking.first
    base, aimed = results.base_state, {panel.place for panel in ranking.scores.panels}
    panels = [
        panel
        for panel in findings.panels_in(setting)
        if panel.place in findings.leading and panel.place not in aimed and base in panel.grid.runs
        if not results.spoilt(panel.place.probe, panel.place.metric)
    ]
    if first.state == base or not panels:
        return []
    rows = _measured(ranking, panels) if first.runs > 1 else _forecast(ranking, panels)
    harms = {measure_of(row): row for row in rows if worst_and_best(row)[1] < 0}
    for row in findings.effects:
        is_own = [term.corners for term in row["contrast"].terms] == [((base, -1), (first.state, 1))]
        is_outside = setting_of(row) == setting and panel_labels(setting, measure_of(row)) not in aimed
        if is_own and is_outside and finding(row) == HARMS:
            harms.setdefault(measure_of(row), row)
    return [row | {"datasets": first.datasets} for row in harms.values()]


def _measured(ranking: Ranking, panels: list[Panel]) -> list[Row]:
    results, state = ranking.scores.results, ranking.first.state
    if not (panels := [panel for panel in panels if state in panel.grid.runs]):
        return []
    found = measure(results, panels, results.base_state, [state], ranking.method)
    numbers = zip(panels, found.change[0], found.half(len(panels))[0], strict=True)
    return [ChangeRows(results, panel).row(change, half) for panel, change, half in numbers]


def _forecast(ranking: Ranking, panels: list[Panel]) -> list[Row]:
    results, state, rows = ranking.scores.results, ranking.first.state, []
    for group in by_grid(panels).values():
        forecaster = Forecaster(results, group)
        if forecaster.can_forecast(state) and (
            not ranking.first.runs or len(forecaster.tried) >= ENOUGH_TO_SHRINK
        ):
            change, half = forecaster.at(forecaster.axes.points([state]))
            rows += [
                ChangeRows(results, p).row(*own) for p, *own in zip(group, change[0], half[0], strict=True)
            ]
    return rows
