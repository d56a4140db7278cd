"""What spoils a measurement, and whether it could reverse the verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import filterfalse

import numpy as np
import polars as pl

from statevec.analysis.cut_off import could_become_right
from statevec.analysis.decision.confirmation import attempt_of
from statevec.analysis.decision.ranking import Ranking
from statevec.analysis.decision.value import Candidate, Doubt
from statevec.analysis.findings import Findings, improvement, worst_and_best
from statevec.analysis.judged import length_changes
from statevec.analysis.panels import ModelVariantStep, Panel, panels_of
from statevec.analysis.results import Results
from statevec.common.metrics import CUT_OFF, JUDGED, UNGRADED
from statevec.results.store.results import RunProblem
from statevec.study.states import State

_MANY_TRUNCATED = 0.1
"""The share of training answers without their end from which a model may learn not to finish."""


def doubts_of(findings: Findings, setting: ModelVariantStep, ranking: Ranking | None) -> list[Doubt]:
    """A setting's doubts, those that withhold the verdict first. Without a ranking, none does."""
    results = findings.results
    leading = [panel for panel in findings.panels_in(setting) if panel.place in findings.leading]
    aimed = list(ranking.scores.panels) if ranking else []
    wholes = (panel for panel in reversed(leading) if panel.place.probe not in results.slices)
    panels = list({panel.place.probe: panel for panel in [*wholes, *aimed]}.values())
    at_zero = (p.place.probe for p in aimed if results.is_stuck_at_zero(p.place.probe, p.place.metric))
    found = [
        *(Doubt("zero", False, probe=probe) for probe in at_zero),
        *_overlap(results, panels, aimed),
        *(doubt for panel in panels for doubt in _cut_off(results, panel, ranking)),
        *(doubt for panel in panels for doubt in _ungraded(results, panel, ranking)),
        *(doubt for panel in panels for doubt in _length(results, panel, ranking)),
        *_truncated(results, setting, ranking),
        *_lacking_runs(findings, setting, aimed or leading, ranking),
    ]
    return sorted(found, key=lambda doubt: not doubt.withholds)


def _overlap(results: Results, panels: Sequence[Panel], aimed: Sequence[Panel]) -> Iterator[Doubt]:
    for panel in panels:
        probe, metric = panel.place.probe, panel.place.metric
        if overlap := results.overlap.get(probe):
            cause, percent = results.spoilt(probe, metric) or "", 100 * overlap.left_out / overlap.items
            withholds = bool(cause) and panel in aimed
            yield Doubt(
                "overlap", withholds, None, probe, [*overlap.by_dataset], percent=percent, cause=cause
            )


def _cut_off(results: Results, panel: Panel, ranking: Ranking | None) -> Iterator[Doubt]:
    """A doubt on the base's cut-off answers, and one on those of the state where they matter most."""
    shares = {state: share for state, share in _recoverable(results, panel).items() if share > 0}
    full, reversing = _full_score(results, panel), set()
    if ranking and panel in ranking.scores.panels:
        column = ranking.scores.panels.index(panel)
        reversing = {state for state in shares if _reverses(ranking, column, state, full * shares[state])}
    others = [state for state in shares if state != results.base_state]
    others.sort(key=lambda state: (state not in reversing, -shares[state]))
    for state in [*shares.keys() & {results.base_state}, *others[:1]]:
        label, probe, share = results.label(state), panel.place.probe, shares[state]
        yield Doubt("cut_off", state in reversing, label, probe, percent=100 * share, could_gain=full * share)


