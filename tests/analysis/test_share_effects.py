"""What more of each dataset does at the others' expense, by regression."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from benchmarks.mixtures import PILE_CC, designed_shares, regmix_runs
from benchmarks.screen import SCREENS, simulated
from statevec import AnalysisNote, dataset_card, decide, effects, load_results, render_report
from statevec.cli.main import main
from statevec.common.notes import collected_notes
from statevec.results.store.results import DatasetSize
from statevec.study.designs.screen import screen_design
from tests.analysis.studies import folder, measured, members, only, quiet, sets, table

pytestmark = quiet

NAMES = "abcdefgh"
HALVES = ["+".join(NAMES[index] for index in half) for half in screen_design(24, 8, 4)]


def mixtures(amounts, scores, base=""):
    labels = [base + "+".join(f"{n}@{x:g}" for n, x in zip(NAMES, row, strict=False) if x) for row in amounts]
    return pl.DataFrame({"datasets": labels, "seed": range(len(labels)), "P": scores})


def screen(seeds=(1,), noise=0.1, **keys):
    return table(HALVES, seeds, noise, P=lambda held: 50 - 3 * ("c" in held), **keys)


def by_statsmodels(shares, scores, column, step):
    """Scheffé's linear model, and the step in which the other shares keep their mean proportions."""
    move = -shares.mean(axis=0) / (1 - shares[:, column].mean())
    move[column] = 1
    return sm.OLS(scores, shares).fit(cov_type="HC2").t_test(step * move), step * move


def printed(*arguments):
    return " ".join(CliRunner().invoke(main, [*map(str, arguments)]).stdout.split())


def test_estimates_errors_and_q_are_those_of_statsmodels():
    shares = designed_shares(4, 20)
    scores = np.log(shares + 0.1) @ [3, 1, 0, -1] + np.random.default_rng(0).normal(size=20)
    rows = effects(mixtures(1000 * shares, scores)).filter(reference="the others").sort("datasets")
    assert rows["datasets"].to_list() == list("abcd")
    rest = np.eye(20) - shares @ np.linalg.pinv(shares)
    for column, row in enumerate(rows.rows(named=True)):
        own = shares[:, column]
        assert row["share"] == pytest.approx(own[own > 0].mean())
        test, move = by_statsmodels(shares, scores, column, row["share"])
        assert (row["estimate"], row["se"]) == pytest.approx((test.effect.item(), test.sd.item()))
        # Bell and McCaffrey's degrees of freedom, from the eigenvalues of the variance's quadratic form.
        g = rest * (move @ np.linalg.pinv(shares) / np.sqrt(np.diag(rest)))
        spectrum = np.linalg.eigvalsh(g.T @ g)
        assert row["df"] == pytest.approx(spectrum.sum() ** 2 / (spectrum**2).sum())
        assert row["p"] == pytest.approx(2 * stats.t.sf(abs(test.tvalue.item()), row["df"]))
        assert row["ci_high"] == pytest.approx(row["estimate"] + stats.t.ppf(0.975, row["df"]) * row["se"])
    assert rows["q"].to_list() == pytest.approx(multipletests(rows["p"], method="fdr_bh")[1])


def test_on_regmix_more_of_a_domain_lowers_its_own_loss_as_statsmodels_says(data_dir):
    rows = effects(regmix_runs(data_dir / "regmix", "train")).filter(reference="the others")
    assert (len(rows), rows["q"].null_count()) == (17 * 13, 0)
    for (probe,), own in rows.group_by("probe"):
        best = own.sort("estimate").row(0, named=True)
        assert best["datasets"].removeprefix("train_") in probe and best["stars"]
    given = pl.read_csv(data_dir / "regmix/train_mixture_1m.csv").drop("index")
    shares, name = given.to_numpy(), "train_the_pile_pile_cc"
    scores = pl.read_csv(data_dir / "regmix/train_pile_loss_1m.csv")[PILE_CC].to_numpy()
    row = only(rows, datasets=name, probe=PILE_CC)
    shares = shares / shares.sum(axis=1, keepdims=True)
    test, _ = by_statsmodels(shares, scores, given.columns.index(name), row["share"])
    assert (row["estimate"], row["se"]) == pytest.approx((test.effect.item(), test.sd.item()))


