"""The labels of a classifying probe, and how its predictions become scores and bits."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from torch import Tensor

from statevec.common.metrics import Score, score_items
from statevec.probes.fitting.logistic import fit_best

Splits = Mapping[str, Tensor]
LogProbabilities = Callable[[Tensor], Tensor]

# A class that a probe never saw has no probability at all, and minus infinity cannot be tempered.
LEAST_LOG_PROBABILITY = -50.0
MOST_SHARPENING = 4.0


@dataclass(frozen=True)
class Labels:
    """A class for each row of features. A row is a sentence, or a word of one."""

    classes: int
    gold: Splits
    word_types: Splits
    """A number for the word that decides each row's label in the control task."""
    test_ids: Sequence[str]
    item_of_row: NDArray[np.int64]
    """The test item, a sentence, that each test row belongs to."""

    def score(self, metric: str, values: Tensor) -> Score:
        """The mean of a value for each test row, with its items."""
        items = len(self.test_ids)
        sums = np.bincount(self.item_of_row, values.double().cpu().numpy(), items)
        return score_items(metric, self.test_ids, sums, np.bincount(self.item_of_row, minlength=items))

    def right(self, predictor: LogProbabilities, features: Splits, split: str = "test") -> Tensor:
        """One for each row whose likeliest class is its label, and zero for the others."""
        return (predictor(features[split]).argmax(dim=1) == self.gold[split]).double()


def number_types(words: Iterable[Hashable]) -> NDArray[np.int64]:
    """A number for each word, which is the same wherever that word recurs."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(word, len(numbers)) for word in words], dtype=np.int64)


def fit_linear(features: Splits, labels: Labels, l2s: Sequence[float]) -> LogProbabilities:
    """Logistic regression on `train`, with the penalty that does best on `dev`."""
    gold = labels.gold
    fit = fit_best(features["train"], gold["train"], features["dev"], gold["dev"], labels.classes, l2s)
    return fit.log_probabilities


def coder(
    predictor: LogProbabilities, trained_on: Tensor, dev: Tensor, labels: Labels
) -> Callable[[Tensor, Tensor], Tensor]:
    """A function from features and their labels to the bits that each label costs under `predictor`.

    A probe fitted to few labels, `trained_on`, is overconfident, and its cross-entropy would measure
    that in place of the features. So the dev split sets a temperature, and every class keeps a small
    share of the probability, as in Laplace's rule.
    """
    unseen = labels.classes - len(trained_on.unique())
    spread = (1 + unseen) / (len(trained_on) + labels.classes)

    def bits(log_probabilities: Tensor, gold: Tensor, sharpening: float) -> Tensor:
        tempered = (sharpening * log_probabilities.double().clamp(min=LEAST_LOG_PROBABILITY)).softmax(dim=1)
        of_gold = tempered.gather(1, gold[:, None]).squeeze(1)
        return -torch.log((1 - spread) * of_gold + spread / labels.classes) / math.log(2)

    on_dev = predictor(dev)
    best = minimize_scalar(
        lambda sharpening: float(bits(on_dev, labels.gold["dev"], sharpening).mean()),
        bounds=(0, MOST_SHARPENING),
        options={"xatol": 1e-4},
    )
    return lambda features, gold: bits(predictor(features), gold, float(best.x))
