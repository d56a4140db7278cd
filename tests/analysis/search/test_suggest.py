"""`suggest`, for teams who train elsewhere and keep a table."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import statevec
from benchmarks.search import published, replay
from statevec.cli.main import main
from statevec.study.states import parse_state

pytestmark = pytest.mark.filterwarnings("ignore::statevec.common.notes.AnalysisNote")

WORTH = {"chat": 0, "math": 6, "code": -2, "proofs": 9}


def score(label, seed):
    noise = np.random.default_rng([seed, *label.encode()]).normal(0, 0.5)
    return 50 + sum(WORTH[name] for name in parse_state(label).datasets) + noise


def table(runs):
    rows = [(label, seed, score(label, seed)) for label, seed in runs]
    return pl.DataFrame(rows, ["datasets", "seed", "P"], orient="row")


START = [("chat", 1), ("chat+math", 1), ("chat+code", 1)]


def test_a_table_goes_from_suggestions_to_a_proven_mixture_with_a_dataset_that_no_run_had():
    runs, candidates = list(START), ["chat+proofs", "chat+math+proofs", "chat+math+code"]
    while len(found := statevec.suggest(table(runs), "P", candidates=candidates, budget=20)):
        explored = found.filter(purpose="explore")
        assert {*map(parse_state, explored["datasets"])} <= {*map(parse_state, candidates)}
        runs += found.select("datasets", "seed").rows()
    (decision,) = statevec.decide(table(runs), "P")
    assert decision.verdict == "train" and parse_state(decision.state) == parse_state("chat+math+proofs")
    assert len(runs) == 12 and not decision.doubts


def test_a_look_that_is_cut_into_batches_is_the_same_runs():
    runs = [*START, ("chat+math+code", 1)]
    whole = statevec.suggest(table(runs), "P").select("datasets", "seed").rows()
    for _ in range(2):
        runs += statevec.suggest(table(runs), "P", runs=4).select("datasets", "seed").rows()
    assert runs[4:] == whole and len(whole) == 6


def test_the_command_writes_a_table_and_says_what_it_guessed(tmp_path):
    table(START).write_csv(tmp_path / "runs.csv")
    flags = ["--improve", "p", "--candidate", "Chat+poems", "--candidate", "proofs", "--format", "csv"]
    result = CliRunner().invoke(main, ["suggest", str(tmp_path / "runs.csv"), *flags])
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert {(row["datasets"], row["seed"]) for row in rows} == {("proofs", "10001"), ("chat+poems", "10002")}
    assert (
        "no run has had poems, proofs yet" in result.stderr and "proofs would train without" in result.stderr
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "name a probe to improve"),
        ({"improve": "P", "runs": 0}, "--runs is 0"),
        ({"improve": "P", "candidates": ["chat+math@20%", "chat+math@500"]}, "all as percentages"),
    ],
)
def test_what_cannot_be_suggested_is_refused(options, message):
    with pytest.raises(statevec.InputError, match=message):
        statevec.suggest(table(START), **options)


def test_a_search_of_regmix_finds_far_better_mixtures_than_chance(data_dir):
    runs = published(data_dir, "RegMix")
    scores = runs["P"].to_numpy()
    by_chance = np.random.default_rng(0).choice(scores, (2_000, 12)).max(axis=1).mean()
    regret = (scores.max() - by_chance) / (scores.max() - scores.mean())
    assert np.mean([replay(runs, 12, draw)[0] for draw in range(100, 103)]) < regret / 2
