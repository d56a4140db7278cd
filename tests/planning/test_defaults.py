"""Defaults that follow from the model and the data: what they come to, and that keys hash those values."""

import json
from importlib.resources import files

import pytest
import yaml
from transformers import AutoTokenizer, LlamaConfig

from statevec.common.errors import InputError
from statevec.planning.plan import make_plan
from statevec.planning.prepare import cut_answers
from statevec.study.file import load_study
from statevec.sweep.checking import check_study
from tests.models import DISTILGPT2, SMOLLM
from tests.studies import make_project


@pytest.fixture
def study(tmp_path):
    """Writes a study of distilgpt2, which reads 1,024 tokens. `long` of its 40 answers have more."""

    def written(long=0, **keys):
        rows = [
            {"prompt": f"Add {n}", "completion": "so " * (1_100 if n < long else 200) + str(n)}
            for n in range(40)
        ]
        (tmp_path / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (tmp_path / "q.jsonl").write_text(json.dumps({"question": "One and one?", "answer": "2"}))
        whole = {
            "models": [DISTILGPT2],
            "datasets": {"a": {"path": {"train": "a.jsonl"}}},
            "seeds": [1],
            "probes": {"Q": {"path": "q.jsonl", "kind": "generation"}},
        }
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(whole | keys))
        return tmp_path / "study.yaml"

    return written


def score_keys(file):
    return {score.key for row in make_plan(load_study(file)).rows for score in row.scores}


def test_stating_the_defaults_gives_their_keys_and_any_other_value_gives_others(study):
    stated = {"lora": {}, "batches": "mixed", "max_tokens": 1_024, "learning_rate": 2e-4}
    probes = {"Q": {"path": "q.jsonl", "kind": "generation", "max_new_tokens": 1_024}}
    default = score_keys(study(train={"lora": {}}))
    assert score_keys(study(train=stated, probes=probes)) == default
    assert score_keys(study(train=stated | {"max_tokens": 4_096})) == default
    for change in ({"batches": "by_dataset"}, {"max_tokens": 1_000}, {"learning_rate": 2e-5}):
        assert score_keys(study(train=stated | change)) != default


def test_datasets_with_heads_keep_batches_of_their_own(tmp_path):
    project = make_project(tmp_path, train={})
    default = score_keys(project.study)
    assert score_keys(project.change(train={"batches": "by_dataset", "max_tokens": 16}).study) == default
    assert score_keys(project.change(train={"batches": "mixed"}).study) != default


def test_the_stored_study_holds_the_resolved_values_and_those_that_a_variant_changes(study):
    about = make_plan(load_study(study(variants={"whole": {}, "adapter": {"train.lora": {"rank": 4}}}))).about
    train = about.study["train"]
    assert (train["batches"], train["max_tokens"], train["learning_rate"]) == ("mixed", 1_024, 2e-5)
    assert about.implied == {"adapter": {"train.learning_rate": 2e-4}}
    assert about.study["probes"]["Q"]["max_new_tokens"] == 1_024


def test_a_command_is_given_the_resolved_values(study):
    command = ["true", "{model}", "{data}", "{out}", "{max_tokens}", "{learning_rate}"]
    plan = make_plan(
        load_study(study(models=[DISTILGPT2, SMOLLM], train={"command": command, "learning_rate": 2e-4}))
    )
    given = [run.maker.pinned.settings for run in plan.runs.values() if run.name.seed]
    assert given == [{"max_tokens": context, "learning_rate": 2e-4} for context in (1_024, 8_192)]


def test_a_command_is_given_no_rate_by_default(study):
    train = {"command": ["true", "{model}", "{data}", "{out}", "--lr={learning_rate}", "--use_peft"]}
    for unread in ({}, {"lora": {}}):
        with pytest.raises(InputError, match=r"set train\.learning_rate"):
            make_plan(load_study(study(train=train | unread)))
    plan = make_plan(load_study(study(train=train, vary={"train.learning_rate": [1e-4, 2e-5]})))
    given = {run.maker.pinned.settings["learning_rate"] for run in plan.runs.values() if run.name.seed}
    assert given == {1e-4, 2e-5}


def test_a_model_that_thinks_gets_room_for_it(study, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    tokenizer.chat_template = (files("trl") / "chat_templates" / "qwen3.jinja").read_text()
    tokenizer.save_pretrained(tmp_path / "thinker")
    LlamaConfig(vocab_size=len(tokenizer)).save_pretrained(tmp_path / "thinker")
    about = make_plan(load_study(study(models=["thinker"]))).about
    assert about.study["probes"]["Q"]["max_new_tokens"] == 8_192


def test_examples_are_whole_and_many_cut_answers_stop_a_study_that_set_no_limit(study, tmp_path):
    def shares(**keys):
        checked = check_study(study(**keys), tmp_path / "out", None, {})
        return cut_answers(checked.plan, checked.prepared)

    assert shares() == {}
    with pytest.raises(InputError, match=r"8 of \d+ answers would lose their end.*`train.max_tokens: 1024`"):
        shares(long=8)
    assert shares(long=8, train={"max_tokens": 1_024}) == {"default": {"a": pytest.approx(0.2, abs=0.03)}}
