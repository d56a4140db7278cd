"""What the word-level probes share: a treebank's words as tokens, and as features by split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

from statevec.common.corpus import SPLITS, Corpus, Tree
from statevec.common.errors import InputError
from statevec.model.configuration import layer_number, load_config, load_tokenizer
from statevec.model.encode import Encoder
from statevec.model.marked import MarkedTokens
from statevec.model.word_alignment import WordTokens, tokenise_words
from statevec.probes.fitting.conditional import BASELINE_LAYER
from statevec.probes.inputs import Inputs
from statevec.study.models import Model
from statevec.study.probing import Probe


@dataclass(frozen=True)
class Treebank:
    """The trees of each split, with their words as tokens."""

    trees: Mapping[str, Sequence[Tree]]
    words: WordTokens
    """The sentences of `train`, `dev` and `test`, in that order."""
    test_ids: list[str]
    layers: dict[str, int]
    """The number of each layer asked for, by its label."""


def prepare_treebank(name: str, corpus: Corpus[Tree], probe: Probe, model: Model) -> Inputs:
    """Tokenise the sentences of all three splits together, keeping each word's tokens."""
    for split in SPLITS:
        if not corpus.splits.get(split):
            raise InputError(f"probe {name} has no {split} sentences; give it a file for each split")
    config = load_config(model)
    layers = {str(layer): layer_number(layer, config, name) for layer in probe.layers}
    trees = {split: corpus.splits[split] for split in SPLITS}
    sentences = [tree.words for split in SPLITS for tree in trees[split]]
    words = tokenise_words(load_tokenizer(model), sentences, probe.max_tokens)
    notes = (
        (f"probe {name}: {words.too_long:,} sentences pass the token limit, and are read in several windows",)
        if words.too_long
        else ()
    )
    tested = [_windows(words, index) for index in range(len(words) - len(trees["test"]), len(words))]
    return Inputs(Treebank(trees, words, corpus.item_ids("test"), layers), words.tokens, notes, tested)


def _windows(words: WordTokens, sentence: int) -> list[MarkedTokens]:
    """The rows of tokens in which a sentence is read: one, unless it passes the limit."""
    starts = words.starts[words.offsets[sentence] : words.offsets[sentence + 1]]
    first, last = words.tokens.offsets.searchsorted(starts[[0, -1]], side="right") - 1
    bounds = words.tokens.offsets[first : last + 2]
    return [MarkedTokens(words.tokens.ids[start:end]) for start, end in pairwise(bounds)]


def word_features(treebank: Treebank, probe: Probe, encoder: Encoder) -> dict[int, dict[str, Tensor]]:
    """A row for each word, by layer number and split. Only the layers that the probe reads are kept."""
    numbers = {*treebank.layers.values(), *([BASELINE_LAYER] if probe.conditional else [])}
    features = encoder.words(treebank.words, sorted(numbers), probe.precision)
    sizes = [sum(len(tree.words) for tree in treebank.trees[split]) for split in SPLITS]
    return {number: dict(zip(SPLITS, features[number].split(sizes), strict=True)) for number in numbers}
