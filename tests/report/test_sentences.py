import json
import re
from dataclasses import astuple, replace

import polars as pl
import pytest
from click.testing import CliRunner
from scipy import stats

from statevec import dataset_card, effects, interactions, load_results, recommend, suggest
from statevec.cli.main import main
from statevec.cli.summary import print_summary
from statevec.data.builtin.catalogue import CATALOGUE
from statevec.report.content import Content
from statevec.report.page import Report
from statevec.report.sentences.datasets import together_lines
from statevec.report.sentences.text import decision_text
from tests.analysis.decision.tables import random_table
from tests.report import studies
from tests.report.pages import drawn, page_of, section, text, words

pytestmark = pytest.mark.filterwarnings("ignore::statevec.common.notes.AnalysisNote")

PULLS = {"math": (6, -0.2, 0.2), "code": (2, -3, 0), "poems": (0.1, 0, -0.3)}


def answer_of(results, **options):
    (answer,) = decision_text(Content(load_results(results), **options)).answers
    return answer


def by_label(lines):
    return {line.label: line for line in lines}


def wobbling(means, spread=1.0):
    """Each state's mean by probe. Only the trained states vary, by `spread` either way."""
    return pl.DataFrame(
        {"datasets": state, "seed": seed}
        | {probe: mean + 10 * spread * wobble * (state != "none") for probe, mean in scores.items()}
        for state, scores in means.items()
        for seed, wobble in studies.WOBBLE.items()
    )


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return studies.added_to_chat(tmp_path_factory.mktemp("chat"), PULLS)


def test_the_answer_is_the_first_of_recommend_and_each_dataset_gets_the_planted_verdict(chat):
    answer = answer_of(chat)
    assert answer.headline == f"Train {recommend(chat)['datasets'][0]}." == "Train chat+math."
    assert [(line.label, line.verdict) for line in answer.findings[:3]] == [
        ("math", "Add it"),
        ("code", "Leave it out"),
        ("poems", "Leave it out for now"),
    ]
    lines, advice = by_label(answer.findings), by_label(answer.advice)
    assert "breaks the limit on Piqa" in lines["code"].text
    # A loss that rises is a harm, and one that falls is a help.
    assert "Harms Text by 0.19 ±" in lines["math"].text and "Helps Text by 0.29 ±" in lines["poems"].text
    assert advice["Harm"].text.startswith("Outside the aim, Text is 0.19 ±")
    assert advice["Recipe"].text == "chat (2,000 examples) and math (2,000 examples), mixed together."


def test_the_card_has_the_decision_and_the_datasets_own_line(chat):
    card = dataset_card(chat, "code").replace("\\", "")
    assert f"Train chat+math. code: Leave it out. {by_label(answer_of(chat).findings)['code'].text}" in card


def numbers_in(value):
    """Every number of a decision, in its labels too, and half of each interval."""
    if isinstance(value, dict):
        if value.get("ci_low") is not None:
            yield (value["ci_high"] - value["ci_low"]) / 2
        value = list(value.values())
    if isinstance(value, list):
        yield from (number for each in value for number in numbers_in(each))
    else:
        yield from map(float, re.findall(r"\d+\.?\d*(?:e-?\d+)?", json.dumps(value)))


@pytest.mark.parametrize("draw", range(6))
def test_every_number_of_the_text_and_the_figures_is_in_the_value(draw):
    content = Content(load_results(random_table(draw)), improve="P", protect={"Q": 1})
    (decision,), (answer,) = content.decisions.values(), decision_text(content).answers
    said = [
        answer.headline,
        *answer.doubts,
        *(" ".join(astuple(x)) for x in (*answer.advice, *answer.findings)),
    ]
    for figure in Report(content).figures():
        if figure.kind in ("mixture", "intervals", "amounts"):
            cells = (cell for table in figure.tables() for row in table.rows for cell in row)
            said += [re.sub(r"q = \S+", "", " ".join(cell)) for cell in cells]
            said += [word for axes in drawn(figure).axes for word in words(axes)] if draw < 2 else []
    known = set(numbers_in(decision.to_dict()))
    printed = list(re.finditer(r"\d+(?:\.(\d+))?", " ".join(said)))
    assert len(printed) > 20
    for found in printed:
        assert any(f"{each:.{len(found[1] or '')}f}" == found[0] for each in known), found[0]


