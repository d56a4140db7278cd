"""The decision: what to train, what it gains and costs, what is in doubt, and what would settle it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from statevec.analysis.across import Across, with_replicates
from statevec.analysis.decision.aims import AimedScores, Improve, aim_for
from statevec.analysis.decision.datasets import dataset_verdicts, recipe
from statevec.analysis.decision.doubts import doubts_of
from statevec.analysis.decision.harms import harms_of
from statevec.analysis.decision.needs import needs_of
from statevec.analysis.decision.progress import progress_of
from statevec.analysis.decision.ranking import Ranking, rank
from statevec.analysis.decision.value import Candidate, Decision, Doubt, Role, Verdict
from statevec.analysis.decision.variants import compare_variants
from statevec.analysis.findings import Findings, Row, finding, setting_of
from statevec.analysis.inference.table import Method
from statevec.analysis.panels import ModelVariantStep
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.selection import Where
from statevec.common.errors import InputError
from statevec.common.notes import collected_notes
from statevec.study.aim import Aim
from statevec.study.variants import DEFAULT

MOST_FORECASTS = 8
"""Of the untrained mixtures, a decision keeps the best so many."""
NO_AIM = "name a probe, as --improve PROBE or --protect PROBE=AMOUNT, or give the study an `aim`"


def decide(
    results: ResultsLike,
    improve: Improve = (),
    protect: Mapping[str, float] | None = None,
    *,
    base: str | None = None,
    where: Where | None = None,
    method: Method = "default",
    across: Across = "seed",
) -> list[Decision]:
    """What to train, for each model and variant.

    `improve` names the probes to improve, or maps each to a gain, where these gains are worth the same.
    `protect` gives the most that each of its probes may lose. Each is the study's `aim` unless it is given.
    Both are measured from `base`, which by default is the study's, or the state that all others add to.

    >>> (decision,) = decide("runs.csv", improve="GSM8K", protect={"MMLU": 1})
    >>> decision.verdict, decision.state
    ('train', 'chat+math@25%')
    """
    loaded, where = with_replicates(results, where, across)
    findings = Findings(loaded.with_base(base), where, method)
    if not (aim := aim_for(findings.results, findings.panels, improve, protect)):
        raise InputError(NO_AIM)
    # The tables' notes are for those who read the tables. What bears on the decision is in its `doubts`.
    with collected_notes():
        return decisions(findings, aim)


def decisions(findings: Findings, aim: Aim | None) -> list[Decision]:
    """One for each model and variant that has runs. Without an aim they say only what the datasets do."""
    settings = {setting[:2]: setting for setting in findings.trained_settings}
    for problem in findings.problems if not findings.results.models_as_seeds else ():
        settings.setdefault(
            (problem.model, problem.variant), ModelVariantStep(problem.model, problem.variant, "final")
        )
    results = findings.results
    if small := results.passed_over_model(findings.where):
        large = results.searched_models[-1]
        settings = {key: setting for key, setting in settings.items() if setting.model != small}
        settings.setdefault((large, DEFAULT), ModelVariantStep(large, DEFAULT, "final"))
    made = [_decision(findings, setting, aim) for setting in settings.values()]
    compared = {}
    for model in dict.fromkeys(model for model, _ in settings) if aim and aim.improve else ():
        if len(own := [pair for pair in made if pair[0].model == model]) > 1:
            compared[model] = compare_variants(*zip(*own, strict=True))
    # Why a search stopped holds only for its own aim and base, on the model that decides.
    is_own = aim == results.aim and results.base_state == replace(results, chosen_base=None).base_state
    searches = (
        {results.searched_models[-1]: progress_of(results, aim)} if aim and is_own and results.search else {}
    )
    return [
        replace(each, search=searches.get(each.model), variants=compared.get(each.model)) for each, _ in made
    ]


def _decision(
    findings: Findings, setting: ModelVariantStep, aim: Aim | None
) -> tuple[Decision, Ranking | None]:
    results, ranking, unusable = findings.results, None, []
    if aim:
        try:
            if results.search and setting not in findings.trained_settings:
                raise _unfinished(results, setting.model)
            scores = AimedScores.of(results, aim, findings.panels_in(setting))
            ranking = rank(scores, "default" if findings.method == "paper" else findings.method)
        except InputError as error:
            unusable = [Doubt("unusable", True, cause=str(error))]
    doubts = doubts_of(findings, setting, ranking)
    spoilt = {d.probe for d in doubts if d.probe and (d.withholds or (d.kind == "overlap" and d.cause))}
    decision = Decision(
        *setting,
        verdict="withheld",
        state=None,
        base=results.label(results.base_state) if results.has_base else None,
        aim=aim,
        doubts=[*doubts, *unusable],
        interactions=_with_findings(findings, findings.interactions, setting, spoilt),
        orders=_with_findings(findings, findings.orders, setting, spoilt),
    )
    if not ranking:
        return replace(decision, datasets=dataset_verdicts(findings, setting, None, spoilt=spoilt)), None
    first, withheld = ranking.first, any(doubt.withholds for doubt in doubts)
    verdict: Verdict = "train" if first.proven else "keep" if first.state == results.base_state else "try"
    alternatives, harms = _alternatives(ranking), harms_of(findings, setting, ranking)
    forecasts = [each for each in ranking.candidates if not each.runs][:MOST_FORECASTS]
    listed = {each.datasets for each in (first, *forecasts, *alternatives.values())}
    open_state = first if verdict == "try" else alternatives.get("promising")
    return replace(
        decision,
        verdict="withheld" if withheld else verdict,
        state=None if withheld else first.datasets,
        recipe=recipe(results, setting, first.state),
        harms=harms,
        alternatives=alternatives,
        needs=needs_of(ranking, open_state) if open_state and open_state.runs > 1 and not withheld else (),
        picked_among=ranking.picked_among,
        distinct=ranking.distinct,
        datasets=dataset_verdicts(findings, setting, ranking, harms * (first.runs > 1), spoilt, not withheld),
        ranking=[each for each in ranking.candidates if each.runs or each.datasets in listed],
    ), ranking


def _unfinished(results: Results, model: str) -> InputError:
    record = results.about.search if results.about else None
    is_spent = record and record.stopped == "budget"
    way_on = "raise `search.runs`, which is spent" if is_spent else "`statevec run` goes on with the search"
    return InputError(f"no run of {model} is finished; {way_on}")


def _alternatives(ranking: Ranking) -> dict[Role, Candidate]:
    """The other states that a reader would ask about."""
    first, base = ranking.first, ranking.scores.results.base_state
    others = [each for each in ranking.candidates[1:] if each.state != base]
    if not ranking.scores.aim.improve:
        return {}
    higher = [each for each in others if each.gain > first.gain]
    costly = [
        each
        for each in higher
        if each.runs and not each.is_acceptable and (each.gain_low or each.gain) > first.gain
    ]
    found: dict[Role, list[Candidate]] = {"trade_off": sorted(costly, key=lambda each: -each.gain)}
    if first.proven:
        # A forecast that is level with what is proven is no reason for another round of training.
        worth_a_run = (
            each for each in higher if not each.proven and (each.runs or (each.gain_low or 0) > first.gain)
        )
        found["promising"] = list(filter(ranking.is_promising, worth_a_run))
    elif first.state == base:
        found["closest"] = [each for each in others if each.runs and each.is_acceptable]
    else:
        found["proven"] = sorted((each for each in others if each.proven), key=lambda each: -each.gain)
    named = [own[0] for own in found.values() if own]
    found["tested"] = [
        each for each in others if each.confirming_seeds and not each.proven and each not in named
    ]
    if first.state != base and not any(found.values()):
        found["next_best"] = [each for each in others if each.runs and ranking.is_promising(each)]
    return {role: candidates[0] for role, candidates in found.items() if candidates}


def _with_findings(
    findings: Findings, rows: Sequence[Row], setting: ModelVariantStep, spoilt: set[str]
) -> list[Row]:
    return [
        row | {"finding": finding(row), "parts": [*map(findings.results.label, row["contrast"].parts)]}
        for row in rows
        if setting_of(row) == setting and row["probe"] not in spoilt
    ]
