"""Everything that the seed decides about the data: the examples, their order, and a placebo's labels.

Each draw has its own random stream, named by the seed and one dataset. So adding a dataset to a state
changes nothing about the others, and no random state has to be carried from step to step.
"""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from statevec.training.examples import Examples
from statevec.training.job import RunDataset


@dataclass(frozen=True)
class Batch:
    """Some of one dataset's drawn examples. `seed` decides their dropout and masked words."""

    dataset: int
    indices: NDArray[np.int64]
    seed: int


def derive_seed(*name: int | str) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(name).encode()).digest()[:8])


def stream(*name: int | str) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*name))


def draw(dataset: RunDataset, seed: int) -> Examples:
    """A run's examples: the start of one permutation, which repeats if it is too short.

    So a smaller draw is a prefix of a larger one.
    """
    data = dataset.data
    examples = data.train
    if dataset.settings.shuffle_labels:
        examples = _shuffle_labels(examples, stream(seed, data.digest, "labels"))
    return examples.take(
        np.resize(stream(seed, data.digest, "draw").permutation(data.size), dataset.examples)
    )


def _shuffle_labels(examples: Examples, rng: np.random.Generator) -> Examples:
    targets = {level: values.copy() for level, values in examples.targets.items()}
    for level, values in targets.items():
        asked = examples.asked(level)
        values[asked] = rng.permutation(values[asked])
    return replace(examples, targets=targets)


def batches(datasets: Sequence[RunDataset], batch_size: int, seed: int) -> Iterator[Batch]:
    """Epoch after epoch, without end: every dataset's batches, shuffled together."""
    for epoch in itertools.count():
        # Sorting by random times shuffles, and keeps one dataset's batches in the same order in every state.
        timed: list[tuple[float, Batch]] = []
        for number, dataset in enumerate(datasets):
            rng = stream(seed, dataset.head, "order", epoch)
            order = rng.permutation(dataset.examples)
            for start in range(0, len(order), batch_size):
                batch = Batch(number, order[start : start + batch_size], int(rng.integers(2**63)))
                timed.append((rng.random(), batch))
        timed.sort(key=lambda entry: entry[0])
        yield from (batch for _, batch in timed)