def test_a_screen_with_one_run_of_each_half_gives_the_cost_of_having_a_dataset_in_place_of_another():
    with pytest.warns(AnalysisNote, match="share one seed"):
        rows = effects(screen(), margin=1)
    row = only(rows, datasets="c")
    assert (row["share"], row["references"], row["verdict"]) == (pytest.approx(1 / 4), 24, "harms")
    assert row["ci_low"] < -3 < row["ci_high"] < -2.8
    assert rows.filter(pl.col("datasets") != "c")["estimate"].to_list() == pytest.approx(
        [3 / 7] * 7, abs=0.15
    )
    chosen = effects(screen(), where={"datasets": "c", "stars": 3}).row(0, named=True)
    assert (chosen["estimate"], chosen["p"]) == pytest.approx((row["estimate"], row["p"]))


def test_under_a_total_in_tokens_a_dataset_takes_tokens_from_the_others_and_none_from_the_base():
    shares, lengths = designed_shares(3, 12), np.array([10, 40, 20])
    amounts = 40_000 * shares / lengths
    frame = pl.concat(
        [mixtures(amounts, 50 + 8 * shares[:, 1], "z@1000+"), measured({"z@1000": 0}, seeds=[0])]
    )
    row = only(effects(frame), datasets="b", reference="the others")
    examples = row["share"] * (1000 + amounts.sum(axis=1).mean())
    assert row["estimate"] == pytest.approx(8 * examples * 40 / 40_000, rel=1e-4)
    assert "z" not in effects(frame).filter(reference="the others")["datasets"]


def test_under_train_tokens_the_amounts_are_those_that_were_trained(tmp_path):
    lengths = {"z": 20, "a": 10, "b": 40}
    written = [{"z": 100, "a": a, "b": b} for a in (10, 50, 200) for b in (10, 30, 90)]
    tokens = np.array([[count * lengths[name] for name, count in each.items()] for each in written])
    parts = tokens / tokens.sum(axis=1, keepdims=True)
    labels = [f"z+a@{each['a']}+b@{each['b']}" for each in written]
    scores = dict(zip(labels, parts @ [9, 2, 5], strict=True))
    about = {
        "datasets": tuple(lengths),
        "base": ("z",),
        "sizes": {"default": dict.fromkeys(lengths, DatasetSize(100, 1000))},
        "token_shares": {"default": {"m": {name: length / 10_000 for name, length in lengths.items()}}},
    }

    def items(state, *_):
        return {"P": ("loss", np.full(5, scores.get(state, 9.0)), 1)}

    row = only(effects(folder(tmp_path, ["z", *labels], items, seeds=[1], **about)), datasets="b")
    examples = row["share"] * (10_000 * parts / [*lengths.values()]).sum(axis=1).mean()
    assert row["estimate"] == pytest.approx((5 - 2) * examples * 40 / 10_000, rel=0.02)


def test_more_data_is_not_taken_for_better_data():
    rng = np.random.default_rng(0)
    amounts = rng.integers(1, 100, (30, 3)) * [10, 1, 1]
    rows = effects(mixtures(amounts, amounts.sum(axis=1) / 10 + rng.normal(0, 0.01, 30)))
    assert len(rows) == 3 and rows["estimate"].abs().max() < 0.1


def test_datasets_that_always_go_together_are_left_out_and_named():
    frame = screen().with_columns(pl.col("datasets").str.replace("c", "c+twin"))
    with pytest.warns(AnalysisNote, match="left out: c, twin,.*vary apart"):
        assert set(effects(frame)["datasets"]) == set(NAMES) - {"c"}


