"""A run's examples, and the order of their batches.

Each draw has its own random stream, named by the seed and one dataset. So adding a dataset to a state
changes nothing about the others, and no random state has to be carried from step to step.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from statevec.training.examples import Examples
from statevec.training.job import RunDataset
from statevec.training.streams import stream


@dataclass(frozen=True)
class Batch:
    """Some of one dataset's drawn examples. `seed` decides their dropout and masked words."""

    dataset: int
    indices: NDArray[np.int64]
    seed: int


def draw(dataset: RunDataset, seed: int) -> Examples:
    """A run's examples: the start of one permutation, which repeats if it is too short.

    So a smaller draw is a prefix of a larger one.
    """
    first = dataset.data.first(seed, dataset.examples)
    return first.take(np.resize(np.arange(len(first)), dataset.examples))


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
