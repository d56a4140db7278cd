"""How hard a label is to decode from features, and whether they tell anything of it at all."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from statevec.metrics import Score
from statevec.probes.descent import own_generator
from statevec.probes.labels import Labels, LogProbabilities, Splits, fit_linear
from statevec.probes.learning_curve import learning_curve, loss_against_data, online_code, small_sample
from statevec.probes.nonlinear import fit_nonlinear
from statevec.study.probing import Probe

PERMUTATIONS = 999
PERMUTATIONS_AT_ONCE = 111


def decodability_scores(
    features: Splits, labels: Labels, linear: LogProbabilities, probe: Probe
) -> list[Score]:
    """Every measure of decodability. `linear` is the ordinary probe, fitted to all of `train`."""
    curve = learning_curve(features, labels, probe.l2, linear)
    nonlinear = fit_nonlinear(features, labels)
    # Chosen on dev: a network that fails on two states alike must not pass for one that closes their gap.
    strongest = max(linear, nonlinear, key=lambda one: float(labels.right(one, features, "dev").sum()))
    rows = _one_row_of_each_item(labels.item_of_row)
    probabilities = strongest(features["test"]).exp().cpu().numpy()
    return [
        *online_code(curve, labels.classes),
        *loss_against_data(curve, labels.classes, probe.loss_threshold or _entropy(labels) / 2),
        labels.score("small_sample_accuracy", labels.right(small_sample(curve).predictor, features)),
        labels.score("nonlinear_accuracy", labels.right(nonlinear, features)),
        labels.score("strongest_accuracy", labels.right(strongest, features)),
        labels.score(
            "selectivity", labels.right(linear, features) - _right_on_control(features, labels, probe)
        ),
        Score("presence_p", presence_p(probabilities[rows], labels.gold["test"].cpu().numpy()[rows])),
    ]


def presence_p(probabilities: NDArray[np.floating], gold: NDArray[np.int64]) -> float:
    """A permutation test of whether a fitted probe's predictions are independent of the test labels.

    The probe never saw these labels, so if the features tell nothing of them every order of the labels
    is equally likely, and nothing needs refitting. A large p does not show that the information is absent.
    """
    rows, generator = np.arange(len(gold)), np.random.default_rng(0)
    observed = probabilities[rows, gold].mean(dtype=np.float64)
    as_good = 0
    for _ in range(PERMUTATIONS // PERMUTATIONS_AT_ONCE):
        shuffled = generator.permuted(np.tile(gold, (PERMUTATIONS_AT_ONCE, 1)), axis=1)
        means = probabilities[rows, shuffled].mean(axis=1, dtype=np.float64)
        # The same numbers added in another order are a tie, whatever the rounding.
        as_good += int((means >= observed - 1e-12).sum())
    return (1 + as_good) / (1 + PERMUTATIONS)


def _one_row_of_each_item(item_of_row: NDArray[np.int64]) -> NDArray[np.int64]:
    """The words of a sentence depend on each other, so a test that shuffles them would reject too often."""
    order = np.random.default_rng(0).permutation(len(item_of_row))
    return order[np.unique(item_of_row[order], return_index=True)[1]]


def _right_on_control(features: Splits, labels: Labels, probe: Probe) -> torch.Tensor:
    """The linear probe on a task in which each word type has a random label (Hewitt and Liang 2019)."""
    train = labels.gold["train"]
    types = 1 + max(int(numbers.max()) for numbers in labels.word_types.values())
    label_of_type = train[torch.randint(len(train), (types,), generator=own_generator()).to(train.device)]
    gold = {split: label_of_type[numbers] for split, numbers in labels.word_types.items()}
    control = replace(labels, gold=gold)
    return control.right(fit_linear(features, control, probe.l2), features)


def _entropy(labels: Labels) -> float:
    shares = labels.gold["train"].unique(return_counts=True)[1].double() / len(labels.gold["train"])
    return float(-(shares * shares.log2()).sum())
