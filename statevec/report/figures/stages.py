"""Scores from stage to stage: the orders of the same datasets side by side, and beside their mixture."""

from collections import defaultdict

from statevec.analysis.findings import Measure, by_setting, panel_labels
from statevec.analysis.orders import MIXED
from statevec.analysis.panels import ModelVariantStep
from statevec.common.metrics import Floats
from statevec.report.content import Content
from statevec.report.figures.drawing import Figure
from statevec.report.figures.lines import DASHED, LOOKS, Series, line_figure
from statevec.report.phrasing import joined, listed
from statevec.report.tables import evenly
from statevec.study.states import INITIAL, State


def stage_figures(content: Content) -> list[Figure]:
    """A figure for each set of datasets that was trained in stages."""
    figures, results = [], content.results
    for setting, rows in by_setting(content.orders).items():
        groups: dict[frozenset[str], set[State]] = defaultdict(set)
        mixtures = {}
        for row in rows:
            state, other = row["contrast"].parts[0], row["contrast"].terms[0].reference
            groups[state.datasets] |= {state, other} if len(other.stages) == len(state.stages) else {state}
            if row["comparison"] == MIXED:
                mixtures[state] = other
        for names, states in groups.items():
            bands = evenly(sorted(states, key=results.rank), len(LOOKS))
            for part, band in enumerate(bands, 1):
                labels = ["start", *map(str, range(1, max(len(state.stages) for state in band) + 1))]
                series = [
                    Series(
                        results.label(state), look, _runs(content, setting, _path(state, len(state.stages)))
                    )
                    for state, look in zip(band, LOOKS, strict=False)
                ]
                if mixed := next((state for state in band if state in mixtures), None):
                    path = _path(mixtures[mixed], len(mixed.stages))
                    series.append(
                        Series(
                            f"{results.label(mixtures[mixed])} (mixed)", DASHED, _runs(content, setting, path)
                        )
                    )
                title = joined(
                    listed([name for name in results.datasets if name in names]),
                    content.setting_name(setting),
                    f"part {part} of {len(bands)}" * (len(bands) > 1),
                )
                figures.append(
                    line_figure(
                        content, "order", title, f"Scores after each stage: {title}", "stage", labels, series
                    )
                )
    return figures


def _path(state: State, end: int) -> dict[str, State]:
    """The state after each stage, by label. A mixture ends where the stages that it mixes do."""
    earlier = {str(number): State(state.stages[:number]) for number in range(1, len(state.stages))}
    return {"start": INITIAL, **earlier, str(end): state}


def _runs(
    content: Content, setting: ModelVariantStep, path: dict[str, State]
) -> dict[Measure, dict[str, Floats]]:
    runs: dict[Measure, dict[str, Floats]] = defaultdict(dict)
    for measure in content.measures:
        if panel := content.leading.get(panel_labels(setting, measure)):
            for label, state in path.items():
                if state in panel.grid.runs:
                    runs[measure][label] = panel.runs_of(state)
    return dict(runs)
