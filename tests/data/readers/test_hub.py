"""`datasets` loads a folder laid out as a hub repository just as it loads the repository."""

import datasets
import pytest

from statevec.common.corpus import Labelled, Utterance
from statevec.common.errors import InputError


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")

    def published(features, **splits):
        for name, columns in splits.items():
            table = datasets.Dataset.from_dict(columns, datasets.Features(features))
            table.to_parquet(tmp_path / f"repository/data/{name}-00000-of-00001.parquet")
        return str(tmp_path / "repository")

    return published


def test_declared_classes_are_classes_and_hidden_labels_are_not(publish, dataset):
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(num_classes=90)}
    train = {"text": [f"t{n}" for n in range(30)], "label": list(range(0, 90, 3))}
    dev, test = {"text": ["d"], "label": [3]}, {"text": ["x"], "label": [-1]}
    loaded = dataset(hub=publish(features, train=train, validation_matched=dev, test=test, unsupervised=test))
    assert (loaded.task, list(loaded.corpus.splits)) == ("classification", ["train", "dev"])
    assert loaded.corpus.splits["dev"] == [Labelled("d", "3")]
    assert "'unsupervised' were not read" in loaded.corpus.notes[0]


def test_numbered_tags_get_their_names(publish, dataset):
    text = datasets.Value("string")
    features = {
        "tokens": datasets.List(text),
        "tags": datasets.List(datasets.ClassLabel(names=["O", "B-to"])),
        "intent": text,
    }
    rows = {"tokens": [["to", "Rome"]], "tags": [[0, 1]], "intent": ["go"]}
    loaded = dataset(hub=publish(features, train=rows, validation=rows))
    assert loaded.corpus.splits["train"] == [Utterance(("to", "Rome"), ("O", "B-to"), "go")]


def test_a_hidden_tag_is_never_taken_for_the_last_name(publish, dataset):
    features = {
        "tokens": datasets.List(datasets.Value("string")),
        "ner_tags": datasets.List(datasets.ClassLabel(names=["O", "B-PER", "I-PER"])),
    }
    train = {"tokens": [["Ann", "ran"], ["Bo", "sat"]], "ner_tags": [[1, 0], [1, -1]]}
    dev, test = ({"tokens": [["Cy", "hid"]], "ner_tags": [tags]} for tags in ([1, 0], [-1, -1]))
    hub = publish(features, train=train, validation=dev, test=test)
    with pytest.raises(InputError, match="a word without a known tag"):
        dataset(hub=hub, task="tagging")
    corpus = dataset(hub=hub, task="tagging", skip_bad_rows=True).corpus
    assert {name: [each.tags for each in split] for name, split in corpus.splits.items()} == {
        "train": [("B-PER", "O")],
        "dev": [("B-PER", "O")],
    }
    assert any("the test split has no labels" in note for note in corpus.notes)


def test_hidden_tags_that_are_not_read_cost_no_test_split(publish, dataset):
    tags = datasets.List(datasets.ClassLabel(names=["O", "B-PER"]))
    features = {"tokens": datasets.List(datasets.Value("string")), "ner_tags": tags, "pos_tags": tags}
    train, test = (
        {"tokens": [[name, "ran"]], "ner_tags": [[1, 0]], "pos_tags": [other]}
        for name, other in (("Ann", [0, 0]), ("Bo", [-1, -1]))
    )
    hub = publish(features, train=train, validation=train, test=test)
    assert len(dataset(hub=hub, task="tagging", tags="ner_tags").corpus.splits["test"]) == 1


def test_a_dataset_that_cannot_be_loaded_gives_one_message(tmp_path, dataset):
    with pytest.raises(InputError, match=r"cannot be loaded .*check `hub`, `subset` and `revision`"):
        dataset(hub=str(tmp_path))
