"""The variance pool: the panels from which prior variances are estimated.

It holds all that were measured, whichever of them a table shows, so that a contrast has one p everywhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from statevec.analysis.panels import (
    ModelVariantStep,
    Panel,
    PanelLabels,
    by_grid,
    panels_by_setting,
    panels_of,
    scores_of,
)
from statevec.analysis.results import Results
from statevec.common.metrics import Floats
from statevec.study.states import INITIAL, State


@dataclass(frozen=True)
class _Scores:
    """One setting's scores, with a row for each run and a column for each place. The last row is NaN."""

    values: Floats
    rows: dict[tuple[State, int | None], int]
    places: list[PanelLabels]

    @staticmethod
    def of(panels: Sequence[Panel]) -> "_Scores":
        groups = by_grid(panels)
        runs = dict.fromkeys((state, seed) for grid in groups for state, seed, _ in grid.entries)
        rows = {run: row for row, run in enumerate(runs)}
        parts = [np.zeros((len(rows) + 1, 0))]
        for grid, group in groups.items():
            parts.append(np.full((len(rows) + 1, len(group)), np.nan))
            own = [rows[state, seed] for state, seed, _ in grid.entries]
            parts[-1][own] = scores_of(group)[[measurement for _, _, measurement in grid.entries]]
        return _Scores(np.hstack(parts), rows, [panel.place for group in groups.values() for panel in group])


@dataclass(frozen=True)
class VariancePool:
    """The panels that inform the prior variances of any panel of the same model, variant and step."""

    panels: Sequence[Panel]
    mark: State = INITIAL
    """In panels that join the two sides of a comparison, what was added to the second side's states."""

    def scores_with(self, shown: Sequence[Panel]) -> tuple[Floats, NDArray[np.bool_]]:
        """The scores of `shown`, which share a setting and a grid, and then those of its other panels.

        A run that a panel lacks is NaN. The second array says which of the columns are in the pool.
        """
        grid, setting = shown[0].grid, self._settings.get(shown[0].place.setting) or _Scores.of([])
        rows = np.zeros(grid.size, dtype=np.int64)
        for state, seed, measurement in grid.entries:
            rows[measurement] = setting.rows.get((state, seed), -1)
        own, pooled = {panel.place for panel in shown}, set(setting.places)
        others = [column for column, place in enumerate(setting.places) if place not in own]
        in_pool = [panel.place in pooled for panel in shown] + [True] * len(others)
        return np.hstack([scores_of(shown), setting.values[rows][:, others]]), np.array(in_pool)

    @cached_property
    def _settings(self) -> dict[ModelVariantStep, _Scores]:
        return {setting: _Scores.of(panels) for setting, panels in panels_by_setting(self.panels).items()}


def pool_panels(results: Results, **labels: Sequence[object]) -> list[Panel]:
    """The pool's panels with these labels. A diagnostic metric gets a prior, but informs no other's."""
    metrics = [name for name, metric in results.metrics.items() if not metric.diagnostic]
    panels = panels_of(results, {"metric": metrics, **labels})
    if results.derived_from is None:
        return panels
    own = {panel.place for panel in panels}
    return panels + [p for p in pool_panels(results.derived_from, **labels) if p.place not in own]


def variance_pool_for(results: Results, shown: Sequence[Panel]) -> VariancePool:
    """The pool of the settings that these panels are in."""
    labels = {name: list({getattr(panel.place, name) for panel in shown}) for name in PanelLabels._fields[:3]}
    return VariancePool(pool_panels(results, **labels))
