"""Items from lm-evaluation-harness's samples, and the interval that they give two checkpoints."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score, matthews_corrcoef

from statevec import AnalysisNote, InputError, compare, effects, import_scores, load_results
from statevec.cli.main import main
from statevec.common.notes import collected_notes
from statevec.data.lm_eval.outcomes import items_behind
from tests.analysis.studies import only, quiet

pytestmark = quiet

DATE = "2026-01-01T10-00-00.123456"
BEFORE, FLIPS = np.random.default_rng(0).random((2, 60)) < [[0.5], [0.2]]
AFTER = BEFORE ^ FLIPS


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def logged(folder, tasks, stated=None, documents=None, prompt="Q: {}", **changes):
    """Files as `--log_samples` writes them. `tasks` has each `metric,filter`'s values; scores are means."""
    Path(folder).mkdir(parents=True)
    results = {}
    for task, metrics in tasks.items():
        lines = []
        for filtered in dict.fromkeys(key.split(",")[1] for key in metrics):
            own = {key.split(",")[0]: list(v) for key, v in metrics.items() if key.endswith(f",{filtered}")}
            for position in range(len(next(iter(own.values())))):
                name = documents[position] if documents else position
                line = {"doc_id": position, "doc": {"q": f"{task} {name}"}, "target": "a", "filter": filtered}
                line["arguments"] = {"gen_args_0": {"arg_0": prompt.format(name)}}
                lines.append(line | {metric: values[position] for metric, values in own.items()})
        text = "".join(json.dumps(line, default=float) + "\n" for line in lines)
        Path(folder, f"samples_{task}_{DATE}.jsonl").write_text(text)
        results[task] = {key: float(np.mean(v)) for key, v in metrics.items() if np.isscalar(v[0])}
    for task, scores in (stated or {}).items():
        results[task] = results.get(task, {}) | scores
    counts = {task: {"effective": len(next(iter(metrics.values())))} for task, metrics in tasks.items()}
    content = {"results": results, "n-samples": counts, **changes}
    Path(folder, f"results_{DATE}.json").write_text(json.dumps(content))


def compared(read=None, **options):
    with collected_notes() as notes:
        import_scores(["none=base", "chat=tuned"], out="states.csv", read=read)
        rows = compare("states.csv", "none", "chat", **options)
    return rows, " ".join(notes)


def assert_paired_t_test(row, after, before, scale=100):
    expected = stats.ttest_rel(scale * np.float64(after), scale * np.float64(before))
    assert (row["p"], row["df"]) == pytest.approx((expected.pvalue, expected.df))
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(
        np.clip(expected.confidence_interval(), -100, 100)
    )
    assert row["note"] == "these checkpoints only"


def test_two_checkpoints_get_the_paired_t_test_under_each_filter():
    logged("base", {"sums": {"exact_match,strict": BEFORE, "exact_match,loose": BEFORE | FLIPS}})
    logged("tuned", {"sums": {"exact_match,strict": AFTER, "exact_match,loose": BEFORE}})
    rows, notes = compared()
    assert_paired_t_test(only(rows, metric="exact_match,strict"), AFTER, BEFORE)
    assert_paired_t_test(only(rows, metric="exact_match,loose"), BEFORE, BEFORE | FLIPS)
    assert "not for their training" in notes and "not the same" not in notes
    printed = CliRunner().invoke(main, ["compare", "states.csv", "none", "chat"]).stdout
    assert printed.count("these checkpoints only") >= 2


def test_an_effect_of_training_still_needs_seeds_and_points_to_compare():
    logged("base", {"t": {"acc,none": BEFORE}})
    logged("tuned", {"t": {"acc,none": AFTER}})
    compared()
    with pytest.warns(AnalysisNote, match="statevec compare RESULTS STATE STATE"):
        assert only(effects("states.csv"), layer="last")["p"] is None


def test_two_steps_of_one_run_are_compared_over_items_and_several_seeds_are_not():
    for seed in (1, 2):
        logged(f"chat/100/{seed}", {"t": {"acc,none": np.roll(BEFORE, seed - 1)}})
        logged(f"chat/200/{seed}", {"t": {"acc,none": AFTER if seed == 1 else BEFORE | FLIPS}})
    table = import_scores("{datasets}/{step}/{seed}", out="chat/states.csv")
    assert_paired_t_test(only(compare(table, "100", "200", where={"seed": 1}), layer="last"), AFTER, BEFORE)
    both = only(compare("chat/states.csv", "100", "200"), layer="last")
    assert (both["seeds"], both["items"], both["note"]) == (2, 60, None)


def test_items_are_paired_by_their_content_and_not_by_their_position():
    order = np.random.default_rng(1).permutation(60).tolist()
    logged("base", {"t": {"acc,none": BEFORE}})
    logged("tuned", {"t": {"acc,none": AFTER[order]}}, documents=order)
    assert_paired_t_test(only(compared()[0], layer="last"), AFTER, BEFORE)


