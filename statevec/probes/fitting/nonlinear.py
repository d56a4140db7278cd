"""A small neural network as a probe, for what no linear probe can read."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import nll_loss

from statevec.model.kernels import linear
from statevec.probes.fitting.descent import descend, own_generator, standardiser
from statevec.probes.fitting.labels import Labels, LogProbabilities, Splits

HIDDEN_WIDTHS = (256, 256)
ROWS_IN_BATCH = 128
# The dev loss of a network often rests for a while before it finds a non-linear rule.
PATIENCE = 3


@dataclass(frozen=True, eq=False)
class Layers:
    """Affine maps with rectified units between them. One alone is a linear probe."""

    matrices: list[Tensor]
    biases: list[Tensor]

    @property
    def weights(self) -> list[Tensor]:
        return [*self.matrices, *self.biases]

    def __call__(self, rows: Tensor) -> Tensor:
        for matrix, bias in zip(self.matrices[:-1], self.biases[:-1], strict=True):
            rows = linear(rows, matrix, bias).relu()
        return linear(rows, self.matrices[-1], self.biases[-1])


def new_network(inputs: int, outputs: int, device: torch.device) -> Layers:
    """The first weights of a network with two hidden layers, which are the same in every run."""
    generator, shapes = own_generator(), list(pairwise([inputs, *HIDDEN_WIDTHS, outputs]))
    return Layers(
        [(torch.randn(n, m, generator=generator) / math.sqrt(3 * m)).to(device) for m, n in shapes],
        [torch.zeros(width, device=device) for _, width in shapes],
    )


def fit_nonlinear(features: Splits, labels: Labels) -> LogProbabilities:
    """Fit two hidden layers of rectified units on `train`, stopped by `dev`."""
    train, generator = features["train"], own_generator()
    standardise, network = standardiser(train), new_network(train.shape[1], labels.classes, train.device)

    def log_probabilities(rows: Tensor) -> Tensor:
        return network(standardise(rows)).log_softmax(dim=1)

    def loss_of(batch: tuple[str, Tensor]) -> Tensor:
        split, rows = batch
        return nll_loss(log_probabilities(features[split][rows]), labels.gold[split][rows], reduction="sum")

    def batches(split: str) -> list[tuple[str, Tensor]]:
        order = torch.randperm(len(features[split]), generator=generator).to(train.device)
        return [(split, rows) for rows in order.split(ROWS_IN_BATCH)]

    descend(network.weights, loss_of, batches("train"), batches("dev"), PATIENCE)
    return log_probabilities
