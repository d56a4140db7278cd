import pytest

from statevec.common.corpus import Corpus, Labelled
from statevec.common.errors import InputError
from statevec.study.training import Dataset, Train
from statevec.training.prepare import check_training
from tests.training.runs import (
    BERT,
    SMALL_BERT,
    SMALL_GPT2,
    corpus,
    job,
    run,
    run_dataset,
)


@pytest.mark.parametrize(
    ("task", "data", "model", "train", "message"),
    [
        ("nlu", "classification", BERT, {}, "set `task` to classification or regression"),
        ("causal_lm", "causal_lm", BERT, {}, "is an encoder.*masked_lm"),
        ("sft", "sft", BERT, {}, "is an encoder"),
        ("masked_lm", "masked_lm", SMALL_GPT2, {}, "is a decoder.*causal_lm"),
        (
            "masked_lm",
            "masked_lm",
            BERT,
            {"freeze_encoder": True},
            "freeze_encoder is for datasets with labels",
        ),
        ("sft", "sft", SMALL_GPT2, {"distil": {"teacher": "large"}}, "distil is for datasets with labels"),
        ("nlu", "nlu", SMALL_BERT, {"lora": {}}, "needs stored weights"),
        ("nlu", "nlu", BERT, {"lora": {"modules": ["q_proj"]}}, "has no 'q_proj'; it has .*query"),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_fix(task, data, model, train, message):
    with pytest.raises(InputError, match=message):
        check_training("mine", task, corpus(data), Dataset(path="unused"), Train(**train), model)


def test_text_has_no_labels_to_shuffle():
    with pytest.raises(InputError, match="shuffle_labels is for datasets with labels"):
        run_dataset("masked_lm", shuffle_labels=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"freeze_encoder": True, "lora": {}}, "remove one"),
        ({"lora": {"modules": []}}, "at least 1"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Train(**settings)


def test_truncated_examples_are_counted():
    train = [Labelled("so " * words, label) for words, label in [(3, "a"), (6, "b"), (7, "a"), (50, "b")]]
    data = run_dataset("classification", data=Corpus({"train": train}), max_tokens=8).data
    assert data.notes == ("dataset classification, train split: 2 of 4 examples are truncated to 8 tokens",)
    assert data.tokens == 5 + 8 + 8 + 8


def test_held_out_splits_are_capped_by_a_draw_that_ignores_their_order():
    rows = [Labelled(f"number {number}", "ab"[number // 50]) for number in range(100)]
    whole, capped, turned = (
        run_dataset("classification", data=Corpus({"train": rows, "dev": dev}), held_out_examples=most).data
        for dev, most in [(rows, None), (rows, 30), (rows[::-1], 30)]
    )
    dev = capped.held_out["dev"]
    assert (capped.size, capped.digest, len(dev.examples)) == (100, whole.digest, 30)
    assert set(dev.ids) == set(turned.held_out["dev"].ids) < set(whole.held_out["dev"].ids)
    assert 8 < sum(example.label == "a" for example in dev.originals) < 22


def test_three_classes_have_no_f1():
    data = Corpus({"train": [Labelled("so", label) for label in "abc"]})
    assert run_dataset("classification", data=data).data.metrics == ("accuracy", "matthews")


def test_variants_share_prepared_data_unless_a_setting_reaches_it():
    default = Train().for_preparing()
    assert Train(examples=5, epochs=9, intent_head="sum").for_preparing() == default
    assert Train(max_tokens=64).for_preparing() != default != Train(lora={}).for_preparing()


@pytest.mark.parametrize(
    ("labels", "targets"),
    [((200_000.0, 300_000.0), {-1, 1}), ((1e9, 1e9 + 2), {-1, 1}), ((0.0, 5.0), {0, 5})],
)
def test_large_numeric_labels_are_standardised_and_then_learnt(tmp_path, labels, targets):
    rows = [Labelled(f"{['bad', 'good'][n % 2]} film {n}", labels[n % 2]) for n in range(60)]
    dataset = run_dataset("regression", BERT, data=Corpus({"train": rows[:48], "dev": rows[49:]}))
    for examples in (dataset.data.pool.examples, dataset.data.held_out["dev"].examples):
        assert set(examples.targets["example"].tolist()) == targets
    assert any("its head learns (label - " in note for note in dataset.data.notes) == (-1 in targets)
    assert run(job([dataset], BERT, epochs=8), tmp_path).score(dataset, "pearson").value > 90
