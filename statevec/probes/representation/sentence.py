"""The sentence probe: can a linear classifier read a text's label from its pooled features?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from statevec.common.corpus import MAX_CLASSES, SPLITS, Corpus, Labelled
from statevec.common.errors import InputError
from statevec.common.metrics import Score
from statevec.model.attention import on_device
from statevec.model.configuration import is_decoder, layer_number, load_config, load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.forward import default_pooling
from statevec.model.tokens import Indices, Tokens, token_limit, tokenise
from statevec.probes.fitting.classify import classifier_scores
from statevec.probes.fitting.conditional import BASELINE_LAYER
from statevec.probes.fitting.labels import Labels, number_types
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Pooling, Probe


@dataclass(frozen=True)
class Sentences:
    """Tokenised texts with their classes.

    The arrays have the examples of `train`, `dev` and `test`, in that order.
    """

    tokens: Tokens
    gold: Indices
    first_words: Indices
    """A number for each text's first word, which decides its label in the control task."""
    sizes: list[int]
    classes: int
    test_ids: Sequence[str]
    layers: dict[str, int]
    """The number of each layer asked for, by its label."""
    pooling: Pooling


def prepare(name: str, corpus: Corpus[Labelled], probe: Probe, model: Model) -> Inputs:
    """Check the labels, and tokenise the texts of all three splits together."""
    config, tokenizer = load_config(model), load_tokenizer(model)
    layers = {str(layer): layer_number(layer, config, name) for layer in probe.layers}
    pooling = probe.pooling or default_pooling(config)
    _check_labels(name, corpus)
    examples = [example for split in SPLITS for example in corpus.splits[split]]
    paired = any(example.pair is not None for example in examples)
    pairs = [example.pair or "" for example in examples] if paired else None
    tokens = tokenise(tokenizer, [example.text for example in examples], pairs, probe.max_tokens)
    classes, gold = np.unique([str(example.label) for example in examples], return_inverse=True)
    first_words = number_types(tuple(example.text.lower().split()[:1]) for example in examples)
    sizes = [len(corpus.splits[split]) for split in SPLITS]

    notes = []
    if tokens.truncated:
        limit = token_limit(tokenizer, probe.max_tokens)
        notes.append(f"probe {name}: {tokens.truncated:,} of {len(tokens):,} texts are cut at {limit} tokens")
    if pooling == "cls" and is_decoder(config):
        notes.append(
            f"probe {name}: the first token of {model.path}, a decoder, sees nothing after it; "
            "set pooling to last or mean"
        )
    elif pooling != "mean" and 0 in layers.values():
        notes.append(
            f"probe {name}: under {pooling} pooling layer 0 sees one token only; mean pooling sees all"
        )
    data = Sentences(tokens, gold, first_words, sizes, len(classes), corpus.item_ids("test"), layers, pooling)
    return Inputs(data, tokens, tuple(notes))


def measure(sentences: Sentences, probe: Probe, encoder: Encoder) -> list[Score]:
    """The accuracy of a linear classifier of the pooled features, at each layer."""

    def by_split(rows: Tensor) -> dict[str, Tensor]:
        return dict(zip(SPLITS, rows.split(sentences.sizes), strict=True))

    def features(numbers: Sequence[int], pooling: Pooling) -> Mapping[int, dict[str, Tensor]]:
        encoded = encoder.sentences(sentences.tokens, numbers, pooling, probe.precision)
        return {number: by_split(rows) for number, rows in encoded.items()}

    device = encoder.network.device
    labels = Labels(
        sentences.classes,
        by_split(on_device(sentences.gold, device)),
        by_split(on_device(sentences.first_words, device)),
        sentences.test_ids,
        np.arange(len(sentences.test_ids)),
    )
    # The embedding of one token says nothing of the other words, so the baseline is always their mean.
    baseline = features([BASELINE_LAYER], "mean")[BASELINE_LAYER] if probe.conditional else None
    pooled = features(sorted(set(sentences.layers.values())), sentences.pooling)
    return classifier_scores("accuracy", pooled, sentences.layers, labels, probe, baseline=baseline)


def _check_labels(name: str, corpus: Corpus[Labelled]) -> None:
    for split in SPLITS:
        if not corpus.splits.get(split):
            raise InputError(f"probe {name} has no {split} examples; give it some, or leave its rows unsplit")
    if len({example.label for example in corpus.splits["train"]}) < 2:
        raise InputError(
            f"probe {name}: every training example has the same label; check `label` and `sizes`"
        )
    classes = len({example.label for split in SPLITS for example in corpus.splits[split]})
    if classes > MAX_CLASSES:
        raise InputError(
            f"probe {name} has {classes:,} different labels, and a probe takes at most {MAX_CLASSES:,}; "
            "check `label`, or put the values into bins"
        )
