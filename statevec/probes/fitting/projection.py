"""The projection of Hewitt and Manning (2019), under which squared lengths are tree distances or depths."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from statevec.probes.fitting.descent import descend, own_generator, standardiser
from statevec.probes.fitting.nonlinear import PATIENCE, Layers, new_network

Predictor = Callable[[str], list[NDArray[np.float32]]]
"""From the name of a split to the distances, or depths, of each of its sentences."""

SENTENCES_IN_BATCH = 20
PADDING = -1


@dataclass(frozen=True)
class _Batch:
    split: str
    lengths: list[int]
    rows: Tensor
    """The rows of the split's features that hold these sentences' words."""
    slots: Tensor
    """Where each of those words lies in the padded batch, flattened."""
    gold: Tensor


def fit_projection(
    views: Sequence[Mapping[str, Tensor]],
    gold: Mapping[str, Sequence[NDArray[np.int16]]],
    rank: int,
    *,
    share: float = 1.0,
    nonlinear: bool = False,
) -> Predictor:
    """A projection of words' features whose squared distances, or lengths, predict `gold`.

    Fit on `share` of the sentences of `train`, and stop on `dev`.

    `gold` has a square of distances, or a row of depths, for each sentence. A view has a row of
    features for each word. Several views are read side by side, a batch at a time, and never joined whole.
    """
    device = views[0]["train"].device
    width = sum(view["train"].shape[1] for view in views)
    rank = min(rank, width)
    standardisers = [standardiser(view["train"]) for view in views]
    project = new_network(width, rank, device) if nonlinear else _new_linear_map(width, rank, device)
    pairwise = gold["train"][0].ndim == 2

    def predict(batch: _Batch) -> Tensor:
        parts = [
            standardise(view[batch.split].index_select(0, batch.rows))
            for view, standardise in zip(views, standardisers, strict=True)
        ]
        projected = project(torch.cat(parts, dim=1))
        sentences, longest = batch.gold.shape[:2]
        padded = projected.new_zeros(sentences * longest, rank).index_copy(0, batch.slots, projected)
        points = padded.view(sentences, longest, rank)
        return _squared_distances(points) if pairwise else points.square().sum(dim=2)

    def loss_of(batch: _Batch) -> Tensor:
        real = (batch.gold != PADDING).flatten(1)
        errors = (predict(batch) - batch.gold).abs().flatten(1) * real
        return (errors.sum(dim=1) / real.sum(dim=1)).sum()

    def in_order(split: str) -> list[_Batch]:
        return _batches(split, gold[split], range(len(gold[split])), device)

    def predict_split(split: str) -> list[NDArray[np.float32]]:
        return [
            (values[:length, :length] if pairwise else values[:length]).copy()
            for batch in in_order(split)
            for values, length in zip(predict(batch).cpu().numpy(), batch.lengths, strict=True)
        ]

    shuffled = torch.randperm(len(gold["train"]), generator=own_generator()).tolist()
    train = _batches("train", gold["train"], shuffled[: math.ceil(share * len(shuffled))], device)
    # In a distance the last bias cancels, and Adam would make steps of its gradient's rounding errors.
    weights = project.weights[:-1] if pairwise else project.weights
    descend(weights, loss_of, train, in_order("dev"), PATIENCE if nonlinear else 1)
    return predict_split


def _new_linear_map(width: int, rank: int, device: torch.device) -> Layers:
    """A projection's first weights.

    Squared lengths start near one. The bias gives depth back the origin that centring has moved.
    """
    matrix = torch.randn(rank, width, generator=own_generator()) / math.sqrt(width * rank)
    return Layers([matrix.to(device)], [torch.zeros(rank, device=device)])


def _squared_distances(points: Tensor) -> Tensor:
    products = points @ points.mT
    squares = products.diagonal(dim1=1, dim2=2)
    return (squares[:, :, None] + squares[:, None, :] - 2 * products).clamp(min=0)


def _batches(
    split: str, gold: Sequence[NDArray[np.int16]], order: Sequence[int], device: torch.device
) -> list[_Batch]:
    starts = np.cumsum([0, *(len(sentence) for sentence in gold)])
    batches = []
    for first in range(0, len(order), SENTENCES_IN_BATCH):
        chosen = order[first : first + SENTENCES_IN_BATCH]
        lengths = [len(gold[index]) for index in chosen]
        longest = max(lengths)
        padded = np.full((len(chosen), *[longest] * gold[0].ndim), PADDING, dtype=np.int16)
        for place, index in enumerate(chosen):
            padded[place][tuple(map(slice, gold[index].shape))] = gold[index]
        rows = np.concatenate([np.arange(starts[index], starts[index + 1]) for index in chosen])
        slots = np.concatenate([place * longest + np.arange(length) for place, length in enumerate(lengths)])
        tensors = (torch.from_numpy(array).to(device) for array in (rows, slots, padded))
        batches.append(_Batch(split, lengths, *tensors))
    return batches
