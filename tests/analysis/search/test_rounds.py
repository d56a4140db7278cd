"""Whole searches on made-up runs, whose truth is known."""

import re
from dataclasses import replace

import numpy as np
import pytest

import statevec
from benchmarks.search import EXAMPLES, LIMIT, SimulatedStudy, is_right, one_of_eight, trade_off, truth_of
from statevec.analysis.search.rounds import next_round_of_study
from statevec.report.content import Content
from statevec.report.sentences.text import decision_text
from statevec.results.store.results import RunProblem
from statevec.study.states import parse_state


def clear_gain(shares):
    """`a` raises P by 40 at a share of 0.4, and `b` raises it further at a cost that the aim forbids."""
    return 40 * min(shares[1] / 0.4, 1) + 30 * shares[2], -40 * shares[2]


@pytest.fixture(scope="module")
def finished():
    study = SimulatedStudy(clear_gain, seed=1)
    return study, study.search()


def runs_of(study):
    return [run for each in study.record.rounds for run in each.runs]


def test_a_clear_gain_is_found_confirmed_under_new_seeds_and_the_search_stops_early(finished):
    study, decision = finished
    gain, change = clear_gain(study.shares(decision.state))
    assert decision.verdict == "train" and gain > 35 and change > -LIMIT
    assert decision.search.stopped == "settled" and decision.search.spent == len(runs_of(study)) < 24
    explored = [each for each in study.record.rounds if each.purpose == "explore"]
    confirming = study.record.rounds[-1]
    seeds = [seed for each in explored for _, seed in each.runs]
    assert explored[0].runs[0] == ("z", 42) and seeds[1:] == list(range(10_001, 10_000 + len(seeds)))
    assert {label for label, _ in confirming.runs} == {"z", decision.state}
    assert decision.ranking[0].confirming_seeds and {*seeds}.isdisjoint(dict(confirming.runs).values())


def test_a_mixture_near_a_limit_is_mostly_proven_though_its_draws_are_lucky():
    """With one seed for all exploring, these searches would prove little more than half."""
    studies = [SimulatedStudy(trade_off(draw), draw, from_draws=0.9) for draw in range(200, 212)]
    proven = [(study, each) for study in studies if (each := study.search()).verdict == "train"]
    assert len(proven) >= 9 and all(is_right(*each) for each in proven)


def test_every_mixture_keeps_the_total_and_some_of_the_base(finished):
    for label, _ in runs_of(finished[0]):
        examples = {name: amount.of(EXAMPLES) for name, amount in parse_state(label).last}
        assert sum(examples.values()) == pytest.approx(EXAMPLES, abs=2) and examples["z"] >= 100


def test_the_best_so_far_is_the_best_that_the_rounds_until_then_had_measured(finished):
    study, decision = finished
    scores = {(row[2], row[3], row[5]): row[8] for row in study.rows}
    explored, seen = [each for each in study.record.rounds if each.purpose == "explore"], []
    for planned, result in zip(explored, decision.search.rounds, strict=False):
        seen += planned.runs
        safe = [run for run in seen if scores[*run, "Q"] >= scores["z", 42, "Q"] - LIMIT]
        best = max(scores[*run, "P"] for run in safe) - scores["z", 42, "P"]
        assert (result.runs, result.best.gain if result.best else 0) == (len(seen), pytest.approx(best))
    text = {line.label: line.text for line in decision_text(Content(study.results)).answers[0].advice}
    assert (
        text["Search"] == f"It stopped after {len(runs_of(study))} of 24 runs, since the decision is settled."
    )
    assert f"{decision.ranking[0].confirming_seeds} new seeds" in text["Confirmed"] and "Next" not in text


@pytest.mark.parametrize("draw", range(4))
def test_no_search_passes_its_budget_or_trains_a_run_twice_and_a_larger_one_goes_on(draw):
    random = np.random.default_rng(draw)
    study = SimulatedStudy(truth_of(["no gain", "a peak"][draw % 2], draw), draw, int(random.integers(5, 20)))
    size = int(random.integers(1, 9))
    study.search(size)
    first = runs_of(study)
    assert len(set(first)) == len(first) <= study.runs
    study.runs += 16
    decision = study.search(size)
    assert len(first) < len(set(runs_of(study))) == len(runs_of(study)) <= study.runs or (
        decision.search.stopped in ("settled", "no_gain")
    )


@pytest.mark.parametrize("draw", [1001, 1003, 1009])
def test_the_one_useful_dataset_among_harmful_ones_is_found(draw):
    """In these draws, the forecasts alone would never give it a tenth of a run."""
    study = one_of_eight(draw)
    decision = study.search()
    assert decision.verdict == "train" and is_right(study, decision)


def all_harm(shares):
    return -20 * (1 - shares[0]), 0


def test_no_gain_is_said_only_after_each_dataset_has_had_a_large_share():
    study = SimulatedStudy(all_harm, seed=0, runs=40, datasets=tuple("zabcdef"))
    decision = study.search()
    assert (decision.verdict, decision.search.stopped) == ("keep", "no_gain")
    assert (np.max([study.shares(label) for label, _ in runs_of(study)], axis=0) > 0.2).all()
    assert "Next" not in advice_of(study.results)[1]