def test_the_page_and_the_end_of_a_run_say_the_same_in_plain_words(chat, capsys):
    print_summary(chat)
    printed, page = capsys.readouterr().out, text(section(page_of(chat), "decision"))
    assert re.findall(r"[\w+.±]+", printed) == re.findall(r"[\w+.±]+", page)[1:]
    assert "Sums (arithmetic)" in page
    assert not re.search(r"\b([pq]|references?|spill-over|significant|interval|probes?)\b", page)
    assert max(map(len, printed.splitlines())) <= 100


@pytest.mark.parametrize("draw", range(4))
def test_a_line_helps_or_harms_just_where_effects_has_a_star(tmp_path, draw):
    path = studies.noisy(tmp_path / "t.csv", list("abc"), list("PQRSTU"), effect=0.6, seed=draw)
    lines = by_label(answer_of(path).findings)
    for row in effects(path).iter_rows(named=True):
        clauses = re.split(r"(?<=\.) ", lines[row["datasets"]].text)
        named = [clause for clause in clauses if re.search(rf"\b{row['probe']}\b", clause)]
        opening = "Unclear on"
        if row["stars"] or row["p"] < 0.05:
            opening = (("May harm", "May help"), ("Harms", "Helps"))[row["stars"] > 0][row["estimate"] > 0]
            assert len(named) == 1
        assert all(clause.startswith(opening) for clause in named)


def test_a_loss_that_just_misses_its_star_is_said_and_no_change_is_not_listed():
    flat = dict.fromkeys(["Q", "R", "S"], 50)
    frame = wobbling({"none": {"Length": 60, **flat}, "sst2": {"Length": 55.9, **flat}}).with_columns(
        gsm8k=0.0
    )
    row = effects(frame, method="paired").row(0, named=True)
    assert row["p"] < 0.05 < row["q"]
    low, high = stats.ttest_1samp([3.1, 4.1, 5.1], 0).confidence_interval()
    (line,) = answer_of(frame, method="paired").findings
    assert line.text.startswith(f"May harm Length by 4.1 ±{(high - low) / 2:.1f}.")
    assert line.text.endswith("Leaves gsm8k exactly as it was.")
    (figure,) = [
        f for f in Report(Content(load_results(frame), method="paired")).figures() if f.kind == "intervals"
    ]
    sheet = drawn(figure)
    assert "may be worse" in [each.get_text() for each in sheet.legends[0].texts]
    assert [line.get_marker() for line in sheet.axes[0].lines[2:]] == ["D"]


@pytest.mark.parametrize("draw", range(5))
def test_the_luckiest_mixture_of_useless_datasets_is_not_called_settled(tmp_path, draw):
    path = studies.noisy(tmp_path / "t.csv", list("abcde"), ["P"], effect=0, seed=draw)
    answer = answer_of(path, improve="P")
    assert answer.tone != "yes"
    assert all(line.tone != "yes" for line in answer.findings)


def test_an_open_limit_points_to_the_runs_that_suggest_lists(tmp_path):
    path = studies.added_to_chat(tmp_path, {"math": (12, -0.5, 0)}, noise=1)
    answer = answer_of(path)
    assert answer.headline == "Try chat+math. It is not proven."
    assert by_label(answer.advice)["Next"].text.startswith("Give the study `search: {runs: N}`")
    table = load_results(path).scores.select("datasets", "seed", "probe", "score")
    from_table = answer_of(table, improve="Sums", protect={"Piqa": 1})
    assert (
        by_label(from_table.advice)["Next"].text == "`statevec suggest` lists the runs that would settle it."
    )
    assert set(suggest(path, "Sums", {"Piqa": 1})["datasets"]) == {"chat", "chat+math"}


