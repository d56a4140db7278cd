"""A small neural network as a probe, for what no linear probe can read."""

import math
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from statevec.probes.descent import descend, own_generator, standardiser
from statevec.probes.labels import Labels, LogProbabilities, Splits

HIDDEN_WIDTHS = (256, 256)
ROWS_IN_BATCH = 128
# The dev loss of a network often rests for a while before it finds a non-linear rule.
PATIENCE = 3


def fit_nonlinear(features: Splits, labels: Labels) -> LogProbabilities:
    """Fit two hidden layers of rectified units on `train`, stopped by `dev`."""
    train, generator = features["train"], own_generator()
    standardise = standardiser(train)
    shapes = list(pairwise([train.shape[1], *HIDDEN_WIDTHS, labels.classes]))
    matrices = [
        (torch.randn(shape, generator=generator) / math.sqrt(3 * shape[0])).to(train) for shape in shapes
    ]
    biases = [train.new_zeros(width) for _, width in shapes]

    def log_probabilities(rows: Tensor) -> Tensor:
        hidden = standardise(rows)
        for matrix, bias in zip(matrices[:-1], biases[:-1], strict=True):
            hidden = torch.addmm(bias, hidden, matrix).relu()
        return torch.addmm(biases[-1], hidden, matrices[-1]).log_softmax(dim=1)

    def loss_of(batch: tuple[str, Tensor]) -> Tensor:
        split, rows = batch
        return nll_loss(log_probabilities(features[split][rows]), labels.gold[split][rows], reduction="sum")

    def batches(split: str) -> list[tuple[str, Tensor]]:
        order = torch.randperm(len(features[split]), generator=generator).to(train.device)
        return [(split, rows) for rows in order.split(ROWS_IN_BATCH)]

    descend([*matrices, *biases], loss_of, batches("train"), batches("dev"), PATIENCE)
    return log_probabilities
