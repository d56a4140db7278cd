"""What a user should know of the data before trusting a number that comes from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from statevec.common.corpus import (
    Corpus,
    Example,
    Kind,
    Labelled,
    Tagged,
    Utterance,
)
from statevec.common.notes import listing, quote
from statevec.data.content import class_of
from statevec.data.fingerprints import classes_of, fingerprints
from statevec.study.kinds.probes import PROBE_KINDS

# A score on fewer items than this has an interval about 20 points wide.
FEW_TEST_ITEMS = 100


def dataset_notes(name: str, corpus: Corpus[Any]) -> list[str]:
    """The warnings about a dataset: its readers', and those on its labels."""
    return [*corpus.notes, *(f"dataset {name}: {note}" for note in _label_notes(corpus))]


def probe_notes(name: str, kind: Kind, corpus: Corpus[Any]) -> list[str]:
    """The warnings about a probe: its readers', and those on its labels and its test split."""
    test, declared = corpus.splits["test"], PROBE_KINDS[kind]
    notes = [*_label_notes(corpus), *_leak_notes(corpus)] if "train" in corpus.splits else []
    # A user's own function need not score the test examples at all.
    if len(test) < FEW_TEST_ITEMS and "function" not in declared.settings:
        notes.append(f"it has only {len(test):,} test examples, so its intervals will be wide")
    if declared.reads.converted_to is Labelled:
        commonest, count = Counter(map(class_of, test)).most_common(1)[0]
        if count >= 0.9 * len(test):
            notes.append(
                f"{count / len(test):.0%} of its test examples are {quote(commonest or '')}, which leaves "
                "accuracy little room to move"
            )
    return [*corpus.notes, *(f"probe {name}: {note}" for note in notes)]


def _labels(examples: Sequence[Example]) -> Counter[str]:
    return Counter(label for label in classes_of(examples) if label is not None)


def _label_notes(corpus: Corpus[Any]) -> Iterator[str]:
    train = corpus.splits["train"]
    if isinstance(train[0], Tagged | Utterance):
        yield from _tag_notes(corpus)
    if not isinstance(train[0], Labelled | Utterance):
        return
    known = _labels(train)
    if len(values := set(known) or {str(example.label) for example in train}) == 1:
        yield f"every training example has the label {listing(values)}; check `label` and `where`"
    if len(train) >= 50 and (rare := sorted(label for label, count in known.items() if count == 1)):
        yield f"{len(rare):,} label(s) have one training example only, and may be slips: {listing(rare, 5)}"
    if dotted := sorted(label for label in known if label[-1:] in ".,;" and label[:-1] in known):
        yield f"these labels differ from another only by their last mark: {listing(dotted, 5)}"
    for split, examples in corpus.splits.items():
        if split == "train":
            continue
        labels = _labels(examples)
        if unseen := sorted(labels.keys() - known.keys()):
            yield (
                f"{sum(labels[label] for label in unseen):,} {split} example(s) have a label that training "
                f"never sees, and always count as wrong: {listing(unseen, 5)}"
            )


def _tag_notes(corpus: Corpus[Any]) -> Iterator[str]:
    tags = {split: {tag for example in each for tag in example.tags} for split, each in corpus.splits.items()}
    for split, own in tags.items():
        if unseen := sorted(own - tags["train"]):
            yield f"the {split} split has tags that training never sees: {listing(unseen, 5)}"


def _leak_notes(corpus: Corpus[Any]) -> Iterator[str]:
    trained = set(fingerprints(corpus.splits["train"]))
    for split, examples in corpus.splits.items():
        count = sum(each in trained for each in fingerprints(examples)) if split != "train" else 0
        # Any real corpus repeats a few sentences. Under one in a hundred cannot move a score by a point.
        if count >= len(examples) / 100:
            yield f"{count:,} of its {len(examples):,} {split} examples are in its train split too"
