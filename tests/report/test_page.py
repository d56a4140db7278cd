import csv
import re
import warnings

import pytest
from scipy import stats

from statevec.analysis.effects import effects
from statevec.analysis.forecasting.predict import predict
from statevec.common.errors import InputError
from statevec.common.metrics import Score
from statevec.report.page import render_report
from tests.report import studies
from tests.report.pages import findings, page_of, parse, rows, section, section_names, text

pytestmark = pytest.mark.filterwarnings("ignore::statevec.common.notes.AnalysisNote")

EVERY_KIND = ("intervals", "effects", "interactions", "references", "arrow", "parallelogram", "by layer")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return studies.planted(tmp_path_factory.mktemp("planted") / "planted.csv")


@pytest.fixture(scope="module")
def html(planted):
    return render_report(planted)


@pytest.fixture(scope="module")
def page(html):
    return parse(html)


def test_findings_lead_and_give_the_interval_of_a_t_test(page):
    # cola's two references give 5 + 2w and 5 - w, so their mean is 5 + w/2, with w = -0.1, 0, 0.1.
    low, high = stats.ttest_1samp([4.95, 5, 5.05], 0).confidence_interval()
    assert section_names(page)[:2] == ["decision", "words"]
    assert findings(page)[0].startswith(f"cola Helps Depth by 5.0 ±{(high - low) / 2:.1f}.")
    assert ["cola", "Depth", "up", "2 of 2"] in rows(section(page, "references"))


def test_a_drop_is_worded_without_a_sign(page):
    low, high = stats.ttest_1samp([2.7, 3, 3.3], 0).confidence_interval()
    assert findings(page)[-1] == (
        f"Together cola and rte do 3.0 ±{(high - low) / 2:.1f} worse on Tense than the sum of their parts."
    )


def test_a_table_gives_the_interval_of_each_cell_of_a_heat_map(page):
    low, high = stats.ttest_1samp([-2.7, -3, -3.3], 0).confidence_interval()
    header, pair = rows(section(page, "interactions"))
    cell = pair[header.index("Tense")].replace("\N{MINUS SIGN}", "-")
    assert pair[0] == "cola:rte" and re.match(rf"-3.0\*+ {low:.1f} to {high:.1f} q = ", cell)


def test_no_word_of_statistics_comes_before_its_meaning(page):
    before, _, after = text(page.find(".//main")).partition("uses these words.")
    assert not re.search(r"\b(q|references?|spill-over|significant)\b", before)
    terms = text(section(page, "words").find("div"))
    assert after.strip().startswith(terms)
    assert all(f"{word}: " in terms for word in ("q", "reference", "interaction", "persistent"))


def test_a_rise_in_loss_is_for_the_worse(page):
    assert re.search(r"Harms Tense by .* and wiki loss by 0.25 ", findings(page)[0])


def test_an_effect_that_turns_with_the_reference_says_so(tmp_path):
    means = {"none": 50, "a": 48, "b": 50, "a+b": 60}
    table = [
        {"datasets": state, "seed": seed, "P": mean + wobble * len(state) * (state != "none") / 3}
        for state, mean in means.items()
        for seed, wobble in studies.WOBBLE.items()
    ]
    found = findings(page_of(studies.write_table(tmp_path / "t.csv", table)))
    assert re.match(r"a Helps P by 4.0 ±\S+ \(but the reverse in some mixtures\)", found[0])


def test_pure_noise_has_no_findings_and_says_so(tmp_path):
    page = page_of(studies.noisy(tmp_path / "t.csv", ["a", "b", "c"], ["P", "Q"], effect=0))
    assert not re.search("Helps|Harms", text(section(page, "decision")))
    assert "No effect is significant (q < 0.05; 6 tested). That does not show" in text(
        section(page, "effects")
    )


def test_one_seed_gives_estimates_and_claims_no_test(tmp_path):
    page = page_of(studies.planted(tmp_path / "t.csv", seeds=[2]), painted=EVERY_KIND)
    assert "No effect could be tested, because there is only one seed" in text(section(page, "effects"))
    assert findings(page)[0].startswith("cola Seems to help Depth by 5.0.")
    assert "*" not in text(section(page, "effects"))


def test_only_the_parts_that_the_results_hold(page, tmp_path):
    assert section_names(page) == [
        *(
            "decision",
            "words",
            "effects",
            "interactions",
            "references",
            "planes",
            "scores",
            "warnings",
            "made",
        )
    ]
    lone = studies.planted(tmp_path / "t.csv", names=["cola"], probes=["Depth"])
    assert section_names(page_of(lone)) == ["decision", "words", "effects", "scores", "warnings", "made"]