def _ungraded(results: Results, panel: Panel, ranking: Ranking | None) -> Iterator[Doubt]:
    """A doubt on the state where the answers that have no verdict matter most. They could have had any."""
    if (panel.place.probe, UNGRADED) not in results.extremes:
        return
    ungraded = _under_metric(results, panel, UNGRADED)
    shares = {state: float(own.runs_of(state).mean()) for own in ungraded for state in own.grid.runs}

    def reverses(state: State) -> bool:
        if not ranking or panel not in ranking.scores.panels:
            return False
        column, score = ranking.scores.panels.index(panel), float(panel.runs_of(state).mean()) / 100
        # To the verdict, a fall of the chosen state is as a rise of the base.
        if state == ranking.first.state != results.base_state:
            return _reverses(ranking, column, results.base_state, shares[state] * score)
        return _reverses(ranking, column, state, shares[state] * (1 - score))

    found = [
        Doubt("ungraded", reverses(state), results.label(state), panel.place.probe, percent=share)
        for state, share in shares.items()
        if share and state in panel.grid.runs
    ]
    yield from sorted(found, key=lambda each: (each.withholds, each.percent))[-1:]


def _length(results: Results, panel: Panel, ranking: Ranking | None) -> Iterator[Doubt]:
    """A doubt if a judged score changes with the answers' length: in the chosen state, or else where most."""
    place = panel.place
    if (place.probe, JUDGED) in results.extremes:
        changes = length_changes(results.scores.filter(probe=place.probe), results.label(results.base_state))
        found = changes.filter(model=place.model, variant=place.variant, step=place.step)
        percents = dict(found.select("datasets", "percent").rows())
        chosen = results.label(ranking.first.state) if ranking else None
        for state in [chosen] if chosen in percents else list(percents)[:1]:
            yield Doubt("length", False, state, place.probe, percent=percents[state])


def _recoverable(results: Results, panel: Panel) -> dict[State, float]:
    """For each state, the share of the full score that its cut-off answers might have earned."""
    place = panel.place
    if (place.probe, CUT_OFF) not in results.extremes:
        return {}
    cut = {m[:2]: m.score / 100 for own in _under_metric(results, panel, CUT_OFF) for m in own.measurements}
    keys = [m.result for m in panel.measurements if cut.get(m[:2])]
    earned: dict[str, float] = {}
    if keys and results.answers and results.about:
        probe = results.about.study.get("probes", {}).get(place.probe, {})
        check = probe.get("function") or probe.get("harness") or probe.get("judge") or probe.get("check")
        written = (
            results.answers(keys).filter(metric=place.metric).with_columns(items=pl.len().over("result"))
        )
        earned = dict.fromkeys(written["result"], 0.0)
        for row in written.filter("cut_off").drop_nulls("outcome").iter_rows(named=True):
            if could_become_right(
                row["text"] if row["final"] is None else row["final"], row["expected"], check
            ):
                earned[row["result"]] += (1 - row["outcome"]) / row["items"]
    full, runs = _full_score(results, panel), defaultdict(list)
    for m in panel.measurements:
        runs[m.state].append(earned.get(m.result, min(cut.get(m[:2], 0), 1 - m.score / full)))
    return {state: float(np.mean(own)) for state, own in runs.items()}


def _under_metric(results: Results, panel: Panel, metric: str) -> list[Panel]:
    """The panel that differs from this one only in its metric, in a list that is empty if there is none."""
    place = panel.place._replace(metric=metric)
    return panels_of(results, {name: [label] for name, label in place._asdict().items()})


def _full_score(results: Results, panel: Panel) -> int:
    return 100 if results.metrics[panel.place.metric].unit == "points" or panel.scores.max() > 1 else 1


def _reverses(ranking: Ranking, column: int, state: State, rise: float) -> bool:
    """Whether the verdict could not stand if this state's score on one probe were higher by `rise`."""
    first, weight = ranking.first, ranking.scores.weights[column]

    def acceptable(candidate: Candidate, shift: float, surely: bool = False) -> bool:
        """Whether it keeps the limits and gives up no probe, with this probe's change moved by `shift`."""
        for at, row in enumerate(candidate.changes):
            worst, best = worst_and_best(row)
            if row["limit"] is None:
                if best + shift * (at == column) < 0:
                    return False
            elif (worst if surely else improvement(row)) + shift * (at == column) < -row["limit"]:
                return False
        return True

    def least_gain(candidate: Candidate) -> float:
        return candidate.gain if candidate.gain_low is None else candidate.gain_low

    if state == ranking.scores.results.base_state:
        if not ranking.scores.aim.improve:
            others = (each for each in ranking.candidates if each.state != state and each.limits == "met")
            return not all(acceptable(each, -rise, surely=True) for each in others)
        gain = least_gain(first) if first.proven else first.gain
        return first.state != state and (gain <= weight * rise or not acceptable(first, -rise, first.proven))
    rival = next((each for each in ranking.candidates[1:] if each.state == state), None)
    if rival is None or not acceptable(rival, rise):
        return False
    was_ahead = rival.is_acceptable and least_gain(rival) >= first.gain
    return least_gain(rival) + weight * rise >= first.gain and not was_ahead


