import random

import numpy as np
import pytest
from scipy.stats import hypergeom

from statevec.probes.fitting.labels import fit_linear
from statevec.probes.fitting.presence import label_presence, tree_presence
from statevec.probes.representation import trees
from tests.probes.built import by_split, labels_of
from tests.probes.grammar import random_tree, tree


def test_two_classes_and_certain_predictions_give_fishers_exact_test():
    predicted, gold = np.repeat([0, 1], 20), np.repeat([0, 1, 0, 1], [12, 8, 7, 13])
    p = label_presence(np.eye(2)[predicted], gold, np.arange(40))
    assert p == pytest.approx(hypergeom.sf(11, 40, 19, 20), abs=0.025)


def test_predictions_that_never_vary_show_nothing():
    assert label_presence(np.tile([0.1, 0.7, 0.2], (90, 1)), np.arange(90) % 3, np.arange(90)) == 1


def test_the_least_p_is_one_in_a_thousand():
    gold = np.arange(60) % 3
    assert label_presence(np.eye(3)[gold], gold, np.arange(60)) == 0.001


@pytest.mark.slow
def test_at_most_six_in_a_hundred_are_rejected_on_random_labels():
    rng, sizes, rejected = np.random.default_rng(0), {"train": 60, "dev": 20, "test": 60}, []
    for _ in range(100):
        features = by_split(rng.normal(size=(140, 5)), sizes)
        labels = labels_of(rng.choice(3, 140, p=[0.6, 0.3, 0.1]), sizes)
        probabilities = fit_linear(features, labels, [1e-2])(features["test"]).exp().numpy()
        for gold in rng.choice(3, (30, 60), p=[0.6, 0.3, 0.1]):
            rejected.append(label_presence(probabilities, gold, np.arange(60)) < 0.05)
    print(np.mean(rejected))
    assert 0.035 < np.mean(rejected) <= 0.06


def test_words_of_one_sentence_count_once():
    """Ten equal words a sentence would, if shuffled one by one, be rejected about 30 times in 100."""
    rng, sentence = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    draws = ((rng.dirichlet([1, 1], 30), rng.integers(2, size=30)) for _ in range(100))
    p = [label_presence(probabilities[sentence], gold[sentence], sentence) for probabilities, gold in draws]
    assert np.mean(np.array(p) < 0.05) < 0.12


@pytest.mark.parametrize("gold_of", [trees.tree_distances, trees.tree_depths])
def test_trees_are_found_under_noise_and_not_in_noise_alone(gold_of):
    rng, noise = random.Random(0), np.random.default_rng(0)
    gold = [gold_of(random_tree(rng, rng.choice([1, 4, 7]))) for _ in range(60)]
    assert tree_presence([one + noise.normal(0, 2, one.shape) for one in gold], gold) == 0.001
    p = np.array([tree_presence([noise.normal(size=one.shape) for one in gold], gold) for _ in range(40)])
    assert (p < 0.05).sum() <= 5
    assert p.mean() == pytest.approx(0.5, abs=0.12)


def test_what_position_alone_tells_of_a_tree_does_not_count():
    chains = [tree(["a"] * length, range(length)) for length in (3, 4, 5) * 10]
    gold = [trees.tree_distances(one) for one in chains]
    assert tree_presence([trees.chain_distances(one) for one in chains], gold) == 1