def test_more_seeds_are_not_asked_for_a_mixture_that_was_never_trained(tmp_path):
    answer = answer_of(studies.added_to_chat(tmp_path, {"math": PULLS["math"], "code": PULLS["code"]}, 1))
    assert answer.headline == "Train chat+math."
    assert "Next" not in by_label(answer.advice)


def test_a_pair_whose_star_is_not_firm_is_called_a_close_call(data_dir):
    results = load_results("paper", data_dir=data_dir)
    starred = interactions(results, where={"model": "bert"}).filter(pl.col("stars") > 0)
    content = Content(results, {"model": "bert"})
    (decision,) = content.decisions.values()
    assert set(starred["firm"]) == {True, False}
    for pair, probe, firm in starred.select("datasets", "probe", "firm").rows():
        rows = [row for row in decision.interactions if (row["datasets"], row["probe"]) == (pair, probe)]
        (line,) = together_lines(content, replace(decision, interactions=rows))
        assert ("parts (a close call)." in line.text) != firm


def test_one_seed_settles_nothing(tmp_path):
    answer = answer_of(studies.added_to_chat(tmp_path, PULLS, seeds=[1]))
    assert answer.headline.startswith("Try ")
    assert {line.tone for line in answer.findings} == {"open"}
    assert all(line.text.count("Seems to") and "Helps" not in line.text for line in answer.findings)
    assert "`search: {runs: N}`" in by_label(answer.advice)["Next"].text


def test_where_nothing_serves_the_aim_the_answer_is_the_base(tmp_path):
    answer = answer_of(studies.added_to_chat(tmp_path, {"code": (2, -3, 0), "spam": (-2, 0, 0)}))
    assert answer.headline.startswith("Keep chat.")
    assert [line.verdict for line in answer.findings[:2]] == ["Leave it out"] * 2
    assert "With chat+code, Sums" in by_label(answer.advice)["Trade-off"].text
    assert "which breaks the limit" in by_label(answer.advice)["Trade-off"].text
    useless = answer_of(studies.added_to_chat(tmp_path / "useless", {"spam": (-2, 0, 0)}))
    assert "Trade-off" not in by_label(useless.advice)


def test_an_aim_that_only_protects_judges_each_dataset_by_its_limit(tmp_path):
    answer = answer_of(studies.added_to_chat(tmp_path, PULLS, aim={"protect": {"Piqa": 1}}))
    verdicts = {line.label: line.verdict for line in answer.findings[:3]}
    assert verdicts == dict.fromkeys(PULLS, "Keeps the limits") | {"code": "Leave it out"}


def test_amounts_say_how_much_and_where_more_stops_helping(tmp_path):
    answer = answer_of(studies.amounts_of_math(tmp_path))
    # The planted loss on Piqa, 3 times the share cubed, reaches the limit at 69%.
    share = int(re.fullmatch(r"Train chat\+math@(25|50)%\.", answer.headline)[1])
    (math,) = answer.findings
    assert math.verdict == f"Add {share}% ({20 * share:,} examples)" and math.text.startswith(f"At {share}%:")
    assert "On Sums, more than 25% (500 examples) changes little." in math.text
    assert by_label(answer.advice)["Cost"].text.startswith("Piqa is 0.")


def test_a_recipe_leads_with_its_largest_share():
    means = {"none": {"P": 50}, "a@0.1+b@0.7+c@0.2": {"P": 60}, "a@0.5+c@0.5": {"P": 51}}
    recipe = by_label(answer_of(wobbling(means, 0.1), improve="P").advice)["Recipe"]
    assert recipe.text == "b (0.7), c (0.2) and a (0.1), mixed together."


def test_orders_say_which_goes_first_and_what_is_forgotten(tmp_path):
    answer = answer_of(studies.in_both_orders(tmp_path))
    assert answer.headline == "Train chat then math."
    assert answer.advice[0].text == "First chat (2,000 examples); then math (2,000 examples)."
    lines = by_label(answer.findings)
    assert lines["Order"].text.startswith("“chat then math” beats “math then chat” on Sums by 6.")
    assert lines["Forgetting"].text.startswith("The last stage of “math then chat” harms Sums")


