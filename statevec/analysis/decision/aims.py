"""An aim, as the user gives it and as it applies to the scores of one model, variant and step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statevec.analysis.across import on_the_same_models
from statevec.analysis.panels import Panel, labels_of
from statevec.analysis.results import Results, spelt
from statevec.common.errors import InputError
from statevec.common.metrics import Floats
from statevec.common.notes import first_few, note
from statevec.data.tables.table import fold
from statevec.study.aim import Aim, probe_and_metric
from statevec.study.states import NONE, State

Improve = str | Sequence[str] | Mapping[str, float]
"""The probes to improve, or each of them with a gain, where these gains are worth the same."""


def aim_for(
    results: Results, panels: Sequence[Panel], improve: Improve, protect: Mapping[str, float] | None
) -> Aim | None:
    """The study's aim, with `improve` and `protect` in place of its own where they are given."""
    stated = results.aim
    if not improve and protect is None:
        return stated
    raised: dict[str, float] | tuple[str, ...]
    if isinstance(improve, Mapping):
        raised = {_spelt(results, name): gain for name, gain in improve.items()}
        if not all(math.isfinite(gain) and gain > 0 for gain in raised.values()):
            raise InputError("--improve PROBE=GAIN takes a gain above zero, also where lower is better")
    else:
        names = [improve] if isinstance(improve, str) else improve
        raised = tuple(dict.fromkeys(_spelt(results, name) for name in names))
    limits = {_spelt(results, name): limit for name, limit in (protect or {}).items()}
    if not all(math.isfinite(limit) and limit >= 0 for limit in limits.values()):
        raise InputError("--protect takes the most that a probe may lose, which is zero or more")
    if stated:
        raised, limits = raised or stated.improve, stated.protect if protect is None else limits
    if not (raised or limits):
        return None
    aim = Aim(improve=raised, protect=limits)
    aim.check_units(_units(results, _named(aim, panels)))
    if limits and not results.has_base:
        raise InputError(
            f"--protect limits a loss from the base, and this table has none: no state is held by all the "
            f"others, and `{NONE}` has no row. Give --base STATE, the state that you would train otherwise"
        )
    return aim


@dataclass(frozen=True)
class AimedScores:
    """The one panel of each of an aim's probes. The arrays have an entry for each, in the aim's order."""

    results: Results
    aim: Aim
    panels: Sequence[Panel]

    @staticmethod
    def of(results: Results, aim: Aim, panels: Sequence[Panel]) -> "AimedScores":
        """From the panels of one model, variant and step. Raises `InputError` if the aim does not fit."""
        named = _named(aim, panels)
        if absent := [name for name in aim.probes if name not in named]:
            raise InputError(f"there is no score of {first_few(absent)}")
        aim.check_units(_units(results, named))
        if unanchored := [name for name in aim.protect if results.base_state not in named[name].grid.runs]:
            raise InputError(
                f"a limit is measured from the base, and {results.label(results.base_state)} has no score of "
                f"{first_few(unanchored)}; measure it, or give another --base"
            )
        for name, panel in named.items():
            own = [other.place for other in panels if other.place.probe == name]
            if len(own) > 1:
                layer = f" at layer {panel.place.layer}" * (len({place.layer for place in own}) > 1)
                note(
                    f"{name} is judged by its {panel.place.metric}{layer}; {name}/METRIC names another "
                    "metric, and --where layer= another layer"
                )
        return AimedScores(results, aim, [on_the_same_models(results, named[name]) for name in aim.probes])

    @cached_property
    def signs(self) -> Floats:
        """What turns a change into an improvement."""
        metrics = (self.results.metrics[panel.place.metric] for panel in self.panels)
        return np.array([1.0 if metric.higher_is_better else -1.0 for metric in metrics])

    @cached_property
    def weights(self) -> Floats:
        """What turns improvements into a gain."""
        return np.array([self.aim.weights.get(name, 0.0) for name in self.aim.probes])

    @cached_property
    def limits(self) -> Floats:
        """The most that each probe may lose, which is infinite where the aim does not say."""
        return np.array([self.aim.protect.get(name, np.inf) for name in self.aim.probes])

    @cached_property
    def by_run(self) -> dict[tuple[State, int | None], list[float]]:
        """The scores of each state and seed that has them all."""
        found = [{(m.state, m.seed): m.score for m in panel.measurements} for panel in self.panels]
        return {run: [own[run] for own in found] for run in found[0] if all(run in own for own in found)}

    @cached_property
    def has_base(self) -> bool:
        """Whether the base has every score. Otherwise some changes are from the mean of the states."""
        return all(self.results.base_state in panel.grid.runs for panel in self.panels)


def _spelt(results: Results, name: str) -> str:
    """The results' own spelling of `PROBE` or `PROBE/METRIC`."""
    probes = labels_of(results, "probe")
    if "/" in name and fold(name) not in map(fold, probes):
        pairs = results.scores.select("probe", "metric").unique(maintain_order=True).iter_rows()
        probes += [f"{probe}/{metric}" for probe, metric in pairs if not results.metrics[metric].diagnostic]
    return spelt(name, probes, "probe")


def _named(aim: Aim, panels: Sequence[Panel]) -> dict[str, Panel]:
    """The panel that each of the aim's names means: the deepest layer of that metric, or of the first."""
    probes, named = {panel.place.probe for panel in panels}, {}
    for name in aim.probes:
        probe, metric = probe_and_metric(name, probes)
        if own := [p for p in panels if p.place.probe == probe and metric in (None, p.place.metric)]:
            named[name] = [panel for panel in own if panel.place.metric == own[0].place.metric][-1]
    return named


def _units(results: Results, named: Mapping[str, Panel]) -> dict[str, str]:
    return {name: results.metrics[p.place.metric].unit or p.place.metric for name, p in named.items()}
