"""The structural probe: do distances between words' features form the sentence's dependency tree?"""

from collections.abc import Sequence

from numpy.typing import NDArray

from statevec.corpus import Corpus, Tree
from statevec.errors import InputError
from statevec.metrics import METRICS, Score, add_up, score_items
from statevec.model.encode import Encoder
from statevec.probes import trees
from statevec.probes.inputs import Inputs
from statevec.probes.treebank import SPLITS, Treebank, measure_geometry, prepare_treebank
from statevec.study.models import Model
from statevec.study.probing import Probe


def prepare(name: str, corpus: Corpus[Tree], probe: Probe, model: Model) -> Inputs:
    inputs = prepare_treebank(name, corpus, probe, model)
    for split in SPLITS:
        if not any(len(trees.without_punctuation(tree)) > 1 for tree in corpus.splits[split]):
            raise InputError(
                f"probe {name}: no {split} sentence has two words other than punctuation, so there is "
                "no edge to find; give it longer sentences"
            )
    return inputs


def measure(treebank: Treebank, probe: Probe, encoder: Encoder) -> list[Score]:
    chain = chain_uuas(treebank.trees["test"])
    scores = measure_geometry(treebank, probe, encoder, trees.tree_distances, _score)
    return scores + [Score("chain_uuas", chain, layer) for layer in treebank.layers]


def chain_uuas(test: Sequence[Tree]) -> float:
    """The UUAS of joining each word to the next."""
    return add_up(METRICS["uuas"], *trees.edges_found(test, [trees.chain_distances(tree) for tree in test]))


def _score(treebank: Treebank, distances: Sequence[NDArray]) -> list[Score]:
    test = treebank.trees["test"]
    scores = [score_items("uuas", treebank.test_ids, *trees.edges_found(test, distances))]
    correlations, weights = trees.distance_correlations(test, distances)
    if weights.any():
        scores.append(score_items("distance_spearman", treebank.test_ids, correlations, weights))
    return scores