def test_other_items_are_refused_and_if_accepted_are_not_paired():
    logged("base", {"t": {"acc,none": BEFORE}})
    logged("tuned", {"t": {"acc,none": AFTER}}, documents=range(100, 160))
    with pytest.raises(InputError, match=r"only 0 of the 120 items of t are in both.*ignore=items"):
        compared()
    rows, notes = compared({"ignore": "items"})
    assert "only 0 of the 120 items of t are in both" in notes and "do not have the same items" in notes
    assert only(rows, layer="last")["se"] == pytest.approx(
        100 * math.hypot(stats.sem(BEFORE), stats.sem(AFTER))
    )


def test_other_prompts_are_refused_unless_accepted():
    logged("base", {"t": {"acc,none": BEFORE}})
    logged("tuned", {"t": {"acc,none": AFTER}}, prompt="Question: {}")
    with pytest.raises(InputError, match=r"60 of 60 items of t differ in prompt or target.*ignore=prompts"):
        compared({"ignore": "items"})
    assert "60 of 60 items of t differ in prompt or target" in compared({"ignore": "prompts"})[1]


@pytest.mark.parametrize("order", [1, -1])
def test_an_accepted_setting_excuses_no_other_items_and_no_other_prompts_under_one_value(order):
    def imported(*names):
        runs = ["none=base", *(f"{name}={name}" for name in names)]
        return import_scores(runs[::order], read={"ignore": "few-shot_examples"})

    scores, shots = {"t": {"acc,none": BEFORE}}, {"n-shot": {"t": 5}}
    logged("base", scores, **{"n-shot": {"t": 0}})
    logged("a", scores, prompt="Shots {}", **shots)
    logged("b", scores, prompt="Other shots {}", **shots)
    logged("c", scores, documents=range(100, 160), **shots)
    assert len(imported("a")) == 2
    with pytest.raises(InputError, match="ignore=prompts"):
        imported("a", "b")
    with pytest.raises(InputError, match="ignore=items"):
        imported("c")


def test_a_setting_that_is_accepted_may_change_the_prompts():
    logged("base", {"t": {"acc,none": BEFORE}}, **{"n-shot": {"t": 0}})
    logged("tuned", {"t": {"acc,none": AFTER}}, prompt="Q: 1 A: 2 Q: {}", **{"n-shot": {"t": 1}})
    assert "differ in prompt or target" in compared({"ignore": "few-shot_examples"})[1]


def test_checkpoints_that_agree_on_every_item_have_no_interval():
    logged("base", {"t": {"acc,none": BEFORE}})
    logged("tuned", {"t": {"acc,none": BEFORE}})
    row = only(compared()[0], layer="last")
    assert (row["estimate"], row["p"], row["note"]) == (0, None, "no variance")


def test_percentages_and_scores_without_a_unit_keep_their_scale():
    logged("base", {"t": {"f1,none": 100.0 * BEFORE, "rouge,none": 0.5 * BEFORE}})
    logged("tuned", {"t": {"f1,none": 100.0 * AFTER, "rouge,none": 0.5 * AFTER}})
    rows, _ = compared()
    assert_paired_t_test(only(rows, metric="f1"), AFTER, BEFORE)
    assert_paired_t_test(only(rows, metric="rouge"), AFTER, BEFORE, scale=0.5)


def test_the_error_of_a_difference_in_perplexity_is_the_bootstraps():
    random = np.random.default_rng(2)
    words = random.integers(5, 50, 400)
    before = -words * random.normal(3, 0.3, 400)
    after = before + words * random.normal(0.1, 0.1, 400)

    def perplexity(sums, lengths):
        return np.exp(-sums.sum(axis=-1) / lengths.sum(axis=-1))

    for folder, sums in (("base", before), ("tuned", after)):
        pairs = [[each, int(count)] for each, count in zip(sums, words, strict=True)]
        stated = {"t": {"word_perplexity,none": perplexity(sums, words)}}
        logged(folder, {"t": {"word_perplexity,none": pairs}}, stated)
    draws = random.integers(0, 400, (4000, 400))
    differences = perplexity(after[draws], words[draws]) - perplexity(before[draws], words[draws])
    row = only(compared()[0], layer="last")
    assert (row["se"], row["better"]) == (pytest.approx(differences.std(), rel=0.04), "lower")


