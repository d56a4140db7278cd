"""Training only the word embeddings that a run's examples use, with the result of training them all.

A row that no example uses never has a gradient, so AdamW only decays it. Such rows are most of a small
model and a sixth of BERT-base, and would be zeroed, clipped and stepped again for every batch.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional


class UsedEmbeddings(nn.Module):
    """A trainable copy of the used rows of an embedding table. It freezes the table and stands in for it.

    `weight` has the used rows, and then a row of ones. That row has no gradient either, so it holds the
    decay of all the others, and travels with the weights into resume points and the best model so far.
    """

    def __init__(self, embedding: nn.Embedding, ids: NDArray[np.int32]) -> None:
        super().__init__()
        table, padding = embedding.weight.requires_grad_(False), embedding.padding_idx
        self.used = torch.tensor(np.unique(ids), dtype=torch.long, device=table.device)
        self.weight = nn.Parameter(torch.cat([table[self.used], torch.ones_like(table[:1])]))
        self.places = torch.full((len(table),), len(self.used), device=table.device)
        self.places[self.used] = torch.arange(len(self.used), device=table.device)
        self.padding = None if padding is None else int(self.places[padding])
        self.table = table.data
        embedding.forward = self.forward  # type: ignore[method-assign]

    def forward(self, input: Tensor) -> Tensor:
        places = self.places[input]
        rows = functional.embedding(places, self.weight, self.padding)
        if self.training:
            return rows
        return torch.where(places[..., None] < len(self.used), rows, rows * self.table[input])

    @contextmanager
    def written_into(self, embedding: nn.Embedding) -> Iterator[None]:
        """While this lasts, the table and any head tied to it hold the trained values."""
        trained = self.weight.detach()
        embedding.weight.data = (self.table * trained[-1]).index_copy_(0, self.used, trained[:-1])
        try:
            yield
        finally:
            embedding.weight.data = self.table
