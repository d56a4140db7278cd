"""Scores that may be contrasted with each other: one model, variant, step, probe, layer and metric."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from statevec.analysis.results import Results
from statevec.common.metrics import Floats
from statevec.common.notes import first_few
from statevec.study.states import Portion, State

_NUMBER = re.compile(r"((?:^-)?\d+(?:\.\d+)?)(k?)\D*$")
_UNKNOWN_SEED = -1
"""The seed that stands for the one run of a trained state in a table without seeds."""


class ModelVariantStep(NamedTuple):
    """A model, a variant and a step: what one figure or one group of findings is about."""

    model: str
    variant: str
    step: str


class PanelLabels(NamedTuple):
    """The labels that all scores of a panel share."""

    model: str
    variant: str
    step: str
    probe: str
    layer: str
    metric: str

    @property
    def setting(self) -> ModelVariantStep:
        return ModelVariantStep(self.model, self.variant, self.step)


class Measurement(NamedTuple):
    """One run's score."""

    state: State
    seed: int | None
    """None for an initial state that was measured once."""
    result: str
    score: float


@dataclass(frozen=True)
class RunGrid:
    """Which measurement each state has under each seed. Panels with the same grid are tested together."""

    entries: tuple[tuple[State, int | None, int], ...]

    @cached_property
    def runs(self) -> dict[State, dict[int | None, int]]:
        runs: dict[State, dict[int | None, int]] = {}
        for state, seed, measurement in self.entries:
            runs.setdefault(state, {})[seed] = measurement
        return runs

    @cached_property
    def size(self) -> int:
        return 1 + max(measurement for _, _, measurement in self.entries)

    def seeds(self, state: State) -> tuple[int, ...]:
        """The seeds of a state's runs, of which a state that was measured once has none."""
        return tuple(seed for seed in self.runs[state] if seed is not None)


@dataclass(frozen=True, eq=False)
class Panel:
    """The scores of every run at one place. `grid` says which of `scores` belongs to which run."""

    place: PanelLabels
    grid: RunGrid
    scores: Floats
    measurements: tuple[Measurement, ...]
    sources: tuple[tuple[str, str], ...]
    """For each score, the result and the layer that hold its test items."""

    def runs_of(self, state: State) -> Floats:
        return self.scores[list(self.grid.runs[state].values())]

    def with_only(self, measurements: Iterable[Measurement]) -> "Panel":
        """The panel of the same place that has just these of its measurements."""
        return panel_of(self.place, ((self.place.layer, each) for each in measurements))


def panel_of(place: PanelLabels, by_layer: Iterable[tuple[str, Measurement]]) -> Panel:
    """The panel of these measurements, each given with its layer.

    Two with the same result and layer are one, so that their difference is exactly zero.
    """
    rows = sorted(by_layer, key=lambda row: (_alphabetical(row[1].state), row[1].seed or 0))
    scores = {(m.result, layer): m.score for layer, m in rows}
    index = {source: number for number, source in enumerate(scores)}
    grid = RunGrid(tuple((m.state, m.seed, index[m.result, layer]) for layer, m in rows))
    return Panel(place, grid, np.array(list(scores.values())), tuple(m for _, m in rows), tuple(scores))


def _alphabetical(state: State) -> list[tuple[int, list[Portion]]]:
    return [(len(stage), sorted(stage)) for stage in state.stages]


