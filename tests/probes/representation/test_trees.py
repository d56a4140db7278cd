import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from scipy.stats import spearmanr

from statevec.probes.representation import trees
from statevec.probes.representation.structural import chain_uuas
from tests.probes.grammar import random_tree, tree

DOG = tree("The old dog barks , loudly", [3, 3, 4, 0, 4, 4], "DET ADJ NOUN VERB PUNCT ADV")


@given(st.integers(0, 1000), st.integers(1, 30))
def test_distances_and_depths_are_shortest_paths(seed, length):
    one = random_tree(random.Random(seed), length)
    graph = np.zeros((length, length))
    for word, head in enumerate(one.heads):
        if head:
            graph[word, head - 1] = 1
    paths = shortest_path(graph, directed=False)
    assert np.array_equal(trees.tree_distances(one), paths)
    assert np.array_equal(trees.tree_depths(one), paths[one.heads.index(0)])


def test_the_chain_drops_punctuation_and_pools_edges_over_sentences():
    # Of DOG's four edges the chain misses The-dog. It has the other sentence's one edge.
    short, single = tree("Dogs bark", [2, 0]), tree("Hi !", [0, 1], "INTJ PUNCT")
    assert chain_uuas([DOG, short, single]) == pytest.approx(100 * 4 / 5)


def test_words_at_no_distance_from_each_other_are_joined():
    distances = trees.tree_distances(DOG).astype(float) - 1
    found, edges = trees.edges_found([DOG], [distances.clip(min=0)])
    assert (found[0], edges[0]) == (4, 4)


def test_spearman_is_averaged_within_each_length_and_then_over_lengths_from_5_to_50():
    rng, noise = random.Random(0), np.random.default_rng(0)
    test = [random_tree(rng, length) for length in (4, 5, 5, 5, 9, 50, 51)]
    gold = [trees.tree_distances(one) for one in test]
    predicted = [(d + noise.normal(0, 2, d.shape)).round() for d in gold]
    by_sentence = [
        np.mean([spearmanr(a, b).statistic for a, b in zip(g, p, strict=True)])
        for g, p in zip(gold, predicted, strict=True)
    ]
    sums, weights = trees.distance_correlations(test, predicted)
    expected = np.mean([np.mean(by_sentence[1:4]), by_sentence[4], by_sentence[5]])
    assert sums.sum() / weights.sum() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("depths", "right"),
    [([2, 2, 1, 0.5, 0, 1], 1), ([2, 2, 0, 0.5, 1, 1], 0), ([1, 1, 1, 1, 1, 1], 0)],
    ids=["punctuation is shallower", "another word is shallower", "a tie"],
)
def test_the_root_must_be_the_one_shallowest_word(depths, right):
    found, counted = trees.roots_found([DOG], [np.array(depths)])
    assert (found[0], counted[0]) == (right, 1)