def test_a_study_without_datasets_shows_scores_by_layer(tmp_path):
    page = page_of(studies.folder(tmp_path, studies.trajectory, datasets=()))
    assert section_names(page) == ["decision", "words", "curves", "scores", "made"]
    assert "the study trains nothing" in text(section(page, "decision"))
    assert rows(section(page, "scores"))[1] == ["none", "66.0", "90.0"]


@pytest.mark.parametrize(
    ("failed", "runs", "said"),
    [
        (["a+b"], 3, "Harms Tree by 20.0"),
        (["none", "a+b"], 4, "Every run of none failed"),
        (["a", "b", "a+b"], 9, "Every run of b failed"),
        (["none", "a", "b", "a+b"], 10, "Every run of none failed"),
    ],
)
def test_failed_runs_are_announced_and_listed_with_their_cause(tmp_path, failed, runs, said):
    page = page_of(
        studies.folder(tmp_path, studies.trajectory, datasets=("a", "b"), failed=failed), EVERY_KIND
    )
    assert "Every run of a+b failed (the loss became <nan>)." in text(section(page, "decision"))
    assert said in text(section(page, "decision"))
    assert text(section(page, "warnings")).count("the loss became <nan>") == runs


def test_warnings_go_into_the_page_and_not_to_the_caller(tmp_path):
    folder = studies.folder(tmp_path, studies.trajectory, notes=["12 examples are in two datasets"])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        page = page_of(folder)
    assert "12 examples are in two datasets" in text(section(page, "warnings"))
    assert "noise of seeds only" in text(section(page, "warnings"))
    assert "500 examples of each dataset, 10 epochs" in text(section(page, "made"))


def test_findings_are_of_the_last_step_and_layer_unless_another_is_chosen(tmp_path):
    folder = studies.folder(tmp_path, studies.trajectory, steps=("final", "epoch:1", "epoch:5"))
    assert findings(page_of(folder))[0].startswith("leyzer Harms Tree by 20.0 ±")
    earlier = page_of(folder, where={"step": "epoch:5"})
    assert findings(earlier)[0].startswith("leyzer Harms Tree by 10.0 ±")
    assert text(section(earlier, "decision").find("h3")) == "epoch:5"


def test_every_q_is_that_of_the_effects_command(tmp_path):
    folder = studies.folder(tmp_path, studies.trajectory, steps=("epoch:1", "final"))
    table = effects(folder).filter(step="final", probe="Tree", layer="4")
    header, (_, tree, *_) = rows(section(page_of(folder), "effects"))[:2]
    assert header[1].startswith("Tree") and tree.endswith(f"q = {table['q'].item():.2g}")


def test_decodability_gives_each_drop_its_verdict(tmp_path):
    page = page_of(studies.folder(tmp_path, studies.with_decodability))
    assert "2 comparisons: 1 harder to decode and 1 not recovered" in text(section(page, "decodability"))
    hidden, erased = rows(section(page, "decodability"))[1:]
    assert hidden[1:3] == ["Hidden", "harder to decode"]
    assert erased[1:3] == ["Erased", "not recovered"]
    assert [cell.split()[0] for cell in hidden[3:6]] == ["\N{MINUS SIGN}10.0", "\N{MINUS SIGN}10.0", "0.0"]
    assert hidden[6:] == ["3.00, 2.00", "0.001"]


def test_forecasts_are_of_untrained_mixtures_and_their_intervals_hold_the_planted_sum(tmp_path):
    def additive(variant, state, seed, step):
        pulls = {"a": 1, "b": 2, "c": 4, "d": 8}
        return {"P": [Score("accuracy", 50 + sum(map(pulls.get, state)) + studies.WOBBLE.get(seed, 0))]}

    page = page_of(studies.folder(tmp_path, additive, datasets=tuple("abcd")))
    forecasts, errors = section(page, "forecasts").iter("table")
    sums = {"a+b+c": 57, "a+b+d": 61, "a+c+d": 63, "b+c+d": 64}
    printed = predict(tmp_path, list(sums)).select("datasets", "estimate", "ci_high").rows()
    assert rows(forecasts)[1:] == [[mix, f"{x:.1f} ±{high - x:.1f}"] for mix, x, high in printed]
    assert all(abs(sums[mix] - x) < high - x for mix, x, high in printed)
    assert rows(errors)[1][0].startswith("each mixture (6)")


