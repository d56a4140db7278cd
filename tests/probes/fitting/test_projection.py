import random

import numpy as np
import pytest
import torch

from statevec.probes.fitting.projection import fit_projection
from statevec.probes.representation import trees
from statevec.probes.representation.geometry import geometry_scores
from statevec.probes.representation.structural import GEOMETRY
from statevec.probes.representation.treebank import Treebank
from statevec.study.probing import Probe
from tests.probes.grammar import random_tree

LONGEST = 8
RNG = random.Random(0)
TREES = {
    split: [random_tree(RNG, RNG.randint(1, LONGEST)) for _ in range(size)]
    for split, size in {"train": 200, "dev": 40, "test": 45}.items()
}


def paths(tree):
    """An axis for each edge, and each word the sum of those above it: squared distances are the tree's."""
    points = np.zeros((len(tree.heads), LONGEST))
    for word in range(len(tree.heads)):
        above = word
        while tree.heads[above]:
            points[word, above] = 1
            above = tree.heads[above] - 1
    return points


def features(signal):
    """The tree, times `signal`, beside noise; rotated, scaled and moved."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    splits = {}
    for split, some in TREES.items():
        points = signal * np.concatenate([paths(tree) for tree in some])
        rows = np.hstack([points, rng.normal(0, 0.5, (len(points), 4))]) @ rotation
        splits[split] = torch.tensor(30 * rows + 100, dtype=torch.float32)
    return splits


def predict(views, gold_of):
    gold = {split: [gold_of(tree) for tree in some] for split, some in TREES.items()}
    return fit_projection(views, gold, rank=16)("test")


def share(outcomes):
    return outcomes[0].sum() / outcomes[1].sum()


@pytest.fixture(scope="module")
def distances():
    return predict([features(1)], trees.tree_distances)


def test_distances_are_found_where_a_linear_map_holds_them(distances):
    assert share(trees.edges_found(TREES["test"], distances)) == 1
    for tree, predicted in zip(TREES["test"], distances, strict=True):
        assert predicted == pytest.approx(trees.tree_distances(tree), abs=0.3)


def test_depths_are_found_where_a_linear_map_holds_them():
    assert share(trees.roots_found(TREES["test"], predict([features(1)], trees.tree_depths))) == 1


def test_noise_gives_no_trees_and_the_same_fit_whatever_the_global_seed():
    fits = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        fits.append(predict([features(0)], trees.tree_distances))
    # A random spanning tree has 2 / length of the gold edges.
    chance = sum(2 * (len(t.heads) - 1) / len(t.heads) for t in TREES["test"])
    found, edges = trees.edges_found(TREES["test"], fits[0])
    assert found.sum() / edges.sum() == pytest.approx(chance / edges.sum(), abs=0.1)
    assert all(np.array_equal(*pair) for pair in zip(*fits, strict=True))


def test_two_views_are_read_as_their_concatenation(distances):
    halves = [{split: rows[:, part] for split, rows in features(1).items()} for part in np.s_[:5, 5:]]
    for whole, joined in zip(distances, predict(halves, trees.tree_distances), strict=True):
        assert joined == pytest.approx(whole, abs=0.05)


@pytest.mark.slow
def test_a_network_reads_trees_that_an_invertible_map_hides_from_the_linear_probe():
    def hidden(points):
        """A random sign for each word multiplies its features, and is kept beside them."""
        signs = np.random.default_rng(0).choice([-1, 1], (len(points), 1))
        return torch.tensor(np.hstack([(points + 1) * signs, signs]), dtype=torch.float32)

    view = {split: hidden(np.concatenate([paths(tree) for tree in some])) for split, some in TREES.items()}
    bank = Treebank(TREES, None, [str(item) for item in range(45)], {"last": 1})
    probe = Probe(path="unused", decodability=True)
    scores = {score.metric: score.value for score in geometry_scores(GEOMETRY, bank, {1: view}, probe)}
    assert scores["uuas"] < 80
    assert scores["strongest_uuas"] == scores["nonlinear_uuas"] > 95
    assert scores["presence_p"] == 0.001


def test_a_share_of_the_training_sentences_is_all_that_is_learnt_from():
    gold = {split: [trees.tree_depths(tree) for tree in some] for split, some in TREES.items()}
    # Features that name each training word can only be learnt by heart; `dev` is the training set again.
    gold = dict.fromkeys(("train", "dev"), gold["dev"])
    view = dict.fromkeys(gold, torch.eye(sum(map(len, gold["train"]))))
    right = [
        np.mean([np.allclose(*pair, atol=0.3) for pair in zip(fit("train"), gold["train"], strict=True)])
        for fit in (fit_projection([view], gold, 8, share=part) for part in (1, 0.5))
    ]
    assert right[0] > 0.9 and 0.3 < right[1] < 0.7
