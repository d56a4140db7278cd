"""How far a study's search has come: the best state after each round, and how two models agreed."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy.stats import spearmanr

from statevec.analysis.decision.aims import AimedScores
from statevec.analysis.decision.candidates import CandidateMaker
from statevec.analysis.decision.confirmation import attempt_of
from statevec.analysis.decision.value import Agreement, Candidate, Progress, RoundResult
from statevec.analysis.findings import Findings
from statevec.analysis.results import Results
from statevec.common.errors import InputError
from statevec.study.aim import Aim
from statevec.study.states import State


def runs_spent(results: Results, model: str, variant: str | None = None) -> set[tuple[State, int | None]]:
    """The runs that count against a budget, failed ones too. The base's earlier stages do not."""
    own = results.scores.filter(model=model, **({"variant": variant} if variant else {}))
    runs = {(results.states[label], seed) for label, seed in own.select("datasets", "seed").unique().rows()}
    runs |= {
        (results.parse_state(each.datasets), each.seed)
        for each in results.problems
        if each.status == "failed" and each.model == model and variant in (None, each.variant)
    }
    stages = results.base_state.stages
    earlier = {State(stages[:count]) for count in range(max(len(stages), 1))}
    return {(state, seed) for state, seed in runs if state not in earlier}


def scores_of_model(findings: Findings, aim: Aim, model: str) -> AimedScores | None:
    """The aim's scores of one model of a search, if it has them yet."""
    setting = next((each for each in findings.trained_settings if each.model == model), None)
    try:
        return AimedScores.of(findings.results, aim, findings.panels_in(setting)) if setting else None
    except InputError:
        return None


def progress_of(results: Results, aim: Aim) -> Progress | None:
    """The search's progress over all its runs, whichever of them are shown. None if there is no search."""
    if not (results.search and results.about and results.about.search):
        return None
    findings, record, models = Findings(results), results.about.search, results.searched_models
    scores = [scores_of_model(findings, aim, model) for model in models]
    done = [runs_spent(results, model) for model in models]
    chosen = [[(results.parse_state(label), seed) for label, seed in each.runs] for each in record.rounds]
    rounds = []
    for number, each in enumerate(record.rounds):
        so_far = [set(own) for own in done]
        for later, runs in zip(record.rounds[number + 1 :], chosen[number + 1 :], strict=True):
            so_far[later.on_large_model] -= set(runs)
        if (own := scores[each.on_large_model]) and done[each.on_large_model] >= set(chosen[number]):
            # A confirmation is shown by its own seeds, and all else by the ordinary ones.
            attempt = attempt_of(chosen[number][0][1])
            counted = [run for run in so_far[each.on_large_model] if attempt_of(run[1]) == attempt]
            found = [c for c in _as_measured(own, counted) if attempt or (c.is_acceptable and c.gain > 0)]
            best = max(found, key=lambda candidate: candidate.gain, default=None)
            rounds.append(RoundResult(each.purpose, models[each.on_large_model], sum(map(len, so_far)), best))
    shortlists = [
        runs for each, runs in zip(record.rounds, chosen, strict=True) if each.purpose == "shortlist"
    ]
    agreement = None
    if shortlists and scores[0] and scores[-1]:
        shortlist = [*dict.fromkeys(state for state, _ in shortlists[0] if state != results.base_state)]
        agreement = _agreement(scores[0], scores[-1], shortlist, done)
    return Progress(results.search.runs, sum(map(len, done)), record.stopped, rounds, agreement)


def _as_measured(scores: AimedScores, runs: Collection[tuple[State, int | None]]) -> Iterator[Candidate]:
    """Each state's mean change from the base over these runs, without an interval."""
    base, maker = scores.results.base_state, CandidateMaker(scores)

    def means(state: State) -> list[float]:
        found = (
            [m.score for m in panel.measurements if m.state == state and (not state or m[:2] in runs)]
            for panel in scores.panels
        )
        return [float(np.mean(own)) if own else np.nan for own in found]

    start = np.array(means(base))
    for state in sorted({state for state, _ in runs} - {base}, key=scores.results.rank):
        if np.isfinite(change := means(state) - start).all():
            yield maker.candidate(state, change, change * np.nan, np.nan, change)


def _agreement(
    small: AimedScores,
    large: AimedScores,
    shortlist: Sequence[State],
    runs: Sequence[Collection[tuple[State, int | None]]],
) -> Agreement | None:
    """`shortlist` is in the small model's order."""
    gains = [
        {each.state: each.gain for each in _as_measured(scores, own)}
        for scores, own in zip((small, large), runs, strict=True)
    ]
    if not all(state in own for state in shortlist for own in gains):
        return None
    of_small, of_large = ([own[state] for state in shortlist] for own in gains)
    # The base, which gains nothing, is one of the states that the two models put in order.
    can_correlate = len(shortlist) > 1 and any(of_small) and any(of_large)
    return Agreement(
        small.panels[0].place.model,
        len(shortlist),
        small.results.label(shortlist[0]),
        place=1 + sum(gain > of_large[0] for gain in of_large),
        same_direction=int((np.sign(of_small) == np.sign(of_large)).sum()),
        correlation=float(spearmanr([0, *of_small], [0, *of_large])[0]) if can_correlate else None,
    )