def test_each_model_has_its_own_answer_and_a_table_takes_its_aim_from_flags(tmp_path):
    frames = [
        wobbling({"none": {"P": 50}, "a": {"P": 50 + gain}}, 0.1).with_columns(model=pl.lit(model))
        for model, gain in (("small", 5), ("large", -5))
    ]
    pl.concat(frames).write_csv(tmp_path / "t.csv")
    command = ["report", str(tmp_path / "t.csv"), "--out", str(tmp_path / "r.html"), "--improve", "p"]
    printed = " ".join(CliRunner().invoke(main, command).stdout.split())
    assert "small: Train a." in printed and "large: Train on none of these datasets." in printed
    assert "Higher was assumed" in printed


def test_a_model_without_effects_is_named():
    whole = wobbling({state: {"P": 50, "Q": 50} for state in ("none", "a", "b", "a+b")}, 0.1)
    lone = whole.filter(datasets="a+b")
    frame = pl.concat([whole.with_columns(model=pl.lit("full")), lone.with_columns(model=pl.lit("lone"))])
    assert "There are no lines for lone" in decision_text(Content(load_results(frame))).key


def test_an_aim_whose_probe_is_not_selected_says_why_there_is_no_answer(chat):
    answer = answer_of(chat, where={"probe": ["Sums", "Text"]})
    assert answer.headline.startswith("No decision") and "there is no score of Piqa" in answer.doubts[0]


def test_a_built_in_probe_has_its_meaning_unless_the_study_gives_another(tmp_path):
    probes = {
        "Sums": {"builtin": "senteval/bigram_shift"},
        "Piqa": {"builtin": "senteval/tense", "meaning": "verbs"},
        "Text": {"builtin": "ud/en_ewt", "kind": "loss"},
    }
    (line,) = answer_of(studies.added_to_chat(tmp_path, {"a": (5, -5, 1)}, probes=probes)).findings
    assert all(said in line.text for said in ("Sums (word order)", "Piqa (verbs)"))
    (line,) = answer_of(tmp_path, where={"probe": "Text"}).findings
    assert "Text (English web text)" in line.text
    assert [name for name, builtin in CATALOGUE.items() if not builtin.meaning] == []


@pytest.mark.parametrize("aim", [{}, {"protect": {"Piqa": 5}}], ids=["its own aim", "another"])
def test_a_search_does_not_call_a_dataset_unclear_below_its_proven_gain(tmp_path, aim):
    answer = answer_of(studies.searched(tmp_path), **aim)
    lines = by_label(answer.findings)
    assert "Confirmed" in by_label(answer.advice) and lines["maths"].verdict.startswith("Add")
    assert "from the others" not in lines["maths"].text and "harms Piqa" in lines["code"].text
    assert not any("unclear" in line.text.lower() or "not measured" in line.text for line in lines.values())


def test_a_part_of_a_proven_mixture_is_not_said_to_be_proven_itself(tmp_path):
    lines = by_label(answer_of(studies.searched(tmp_path, wildchat=2)).findings)
    assert lines["maths"].verdict.startswith("Add") and lines["wildchat"].verdict.startswith("Add")
    assert "Only the whole mixture is proven" in lines["wildchat"].text


def test_the_gain_names_a_probe_that_should_improve_and_did_not():
    truth = {"chat": (30, 50), "chat+math": (40, 49.99)}
    noise = {"chat": (0.1, -0.2, 0.1), "chat+math": (-0.3, 0.1, 0.2)}
    rows = [
        (state, seed, sums + each, code + each)
        for state, (sums, code) in truth.items()
        for seed, each in enumerate(noise[state])
    ]
    table = pl.DataFrame(rows, ["datasets", "seed", "Sums", "Code"], orient="row")
    gain = by_label(answer_of(table, improve=["Sums", "Code"]).advice)["Gain"].text
    assert gain.endswith("It shows no gain on Code.")
