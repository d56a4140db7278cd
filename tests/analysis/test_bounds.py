"""Intervals stay within the range of their scores."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

from statevec import compare, effects, interactions, load_results
from statevec.analysis.bounds import score_bounds
from statevec.analysis.decision.candidates import ChangeRows
from statevec.analysis.panels import panels_of
from tests.analysis.studies import folder, quiet

pytestmark = quiet


def runs(probe="accuracy", **scores):
    rows = [(state, seed, float(score)) for state, own in scores.items() for seed, score in enumerate(own)]
    return pl.DataFrame(rows, ["datasets", "seed", probe], orient="row").with_columns(
        pl.col("datasets").replace("ab", "a+b")
    )


@pytest.mark.parametrize(
    ("probe", "scores", "bounds"),
    [
        ("eval/accuracy", [70, 90], (0, 100)),
        ("pass@1", [0.2, 0.4], (0, 1)),
        ("val_loss", [2, 3], (0, math.inf)),
        ("cola_mcc", [0.2, 0.4], (-1, 1)),
        ("reward", [2, 3], (-math.inf, math.inf)),
        ("accuracy_gain", [2, 3], (-math.inf, math.inf)),
        ("dpo_loss", [-2, 3], (-math.inf, math.inf)),
    ],
)
def test_a_range_is_known_from_a_name_unless_the_scores_contradict_it(probe, scores, bounds):
    results = load_results(runs(probe, a=scores))
    assert score_bounds(results, probe, results.scores["metric"][0]) == bounds


def test_a_gain_is_at_most_what_is_left_and_keeps_its_test():
    frame = runs(none=[90] * 3, a=[100, 99, 92])
    found, theirs = effects(frame).row(0, named=True), stats.ttest_1samp([10, 9, 2], 0)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx((theirs.confidence_interval().low, 10))
    assert found["p"] == pytest.approx(theirs.pvalue)
    assert compare(frame, "none", "a")["ci_high"].item() == 10
    assert effects(frame, method="paper")["ci_high"].item() > 10


def test_a_noisy_reference_may_be_as_low_as_its_own_interval():
    found = compare(runs(a=[99, 99.5, 98.5], b=[95, 100, 90]), "a", "b")
    lowest = stats.ttest_1samp([99, 99.5, 98.5], 0).confidence_interval().low
    assert found["ci_high"].item() == pytest.approx(100 - lowest)


def test_a_loss_cannot_fall_below_zero():
    assert effects(runs("val_loss", none=[2] * 2, a=[0.1, 0.5]))["ci_low"].item() == -2


def test_an_interaction_is_at_most_twice_the_range():
    found = interactions(runs(none=[50] * 2, a=[0, 100], b=[0, 100], ab=[100, 0]))
    assert found.select("ci_low", "ci_high").row(0) == (-200, 200)


def test_an_interval_over_items_stays_in_range(tmp_path):
    right = {"none": np.zeros(10), "a": np.arange(10) > 0}
    results = folder(tmp_path, right, lambda state, *_: {"P": ("accuracy", right[state], 1)}, seeds=(1,))
    assert compare(results, "none", "a").select("estimate", "ci_high").row(0) == pytest.approx((90, 100))


def test_cut_intervals_still_cover_near_the_ceiling():
    random = np.random.default_rng(0)
    scores = {
        state: 100 * random.beta(mean / 2, (100 - mean) / 2, (3, 600))
        for state, mean in (("a", 95), ("b", 98))
    }
    frame = pl.concat(
        runs("score", a=scores["a"][:, n], b=scores["b"][:, n]).with_columns(probe=pl.lit(f"P{n} acc"))
        for n in range(600)
    )
    found = compare(frame, "a", "b")
    assert (found["ci_high"] - found["estimate"] < found["estimate"] - found["ci_low"] - 1e-6).mean() > 0.2
    assert ((found["ci_low"] <= 3) & (found["ci_high"] >= 3)).mean() >= 0.93


def test_a_forecast_is_cut_from_where_it_starts():
    results = load_results(runs(a=[70, 90]))
    (panel,) = panels_of(results, {})
    found = ChangeRows(results, panel).row(change=25.0, half=20.0)
    assert (found["estimate"], found["ci_low"], found["ci_high"]) == (20, 5, 20)