def test_runs_that_have_nothing_to_confirm_explore_and_a_search_that_runs_out_says_so():
    study = SimulatedStudy(all_harm, seed=0, runs=10, datasets=tuple("zabcdefghijkl"))
    decision = study.search()
    assert (decision.verdict, decision.search.stopped, decision.search.spent) == ("keep", "budget", 10)
    assert advice_of(study.results)[1]["Next"].startswith("No gain is shown, but")


def test_a_failed_run_in_the_first_round_does_not_end_the_exploring():
    study = SimulatedStudy(all_harm, seed=0, runs=10)
    *done, lost = next_round_of_study(study.results).runs
    study.train(done)
    results = replace(study.results, problems=(RunProblem("small", "default", *lost, "failed", "diverged"),))
    assert next_round_of_study(results).purpose == "explore"


def test_a_large_model_does_not_rule_out_what_the_small_one_had_no_runs_to_try():
    study = one_of_eight(0, runs=16)
    study.large = study.truth
    decision = study.search()
    assert (decision.verdict, decision.search.stopped) == ("keep", "budget")
    assert "`search.runs`" in advice_of(study.results)[1]["Next"]


@pytest.mark.parametrize("draw", range(6))
def test_a_larger_budget_is_advised_if_and_only_if_it_would_train_more(draw):
    runs = int(np.random.default_rng(draw).integers(5, 30))
    study = SimulatedStudy(all_harm if draw % 3 == 0 else truth_of("no gain", draw), draw, runs)
    stopped = study.search().search.stopped
    advised = re.search(r"search.runs=(\d+)", advice_of(study.results)[1].get("Next", ""))
    goes_on = not isinstance(
        next_round_of_study(study.results, budget=int(advised[1]) if advised else 500), str
    )
    assert (stopped == "budget") == bool(advised) == goes_on


def test_a_round_fills_the_cluster_but_leaves_runs_for_another():
    empty = SimulatedStudy(clear_gain, 0, runs=60).results
    assert [len(next_round_of_study(empty, size).runs) for size in (4, 16, 1_000)] == [4, 16, 32]


def test_a_small_models_pick_is_never_the_large_models_decision():
    def on_large(shares):
        return -60 * shares[1], 0

    study = SimulatedStudy(lambda shares: (60 * shares[1], 0), seed=0, large=on_large)
    study.train(next_round_of_study(study.results).runs)
    (early,) = statevec.decide(study.results)
    assert (early.model, early.verdict) == ("large", "withheld")

    decision = study.search()
    (small,) = statevec.decide(study.results, where={"model": "small"})
    assert (decision.model, decision.verdict, decision.state) == ("large", "keep", "z")
    assert small.ranking[0].gain > 30 and len(study.rows) / 2 <= 24
    assert sum(row[0] == "large" for row in study.rows) / 2 == 12
    found = decision.search.agreement
    assert (found.states, found.same_direction) == (3, 0) and found.correlation < 0


def test_a_large_model_that_agrees_proves_the_shortlists_best():
    decision = SimulatedStudy(clear_gain, seed=2, large=clear_gain).search()
    assert (decision.model, decision.verdict) == ("large", "train")
    assert decision.search.agreement.same_direction == 3


def advice_of(results, **keys):
    (answer,) = decision_text(Content(results, **keys)).answers
    return answer.name, {line.label: line.text for line in answer.advice}


def test_the_small_models_ranking_and_decision_are_given_only_on_request_and_under_its_name():
    study = SimulatedStudy(clear_gain, seed=2, large=clear_gain)
    study.train(next_round_of_study(study.results).runs)
    with pytest.warns(statevec.AnalysisNote), pytest.raises(statevec.InputError, match="small only chooses"):
        statevec.recommend(study.results)
    study.search()
    with pytest.warns(statevec.AnalysisNote):
        assert set(statevec.recommend(study.results)["model"]) == {"large"}
        assert set(statevec.recommend(study.results, where={"model": "small"})["model"]) == {"small"}
    name, advice = advice_of(study.results, where={"model": "small"})
    assert name == "small" and "may not hold for large" in advice["Search"]


@pytest.mark.parametrize("spent", [23, 24, 27])
def test_the_large_model_gets_no_run_of_a_budget_that_stored_runs_have_spent(spent):
    study = SimulatedStudy(clear_gain, seed=0, large=clear_gain)
    study.train([("z", 42), *((f"z@{1000 - 10 * n}+a@{10 * n}", 42) for n in range(1, spent))])
    decision = study.search()
    assert len(study.rows) / 2 == spent and decision.verdict == "withheld"
    assert "raise `search.runs`" in decision.doubts[0].cause


def test_a_search_is_not_said_to_have_settled_another_aim_or_base(finished):
    results, state = finished[0].results, finished[1].state
    assert statevec.decide(results, "P", {"Q": LIMIT}, base="z")[0].search.stopped == "settled"
    assert statevec.decide(results, "Q")[0].search is None
    assert statevec.decide(results, base=state)[0].search is None


def test_a_confirmation_is_not_spent_on_a_mixture_at_the_limit_while_a_safe_one_is_untried():
    def truth(shares):
        return 100 * shares[1], -8 * shares[1]

    study = SimulatedStudy(truth, seed=0, runs=20, datasets=("z", "a"))
    study.train(
        (label, 42) for label in ["z", *(f"z@{n}+a@{1000 - n}" for n in (995, 350, 300, 250, 200, 150, 100))]
    )
    chosen = next_round_of_study(study.results)
    assert chosen.purpose == "explore" and min(study.shares(label)[1] for label, _ in chosen.runs) < 0.4