@pytest.mark.parametrize("by_size", [True, False])
def test_a_group_has_the_items_of_its_tasks_under_its_own_weights(by_size):
    """One of these runs has the same score on both tasks, so that either weighting fits it."""
    weights = np.ones(60) if by_size else np.repeat([1 / 20, 1 / 40], [20, 40])
    for folder, right in (("base", BEFORE), ("tuned", AFTER)):
        tasks = {"a": {"acc,none": right[:20]}, "a_b": {"acc,none": right[20:]}}
        stated = {"all": {"acc,none": np.average(right, weights=weights)}}
        logged(folder, tasks, stated, group_subtasks={"all": ["inner", "a_b"], "inner": ["a"], "a": []})
    row = only(compared()[0], probe="all")
    changes = 100.0 * AFTER - 100.0 * BEFORE
    pulls = weights / weights.sum() * (changes - np.average(changes, weights=weights))
    assert (row["items"], row["se"]) == (60, pytest.approx(math.sqrt((pulls**2).sum() * 60 / 59)))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-20], "has no whole sample on line 60"),
        (lambda text: "".join(text.splitlines(True)[:10]), "has 10 documents, and its scores are of 60"),
        (lambda text: text.replace('"acc": 1.0', '"acc": 0.0', 1), "no mean of their samples"),
    ],
)
def test_samples_that_do_not_give_the_score_are_named_and_the_score_is_kept(spoil, message):
    logged("base", {"t": {"acc,none": BEFORE}})
    logged("tuned", {"t": {"acc,none": AFTER}})
    samples = Path(f"tuned/samples_t_{DATE}.jsonl")
    samples.write_text(spoil(samples.read_text()))
    rows, notes = compared()
    assert message in notes
    assert (only(rows, layer="last")["estimate"], only(rows, layer="last")["p"]) == (
        pytest.approx(100 * (AFTER.mean() - BEFORE.mean())),
        None,
    )


def test_samples_as_windows_saves_them_and_as_older_versions_wrote_them_are_read():
    for folder, right in (("base", BEFORE), ("tuned", AFTER)):
        logged(folder, {"t": {"acc,first": ~right, "acc,second": right}})
        samples = Path(folder, f"samples_t_{DATE}.jsonl")
        text = samples.read_text().replace('"filter": "first", ', "").replace('"filter": "second", ', "")
        samples.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    assert_paired_t_test(only(compared()[0], metric="acc,second"), AFTER, BEFORE)


def test_a_table_keeps_its_items_when_it_is_relabelled_and_not_when_a_score_is_changed():
    logged("base", {"t": {"acc,none": BEFORE}})
    logged("tuned", {"t": {"acc,none": AFTER}})
    table = import_scores(["none=base", "chat=tuned"], out="states.csv")
    renamed = table.with_columns(pl.col("datasets").replace("chat", "code")).reverse()
    assert_paired_t_test(only(compare(renamed, "none", "code"), layer="last"), AFTER, BEFORE)
    with pytest.warns(AnalysisNote, match="not those of their items"):
        assert load_results(table.with_columns(pl.col("score") + 1)).items is None
    next(Path().glob("states.items.*")).unlink()
    with pytest.warns(AnalysisNote, match="keep it beside the table"):
        assert load_results("states.csv").items is None


def test_without_out_the_columns_are_as_released_and_a_note_says_where_items_go():
    logged("base", {"t": {"acc,none": BEFORE}})
    with pytest.warns(AnalysisNote, match="only if the table is written with --out"):
        assert import_scores(f"none=base/samples_t_{DATE}.jsonl").columns[-3:] == ["score", "unit", "better"]
    Path(f"base/results_{DATE}.json").unlink()
    with pytest.raises(InputError, match="no result file of its date"):
        import_scores(f"none=base/samples_t_{DATE}.jsonl")


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=2, max_size=30))
def test_pairs_of_classes_give_scikit_learns_f1_and_matthews(pairs):
    pairs = [(0, 1), (1, 1), *pairs]
    ids, (gold, predicted) = list(map(str, range(len(pairs)))), zip(*pairs, strict=True)
    for metric, score in (("f1", f1_score(gold, predicted)), ("mcc", matthews_corrcoef(gold, predicted))):
        assert items_behind(metric, score, ids, pairs) and not items_behind(metric, score + 0.01, ids, pairs)


def test_published_results_import_with_the_scores_that_they_state(data_dir):
    for file in sorted((data_dir / "evaluations/lm_eval").glob("*results*.json")):
        with collected_notes() as notes:
            table = import_scores(f"none={file}", out=f"{file.stem}.csv")
        stated = {
            (task, key.removesuffix(",none")): value
            for task, values in json.loads(file.read_text())["results"].items()
            for key, value in values.items()
            if "," in key and "stderr" not in key
        }
        found = {(row["probe"], row["metric"]): row["score"] / 100 for row in table.iter_rows(named=True)}
        assert found == pytest.approx(stated)
    # Its ten published samples are all wrong, as are all 5,000, so their mean alone would pass.
    assert "has 10 documents, and its scores are of 5000" in notes[0] and "items_at" not in table