def panels_of(results: Results, keep: Mapping[str, Sequence[object]]) -> list[Panel]:
    """The panels whose labels are among `keep`'s, in the results' order.

    The initial state matches every step and variant that has none of its own.
    """
    scores = results.scores.filter(
        *(pl.col(name).is_in(keep[name]) for name in ("model", "probe", "layer", "metric") if name in keep),
        pl.col("once") | pl.col("seed").is_in(keep["seed"]) if "seed" in keep else pl.lit(True),
    ).select(*PanelLabels._fields, "datasets", "seed", "result", "score", "once")
    trained: dict[PanelLabels, list[Measurement]] = defaultdict(list)
    initial: dict[PanelLabels, dict[int | None, Measurement]] = defaultdict(dict)
    for *labels, datasets, seed, result, score, once in scores.iter_rows():
        seed = None if once else _UNKNOWN_SEED if seed is None else seed
        measurement = Measurement(results.states[datasets], seed, result, score)
        if measurement.state:
            trained[PanelLabels(*labels)].append(measurement)
        else:
            initial[PanelLabels(*labels)][seed] = measurement

    starts = defaultdict(list)
    for place in initial:
        starts[place._replace(variant="", step="")].append(place)
    used = {place: _initial_for(place, starts, initial) for place in trained}
    untrained = initial.keys() - set(used.values()) - trained.keys()
    covered = {place._replace(step="") for place in trained}
    used |= {place: place for place in untrained if place._replace(step="") not in covered}

    order = [{label: i for i, label in enumerate(labels_of(results, name))} for name in PanelLabels._fields]
    panels = []
    for place in sorted(
        used, key=lambda place: [rank[label] for rank, label in zip(order, place, strict=True)]
    ):
        if all(getattr(place, name) in keep[name] for name in ("variant", "step") if name in keep):
            start = used[place]
            measurements = [*(initial[start].values() if start else ()), *trained.get(place, ())]
            panels.append(panel_of(place, ((place.layer, m) for m in measurements)))
    return panels


def _initial_for(
    place: PanelLabels,
    starts: Mapping[PanelLabels, list[PanelLabels]],
    initial: Mapping[PanelLabels, Mapping[int | None, Measurement]],
) -> PanelLabels | None:
    """The place's own initial state, else its variant's, else the model's: if all candidates are the same."""
    candidates = starts.get(place._replace(variant="", step=""), [])
    if place in candidates:
        return place
    candidates = [other for other in candidates if other.variant == place.variant] or candidates
    distinct = {frozenset((m.seed, m.score) for m in initial[other].values()) for other in candidates}
    return candidates[0] if len(distinct) == 1 else None


def labels_of(results: Results, column: str) -> list[str]:
    """A column's labels as the results order them; steps and layers by their number, the last one last."""
    labels = results.scores[column].unique(maintain_order=True).to_list()
    if column in ("step", "layer"):
        labels.sort(key=_by_number)
    return labels


def _by_number(label: str) -> tuple[bool, str, float]:
    found = _NUMBER.search(label)
    return (False, label[: found.start()], number_in(label) or 0) if found else (True, "", 0)


def number_in(label: str) -> float | None:
    """The number in a label: 10 for `epoch:10`, 500 for `checkpoint-500`, 5,000 for `5k`, -1 for `-1`."""
    found = _NUMBER.search(label)
    return float(found[1]) * (1000 if found[2] else 1) if found else None


def by_grid(panels: Iterable[Panel]) -> dict[RunGrid, list[Panel]]:
    groups = defaultdict(list)
    for panel in panels:
        groups[panel.grid].append(panel)
    return groups


def scores_of(panels: Sequence[Panel]) -> Floats:
    """The scores of panels with one grid, a panel to a column."""
    return np.stack([panel.scores for panel in panels], axis=1)


def influences_of(results: Results, panels: Iterable[Panel]) -> Iterator[Floats | None]:
    """Each panel's test items as measurements by items (see `item_noise.influence`), or None without any."""
    for panel in panels:
        yield results.items.influences(panel.sources, panel.place.metric) if results.items else None


def describe(some: Sequence[Panel], among: Sequence[Panel]) -> str:
    """The end of a note that holds for only some panels, as ` (model bert; probe Tense)`."""
    parts = []
    for name in PanelLabels._fields:
        labels = list(dict.fromkeys(getattr(panel.place, name) for panel in some))
        if len(labels) < len({getattr(panel.place, name) for panel in among}):
            parts.append(f"{name} {first_few(labels, most=6)}")
    return f" ({'; '.join(parts)})" if parts else ""


def panels_by_setting(panels: Iterable[Panel]) -> dict[ModelVariantStep, list[Panel]]:
    """The panels of each model, variant and step."""
    found: dict[ModelVariantStep, list[Panel]] = defaultdict(list)
    for panel in panels:
        found[panel.place.setting].append(panel)
    return found
