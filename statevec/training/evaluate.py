"""A dataset's own scores on its held-out splits."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from numpy.typing import NDArray
from torch import Tensor

from statevec.metrics import Score, score_items
from statevec.model.encode import in_batches
from statevec.model.forward import autocast
from statevec.training.draws import stream
from statevec.training.examples import NO_TARGET, Examples, Level, Outcomes
from statevec.training.job import Diverged, Job, RunDataset
from statevec.training.learner import Learner
from statevec.training.objectives import OBJECTIVES

Scores = dict[str, dict[str, list[Score]]]
"""By a dataset's key, then by split."""

# A language model has a logit for every word that it knows, so this bounds the memory taken.
_ROWS_AT_ONCE = 512


def held_out_scores(accelerator: Accelerator, learner: Learner, job: Job) -> Scores:
    scores: Scores = {each.key: {} for each in job.datasets}
    for dataset in job.datasets:
        data = dataset.data
        for split, held_out in data.held_out.items():
            outcomes = _outcomes(accelerator, learner, dataset, split)
            items = OBJECTIVES[data.task].items(outcomes, held_out.originals, data.classes)
            scores[dataset.key][split] = [
                score_items(metric, held_out.ids, *items[metric]) for metric in data.metrics
            ]
    return scores


def dev_losses(accelerator: Accelerator, learner: Learner, job: Job) -> list[float]:
    return [_outcomes(accelerator, learner, each, "dev").loss for each in job.datasets]


def _outcomes(accelerator: Accelerator, learner: Learner, dataset: RunDataset, split: str) -> Outcomes:
    """Each worker predicts its share of the split, and all of them end with the whole."""
    # The words hidden in a held-out split never depend on the seed, so every run meets the same items.
    examples = OBJECTIVES[dataset.data.task].corrupt(
        dataset.data.held_out[split].examples, learner.network.tokenizer, stream("held out")
    )
    share = np.arange(accelerator.process_index, len(examples), accelerator.num_processes)

    def judge(level: Level, rows: NDArray[np.int64], logits: Tensor) -> tuple[Any, ...]:
        targets = examples.targets[level][rows]
        said = logits[:, 0] if targets.dtype.kind == "f" else logits.argmax(-1)
        return level, rows, said.cpu().numpy(), learner.losses(logits, targets).cpu().numpy()

    pieces = [judge(*piece) for piece in predict(learner, dataset.head, examples, share)]
    predicted = {level: np.full(len(targets), np.nan) for level, targets in examples.targets.items()}
    losses = {level: np.zeros(len(targets)) for level, targets in examples.targets.items()}
    for level, rows, said, loss in gather_object(pieces):
        predicted[level][rows], losses[level][rows] = said, loss

    outcomes = Outcomes(examples, predicted, losses)
    if not math.isfinite(outcomes.loss):
        raise Diverged(f"the loss on the {split} split is {outcomes.loss}; lower train.learning_rate")
    return outcomes


def predict(
    learner: Learner, head: str, examples: Examples, indices: NDArray[np.int64]
) -> Iterator[tuple[Level, NDArray[np.int64], Tensor]]:
    """The logits of some of the examples, without dropout, and their places in `examples.targets`."""
    learner.eval()
    precision = learner.settings.precision
    for batch, features in in_batches(
        learner.network,
        examples.tokens.take(indices),
        lambda batch, _: learner.features(examples.take(indices[batch])),
        precision,
    ):
        for level, rows in examples.rows(indices[batch]).items():
            asked = rows[examples.targets[level][rows] != NO_TARGET]
            for start in range(0, len(asked), _ROWS_AT_ONCE):
                chunk = slice(start, start + _ROWS_AT_ONCE)
                with torch.no_grad(), autocast(learner.network, precision):
                    logits = learner.logits(head, level, features[level][chunk])
                yield level, asked[chunk], logits
    learner.train()
