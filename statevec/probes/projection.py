"""The linear map of Hewitt and Manning (2019), under which squared lengths are tree distances or depths."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from statevec.probes.descent import descend, own_generator, standardiser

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


def fit_and_predict(
    views: Sequence[Mapping[str, Tensor]], gold: Mapping[str, Sequence[NDArray[np.int16]]], rank: int
) -> list[NDArray[np.float32]]:
    """Fit on `train`, stop on `dev`, and predict each sentence of `test`.

    `gold` has a square of distances, or a row of depths, for each sentence. A view has a row of
    features for each word. Several views are read side by side, a batch at a time, and never joined whole.
    """
    device = views[0]["train"].device
    width = sum(view["train"].shape[1] for view in views)
    rank = min(rank, width)
    standardisers = [standardiser(view["train"]) for view in views]
    # Squared lengths start near one.
    matrix = (torch.randn(width, rank, generator=own_generator()) / math.sqrt(width * rank)).to(device)
    # Depth is measured from an origin that centring has moved. In a distance the shift cancels.
    shift = torch.zeros(rank, device=device)
    pairwise = gold["train"][0].ndim == 2

    def predict(batch: _Batch) -> Tensor:
        parts = [
            standardise(view[batch.split].index_select(0, batch.rows))
            for view, standardise in zip(views, standardisers, strict=True)
        ]
        projected = torch.addmm(shift, torch.cat(parts, dim=1), matrix)
        sentences, longest = batch.gold.shape[:2]
        padded = projected.new_zeros(sentences * longest, rank).index_copy(0, batch.slots, projected)
        points = padded.view(sentences, longest, rank)
        return _squared_distances(points) if pairwise else points.square().sum(dim=2)

    def loss_of(batch: _Batch) -> Tensor:
        real = (batch.gold != PADDING).flatten(1)
        errors = (predict(batch) - batch.gold).abs().flatten(1) * real
        return (errors.sum(dim=1) / real.sum(dim=1)).sum()

    shuffled = torch.randperm(len(gold["train"]), generator=own_generator()).tolist()
    train = _batches("train", gold["train"], shuffled, device)
    dev, test = (_batches(split, gold[split], range(len(gold[split])), device) for split in ("dev", "test"))
    descend([matrix] if pairwise else [matrix, shift], loss_of, train, dev)
    return [
        (values[:length, :length] if pairwise else values[:length]).copy()
        for batch in test
        for values, length in zip(predict(batch).cpu().numpy(), batch.lengths, strict=True)
    ]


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