def test_halves_of_a_later_stage_are_not_said_to_be_unused():
    frame = screen().with_columns(datasets="old then " + pl.col("datasets"))
    results = load_results(pl.concat([frame, table(["old", "old then a"], [1])])).with_base("old then a")
    with collected_notes() as notes:
        assert len(effects(results).filter(reference="the others")) == 8
    assert not any("no effect here uses" in text for text in notes)


def test_a_dataset_of_one_mixture_has_the_noise_of_that_one_run():
    frame = pl.concat([screen(noise=1), table(["a+b+d+rare"], [1], 0)])
    row = only(effects(frame), datasets="rare")
    assert 0.7 < row["se"] < 1.6 and not row["stars"]


def test_mixtures_that_lie_on_a_plane_by_chance_have_the_noise_that_a_repeated_one_shows():
    shares, luck = designed_shares(3, 7), np.array([-3, -2, -1, 1, 2, 3])
    scores = 50 + 2 * shares[:, 0] + np.random.default_rng(0).normal(0, 0.01, 7)
    lone = mixtures(1000 * shares, scores)
    repeats = lone[[0] * 6].with_columns(seed=pl.Series(range(100, 106)), P=pl.col("P") + luck)
    assert only(effects(lone), datasets="a", reference="the others")["stars"] == 3
    row = only(effects(pl.concat([lone, repeats])), datasets="a", reference="the others")
    weights = by_statsmodels(shares, scores, 0, row["share"])[1] @ np.linalg.pinv(shares)
    variance = np.var([0, *luck], ddof=1) * (weights**2 / [7, 1, 1, 1, 1, 1, 1]).sum()
    assert row["se"] == pytest.approx(np.sqrt(variance), rel=1e-3) and not row["stars"]
    assert row["df"] == 6


def test_one_repeat_does_not_overrule_the_residuals_of_many_mixtures():
    frame = screen()
    again = frame[0].with_columns(seed=pl.col("seed") + 1, P=pl.col("P") + 0.3)
    assert only(effects(pl.concat([frame, again])), datasets="c", reference="the others")["ci_high"] < -2.7


def test_a_design_of_direct_effects_gets_a_regression_only_where_they_have_no_interval():
    assert "share" not in effects(table(sets("abcde", 2))).columns
    lone = effects(table(sets("abcde", 2), seeds=[1]))
    tests = lone.group_by("reference", maintain_order=True).agg(pl.col("p").count())
    assert tests.rows() == [("average", 0), ("the others", 5)]
    assert "share" not in effects(table(sets("abcde", 2), seeds=[1]), reference="none").columns


@settings(max_examples=5)
@given(st.integers(0, 2**32), st.floats(-100, 100), st.sampled_from([-0.01, 100]))
def test_an_effect_follows_the_scores_unit_and_neither_the_rows_order_nor_a_seeds_level(draw, shift, factor):
    frame = screen(seeds=(1, 2), draw=draw)
    changed = frame.sample(fraction=1, shuffle=True, seed=draw).with_columns(
        pl.col("P") * factor + shift * pl.col("seed")
    )
    before, after = (effects(each).sort("datasets") for each in (frame, changed))
    assert after["estimate"].to_list() == pytest.approx(factor * before["estimate"].to_numpy(), rel=1e-5)
    assert after["p"].to_list() == pytest.approx(before["p"].to_list(), rel=1e-4)


def test_items_that_like_a_dataset_widen_its_interval_by_their_own_standard_error(tmp_path):
    liking = np.random.default_rng(0).normal(0, 0.5, 100)

    def items(state, seed, variant, step):
        noise = np.random.default_rng(list(state.encode())).normal(0, 0.01, 100)
        return {"P": ("loss", 5 + liking * ("c" in members(state)) + noise, 1)}

    row = only(effects(folder(tmp_path, ["none", *HALVES], items, seeds=[1])), datasets="c")
    assert (row["items"], row["se"]) == (100, pytest.approx(stats.sem(liking), rel=0.01))


