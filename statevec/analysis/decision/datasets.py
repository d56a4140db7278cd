"""What each dataset does, and what the ranking means for it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from statevec.analysis.decision.ranking import Ranking
from statevec.analysis.decision.value import DatasetVerdict, Ingredient
from statevec.analysis.findings import (
    HARMS,
    HELPS,
    MAY_HARM,
    MAY_HELP,
    UNCHANGED,
    UNCLEAR,
    Findings,
    Measure,
    Row,
    finding,
    improvement,
    measure_of,
    setting_of,
    unchanged,
    worst_and_best,
)
from statevec.analysis.inference.estimates import ALPHA
from statevec.analysis.panels import ModelVariantStep
from statevec.analysis.results import Results
from statevec.results.store.results import trained_examples
from statevec.study.states import Portion, Stage, State


def ingredients(results: Results, setting: ModelVariantStep, stage: Stage) -> dict[Portion, Ingredient]:
    """Each dataset of a stage, with the examples that a run has of it where those are known."""
    sizes = results.sizes(setting.variant, setting.model)
    examples = trained_examples(frozenset(each for each in stage if each.dataset in sizes), sizes)
    return {
        Portion(name, amount): Ingredient(
            name, str(amount), examples.get(name), float(examples.get(name, amount.value)), in_base=False
        )
        for name, amount in stage
    }


def recipe(results: Results, setting: ModelVariantStep, state: State) -> list[list[Ingredient]]:
    """The state's stages, each with its largest share first."""
    of_base = Counter(portion for stage in results.base_state.stages for portion in stage)
    stages = []
    for stage in state.stages:
        # The base's stages come first, so of two equal portions the earlier is the base's.
        found = ingredients(results, setting, stage).items()
        own = [replace(each, in_base=of_base[portion] > 0) for portion, each in found]
        of_base.subtract(stage)
        stages.append(sorted(own, key=lambda each: (-each.quantity, results.datasets.index(each.dataset))))
    return stages


def dataset_verdicts(
    findings: Findings,
    setting: ModelVariantStep,
    ranking: Ranking | None,
    harms: Sequence[Row] = (),
    spoilt: Collection[str] = (),
    judged: bool = True,
) -> list[DatasetVerdict]:
    """One for each dataset that is more than a fixed part of the base. `spoilt` probes have no findings."""
    results = findings.results
    measured = (
        row for each in (ranking.candidates if ranking else ()) if each.runs > 1 for row in each.changes
    )
    known = {
        (row["datasets"], measure_of(row)): row for row in (*measured, *harms) if row["ci_low"] is not None
    }
    effects: dict[str, list[Row]] = defaultdict(list)
    curves: dict[str, list[Row]] = defaultdict(list)
    every_curve = (row for curve in findings.curves for row in curve)
    for rows, kept in ((findings.effects, effects), (every_curve, curves)):
        for row in rows:
            if setting_of(row) == setting and row["probe"] not in spoilt:
                own = _effect(findings, row, known)
                # The regression says more than one run of a swap does.
                if not (row["contrast"].is_swap and own["ci_low"] is None and findings.share_effects):
                    kept[own["ingredient"].dataset].append(own)
    regressed: dict[str, list[Row]] = defaultdict(list)
    for row in findings.share_effects:
        if setting_of(row) == setting and row["probe"] not in spoilt:
            regressed[row["datasets"]].append(row | {"finding": finding(row)})
    chosen = recipe(results, setting, ranking.first.state) if ranking else []
    added = {each.dataset: each for stage in chosen for each in stage if not each.in_base}
    if ranking and ranking.first.state.before_last == results.base_state.before_last:
        # A dataset of the base is not added by having another amount, which the recipe gives.
        added = {name: each for name, each in added.items() if name not in results.base_state.amounts}
    verdicts = []
    for name in results.datasets:
        found = DatasetVerdict(
            name, effects[name], curves[name], ingredient=added.get(name), share_effects=regressed[name]
        )
        if found.effects or found.curve or found.ingredient or name not in results.base_state.datasets:
            wanted = judged and name not in results.placebos
            verdicts.append(_judged(found, ranking) if ranking and wanted else found)
        elif any(row["finding"] != UNCLEAR for row in found.share_effects):
            verdicts.append(found)
    return verdicts


def _effect(findings: Findings, row: Row, known: Mapping[tuple[str, Measure], Row]) -> Row:
    """An effect with its `finding`. Where the decision has a number for it, that number stands for it."""
    results, contrast = findings.results, row["contrast"]
    (portion,), base = contrast.parts[0].last, results.base_state
    state = contrast.terms[0].corners[-1][0]
    own = row | {
        "finding": finding(row),
        "ingredient": ingredients(results, setting_of(row), state.last)[portion],
        "reference": results.label(contrast.terms[0].reference)
        if row["references"] == 1
        else row["reference"],
        "reversed": findings.reversals(row),
    }
    if [term.reference for term in contrast.terms] != [base]:
        return own
    if (ranked := known.get((results.label(state), measure_of(row)))) is None:
        return own
    (worst, best), better = worst_and_best(ranked), improvement(ranked) > 0
    said = UNCHANGED if unchanged(ranked) and worst == best else UNCLEAR
    if worst > 0 or best < 0:
        said = HELPS if better else HARMS
    elif row["p"] is not None and row["p"] < ALPHA:
        said = MAY_HELP if better else MAY_HARM
    numbers = {name: ranked.get(name) for name in ("estimate", "ci_low", "ci_high", "keeps")}
    tests = dict.fromkeys(("se", "df", "p", "q", "firm"))
    return own | numbers | tests | {"finding": said, "stars": 0}


def _judged(found: DatasetVerdict, ranking: Ranking) -> DatasetVerdict:
    name, first, base = found.dataset, ranking.first, ranking.scores.results.base_state
    alone = [each for each in ranking.candidates if each.runs and _added(each.state, base) == {name}]
    broken = [{row["name"] for row in each.changes if row["keeps"] is False} for each in alone]
    if found.share_effects and not (alone or first.proven) and ranking.distinct is False:
        # The first state may be no more than the luckiest, and then says nothing of its datasets.
        return found
    if found.ingredient and first.state != base:
        return replace(found, verdict="add" if first.proven else "try")
    if alone and all(broken):
        return replace(found, verdict="leave", breaks=sorted(set.union(*broken)))
    if not ranking.scores.aim.improve:
        safe = alone and all(each.limits == "met" for each in alone)
        return replace(found, verdict="safe" if safe else "unsettled")
    harmful = alone and all(each.gives_up for each in alone)
    return replace(found, verdict="leave" if harmful else "not_now")


def _added(state: State, base: State) -> set[str]:
    """The datasets that a state has more or other amounts of than the base."""
    own, of_base = (Counter(portion for stage in each.stages for portion in stage) for each in (state, base))
    return {portion.dataset for portion in own - of_base}
