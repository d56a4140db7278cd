"""For a chat model `init` drafts an aim and a search, whose answer `export` writes."""

import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.data.drafting.search import DraftedSearch
from statevec.planning.plan import make_plan
from statevec.study.file import load_study
from tests.models import SMOLLM, TINY_BERT

FILES = ["routes.csv", "--base", "chat.jsonl"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"Please see to ticket {n},{['Billing', 'Delivery'][n % 2]}\n" for n in range(200))
    Path("routes.csv").write_text(f"text,label\n{rows}")
    for name in ("chat", "sums"):
        turns = ({"prompt": f"Tell {name} {n}.", "completion": f"It is {name} {n}."} for n in range(200))
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, turns)))


def command(*arguments):
    return CliRunner().invoke(main, arguments)


def drafted(*arguments):
    result = command("init", *arguments)
    assert result.exit_code == 0, result.output
    return load_study("study.yaml"), result.stdout


def test_labels_become_answers_to_improve_and_the_base_is_protected():
    study, said = drafted("sums.jsonl", *FILES)
    assert study.datasets["routes"].task == "sft" and study.probes["routes_held_out"].check == "exact"
    assert study.aim.improve == {"sums_held_out": 0.05, "routes_held_out": 2}
    assert study.aim.protect == {"chat_held_out": 0.05} and "at most 0.05 nats per token" in said
    assert "2 points count as much as 0.05 nats per token" in said
    assert study.search and study.train.tokens and "senteval" not in Path("study.yaml").read_text()


def test_held_out_rows_are_scored_only_by_the_probes_and_are_still_not_trained_on():
    study, _ = drafted(*FILES)
    plan = make_plan(study)
    assert {score.probe for run in plan.rows for score in run.scores} == {"chat_held_out", "routes_held_out"}
    for name in ("chat", "routes"):
        trained = plan.sources.dataset(name, study).corpus.splits["train"]
        tested = plan.sources.probe(f"{name}_held_out", study).corpus.splits["test"]
        assert len(trained) + len(tested) == 200 and len(tested) >= 10
    assert not plan.about.overlap


@pytest.mark.parametrize("setting", ["train.select=dev_loss", "datasets.chat.tests={more: sums.jsonl}"])
def test_a_setting_that_needs_a_datasets_own_scores_names_the_key_that_turned_them_off(setting):
    drafted(*FILES)
    result = command("plan", "study.yaml", "--no-time", "--set", setting)
    assert result.exit_code == 2 and "`held_out_examples" in result.stderr


def test_the_probes_that_are_given_are_the_ones_to_improve():
    study, _ = drafted("sums.jsonl", "--base", "chat.jsonl", "--probe", "routes.csv")
    assert study.aim.improve == ("routes",) and study.probes["routes"].kind == "generation"


@pytest.mark.parametrize(
    ("flags", "task"),
    [
        (["--model", SMOLLM], "sft"),
        (["--model", TINY_BERT], "classification"),
        (["--model", SMOLLM, "--read", "task=classification"], "classification"),
    ],
)
def test_the_model_decides_what_labels_are_unless_the_user_does(flags, task):
    assert drafted("routes.csv", *flags)[0].datasets["routes"].task == task


@pytest.mark.parametrize(("time", "message"), [("soon", "is no time"), ("1h", "--time sizes a search")])
def test_a_time_that_cannot_be_used_is_refused(time, message):
    result = command("init", "routes.csv", "--time", time)
    assert result.exit_code == 2 and message in result.stderr and not Path("study.yaml").exists()


def test_a_sized_search_fits_its_time_unless_it_is_the_least():
    rng = random.Random(0)
    for _ in range(200):
        search = DraftedSearch(24, 20_000, 100, 10**6, (rng.randint(100, 900),))
        seconds, training, probing = (10 ** rng.uniform(*span) for span in ((2, 5), (0, 3), (0, 3)))
        sized, takes = search.fitted(seconds, training, probing)
        items = min(sized.items, *search.test_sizes)
        assert takes == pytest.approx(24 * (training * sized.tokens / 20_000 + probing * items / 100))
        assert takes <= seconds or sized.tokens == 1_000
        assert takes >= 0.9 * seconds or sized.tokens == 10**6


def test_export_needs_results_to_choose_a_state():
    drafted(*FILES)
    result = command("export", "study.yaml", "--out", "mix.jsonl")
    assert result.exit_code == 2 and "holds no results" in result.stderr and not Path("mix.jsonl").exists()