@pytest.mark.parametrize("name", [name for name, study in SCREENS.items() if study.seeds != 1])
def test_the_intervals_of_a_screen_cover(name):
    assert 92 <= simulated(SCREENS[name], 60)["covered"] <= 98.5


def test_the_decision_the_report_and_the_card_say_at_whose_expense_and_show_the_harmful_rows(tmp_path):
    def items(state, seed, variant, step):
        noise = np.random.default_rng(list(state.encode())).normal(0, 1, 100)
        return {"P": ("loss", 5 + ("c" in members(state)) + noise, 1)}

    sample = {"default": {name: (f"<b>row</b> of {name}",) for name in NAMES}}
    path = folder(tmp_path, ["none", *HALVES], items, seeds=[1], sample_rows=sample)
    (decision,) = decide(path, "P")
    harmful = [each.dataset for each in decision.datasets if each.share_effects[0]["finding"] == "harms"]
    assert harmful == ["c"] and "c" not in members(decision.state)
    text = printed("decide", path, "--improve", "P")
    assert "For each 25% of the mixture that it takes from the others: harms P by" in text
    assert text.index("- c:") < text.index("“<b>row</b> of c”") < text.index("- a:")
    assert "not measured" not in text and "of a”" not in text
    page = render_report(path)
    assert "&lt;b&gt;row&lt;/b&gt; of c" in page and 'id="shares"' in page and "c (25%)" in page
    card = dataset_card(path, "c", improve="P")
    assert "### At the others' expense" in card and "| 25% | 24 |" in card and "of c”" not in card
    assert "not the effect of adding" in printed("effects", path)


def test_the_luckiest_half_gives_no_advice_on_its_datasets():
    (decision,) = decide(table(["none", *HALVES], [1], P=lambda held: 50 + 9 * bool(held)), "P")
    assert decision.verdict == "try" and {each.verdict for each in decision.datasets} == {None}


def test_a_dataset_of_the_base_gets_its_effect_and_no_advice_to_add_it():
    whole = "+".join(NAMES)
    (decision,) = decide(pl.concat([screen(), table([whole], [1], 0)]), "P", base=whole)
    assert [(each.verdict, len(each.share_effects)) for each in decision.datasets] == [(None, 1)] * 8


@pytest.mark.parametrize("base", ["none", "whole"])
def test_one_harmful_dataset_of_a_hundred_is_named_under_the_headline_and_not_called_noise(base, tmp_path):
    names, random = [f"d{number}" for number in range(100)], np.random.default_rng(0)
    rows = [
        ("+".join(names[at] for at in half), seed, 50 - (7 in half) + random.normal())
        for seed, half in enumerate(screen_design(128, 100, 50))
    ]
    base = "+".join(names) if base == "whole" else base
    runs = pl.DataFrame([*rows, (base, 0, 49.5)], ["datasets", "seed", "P"], orient="row")
    runs.write_csv(tmp_path / "runs.csv")
    assert decide(runs, "P", base=base)[0].distinct is False
    text = printed("decide", tmp_path / "runs.csv", "--improve", "P", "--base", base)
    assert "Harmful: At the others' expense, d7" in text and "from noise" not in text


def test_no_interval_is_wider_than_the_range_of_its_score():
    mixtures = {"a@1+b@9+c@5": 5, "a@2+b@8+c@5": 95, "a@3+b@6+c@6": 10, "a@2+b@9+c@4": 60, "a@9+b@1+c@5": 50}
    table = pl.DataFrame(list(mixtures.items()), ["datasets", "accuracy"], orient="row")
    found = effects(table).filter(reference="the others")
    assert (found["ci_low"].min(), found["ci_high"].max()) == (-100, 100)
