"""The network with a head for each dataset, and its loss."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from statevec.model import forward
from statevec.model.attention import on_device
from statevec.model.network import Network
from statevec.study.training import Train
from statevec.training.draws import stream
from statevec.training.examples import Examples, Level
from statevec.training.job import Job, PreparedDataset
from statevec.training.vocabulary import UsedEmbeddings

HEAD_DROPOUT = 0.1
HEAD_DEVIATION = 0.02


class Learner(nn.Module):
    """`heads[name][level]` is a linear layer. A dataset without one uses the language-model head."""

    def __init__(self, network: Network, heads: nn.ModuleDict, train: Train) -> None:
        super().__init__()
        self.network = network
        self.settings = train
        self.module = network.module
        self.heads = heads.to(network.device)
        self.dropout = nn.Dropout(HEAD_DROPOUT if train.dropout is None else train.dropout)
        self.used_embeddings: UsedEmbeddings | None = None
        self.save_network: Callable[[Path], None] = network.module.save_pretrained

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.settings.freeze_encoder:
            self.module.eval()
        return self

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def features(self, examples: Examples) -> dict[Level, Tensor]:
        """A row for each thing to predict, and for nothing else."""
        tokens, pooling = examples.tokens, forward.default_pooling(self.module.config)
        if "token" not in examples.targets:
            return {"example": forward.sentence_vectors(self.network, tokens, pooling)}
        hidden = forward.hidden_states(self.network, tokens)
        rows: dict[Level, Tensor] = {"token": hidden.index_select(0, self.tensor(examples.asked("token")))}
        if "example" in examples.targets:
            intent_head = self.settings.intent_head
            rows["example"] = forward.pool(
                hidden, tokens, pooling if intent_head == "pooled" else intent_head
            )
        return rows

    def logits(self, head: str, level: Level, rows: Tensor) -> Tensor:
        if head not in self.heads:
            return forward.logits(self.network, rows).float()
        # Always in fp32: bf16 would tie close predictions, and a low temperature magnifies its rounding.
        with torch.autocast(rows.device.type, enabled=False):
            return self.get_submodule(f"heads.{head}.{level}")(self.dropout(rows.float()))

    def losses(self, logits: Tensor, targets: NDArray[Any]) -> Tensor:
        """Each row's squared error or cross-entropy."""
        if targets.dtype.kind == "f":
            return (logits[:, 0] - self.tensor(targets)).square()
        classes = self.tensor(np.maximum(targets, -1).astype(np.int64))
        return functional.cross_entropy(logits, classes, ignore_index=-1, reduction="none")

    def forward(self, head: str, part: Examples, counts: Mapping[Level, int]) -> Tensor:
        """This part's share of a batch's loss.

        Each sum is divided by its count in the whole batch, so the shares add up to the batch's loss
        however the examples and their tokens fall among parts and workers.
        """
        terms = []
        for level, rows in self.features(part).items():
            asked = part.asked(level)
            logits, targets = self.logits(head, level, rows), part.targets[level][asked]
            total = self.losses(logits, targets).sum()
            if level in part.teacher:
                total = total + self._imitation(logits, part.teacher[level][asked], targets)
            terms.append(total / max(counts[level], 1))
        return torch.stack(terms).sum()

    def _imitation(self, logits: Tensor, teacher: NDArray[np.float32], targets: NDArray[Any]) -> Tensor:
        if targets.dtype.kind == "f":
            return self.losses(logits, teacher[:, 0]).sum()
        assert self.settings.distil
        temperature = self.settings.distil.temperature
        soft = (self.tensor(teacher) / temperature).softmax(-1)
        return functional.cross_entropy(logits / temperature, soft, reduction="sum")

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return on_device(values, self.network.device)


def new_heads(job: Job, width: int) -> nn.ModuleDict:
    """Each head's first weights come from the seed and its own dataset alone."""
    return nn.ModuleDict(
        {each.head: _new_head(each.data, job.seed, width) for each in job.datasets if each.data.classes}
    )


def _new_head(data: PreparedDataset, seed: int, width: int) -> nn.ModuleDict:
    head = nn.ModuleDict()
    for level, classes in data.classes.items():
        head[level] = layer = nn.Linear(width, len(classes))
        weight = stream(seed, data.digest, "head", level).normal(0, HEAD_DEVIATION, layer.weight.shape)
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.zeros(len(classes))})
    return head