def test_odd_names_stay_text(tmp_path):
    page = page_of(studies.odd(tmp_path / "<b>.csv"), painted=["effects"])
    assert text(page.find(".//h1")) == "<b>"
    assert len(list(page.iter("script"))) == 1
    assert page.find(".//img") is None and page.find(".//header//b") is None
    labels = {text(label) for label in section(page, "effects").iter("text")}
    assert set(studies.ODD_NAMES) <= labels
    for name in studies.ODD_NAMES:
        assert any(line.startswith(f"{name} ") for line in findings(page))


def test_a_table_of_many_mixtures_without_none_still_gets_a_picture(tmp_path):
    table = [{"datasets": f"a@{n}+b@{100 - n}", "P": n % 7} for n in range(1, 100)]
    page = page_of(studies.write_table(tmp_path / "t.csv", table), painted=["scores"])
    assert "best: a@97+b@3" in text(section(page, "scores").find(".//svg"))


def test_under_where_the_notes_speak_of_the_rows_that_are_shown(tmp_path):
    table = [
        {"model": model, "datasets": state, "seed": seed, "P": 50 + wobble, "Q": 50 - wobble}
        for model in ("sound", "broken")
        for state in ("none", "a", "b", "a+b", "c")
        for seed, wobble in studies.WOBBLE.items()
    ]
    table[-1] |= {"P": "nan", "Q": "nan"}
    table[-4] |= {"P": 5}
    path = studies.write_table(tmp_path / "t.csv", table)
    said = {model: text(page_of(path, where={"model": model})) for model in ("sound", "broken")}
    assert "may have diverged" in said["broken"] and "of c under seed 3 failed" in said["broken"]
    assert "diverged" not in said["sound"] and "failed" not in said["sound"]


def test_a_search_lists_its_rounds_and_the_last_has_the_interval_that_confirms(tmp_path):
    page = page_of(studies.searched(tmp_path))
    assert section_names(page)[:4] == ["decision", "words", "search", "mixture"]
    _, first, *_, last = rows(section(page, "search"))
    assert first[0] == "4 best so far" and last[0].endswith("under new seeds")
    assert f"Train {last[1]}." in text(section(page, "decision"))
    assert any(line.startswith("Confirmed ") for line in findings(page))
    # The planted gain is 20.
    gain, low, high = map(float, last[2].replace(" to ", " ").split())
    assert low < 20 < high and f"Sums is {gain} ±" in text(section(page, "decision"))


def test_the_evidence_of_a_withheld_decision_says_that_it_is_in_doubt(page, tmp_path):
    doubted = page_of(studies.with_answers_cut_off(tmp_path))
    assert "withheld" in text(section(doubted, "words")) and "withheld" not in text(section(page, "words"))
    assert text(section(doubted, "decision").find(".//code")) == "max_new_tokens"


def test_the_same_results_give_the_same_bytes(planted, html):
    assert render_report(planted) == html


def test_a_table_of_ones_own_called_paper_is_not_credited_to_the_paper(tmp_path):
    assert "Published" not in render_report(
        studies.planted(tmp_path / "paper.csv", names=["a"], probes=["P"])
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"where": {"datasets": "cola"}}, "cannot choose by 'datasets'"),
        ({"where": {"probe": "Tens"}}, "no probe 'Tens'"),
        ({"probes": ["Depth", "depth"]}, "two different probes"),
        ({"probes": ["Depth", "Mood"]}, "no probe 'Mood'"),
    ],
)
def test_a_wrong_choice_is_refused(planted, options, said):
    with pytest.raises(InputError, match=said):
        render_report(planted, **options)


def test_the_published_scores_lead_with_the_papers_finding(data_dir):
    path = data_dir / "published" / "states.csv"
    with open(path) as file:
        runs = [row for row in csv.DictReader(file) if row["model"] == "bert"]
    scores = {
        (frozenset(r["datasets"].split("+")) - {"none"}, r["seed"]): float(r["BigramShift"]) for r in runs
    }
    gains = [
        scores[s | {"cola"}, seed] - x
        for (s, seed), x in scores.items()
        if "cola" not in s and (s | {"cola"}, seed) in scores
    ]
    assert findings(page_of(path))[0].startswith(f"cola Helps BigramShift by {sum(gains) / len(gains):.1f} ")
