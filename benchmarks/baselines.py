"""What statevec is timed against: the first paper's recipe as it describes it, and the best usual practice.

Each function returns the seconds that the work took, without loading the model, and what came of it.
"""

import copy
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss
from transformers import (
    AutoModel,
    AutoTokenizer,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from statevec.study.training import Train

Split = tuple[np.ndarray, np.ndarray]
PADDED = {"padding": "max_length", "max_length": 128}


def published_encoding(model: str, texts: list[str]) -> tuple[float, np.ndarray]:
    tokenizer, encoder = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)

    @torch.no_grad()
    def encode(part: list[str]) -> Tensor:
        batch = tokenizer(part, truncation=True, return_tensors="pt", **PADDED)
        return encoder(**batch).last_hidden_state[:, 0].clone()

    encode(texts[:2])
    began = time.perf_counter()
    features = torch.cat([encode(texts[start : start + 32]) for start in range(0, len(texts), 32)])
    return time.perf_counter() - began, features.numpy()


def usual_encoding(model: str, texts: list[str]) -> tuple[float, np.ndarray]:
    transformer = Transformer(model)
    pooling = Pooling(transformer.auto_model.config.hidden_size, pooling_mode="cls")
    encoder = SentenceTransformer(modules=[transformer, pooling], device="cpu")
    encoder.encode(texts[:2])
    began = time.perf_counter()
    features = encoder.encode(texts)
    return time.perf_counter() - began, features


def published_fit(train: Split, dev: Split, test: Split, l2s: Sequence[float]) -> tuple[float, float]:
    """Adam on batches of 64 for each penalty, and once more for the best."""
    torch.manual_seed(0)
    (x, y), on_dev, on_test = (tuple(map(torch.tensor, split)) for split in (train, dev, test))

    @torch.no_grad()
    def accuracy(probe: nn.Linear, features: Tensor, labels: Tensor) -> float:
        return 100 * float((probe(features).argmax(1) == labels).double().mean())

    def fit(l2: float) -> nn.Linear:
        probe = nn.Linear(x.shape[1], int(y.max()) + 1)
        optimiser = torch.optim.Adam(probe.parameters(), weight_decay=l2)
        best, best_accuracy, stalls = probe, -1.0, 0
        while stalls < 5:
            for _ in range(4):
                for rows in torch.randperm(len(x)).split(64):
                    optimiser.zero_grad()
                    cross_entropy(probe(x[rows]), y[rows]).backward()
                    optimiser.step()
            if (reached := accuracy(probe, *on_dev)) > best_accuracy:
                best, best_accuracy = copy.deepcopy(probe), reached
            else:
                stalls += 1
        return best

    began = time.perf_counter()
    score = accuracy(fit(max(l2s, key=lambda l2: accuracy(fit(l2), *on_dev))), *on_test)
    return time.perf_counter() - began, score


def usual_fit(train: Split, dev: Split, test: Split, l2s: Sequence[float]) -> tuple[float, float]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    # For two classes scikit-learn fits one weight vector, the difference of a softmax's two.
    scale = 2 if len(np.unique(train[1])) == 2 else 1
    began = time.perf_counter()
    fits = [LogisticRegression(C=scale / (l2 * len(train[0])), max_iter=1000).fit(*train) for l2 in l2s]
    score = 100 * max(fits, key=lambda fit: fit.score(*dev)).score(*test)
    return time.perf_counter() - began, score


@dataclass(frozen=True)
class Batch:
    """Tokenised examples of the dataset that `head` numbers."""

    head: int
    ids: list[list[int]]
    types: list[list[int]]
    labels: np.ndarray

    def padded(self, tokenizer: object, **padding: object) -> dict[str, Tensor]:
        inputs = tokenizer.pad(
            {"input_ids": self.ids, "token_type_ids": self.types}, return_tensors="pt", **padding
        )
        return {**inputs, "labels": torch.tensor(self.labels), "head": torch.tensor(self.head)}


class SharedEncoder(nn.Module):
    def __init__(self, model: str, batches: list[Batch]) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(model).train()
        width, heads = self.encoder.config.hidden_size, 1 + max(batch.head for batch in batches)
        self.heads = nn.ModuleList(nn.Sequential(nn.Dropout(0.1), nn.Linear(width, 2)) for _ in range(heads))

    def forward(
        self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor, labels: Tensor, head: Tensor
    ) -> dict[str, Tensor]:
        output = self.encoder(
            input_ids=input_ids, token_type_ids=token_type_ids, attention_mask=attention_mask
        )
        logits = self.heads[int(head)](output.last_hidden_state[:, 0])
        if labels.is_floating_point():
            return {"loss": mse_loss(logits[:, 0], labels)}
        return {"loss": cross_entropy(logits, labels.long())}


def published_training(model: str, batches: list[Batch], train: Train) -> tuple[float, int]:
    """The first batch is a warm-up, here and in `usual_training`."""
    tokenizer, learner = AutoTokenizer.from_pretrained(model), SharedEncoder(model, batches)
    optimiser = torch.optim.AdamW(learner.parameters(), train.learning_rate, train.betas, train.eps)
    ends = []
    for batch in batches:
        learner(**batch.padded(tokenizer, **PADDED))["loss"].backward()
        nn.utils.clip_grad_norm_(learner.parameters(), train.clip)
        optimiser.step()
        optimiser.zero_grad()
        ends.append(time.perf_counter())
    return ends[-1] - ends[0], len(ends) - 1


def usual_training(model: str, batches: list[Batch], train: Train) -> tuple[float, int]:
    tokenizer, ends = AutoTokenizer.from_pretrained(model), []

    class InOrder(torch.utils.data.IterableDataset):
        def __iter__(self) -> Iterator[Batch]:
            return iter(batches)

    class Clock(TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            ends.append(time.perf_counter())

    with TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            max_steps=len(batches),
            per_device_train_batch_size=1,
            learning_rate=train.learning_rate,
            weight_decay=train.weight_decay,
            optim="adamw_torch_fused",
            use_cpu=True,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            remove_unused_columns=False,
            accelerator_config={"dispatch_batches": False},
        )
        trainer = Trainer(
            SharedEncoder(model, batches),
            arguments,
            data_collator=lambda one: one[0].padded(tokenizer, padding="longest"),
            train_dataset=InOrder(),
            callbacks=[Clock()],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return ends[-1] - ends[0], len(ends) - 1
