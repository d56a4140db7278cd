"""What spoils a measurement, and when that withholds the verdict."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from statevec import decide, load_results
from statevec.common.metrics import CUT_OFF, Answers, score_items
from statevec.report.content import Content
from statevec.report.sentences.text import decision_text
from statevec.results.held_items import HeldItems
from tests.analysis.studies import folder, measured, outcomes, quiet
from tests.report import studies

pytestmark = quiet

IDS = [str(number) for number in range(100)]


def written(path, right, cut, text="First, add the", expected="12"):
    """Each state gets so many of 100 answers right, and so many others are cut off."""

    def scores(variant, state, seed, step):
        name = "+".join(state) or "none"
        good = np.arange(100) < right[name] + (seed or 0) * (0 < right[name] < 90)
        ended = np.arange(100) < 100 - cut.get(name, 0)
        answers = Answers(IDS, [[expected]] * 100, [text] * 100, (~ended).tolist())
        return {
            "Sums": [
                replace(score_items("accuracy", IDS, good), answers=answers),
                score_items(CUT_OFF, IDS, ~ended),
            ]
        }

    return load_results(studies.folder(path, scores, datasets=["math"]))


@pytest.mark.parametrize(("right", "kinds"), [(0, ["zero"]), (3, [])])
def test_a_probe_on_which_every_model_scores_nothing_is_named(tmp_path, right, kinds):
    results = written(tmp_path, {"none": 0, "math": right}, {})
    (decision,) = decide(results, "Sums")
    assert [doubt.kind for doubt in decision.doubts] == kinds and decision.verdict != "withheld"
    (answer,) = decision_text(Content(results, improve="Sums")).answers
    assert ("Every model scores 0 on Sums" in " ".join(answer.doubts)) == bool(kinds)


@pytest.mark.parametrize(
    ("right", "cut", "verdict"),
    [
        ({"none": 40, "math": 0}, {"math": 100}, "withheld"),
        ({"none": 40, "math": 0}, {"math": 5}, "keep"),
        ({"none": 10, "math": 60}, {"none": 80}, "withheld"),
        ({"none": 10, "math": 60}, {"none": 5, "math": 30}, "train"),
    ],
)
def test_cut_off_answers_withhold_a_verdict_just_where_they_could_reverse_it(tmp_path, right, cut, verdict):
    (decision,) = decide(written(tmp_path, right, cut), "Sums")
    assert decision.verdict == verdict
    assert {doubt.state: doubt.percent for doubt in decision.doubts} == pytest.approx(cut)


def test_a_withheld_verdict_says_first_what_to_do_and_nothing_of_the_spoilt_probe(tmp_path):
    content = Content(written(tmp_path, {"none": 40, "math": 0}, {"math": 100}), improve="Sums")
    (answer,) = decision_text(content).answers
    assert "100% of math's answers were cut off" in answer.doubts[0] and "max_new_tokens" in answer.doubts[0]
    assert not (answer.advice or answer.findings)


def test_an_answer_that_is_already_too_long_to_be_exact_is_no_doubt(tmp_path):
    results = written(tmp_path, {"none": 0, "math": 60}, {"none": 100}, "Sure, I can help with", "PlayMusic")
    assert [(each.verdict, each.doubts) for each in decide(results, "Sums")] == [("train", [])]


def test_the_bases_cut_off_answers_close_the_gate_on_a_limit(tmp_path):
    kept = [
        decide(written(tmp_path / str(cut), {"none": 40, "math": 40}, {"none": cut}), protect={"Sums": 9})[0]
        for cut in (1, 50)
    ]
    assert [each.keeps_limits("math") for each in kept] == [True, False]


@pytest.mark.parametrize(
    ("score", "share", "verdict"), [(5, 0.9, "withheld"), (5, 0.01, "keep"), (80, 0.9, "train")]
)
def test_truncated_training_answers_withhold_a_verdict_against_their_dataset(tmp_path, score, share, verdict):
    results = written(tmp_path, {"none": 40, "math": score}, {})
    results = replace(results, about=replace(results.about, cut_answers={"default": {"math": share}}))
    (decision,) = decide(results, "Sums")
    assert (decision.verdict, decision.doubts[0].kind) == (verdict, "truncated")


@pytest.mark.parametrize(("held", "verdict"), [(190, "withheld"), (10, "train")])
def test_a_probe_whose_items_were_mostly_trained_on_gives_no_verdict(tmp_path, held, verdict):
    def items(state, seed, variant, step):
        return {"P": ("accuracy", outcomes(state, seed, 0.9 if state == "a" else 0.3), 1)}

    overlap = {"P": HeldItems(200, {"a": tuple(map(str, range(held)))})}
    (decision,) = decide(folder(tmp_path, ["none", "a"], items, overlap=overlap), "P")
    assert (decision.verdict, decision.doubts[0].kind, decision.doubts[0].percent) == (
        verdict,
        "overlap",
        held / 2,
    )


@pytest.mark.parametrize(
    ("state", "failed", "verdict"),
    [("z+a", 1, "train"), ("z+a", 2, "withheld"), ("z", 2, "withheld"), ("z+b", 3, "train")],
)
def test_failed_runs_withhold_a_verdict_that_rests_on_the_survivors(state, failed, verdict):
    frame = measured({"z": 50, "z+a": 60, "z+b": 40}, seeds=range(4))
    lost = (pl.col("datasets") == state) & (pl.col("seed") < failed)
    (decision,) = decide(frame.with_columns(P=pl.when(lost).then(np.nan).otherwise("P")), "P")
    assert (decision.verdict, decision.doubts[0].seeds) == (verdict, list(range(failed)))
