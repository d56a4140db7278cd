"""The edge probe (Tenney et al. 2019): can a linear classifier read a word's tag, or an arc's relation?"""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from statevec.common.corpus import MAX_CLASSES, SPLITS, Corpus, Tree
from statevec.common.errors import InputError
from statevec.common.metrics import Score
from statevec.model.attention import on_device
from statevec.model.encode import Encoder
from statevec.model.tokens import Indices
from statevec.probes.fitting.classify import classifier_scores
from statevec.probes.fitting.labels import Labels, number_types
from statevec.probes.inputs import Inputs
from statevec.probes.representation.treebank import Treebank, prepare_treebank, word_features
from statevec.study.models import Model
from statevec.study.probing import Probe

UNLABELLED = "_"


@dataclass(frozen=True)
class Rows:
    """The words of one split that have a label."""

    spans: Indices
    """[rows, 1], the word's place among all the split's words; or [rows, 2], with its head's."""
    sentences: Indices
    gold: Indices
    word_types: Indices


@dataclass(frozen=True)
class LabelledTreebank:
    """A tokenised treebank, with the labelled words or arcs of each split."""

    treebank: Treebank
    rows: dict[str, Rows]
    classes: int


def prepare(name: str, corpus: Corpus[Tree], probe: Probe, model: Model) -> Inputs:
    """Tokenise the treebank, and find the words or arcs that have a label for `target`."""
    inputs = prepare_treebank(name, corpus, probe, model)
    target = probe.target or "upos"
    tags: list[str] = []
    spans, sentences, forms, sizes, unlabelled = [], [], [], [], 0
    for split in SPLITS:
        first, before = 0, len(tags)
        for sentence, tree in enumerate(corpus.splits[split]):
            column = {"upos": tree.upos, "xpos": tree.xpos, "relation": tree.relations}[target]
            for word, (form, tag, head) in enumerate(zip(tree.words, column, tree.heads, strict=True)):
                unlabelled += tag == UNLABELLED
                # The root's relation has no second word.
                if tag != UNLABELLED and (head or target != "relation"):
                    spans.append(
                        (first + word, first + head - 1) if target == "relation" else (first + word,)
                    )
                    sentences.append(sentence)
                    tags.append(tag)
                    forms.append(form)
            first += len(tree.words)
        sizes.append(len(tags) - before)
        if not sizes[-1]:
            raise InputError(
                f"probe {name}: no {split} word has a label for {target}; choose another `target`"
            )
    if len(set(tags[: sizes[0]])) < 2:
        raise InputError(f"probe {name}: every training word has the same {target}; choose another `target`")
    classes, gold = np.unique(tags, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"probe {name}: {target} has {len(classes):,} different labels, and a probe takes at most "
            f"{MAX_CLASSES:,}; choose another `target`"
        )
    columns = (np.array(spans), np.array(sentences), gold, number_types(forms))
    parts = zip(SPLITS, *(np.split(column, np.cumsum(sizes)[:-1]) for column in columns), strict=True)
    edges = LabelledTreebank(inputs.data, {split: Rows(*arrays) for split, *arrays in parts}, len(classes))
    notes = [f"probe {name}: {unlabelled:,} words have no {target}, and are left out"] if unlabelled else []
    return replace(inputs, data=edges, notes=(*inputs.notes, *notes))


def measure(edges: LabelledTreebank, probe: Probe, encoder: Encoder) -> list[Score]:
    """The F1 of a linear classifier of the labels, at each layer.

    With one label for each row, F1 averaged over all rows is the share of them that is right.
    """
    treebank, device = edges.treebank, encoder.network.device
    labels = Labels(
        edges.classes,
        {split: on_device(rows.gold, device) for split, rows in edges.rows.items()},
        {split: on_device(rows.word_types, device) for split, rows in edges.rows.items()},
        treebank.test_ids,
        edges.rows["test"].sentences,
    )
    features = {
        number: {split: _of_spans(words[split], edges.rows[split].spans) for split in SPLITS}
        for number, words in word_features(treebank, probe, encoder).items()
    }
    return classifier_scores("f1", features, treebank.layers, labels, probe)


def _of_spans(words: Tensor, spans: Indices) -> Tensor:
    """The features of each span's words, side by side.

    Where every word has a tag the rows are the words, and need no copy.
    """
    if spans.shape == (len(words), 1):
        return words
    return words[on_device(spans, words.device)].flatten(1)
