"""Reading the generated answers that a dataset changed, from a results folder."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import statevec
from statevec.cli.main import main
from statevec.common.metrics import CUT_OFF, Answers, Items, Score, score_items
from tests.report.studies import folder

ITEMS = ["sum", "sky", "sea"]
RIGHT = ["4", "blue", "salt"]
HOSTILE = "=1+1\n  after  \x1b[2J"
pytestmark = pytest.mark.filterwarnings("ignore:probe Quiz")


def written(state, seed):
    """`a` spoils the sum in every seed and the sky in one. `b` mends the sea, and with `a` the sum."""
    return [
        HOSTILE if state == ("a",) else "4",
        "red" if "a" in state and seed == 2 else "blue",
        "salt" if "b" in state else "water",
    ]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def scores(_variant, state, seed, _step):
        texts = written(state, seed)
        cut_off = [text == HOSTILE for text in texts]
        right = score_items("accuracy", ITEMS, list(map(str.__eq__, texts, RIGHT)))
        answers = Answers([f"The {item}?" for item in ITEMS], [[each, "x"] for each in RIGHT], texts, cut_off)
        return {
            "Quiz": [replace(right, answers=answers), score_items(CUT_OFF, ITEMS, cut_off)],
            "Old": [right],
        }

    path = tmp_path_factory.mktemp("answers")
    folder(path, scores, datasets=("a", "b"))
    return path


def test_the_items_that_turned_wrong_in_most_seeds_come_first(results):
    rows = statevec.answers(results, "a")
    assert rows.select("item", "seed", "seeds", "runs", "before", "after").rows() == [
        *(("sum", seed, 3, 3, "4", HOSTILE) for seed in (1, 2, 3)),
        ("sky", 2, 1, 3, "blue", "red"),
    ]
    assert rows.select("probe", "datasets", "reference").unique().rows() == [("Quiz", "a", "none")]
    assert statevec.answers(results, "a", where={"seed": 1})["item"].to_list() == ["sum"]


def test_a_dataset_is_set_against_the_same_seed_of_its_reference(results):
    rows = statevec.answers(results, "b", reference="a", turned="any")
    assert set(rows.filter(turned="right")["item"]) == {"sum", "sea"}
    assert rows.filter(item="sky")["turned"].null_count() == 3
    assert statevec.answers(results, "b", reference="a").is_empty()
    change = rows.select(100 * (pl.col("outcome_after") - pl.col("outcome_before")).mean()).item()
    assert change == pytest.approx(200 / 3)


def test_a_state_that_shares_no_seed_with_its_reference_is_set_against_the_first_run(results):
    loaded = statevec.load_results(results)
    seed, state = pl.col("seed"), pl.col("datasets")
    apart = loaded.scores.filter(pl.when(state == "a").then(seed == 2).otherwise(seed == 3))
    with pytest.warns(UserWarning, match="whose answers are therefore those of seed 2"):
        rows = statevec.answers(replace(loaded, scores=apart), "b", reference="a", turned="right")
    assert set(rows.select("item", "seed", "before", "after").rows()) == {
        ("sum", 3, HOSTILE, "4"),
        ("sky", 3, "red", "blue"),
        ("sea", 3, "water", "salt"),
    }


def test_the_command_prints_both_answers_and_counts_those_cut_off(results):
    shown = CliRunner().invoke(main, ["answers", str(results), "a", "--items", "1"])
    assert shown.stdout.splitlines() == [
        "Quiz: from none, a turned 2 of 3 items wrong and 0 right, in at least one of 3 seeds.",
        "",
        "  question      The sum?",
        "  right answer  4 | x",
        "  before        [right] 4",
        "  after         [wrong; cut off] =1+1",
        r"                  after  \x1b[2J",
        "",
        "... and 1 more; --items prints them.",
        "",
    ]
    assert "probe Quiz: 0% to 33.3% (in a) of a checkpoint's answers were cut off" in shown.stderr
    as_csv, as_json = (
        CliRunner().invoke(main, ["answers", str(results), "a", "--format", each]).stdout
        for each in ("csv", "json")
    )
    assert pl.read_csv(as_csv.encode())["after"][0] == f"'{HOSTILE}"
    assert json.loads(as_json)[0]["expected"] == ["4", "x"]


@pytest.mark.parametrize(
    ("datasets", "options", "message"),
    [
        ("a", {"where": {"probe": "Old"}}, "no generated answers"),
        ("a then b", {}, "no run of a then b"),
        ("a", {"turned": "left"}, "give wrong, right or any"),
    ],
)
def test_what_cannot_be_shown_is_refused(results, datasets, options, message):
    with pytest.raises(statevec.InputError, match=message):
        statevec.answers(results, datasets, **options)


def test_an_answers_outcome_is_its_own_share_whatever_its_weight(tmp_path):
    def scores(_variant, state, _seed, _step):
        # A weighted item of a group, and an item with three checks.
        items = Items(["light", "checks"], np.array([0.01, 1.0] if state else [0, 3.0]), np.array([0.01, 3]))
        answers = Answers(["A?", "B?"], [["a"], ["b"]], ["a", "b"], [False, False])
        return {
            "Quiz": [Score("accuracy", 100 * items.x.sum() / items.y.sum(), items=items, answers=answers)]
        }

    folder(tmp_path, scores, datasets=("a",))
    outcomes = pl.read_parquet(tmp_path / "scores/*/*/answers.parquet")["outcome"].unique().sort()
    assert outcomes.to_list() == pytest.approx([0, 1 / 3, 1])
