"""`suggest`: the runs that a search would train next, for a results folder or a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from statevec.analysis.decision.aims import AimedScores, Improve, aim_for
from statevec.analysis.findings import Findings
from statevec.analysis.forecasting.points import Axes
from statevec.analysis.opening import load_results
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.search.rounds import ROUND_SIZE, Searcher, next_round_of_study
from statevec.analysis.selection import Where
from statevec.common.errors import InputError
from statevec.common.notes import first_few, note
from statevec.data.tables.table import fold
from statevec.results.search_record import Round, Stop
from statevec.study.aim import Aim
from statevec.study.search import MOST_RUNS
from statevec.study.states import State, written_stages
from statevec.study.variants import DEFAULT

_COLUMNS = pl.Schema(
    {"model": pl.String, "variant": pl.String, "datasets": pl.String, "seed": pl.Int64, "purpose": pl.String}
)
_NO_RUN: dict[Stop, str] = {
    "settled": "the decision is settled; `statevec decide` gives it",
    "no_gain": "no mixture that is left to try promises a gain within the limits",
    "out_of_reach": "no mixture is left to try, and more runs are unlikely to prove the best",
    "budget": "the budget is spent, or too little of it is left; raise it to go on",
    "spoilt": "overlap leaves a probe of the aim without a verdict; `statevec decide` says what to do",
}


def suggest(
    results: ResultsLike,
    improve: Improve = (),
    protect: Mapping[str, float] | None = None,
    *,
    runs: int | None = None,
    candidates: Sequence[str] | None = None,
    budget: int | None = None,
    base: str | None = None,
    where: Where | None = None,
) -> pl.DataFrame:
    """The next runs, each with its `datasets`, `seed` and `purpose`. It is empty when nothing is left to do.

    The aim and `base` are as for `decide`. `runs` is the most to list: by default four that explore, or all
    of a confirmation's next look. `candidates` are the states to choose among, and may name new datasets.
    `budget` is the total of runs, with those that are there, by which the answer should be confirmed.

    >>> suggest("runs.csv", improve="GSM8K", protect={"MMLU": 1}, candidates=["chat+math", "chat+proofs"])
    """
    for flag, value in (("--runs", runs), ("--budget", budget)):
        if value is not None and not 0 < value <= MOST_RUNS:
            raise InputError(f"{flag} is {value}; give a number of runs, from 1 to {MOST_RUNS:,}")
    loaded, states = _with_candidates(load_results(results, where=where).with_base(base), candidates)
    findings = Findings(loaded, where)
    aim = aim_for(loaded, findings.panels, improve, protect)
    if not (aim and aim.improve):
        raise InputError("name a probe to improve, as --improve PROBE, or give the study an `aim`")
    if planned := [each for each in findings.problems if each.status == "missing" and loaded.about]:
        note("these runs are planned and not finished, so they come first; `statevec run` trains them")
        rows = [(each.model, each.variant, each.datasets, each.seed, "planned") for each in planned]
        return pl.DataFrame(rows[:runs], _COLUMNS, orient="row")
    if failed := dict.fromkeys(each.datasets for each in findings.problems if each.status == "failed"):
        note(f"runs of {first_few(failed)} failed, and are not listed; `statevec decide` says if they matter")
    rows = []
    for model, variant, chosen in _rounds(findings, aim, runs or ROUND_SIZE, budget, states):
        if not isinstance(chosen, Round):
            note(f"no run is suggested ({model}, {variant}): {_NO_RUN[chosen]}")
            continue
        rows += [(model, variant, label, seed, chosen.purpose) for label, seed in chosen.runs[:runs]]
        if chosen.purpose == "confirm":
            note("train these under exactly these seeds, since they are what marks a run as confirming")
        elif not (budget or loaded.search) and loaded.has_base:
            note("this explores until no mixture promises more; --budget N leaves enough runs to confirm one")
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def _rounds(
    findings: Findings, aim: Aim, size: int, budget: int | None, candidates: Sequence[State] | None
) -> Iterator[tuple[str, str, Round | Stop]]:
    results = findings.results
    is_own = aim == results.aim and candidates is None and results.chosen_base is None and not findings.where
    if results.search and is_own:
        chosen = next_round_of_study(results, size, budget)
        yield results.searched_models[isinstance(chosen, Round) and chosen.on_large_model], DEFAULT, chosen
        return
    if not (settings := findings.trained_settings or findings.settings * bool(candidates)):
        raise InputError("no trained state has a score; give --candidate STATE for each that you might train")
    for setting in settings:
        scores = AimedScores.of(results, aim, findings.panels_in(setting))
        yield *setting[:2], Searcher(results, *setting[:2], scores, size, budget, candidates).next_round()


def _with_candidates(results: Results, texts: Sequence[str] | None) -> tuple[Results, list[State] | None]:
    """The candidates as states, and the results with the datasets that only they name."""
    if texts is None:
        return results, None
    texts = [texts] if isinstance(texts, str) else list(texts)
    stages = (stage for text in texts for stage in written_stages(text, results.datasets))
    named = {fold(portion.dataset): portion.dataset for stage in stages for portion in stage}
    new = [name for folded, name in named.items() if folded not in map(fold, results.datasets)]
    if new and results.about:
        raise InputError(f"the study has no dataset {new[0]!r}; add it under `datasets`, and run the study")
    extended = replace(results, datasets=(*results.datasets, *new))
    states = [state for state in dict.fromkeys(map(extended.parse_state, texts)) if state]
    axes, base = Axes.of([*results.states.values(), *states], results.sizes()), results.base_state
    if foreign := [portion for state in states for portion in axes.foreign(state)]:
        raise InputError(
            f"{foreign[0]} cannot be set beside the other amounts of {foreign[0].dataset}, since a table "
            "does not say how large a dataset is; write them all as percentages, or all as numbers"
        )
    if new:
        note(f"no run has had {first_few(new)} yet")
    if apart := [extended.label(each) for each in states if base and base.datasets.isdisjoint(each.datasets)]:
        note(f"a candidate is a whole state, so {first_few(apart)} would train without the base's datasets")
    return extended, states