def _truncated(results: Results, setting: ModelVariantStep, ranking: Ranking | None) -> Iterator[Doubt]:
    """Truncation only handicaps a dataset, so it cannot reverse a verdict to train on that dataset."""
    shares = results.about.cut_answers.get(setting.variant, {}) if results.about else {}
    kept = ranking.first.state.datasets if ranking else frozenset()
    # Only a written answer shows that a model has not learnt to finish.
    written = ranking and any((p.place.probe, CUT_OFF) in results.extremes for p in ranking.scores.panels)
    for name, share in shares.items():
        withholds = bool(written) and share >= _MANY_TRUNCATED and name not in kept
        yield Doubt("truncated", withholds, datasets=[name], percent=100 * share)


def _lacking_runs(
    findings: Findings, setting: ModelVariantStep, panels: Sequence[Panel], ranking: Ranking | None
) -> Iterator[Doubt]:
    results, probes = findings.results, {panel.place.probe for panel in panels}
    lacking: dict[str, list[RunProblem]] = defaultdict(list)
    for problem in findings.problems:
        of_model = problem.model == setting.model or results.models_as_seeds
        matters = not problem.probes or not probes.isdisjoint(problem.probes)
        if of_model and problem.variant == setting.variant and matters:
            lacking[problem.datasets].append(problem)
    if not (results.about or results.models_as_seeds):
        for problem in _absent(results, setting, panels):
            by_choice = any(
                run.startswith(f"{problem.datasets}:") or run == problem.datasets for run in results.dropped
            )
            if not by_choice and all(problem.seed != other.seed for other in lacking[problem.datasets]):
                lacking[problem.datasets].append(problem)
    for label, problems in lacking.items():
        state = results.parse_state(label)
        own = [p for p in panels if results.head_of(p.place.probe) in {None, *state.datasets}]
        left = min((len(panel.grid.runs.get(state, ())) for panel in own), default=0)
        failed = [problem for problem in problems if problem.status == "failed"]
        yield Doubt(
            "failed" if failed else "missing",
            bool(ranking and len(own) == len(panels) and _decides(ranking, state, left, len(failed))),
            label,
            seeds=[problem.seed for problem in problems if problem.seed is not None],
            runs_left=left,
            cause=failed[0].cause if failed else "",
        )


def _absent(results: Results, setting: ModelVariantStep, panels: Sequence[Panel]) -> Iterator[RunProblem]:
    """The runs that a table lacks: those under a seed that most trained states have."""
    for grid in dict.fromkeys(panel.grid for panel in panels):
        seeds = {state: set(filterfalse(attempt_of, grid.seeds(state))) for state in grid.runs if state}
        counts = Counter(seed for own in seeds.values() for seed in own)
        usual = {seed for seed, count in counts.items() if 2 * count > len(seeds)}
        for state, own in seeds.items():
            for seed in sorted(usual - own) if own < usual else ():
                yield RunProblem(setting.model, setting.variant, results.label(state), seed, "missing", "")


def _decides(ranking: Ranking, state: State, left: int, failed: int) -> bool:
    """Whether the runs that a state lacks could reverse the verdict."""
    results, first = ranking.scores.results, ranking.first
    if state == results.base_state or state == first.state:
        # The runs that survive may be the lucky ones.
        return failed >= left
    if not state or not state.datasets.isdisjoint(results.placebos):
        return False
    rival = next((each for each in ranking.candidates if each.state == state and each.runs), None)
    return rival is None or (ranking.is_promising(rival) and rival.gain > first.gain)
